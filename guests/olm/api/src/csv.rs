//! `ClusterServiceVersion`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trimtab_sdk::Kind;

use crate::text;

/// The name of the kind.
pub const NAME: &str = "ClusterServiceVersion";
/// The kind.
pub const KIND: Kind = Kind::new(crate::API_VERSION, NAME, "clusterserviceversions");
/// Its CRD.
pub const CRD: &str = include_str!("../crds/clusterserviceversion.yaml");

/// The annotation that holds its bundle's properties.
pub const PROPERTIES: &str = "operatorframework.io/properties";
/// The start of each annotation on a CRD that names, as `namespace/name`, a CSV that brought it.
pub const ALONGSIDE: &str = "operatorframework.io/installed-alongside-";
/// On a CRD whose conversion the `csv` guest has set up.
pub const CONVERTED: &str = "olm.trimtab.dev/converted";

/// The labels that tie an object to a CSV, where no owner reference can.
pub fn owner_labels(namespace: &str, csv: &str) -> Value {
    trimtab_sdk::json!({"olm.owner": crate::label_value(csv), "olm.owner.namespace": namespace, "olm.owner.kind": NAME})
}

/// Selects by [`owner_labels`].
pub fn owner_selector(namespace: &str, csv: &str) -> String {
    format!("olm.owner={},olm.owner.namespace={namespace},olm.owner.kind={NAME}", crate::label_value(csv))
}

/// Whether it is one of the read-only copies that OLM leaves in target namespaces.
pub fn is_copy(csv: &Value) -> bool {
    csv["metadata"]["labels"]["olm.copiedFrom"].is_string()
}

/// By convention a CSV is named `package.version`.
pub fn package_by_name(csv: &str) -> Option<&str> {
    csv.split('.').next()
}

/// Whether `csv` is the direct upgrade of `other`.
pub fn replaces(csv: &Value, other: &Value) -> bool {
    let (name, other) = (text(&csv["metadata"]["name"]), text(&other["metadata"]["name"]));
    name != other && csv["spec"]["replaces"] == other
}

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
    /// The oldest Kubernetes that it runs on.
    #[serde(default)]
    pub min_kube_version: String,
    /// Which sets of namespaces it can watch.
    #[serde(default)]
    pub install_modes: Vec<InstallMode>,
    /// The CRDs that it brings, and those that it needs from others.
    #[serde(default)]
    pub customresourcedefinitions: Apis,
    /// The aggregated APIs that it needs. To own one is not supported.
    #[serde(default)]
    pub apiservicedefinitions: Apis,
    /// The built-in APIs that it needs.
    #[serde(default, rename = "nativeAPIs")]
    pub native_apis: Vec<Api>,
    /// Its admission and conversion webhooks.
    #[serde(default)]
    pub webhookdefinitions: Vec<Webhook>,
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
    /// What runs.
    pub deployments: Option<Vec<Deployment>>,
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

/// One Deployment.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Deployment {
    /// Its name.
    pub name: String,
    /// Its labels.
    pub label: Option<BTreeMap<String, String>>,
    /// Its spec.
    pub spec: Map<String, Value>,
}

/// Whether an operator can watch one kind of set of namespaces.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct InstallMode {
    /// OwnNamespace, SingleNamespace, MultiNamespace or AllNamespaces.
    #[serde(rename = "type")]
    pub name: String,
    /// Whether it can.
    #[serde(default)]
    pub supported: bool,
}

/// The install modes that an operator in `namespace` needs in order to watch `targets`, where one
/// empty name stands for all.
pub fn modes_for(namespace: &str, targets: &[String]) -> &'static [&'static str] {
    match targets {
        [all] if all.is_empty() => &["AllNamespaces"],
        [own] if own == namespace => &["OwnNamespace"],
        [_] => &["SingleNamespace"],
        _ if targets.iter().any(|target| target == namespace) => &["MultiNamespace", "OwnNamespace"],
        _ => &["MultiNamespace"],
    }
}

/// The APIs of one sort that an operator has to do with.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Apis {
    /// Those that it provides.
    pub owned: Vec<Api>,
    /// Those that others must.
    pub required: Vec<Api>,
}

/// One version of a kind. Fields that are not listed are kept.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Api {
    /// The name of its CRD, if it has one.
    pub name: String,
    /// Its group, if it has no CRD.
    pub group: String,
    /// Its version.
    pub version: String,
    /// Its kind.
    pub kind: String,
    #[serde(flatten)]
    _rest: Map<String, Value>,
}

/// One webhook. Its other fields, such as rules and failurePolicy, are Kubernetes' own.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    /// ValidatingAdmissionWebhook, MutatingAdmissionWebhook or ConversionWebhook.
    #[serde(rename = "type")]
    pub sort: String,
    /// Its name.
    pub generate_name: String,
    /// The Deployment that serves it.
    pub deployment_name: String,
    /// The port of its Service. The default is 443.
    pub container_port: Option<i32>,
    /// The port of its pods. The default is the same.
    #[cfg_attr(test, schemars(with = "Option<k8s_openapi::apimachinery::pkg::util::intstr::IntOrString>"))]
    pub target_port: Option<Value>,
    /// The path that is called.
    pub webhook_path: Option<String>,
    /// The CRDs that it converts.
    #[serde(rename = "conversionCRDs")]
    pub conversion_crds: Vec<String>,
    /// The rest.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

/// How far its installation has got.
#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Where it stands now.
    #[serde(flatten)]
    pub standing: Standing,
    /// Where it has stood, oldest first.
    pub conditions: Vec<Standing>,
    /// What it needs before it is installed.
    pub requirement_status: Vec<Requirement>,
    /// When its webhooks' certificates were issued.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub certs_last_updated: Option<String>,
    /// When they are to be renewed.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub certs_rotate_at: Option<String>,
}

/// A phase, and why.
#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Standing {
    /// Pending, InstallReady, Installing, Succeeded, Failed, Replacing or Deleting.
    pub phase: String,
    /// One CamelCase word.
    pub reason: String,
    /// For people to read.
    pub message: String,
    /// When any of these last changed.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub last_update_time: Option<String>,
    /// When the phase last changed.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub last_transition_time: Option<String>,
}

/// One thing that an operator needs.
#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Requirement {
    /// Its API group.
    pub group: String,
    /// Its API version.
    pub version: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Present, NotPresent or PresentNotSatisfied.
    pub status: String,
    /// What is lacking.
    pub message: String,
}
