//! The two webhook configurations of a Reconciler, as data. What no webhook may block is exempt here, so that it holds
//! while no replica answers.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use serde_json::{Value, json};
use trimtab_api::{AnnotationSelector, For, ReconcilerId};
use trimtab_core::{Key, Webhook};
use trimtab_kube::{Object, Resource};

use super::route::{Callback, Purpose};

pub(super) const HOST_LABEL: &str = "trimtab.dev/host-namespace";
pub(super) const OWNER: &str = "trimtab.dev/owner";
const ISSUED: &str = "trimtab.dev/issued";
/// A path that was issued earlier is refused.
const VALID_SINCE: &str = "trimtab.dev/valid-since";
pub(super) const TIMEOUT_SECONDS: u64 = 10;

/// An update that takes a finalizer off a deleted object, or that changes nothing but who holds or owns the object.
const ONLY_HOLDS: &str = "request.operation == 'UPDATE' && [[object, oldObject].map(it, {\
    'finalizers': has(it.metadata.finalizers) ? it.metadata.finalizers : [], \
    'owners': has(it.metadata.ownerReferences) ? it.metadata.ownerReferences : []})].exists(held, \
    (has(oldObject.metadata.deletionTimestamp) && size(held[0].finalizers) < size(held[1].finalizers)) \
    || ((held[0].finalizers != held[1].finalizers || size(held[0].owners) < size(held[1].owners)) \
    && held[0].owners.all(it, it in held[1].owners) \
    && [[object, oldObject], [oldObject, object]].all(pair, \
    pair[0].all(field, field == 'metadata' || (field in pair[1] && pair[0][field] == pair[1][field])) \
    && ['labels', 'annotations'].all(field, !(field in pair[0].metadata) \
    || (field in pair[1].metadata && pair[0].metadata[field] == pair[1].metadata[field])))))";
const BY_NAMESPACE_CONTROLLER: &str = "request.userInfo.username in \
    ['system:serviceaccount:kube-system:namespace-controller', 'system:kube-controller-manager']";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Mutating,
    Validating,
}

impl Phase {
    pub const ALL: [Self; 2] = [Self::Mutating, Self::Validating];

    pub fn of(purpose: Purpose) -> Self {
        if purpose == Purpose::Guest(Webhook::Mutate) { Self::Mutating } else { Self::Validating }
    }

    pub fn resource(self) -> Arc<Resource> {
        let kind = format!("{self:?}WebhookConfiguration");
        Resource::known("admissionregistration.k8s.io/v1", &kind, &format!("{}s", kind.to_lowercase()), false).into()
    }
}

pub(super) fn key(id: &ReconcilerId) -> Key {
    Key::new("", &format!("trimtab-{}", id.label()))
}

/// When the paths in a configuration were issued, and when those before them were, which are still good.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Issue {
    pub at: u64,
    pub valid_since: u64,
}

impl Issue {
    pub fn of(configuration: &Object) -> Self {
        let annotations = configuration.annotations();
        let [at, valid_since] = [ISSUED, VALID_SINCE].map(|name| annotations.get(name).and_then(|it| it.parse().ok()));
        Self { at: at.unwrap_or_default(), valid_since: valid_since.unwrap_or_default() }
    }
}

/// What a Reconciler's configurations are to say.
pub(super) struct Wanted<'a> {
    pub callback: &'a Callback<'a>,
    /// `None` if the guest is to be asked about nothing.
    pub admission: Option<Admission<'a>>,
    pub guards_removal: bool,
}

pub(super) struct Admission<'a> {
    pub webhooks: &'a BTreeSet<Webhook>,
    pub resource: &'a Resource,
    pub target: &'a For,
    pub exempt_namespaces: Vec<&'a str>,
}

impl Wanted<'_> {
    /// `None` if there is to be none. Every field that the server would default is set, so that it reads back the same.
    pub fn configuration(&self, phase: Phase, issue: Issue) -> Option<Value> {
        let (id, resource) = (self.callback.id, phase.resource());
        let of_guest = self.admission.iter().flat_map(|admission| {
            let webhooks = admission.webhooks.iter().filter(|it| **it != Webhook::Convert);
            webhooks.map(|webhook| (Purpose::Guest(*webhook), admission.matching(id, *webhook)))
        });
        let all = of_guest.chain(self.guards_removal.then(|| (Purpose::Removal, removal(id))));
        let webhooks = Vec::from_iter(all.filter(|(purpose, _)| Phase::of(*purpose) == phase).map(|(purpose, mut webhook)| {
            let common = json!({
                "name": name(id, purpose), "clientConfig": self.callback.client_config(purpose, issue.at),
                "admissionReviewVersions": ["v1"], "sideEffects": "None", "matchPolicy": "Equivalent",
                "timeoutSeconds": TIMEOUT_SECONDS, "reinvocationPolicy": (phase == Phase::Mutating).then_some("Never"),
            });
            json_patch::merge(&mut webhook, &common);
            webhook
        }));
        let owner = format!("{}/{}", id.namespace().unwrap_or_default(), id.name());
        let metadata = json!({
            "name": &*key(id).name,
            "labels": {HOST_LABEL: self.callback.namespace},
            "annotations": {OWNER: owner, ISSUED: issue.at.to_string(), VALID_SINCE: issue.valid_since.to_string()},
        });
        (!webhooks.is_empty()).then(|| {
            json!({"apiVersion": resource.kind.api_version, "kind": resource.kind.kind, "metadata": metadata, "webhooks": webhooks})
        })
    }
}

