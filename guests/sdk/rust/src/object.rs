use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// An object with a spec and a status of your own types.
///
/// Any type that deserializes will do in its place, such as [`Value`] or one from `k8s-openapi`.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Object<Spec, Status = Value> {
    /// Its name and the like.
    pub metadata: Metadata,
    /// What the user asks for.
    pub spec: Spec,
    /// The status as it is now; `None` on a new or restored object.
    pub status: Option<Status>,
}

/// The parts of `metadata` that a guest has use for.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "they are Kubernetes' own fields")]
pub struct Metadata {
    pub name: String,
    pub namespace: Option<String>,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub owner_references: Vec<OwnerReference>,
    pub finalizers: Vec<String>,
}

/// An entry of `metadata.ownerReferences`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "they are Kubernetes' own fields")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}
