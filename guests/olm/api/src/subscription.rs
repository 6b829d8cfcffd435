//! `Subscription`.

use std::collections::BTreeMap;

#[cfg(test)]
use k8s_openapi::api::core::v1 as core;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trimtab_sdk::{Conditions, Kind, Metadata};

use crate::Reference;

/// The kind.
pub const KIND: Kind = Kind::new(crate::API_VERSION, "Subscription", "subscriptions");
/// Its CRD.
pub const CRD: &str = include_str!("../crds/subscription.yaml");
/// On the Subscription of a dependency: the InstallPlan that made it.
pub const GENERATED_BY: &str = "olm.generated-by";

/// One object.
#[derive(Default, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "every object has these")]
pub struct Subscription {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

/// Which operator to install and keep up to date.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Its package.
    pub name: String,
    /// The CatalogSource that has it.
    pub source: String,
    /// The namespace of that: this one, or that of the global catalogs.
    pub source_namespace: String,
    /// The channel to follow. The default is the package's own.
    #[serde(default)]
    pub channel: String,
    /// The version to begin with, in place of the channel's head.
    #[serde(default, rename = "startingCSV")]
    pub starting_csv: String,
    /// Automatic, the default, or Manual, which makes each InstallPlan wait for approval.
    #[serde(default)]
    pub install_plan_approval: String,
    /// Changes to the operator's Deployments.
    #[serde(default)]
    pub config: Overrides,
}

/// Changes to each Deployment of an operator. Fields that are not listed are kept, and have no effect.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Overrides {
    /// Added to each container, over those of the same name.
    #[cfg_attr(test, schemars(with = "Vec<core::EnvVar>"))]
    pub env: Vec<Value>,
    /// Added to each container.
    #[cfg_attr(test, schemars(with = "Vec<core::EnvFromSource>"))]
    pub env_from: Vec<Value>,
    /// Added to the pod, over those of the same name.
    #[cfg_attr(test, schemars(with = "Vec<Map<String, Value>>"))]
    pub volumes: Vec<Value>,
    /// Added to each container, over those of the same path.
    #[cfg_attr(test, schemars(with = "Vec<core::VolumeMount>"))]
    pub volume_mounts: Vec<Value>,
    /// Added to the pod's.
    #[cfg_attr(test, schemars(with = "Vec<core::Toleration>"))]
    pub tolerations: Vec<Value>,
    /// Replaces each container's.
    #[cfg_attr(test, schemars(with = "Option<core::ResourceRequirements>"))]
    pub resources: Option<Value>,
    /// Replaces the pod's.
    pub node_selector: Option<BTreeMap<String, String>>,
    /// Each of its three parts replaces the pod's, and an empty one removes it.
    pub affinity: Option<Map<String, Value>>,
    /// Added to the Deployment and the pod, where they lack them.
    pub annotations: BTreeMap<String, String>,
    #[serde(flatten)]
    _rest: Map<String, Value>,
}

/// What is installed, and what is on its way.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The version that it is at, or is moving to.
    #[serde(rename = "currentCSV")]
    pub current_csv: Option<String>,
    /// The newest version whose ClusterServiceVersion exists.
    #[serde(rename = "installedCSV")]
    pub installed_csv: Option<String>,
    /// UpgradePending, UpgradeAvailable, UpgradeFailed or AtLatestKnown.
    pub state: Option<String>,
    /// Its latest InstallPlan.
    pub install_plan_ref: Option<Reference>,
    /// The same, in an older form.
    pub installplan: Option<PlanReference>,
    /// The generation of that plan.
    pub install_plan_generation: Option<i64>,
    /// The catalogs that it can see.
    pub catalog_health: Vec<Health>,
    /// Each tells of a fault or a wait.
    #[cfg_attr(test, schemars(with = "Vec<k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition>"))]
    pub conditions: Conditions,
    /// When this status last changed.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub last_updated: Option<String>,
}

/// Names an InstallPlan.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "the names say it")]
pub struct PlanReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uuid: String,
}

/// Whether one catalog answers.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Health {
    /// The catalog.
    pub catalog_source_ref: Reference,
    /// Whether its connection is READY.
    pub healthy: bool,
    /// When that last changed.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub last_updated: String,
}