/// The API server quotes it in every refusal, so it names the Reconciler.
fn name(id: &ReconcilerId, purpose: Purpose) -> String {
    let (own, place) = (String::from_iter(id.name().chars().take(128)), id.namespace().map(|it| format!(".{it}")));
    let (own, kind) = (own.trim_end_matches(['-', '.']), id.scope().kind().to_lowercase());
    format!("{}.{own}{}.{kind}.trimtab.dev", purpose.as_str(), place.unwrap_or_default())
}

/// With no replica up, the Reconciler's finalizer keeps it.
fn removal(id: &ReconcilerId) -> Value {
    json!({
        "failurePolicy": "Ignore", "namespaceSelector": {}, "objectSelector": {},
        "rules": [{"apiGroups": ["trimtab.dev"], "apiVersions": ["*"], "resources": [id.scope().plural()], "operations": ["DELETE"], "scope": "Cluster"}],
        "matchConditions": [{"name": "itself", "expression": format!("oldObject.metadata.name == {}", json!(id.name()))}],
    })
}

impl Admission<'_> {
    fn matching(&self, id: &ReconcilerId, webhook: Webhook) -> Value {
        let Resource { kind, plural, namespaced, .. } = self.resource;
        let (operations, exempt) = match webhook {
            Webhook::ValidateDelete => (&["DELETE"][..], BY_NAMESPACE_CONTROLLER),
            _ => (&["CREATE", "UPDATE"][..], ONLY_HOLDS),
        };
        let either = |test: &str| format!("[object, oldObject].exists(it, it != null && {test})");
        let conditions = [
            Some(("not-exempt", format!("!({exempt})"))),
            self.target.annotation_selector.as_ref().map(|it| ("annotations", either(&annotations_match(it)))),
            kind.is("apiextensions.k8s.io", "CustomResourceDefinition")
                .then(|| ("not-trimtabs", format!("!{}", either("it.spec.group == 'trimtab.dev'")))),
        ];
        let conditions = conditions.into_iter().flatten().map(|(name, it)| json!({"name": name, "expression": it}));

        let mut namespaces = self.target.namespace_selector.clone().filter(|_| *namespaced).unwrap_or_default();
        let (operator, names) =
            id.namespace().map_or(("NotIn", self.exempt_namespaces.clone()), |own| ("In", vec![own]));
        namespaces.match_expressions.get_or_insert_default().push(LabelSelectorRequirement {
            key: "kubernetes.io/metadata.name".into(),
            operator: operator.into(),
            values: Some(names.into_iter().map(String::from).collect()),
        });
        json!({
            "failurePolicy": "Fail",
            "rules": [{
                "apiGroups": [kind.group()], "apiVersions": [kind.api_version.rsplit('/').next()], "resources": [plural],
                "operations": operations, "scope": if *namespaced { "Namespaced" } else { "Cluster" },
            }],
            "namespaceSelector": namespaces,
            "objectSelector": self.target.label_selector.clone().unwrap_or_default(),
            "matchConditions": Value::from_iter(conditions),
        })
    }
}

/// In CEL, of the object `it`. A string in JSON is one in CEL too.
fn annotations_match(selector: &AnnotationSelector) -> String {
    let term = |key: &str, values: Option<Value>, is_negated: bool| {
        let (key, all) = (json!(key), "it.metadata.annotations");
        let value = values.map(|values| format!(" && {all}[{key}] in {values}")).unwrap_or_default();
        format!("{}(has({all}) && {key} in {all}{value})", if is_negated { "!" } else { "" })
    };
    let exact = selector.match_annotations.iter().flatten().map(|(key, value)| term(key, Some(json!([value])), false));
    let others = selector.match_expressions.iter().flatten().map(|it| {
        let values = it.operator.ends_with("In").then(|| json!(it.values.clone().unwrap_or_default()));
        term(&it.key, values, it.operator.contains("Not"))
    });
    Vec::from_iter(["true".to_owned()].into_iter().chain(exact).chain(others)).join(" && ")
}
