//! A child as the guest wants it, in the one form that is hashed, compared and applied. The hash is stored on children,
//! so a change to this form rewrites every child at the next upgrade.

use std::{collections::BTreeMap, fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};
use trimtab_core::{
    Key, child, fingerprint,
    marks::{self, ChildPolicy},
    options::{self, Update},
    sent,
};
use trimtab_kube::{Object, OwnerReference, Resource, Result, Verb, Write};

use super::{
    ownership::Ownership,
    replicas::ScaleTarget,
    rules::{Content, Protection, protection},
};

pub(super) const REPLICAS: [&str; 2] = ["spec", "replicas"];
const REPLICAS_POINTER: &str = "/spec/replicas";

pub(super) struct Desired {
    pub resource: Arc<Resource>,
    pub key: Key,
    pub update: Update,
    pub policy: ChildPolicy,
    pub hash: String,
    /// The parents that it may be taken over from.
    pub take_from: Vec<String>,
    /// The guest's fields: no identity, no marks, and nothing that the server sets.
    content: Value,
    /// JSON pointers to the fields of that which are set only at creation.
    pub create_only: Vec<String>,
    /// `content` without those, if there are any.
    enforced: Option<Value>,
    other_owners: Vec<OwnerReference>,
}

impl Desired {
    pub fn new(resource: Arc<Resource>, key: Key, child: Value, options: options::Ensure) -> Result<Self> {
        let Value::Object(mut content) = child else { return Err(sent::invalid("is not an object")) };
        content.remove("apiVersion");
        content.remove("kind");
        if resource.has_subresource("status") {
            content.remove("status");
        }
        if resource.kind.is("", "Secret") {
            fold_string_data(&mut content)?;
        }
        let given = content.remove("metadata").unwrap_or_default();
        let other_owners: Vec<OwnerReference> = serde_json::from_value::<Option<_>>(given["ownerReferences"].clone())
            .map_err(|error| sent::invalid(format_args!("has invalid ownerReferences: {error}")))?
            .unwrap_or_default();
        let mut metadata = Map::new();
        for (field, ours) in
            [("labels", &[marks::RECONCILER_LABEL][..]), ("annotations", &marks::ANNOTATIONS), ("finalizers", &[])]
        {
            let mut value = given[field].clone();
            match &mut value {
                // A guest that copies its parent's labels may be copying the marks on that.
                Value::Object(entries) => entries.retain(|name, _| !ours.contains(&name.as_str())),
                Value::Array(_) if field == "finalizers" => {}
                Value::Null => continue,
                _ => return Err(sent::invalid(format_args!("has invalid metadata.{field}"))),
            }
            metadata.extend((value != json!({})).then(|| (field.to_owned(), value)));
        }
        metadata.extend((!other_owners.is_empty()).then(|| ("ownerReferences".to_owned(), json!(other_owners))));
        content.extend((!metadata.is_empty()).then(|| ("metadata".to_owned(), metadata.into())));

        let (mut content, create_only) = (Value::Object(content), options.create_only_pointers(&resource.kind)?);
        let mut enforced = (!create_only.is_empty()).then(|| content.clone());
        enforced.iter_mut().for_each(|it| create_only.iter().for_each(|pointer| child::remove_field(it, pointer)));
        let hash = fingerprint(&[&resource.kind.api_version, &enforced.as_ref().unwrap_or(&content).to_string()]);
        // Kubernetes fills in the rules of such a role, whatever it is given.
        if resource.kind.is("rbac.authorization.k8s.io", "ClusterRole") && content["aggregationRule"].is_object() {
            enforced.iter_mut().chain([&mut content]).for_each(|it| child::remove_field(it, "/rules"));
        }
        let policy = ChildPolicy { retain: options.retain, prunable: options.prunable };
        let options::Ensure { update, take_from, .. } = options;
        Ok(Self { resource, key, update, policy, hash, take_from, content, create_only, enforced, other_owners })
    }

    /// Whether this is what was last applied to `live`, if anything was.
    pub fn was_applied(&self, live: &Object) -> Option<bool> {
        live.mark.as_ref()?.hash.as_ref().map(|hash| *hash == self.hash)
    }

    pub fn compare(&self, live: &Object, manager: &str) -> Content {
        match self.was_applied(live) {
            Some(true) if live.is_settled(&self.hash) => Content::InPlace,
            Some(true) if *self.enforced() == json!({}) || self.still_owns(self.enforced(), live, manager) => {
                self.settle(live, manager);
                Content::InPlace
            }
            Some(false) => Content::Changed,
            _ => Content::Drifted,
        }
    }

