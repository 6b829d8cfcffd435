//! `InstallPlan`.

use serde::{Deserialize, Serialize};
use trimtab_sdk::{Context, Kind, Metadata, Result};

use crate::{Conditions, Reference, csv, write_status};

/// The kind.
pub const KIND: Kind = Kind::new(crate::API_VERSION, "InstallPlan", "installplans");
/// Its CRD.
pub const CRD: &str = include_str!("../crds/installplan.yaml");

/// A lookup's condition: its bundle is not in a ConfigMap yet.
pub const PENDING: &str = "BundleLookupPending";
/// A lookup's condition: its bundle has no steps yet.
pub const NOT_PERSISTED: &str = "BundleLookupNotPersisted";
/// The message of that.
pub const NOT_PERSISTED_MESSAGE: &str = "bundle contents have not yet been persisted to installplan status";
/// A lookup's condition: the last attempt to unpack it failed.
pub const FAILED: &str = "BundleLookupFailed";

/// One object.
#[derive(Default, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "every object has these")]
pub struct Plan {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

impl Plan {
    /// Its namespace.
    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// Writes `status`, unless the plan has changed since it was read.
    pub fn save(&mut self, cx: &Context, status: &Status) -> Result<()> {
        write_status(cx, KIND, &mut self.metadata, &self.status, status)?;
        self.status.clone_from(status);
        Ok(())
    }
}

/// Which operators the plan is for, and whether it may go ahead.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The operators that were asked for, as against their dependencies.
    pub cluster_service_version_names: Vec<String>,
    /// Automatic or Manual.
    pub approval: String,
    /// Set this to let a plan in RequiresApproval go ahead.
    pub approved: bool,
    /// Orders the plans of one namespace.
    pub generation: Option<i64>,
    /// It has no effect.
    pub source: Option<String>,
    /// It has no effect.
    pub source_namespace: Option<String>,
}

/// What there is to do, and how far that has got.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Planning, RequiresApproval, Installing, Complete or Failed.
    pub phase: String,
    /// The names of the catalogs that it draws on.
    pub catalog_sources: Vec<String>,
    /// Installed, and Retrying while a step fails.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// The steps, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plan: Vec<Step>,
    /// The bundle images that steps are made from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bundle_lookups: Vec<Lookup>,
    /// The ServiceAccount that the steps run as.
    pub attenuated_service_account_ref: Option<Reference>,
    /// When it began to install.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub start_time: Option<String>,
    /// What it is waiting for, or why it failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Status {
    /// Whether it is Complete or Failed.
    pub fn has_ended(&self) -> bool {
        self.phase == "Complete" || self.phase == "Failed"
    }

    /// Whether `lookup` has yet to be turned into steps.
    pub fn awaits(&self, lookup: &Lookup) -> bool {
        [PENDING, NOT_PERSISTED].iter().any(|name| lookup.conditions.holding(name).is_some())
            || !self.plan.iter().any(|step| step.resolving == lookup.identifier && step.resource.kind == csv::NAME)
    }
}

/// One object to make.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Step {
    /// The ClusterServiceVersion that it is for.
    pub resolving: String,
    /// The object.
    pub resource: Resource,
    /// Unknown or NotPresent until it is done, and then Created or Present. A new CRD is
    /// WaitingForApi in between. An optional step that was left out is NotCreated.
    pub status: String,
    /// Whether it is left out if the cluster does not serve its kind, or forbids it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

/// The object of a step.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    /// Its catalog.
    pub source_name: String,
    /// The namespace of its catalog.
    pub source_namespace: String,
    /// Its API group.
    pub group: String,
    /// Its API version.
    pub version: String,
    /// Its kind. BundleSecret is a Secret of the bundle, and Secret a pull secret to copy.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// The object as JSON, or a reference to the ConfigMap that holds its bundle.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub manifest: String,
}

/// A bundle image.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Lookup {
    /// The image.
    pub path: String,
    /// The name of its ClusterServiceVersion.
    pub identifier: String,
    /// The ClusterServiceVersion that it replaces, or nothing.
    pub replaces: String,
    /// Its catalog, in whose namespace it is unpacked.
    pub catalog_source_ref: Reference,
    /// They go once it has steps.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// Its properties in the catalog, as JSON.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub properties: String,
}

impl Lookup {
    /// Where its catalog is, and so its ConfigMap.
    pub fn namespace<'a>(&'a self, plan: &'a Plan) -> &'a str {
        Some(self.catalog_source_ref.namespace.as_str()).filter(|it| !it.is_empty()).unwrap_or(plan.namespace())
    }
}
