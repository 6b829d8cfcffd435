//! OLM's resources, as its guests read and write them. The CRDs are generated from these types.

pub mod catalog;
mod condition;
pub mod connection;
#[cfg(test)]
mod crds;
pub mod csv;
pub mod group;
pub mod plan;
mod status;
pub mod subscription;
pub mod tls;
pub mod workload;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trimtab_sdk::{Context, Kind, Result, Value, json};
pub use trimtab_sdk::{
    names::label_value,
    time::{Span, age, now},
    value::{condition, items, name, text},
};

pub use self::{
    condition::{Condition, Conditions},
    status::write_status,
};

/// That of every kind but OperatorGroup.
pub const API_VERSION: &str = "operators.coreos.com/v1alpha1";
/// The label of all that OLM makes. Its value is `true`.
pub const MANAGED: &str = "olm.managed";
/// The group of roles and bindings.
pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
/// Their kinds.
pub const RBAC: [Kind; 4] = [Kind::ROLE, Kind::ROLE_BINDING, Kind::CLUSTER_ROLE, Kind::CLUSTER_ROLE_BINDING];

/// Names another object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(extend("x-kubernetes-map-type" = "atomic")))]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "they are Kubernetes' own fields")]
pub struct Reference {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field_path: String,
}

/// An owner reference to `owner` that neither controls nor blocks its deletion.
pub fn soft_owner(owner: &Value) -> Value {
    json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
        "controller": false, "blockOwnerDeletion": false,
    })
}

/// Whether most kinds of object can be named `text`.
pub fn is_name(text: &str) -> bool {
    let is_label = |part: &str| {
        !part.is_empty()
            && part.trim_matches('-') == part
            && part.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

/// An object's `status.phase`.
pub fn phase(object: &Value) -> &str {
    text(&object["status"]["phase"])
}

/// An object's annotations, as its pods get them.
pub fn annotations_to_pass_on(all: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let is_passed_on =
        |name: &str| !name.starts_with("kubectl.kubernetes.io/last-") && !name.starts_with("trimtab.dev/");
    all.clone().into_iter().filter(|(name, _)| is_passed_on(name)).collect()
}

/// Those in the namespace of the object being reconciled. There are none without their CRD.
pub fn all<T: serde::de::DeserializeOwned>(cx: &Context, kind: Kind) -> Result<Vec<T>> {
    if cx.discover(kind.clone())?.is_some() { cx.api(kind).list() } else { Ok(Vec::new()) }
}