    /// Whether all that is wrong with `live` is a null that was stored as an empty value.
    pub fn is_in_place_but_for_nulls(&self, live: &Object, manager: &str) -> bool {
        let mut enforced = self.enforced().clone();
        child::Nulls::default().leave_out(&mut enforced);
        self.was_applied(live) == Some(true) && self.still_owns(&enforced, live, manager)
    }

    fn enforced(&self) -> &Value {
        self.enforced.as_ref().unwrap_or(&self.content)
    }

    fn still_owns(&self, fields: &Value, live: &Object, manager: &str) -> bool {
        live.read().is_ok_and(|value| live.managed_fields().still_owns(manager, &self.resource.kind, fields, &value))
    }

    /// Remembers that this version of `live` needs nothing more, unless it does.
    pub fn settle(&self, live: &Object, manager: &str) {
        if !self.has_dropped_replicas(live, manager) {
            live.settle(&self.hash);
        }
    }

    /// Whether the guest no longer sets `replicas`, and its value is yet to be decided on.
    pub fn has_dropped_replicas(&self, live: &Object, manager: &str) -> bool {
        self.resource.has_subresource("scale")
            && self.content.pointer(REPLICAS_POINTER).is_none_or(Value::is_null)
            && !live.is_settled(&self.hash)
            && !self.create_only.iter().any(|it| it == REPLICAS_POINTER || it == "/spec")
            && live.managed_fields().owners(manager).are_alone_at(&REPLICAS)
            // No autoscaler goes on from none, and a guest that waits for a pod would never converge.
            && live.read().is_ok_and(|live: Value| live["spec"]["replicas"] != 0)
    }

    /// JSON pointers to the fields that an update of `live` leaves as they are.
    pub fn unchanged_fields(&self, live: &Object, manager: &str) -> Vec<String> {
        let replicas = self.has_dropped_replicas(live, manager).then(|| REPLICAS_POINTER.to_owned());
        self.create_only.iter().cloned().chain(replicas).collect()
    }

    pub fn write<'a>(&'a self, verb: Verb, manager: &'a str, body: &'a Value) -> Write<'a> {
        Write::new(verb, &self.resource, &self.key, manager, body)
    }

    /// Whether it has something that no run could bring back, such as a volume, or a password that was drawn once.
    pub fn holds_data(&self) -> bool {
        let is_drawn_once = self.update == Update::Never || !self.create_only.is_empty();
        (self.resource.kind.is("", "Secret") && is_drawn_once && !self.policy.prunable)
            || protection(&self.resource.kind, &self.content, self.policy) == Protection::Always
    }

    pub fn is_service(&self) -> bool {
        self.resource.kind.is("", "Service")
    }

    /// What it scales, if it is an autoscaler.
    pub fn scale_target(&self) -> Option<ScaleTarget> {
        ScaleTarget::of(&self.key.namespace, &self.content)
    }

    /// The whole object, with its marks.
    pub fn body(&self, ownership: &Ownership<'_>) -> Value {
        let mut body = self.content.clone();
        body["apiVersion"] = json!(self.resource.kind.api_version);
        body["kind"] = json!(self.resource.kind.kind);
        let metadata = &mut body["metadata"];
        metadata["name"] = json!(&*self.key.name);
        metadata["labels"][marks::RECONCILER_LABEL] = json!(ownership.id.label());
        metadata["annotations"][marks::HASH] = json!(self.hash);
        let link = ownership.annotations(&self.resource.kind, &self.key, self.policy);
        for (name, value) in link.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            metadata["annotations"][name] = value.clone();
        }
        metadata["ownerReferences"] = json!(ownership.owners(&self.key, self.policy, &self.other_owners));
        body
    }
}

impl fmt::Display for Desired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.resource.kind.kind, self.key)
    }
}

/// The server moves `stringData` into `data` after it has recorded who owns what. A key dropped
/// from it would stay, and drift under it would go unseen.
fn fold_string_data(secret: &mut Map<String, Value>) -> Result<()> {
    let parse = |value: Option<Value>| {
        serde_json::from_value::<Option<BTreeMap<String, Option<String>>>>(value.unwrap_or_default())
            .map(|entries| BTreeMap::from_iter(entries.into_iter().flatten().filter_map(|(key, it)| Some((key, it?)))))
            // serde's message would quote the value.
            .map_err(|_| sent::invalid("has data or stringData that is not a map of strings"))
    };
    let mut data = parse(secret.remove("data"))?;
    data.extend(parse(secret.remove("stringData"))?.into_iter().map(|(key, text)| (key, BASE64_STANDARD.encode(text))));
    secret.extend((!data.is_empty()).then(|| ("data".to_owned(), json!(data))));
    Ok(())
}
