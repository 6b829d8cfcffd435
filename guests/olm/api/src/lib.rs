//! OLM's resources, as its guests read and write them. The CRDs are generated from these types.

pub mod catalog;
mod condition;
#[cfg(test)]
mod crds;
pub mod csv;
pub mod group;
pub mod plan;
mod status;
mod time;

use serde::{Deserialize, Serialize};
use trimtab_sdk::{Value, json};

pub use self::{
    condition::{Condition, Conditions},
    status::{is_outdated, write_status},
    time::{Span, age, now},
};

/// The label of all that OLM makes. Its value is `true`.
pub const MANAGED: &str = "olm.managed";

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

/// A string, or nothing.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The entries of a list, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
