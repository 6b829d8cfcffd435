//! The objects of a test case, as an API server would hold them. The store fills in defaults and the server's metadata,
//! deterministically. A write that changes nothing keeps the object's `resourceVersion`.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trimtab_core::{Key, Kind, Target, fingerprint};

use super::kinds::Kinds;
use crate::objects::{SERVER_METADATA, text};

/// Identifies an object, whatever its API version.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub group: String,
    pub kind: String,
    pub key: Key,
}

impl Id {
    pub fn kind_of(&self, object: &Value) -> Kind {
        Kind::new(text(object, "/apiVersion"), &self.kind)
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

pub struct Store {
    pub kinds: Kinds,
    pub objects: BTreeMap<Id, Value>,
    /// The default namespace, which is that of the object being reconciled.
    pub namespace: String,
    now: String,
    writes: u64,
}

impl Store {
    pub fn new(kinds: Kinds, namespace: &str, now: String) -> Self {
        Self { kinds, objects: BTreeMap::new(), namespace: namespace.into(), now, writes: 0 }
    }

    pub fn id(&self, Target { kind, namespace, name }: &Target) -> Id {
        let namespace = namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(&self.namespace);
        let key = Key::new(if self.kinds.is_namespaced(kind) { namespace } else { "" }, name);
        Id { group: kind.group().into(), kind: kind.kind.clone(), key }
    }

    /// Stores `object` even if it is invalid, and returns what a cluster would drop or refuse.
    pub fn put(&mut self, id: &Id, mut object: Value) -> Vec<String> {
        let kind = id.kind_of(&object);
        let faults = self.kinds.admit(&kind, &mut object);
        fold_string_data(&kind, &mut object);
        if kind.is("", "Namespace") {
            let labels = json!({"kubernetes.io/metadata.name": &*id.key.name});
            json_patch::merge(&mut object, &json!({"metadata": {"labels": labels}}));
        }
        self.writes += 1;
        let uid = fingerprint(&[&id.to_string(), &self.writes.to_string()]);
        let mut stamped = json!({"metadata": {"uid": uid, "generation": 1, "creationTimestamp": self.now}});
        json_patch::merge(&mut stamped, &object);
        stamped["metadata"]["name"] = json!(&*id.key.name);
        if !id.key.namespace.is_empty() {
            stamped["metadata"]["namespace"] = json!(&*id.key.namespace);
        }
        stamped["metadata"]["resourceVersion"] = json!(self.writes.to_string());
        if let Some(old) = self.objects.get(id) {
            if content(old) == content(&stamped) {
                return faults;
            }
            let spec_changed = old["spec"] != stamped["spec"];
            let generation = old["metadata"]["generation"].as_i64().unwrap_or(1).saturating_add(spec_changed.into());
            let kept = json!({"uid": old["metadata"]["uid"], "creationTimestamp": old["metadata"]["creationTimestamp"], "generation": generation});
            json_patch::merge(&mut stamped["metadata"], &kept);
        }
        self.objects.insert(id.clone(), stamped);
        faults
    }

    pub fn contents(&self) -> BTreeMap<Id, Value> {
        self.objects.iter().map(|(id, object)| (id.clone(), content(object))).collect()
    }
}

fn content(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|name, _| !SERVER_METADATA.contains(&name.as_str()));
    }
    object
}

/// Moves a Secret's `stringData` into its `data`, as the API server does. Other kinds are left alone.
pub fn fold_string_data(kind: &Kind, object: &mut Value) {
    let secret = object.as_object_mut().filter(|_| kind.is("", "Secret"));
    let Some(Value::Object(plain)) = secret.and_then(|it| it.remove("stringData")) else { return };
    let encoded = plain.iter().map(|(key, it)| (key, BASE64_STANDARD.encode(it.as_str().unwrap_or_default())));
    json_patch::merge(object, &json!({"data": Value::from_iter(encoded)}));
}
