//! `ClusterServiceVersion`.

use serde::Deserialize;
use serde_json::{Map, Value};
use trimtab_sdk::Kind;

/// The name of the kind.
pub const NAME: &str = "ClusterServiceVersion";
/// The kind.
pub const KIND: Kind = Kind::new("operators.coreos.com/v1alpha1", NAME, "clusterserviceversions");
/// Its CRD.
pub const CRD: &str = include_str!("../crds/clusterserviceversion.yaml");

/// One version of an operator. Fields that are not listed are kept.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Its name for people.
    pub display_name: String,
    /// How it runs.
    pub install: Install,
    /// Its semantic version.
    pub version: Option<String>,
    /// The ClusterServiceVersion that it is an upgrade of.
    pub replaces: Option<String>,
    #[serde(flatten)]
    _rest: Map<String, Value>,
}

/// How an operator runs.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Install {
    /// It must be deployment.
    pub strategy: String,
    /// Its Deployments and their rights.
    pub spec: Option<Strategy>,
}

/// Deployments and their rights.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    /// Rights in the namespace.
    pub permissions: Option<Vec<Permission>>,
    /// Rights in the whole cluster.
    pub cluster_permissions: Option<Vec<Permission>>,
    #[serde(flatten)]
    _rest: Map<String, Value>,
}

/// The rights of one ServiceAccount.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Permission {
    /// It is made, unless it is "default".
    pub service_account_name: String,
    /// The rules of its role.
    #[cfg_attr(test, schemars(with = "Option<Vec<k8s_openapi::api::rbac::v1::PolicyRule>>"))]
    pub rules: Option<Vec<Value>>,
}
