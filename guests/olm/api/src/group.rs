//! `OperatorGroup`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trimtab_sdk::{Conditions, Context, Kind, Metadata, Result};

use crate::Reference;

/// The kind.
pub const KIND: Kind = Kind::new("operators.coreos.com/v1", "OperatorGroup", "operatorgroups");
/// Its CRD.
pub const CRD: &str = include_str!("../crds/operatorgroup.yaml");

/// One object.
#[derive(Default, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "every object has these")]
pub struct Group {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

/// Which namespaces the operators of this one watch.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// The namespaces, by name. It wins over the selector.
    #[cfg_attr(test, schemars(extend("x-kubernetes-list-type" = "set")))]
    pub target_namespaces: Vec<String>,
    /// The namespaces, by label. With neither this nor a list, it is all of them.
    #[cfg_attr(test, schemars(with = "Option<k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector>"))]
    pub selector: Selector,
    /// The ServiceAccount that the steps of InstallPlans run as.
    pub service_account_name: String,
    /// Stops OLM from changing the annotation olm.providedAPIs.
    #[serde(rename = "staticProvidedAPIs")]
    pub static_provided_apis: bool,
    /// Whether an upgrade may pass over a failed one.
    #[cfg_attr(test, schemars(extend("enum" = ["Default", "TechPreviewUnsafeFailForward"], "default" = "Default")))]
    pub upgrade_strategy: String,
}

/// A label selector.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "they are Kubernetes' own fields")]
pub struct Selector {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Expression>,
}

/// An entry of `matchExpressions`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "they are Kubernetes' own fields")]
pub struct Expression {
    pub key: String,
    pub operator: String,
    pub values: Vec<String>,
}

/// What the spec comes to.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The target namespaces. One empty name stands for all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(extend("x-kubernetes-list-type" = "set")))]
    pub namespaces: Vec<String>,
    /// The ServiceAccount, if one is named and exists.
    pub service_account_ref: Option<Reference>,
    /// When this status last changed.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub last_updated: Option<String>,
    /// Each tells of a fault, and goes when that does.
    #[cfg_attr(test, schemars(with = "Vec<k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition>"))]
    pub conditions: Conditions,
}

/// Those in the namespace of the object being reconciled.
pub fn all(cx: &Context) -> Result<Vec<Group>> {
    crate::all(cx, KIND)
}
