//! `CatalogSource`.

use std::collections::BTreeMap;

#[cfg(test)]
use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::api::resource::Quantity};
use serde::Deserialize;
use serde_json::{Map, Value};
use trimtab_sdk::Kind;

/// The kind.
pub const KIND: Kind = Kind::new("operators.coreos.com/v1alpha1", "CatalogSource", "catalogsources");
/// Its CRD.
pub const CRD: &str = include_str!("../crds/catalogsource.yaml");

/// Where a catalog of operators is. Fields that are not listed are kept.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// How it is served, such as grpc.
    pub source_type: String,
    /// The pull secrets of its images, bundles included.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// Where its pods run, those that unpack bundles included.
    pub grpc_pod_config: Option<PodConfig>,
    #[serde(flatten)]
    _rest: Map<String, Value>,
}

/// Settings for pods.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct PodConfig {
    /// Labels that their nodes must have.
    pub node_selector: BTreeMap<String, String>,
    /// Taints that they tolerate.
    #[cfg_attr(test, schemars(with = "Vec<core::Toleration>"))]
    pub tolerations: Vec<Value>,
    /// Their affinity.
    #[cfg_attr(test, schemars(with = "Option<core::Affinity>"))]
    pub affinity: Option<Value>,
    /// Their PriorityClass.
    pub priority_class_name: Option<String>,
    /// The memory that they request.
    #[cfg_attr(test, schemars(with = "Option<Quantity>"))]
    pub memory_target: Option<Value>,
    #[serde(flatten)]
    _rest: Map<String, Value>,
}
