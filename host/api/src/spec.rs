//! The spec that Reconciler and ClusterReconciler share.
//!
//! The API server enforces the schema rules here; deserializing does not. The fields that only a ClusterReconciler has
//! are removed from the other kind's CRD, not from the type.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trimtab_core::{Failure, Kind, Limits, Reason, egress::Grants, limits::Bytes};

use crate::{
    ModuleSpec, Rollout,
    schema::{LABEL, SUBDOMAIN, duration},
};

const DESTINATION: &str = r"^([-_.*a-zA-Z0-9/]+|\[[0-9a-fA-F:./]+\]):([0-9]{1,5}|\*)$|^[0-9a-fA-F:.]+/[0-9]{1,3}$";

/// Which objects to reconcile, with which module, and as whom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReconcilerSpec {
    /// The objects to reconcile. An object must match every selector that is given.
    #[serde(rename = "for")]
    pub target: For,

    /// The ServiceAccount whose rights the guest has. The module's ConfigMap or pull secret is read with them too.
    /// It must exist. The default is the Reconciler's own name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), regex(pattern = SUBDOMAIN))]
    pub service_account_name: String,

    /// The namespace of the ServiceAccount.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = LABEL))]
    pub service_account_namespace: Option<String>,

    /// The WebAssembly component to run. A new module or config is checked, then swapped in while
    /// the Reconciler runs; if the check fails, the last good revision goes on.
    pub module: ModuleSpec,

    /// Which of the module's controllers to run. Needed only when it has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub controller: Option<String>,

    /// Settings that are handed to the guest as they are: at most 192Ki of JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form")]
    pub config: Option<Map<String, Value>>,

    /// What the guest may use. The host has a ceiling for each.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: LimitsSpec,

    /// Whether existing objects may become children, as when replacing another controller.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: Adopt,

    /// How a new module or config takes over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: Rollout,

    /// Where the guest's HTTP requests may go: HOST:PORT, *.DOMAIN:PORT, CIDR or CIDR:PORT. A port
    /// may be *. A Reconciler's are in its Namespace's annotation trimtab.dev/egress.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 260), regex(pattern = DESTINATION)))]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub egress: Vec<String>,

    /// Stops all runs and watches while true. Deleted objects that bear the Reconciler's finalizer
    /// wait until it is false again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
}

impl ReconcilerSpec {
    /// Defaults the names of the ServiceAccount and the ConfigMap to `own`, the Reconciler's name.
    #[must_use]
    pub fn with_names(mut self, own: &str) -> Self {
        let config_map = self.module.config_map.as_mut().map(|source| &mut source.name);
        let names = config_map.into_iter().chain([&mut self.service_account_name]);
        names.filter(|name| name.is_empty()).for_each(|name| *name = own.into());
        self
    }

    /// What `egress` grants.
    pub fn grants(&self) -> Result<Grants, Failure> {
        Grants::parse(self.egress.iter().map(String::as_str))
            .map_err(|why| Failure::terminal(Reason::InvalidSpec, format!("spec.egress grants nothing, since {why}")))
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn free_form(_: &mut SchemaGenerator) -> Schema {
    // Atomic, so that applying a config replaces the former one instead of merging with it.
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-map-type": "atomic"})
}

/// The objects to reconcile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct For {
    /// The kind's group and version, such as apps/v1. The version may change; the group may not.
    #[schemars(length(max = 317), regex(pattern = r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z][-a-z0-9]*$"))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.find('^.*/') == oldSelf.find('^.*/')",
        "message": "the group cannot change; create another Reconciler instead",
    }]))]
    pub api_version: String,

    /// The kind, such as Deployment. It need not be served yet. It cannot change.
    #[schemars(length(max = 63), regex(pattern = r"^[A-Za-z][-A-Za-z0-9]*$"))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self == oldSelf",
        "message": "the kind cannot change; create another Reconciler instead",
    }]))]
    pub kind: String,

    /// Reconcile only objects whose labels match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,

    /// Reconcile only objects whose annotations match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotation_selector: Option<AnnotationSelector>,

    /// Reconcile only objects in namespaces whose labels match. Objects of a cluster-scoped kind
    /// always match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
}

impl For {
    /// The kind, without the selectors.
    pub fn kind(&self) -> Kind {
        Kind::new(&self.api_version, &self.kind)
    }
}

/// A selector of annotations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AnnotationSelector {
    /// Annotations that must have exactly these values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub match_annotations: Option<BTreeMap<String, String>>,

    /// Requirements that must all hold, written as for labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub match_expressions: Option<Vec<LabelSelectorRequirement>>,
}

/// What the guest may use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LimitsSpec {
    /// Memory for one run, such as 64Mi or 1Gi. The default is 128Mi, or what the module asks
    /// for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[1-9][0-9]{0,8}(k|M|G|Ki|Mi|Gi)$')",
        "message": "must be a whole number and a unit, such as 128Mi",
    }]))]
    pub memory: Option<String>,

    /// CPU time for one run, such as 500ms. Waiting for the API server does not count. The default
    /// is 2s, or what the module asks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "duration")]
    pub cpu_time: Option<String>,

    /// Time by the clock for one run, such as 1m30s. The default is 30s, or what the module asks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "duration")]
    pub timeout: Option<String>,

    /// How many objects may be reconciled at once. The default is 16.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub concurrency: Option<i32>,
}

impl LimitsSpec {
    /// The limits to use, none above `ceilings`, and a failure to report if that is not what was asked for.
    pub fn resolve(&self, defaults: Limits, ceilings: &Limits) -> (Limits, Option<Failure>) {
        let defaults = defaults.within(ceilings);
        let time = |text: &Option<String>, default: Duration| {
            text.as_deref().map_or(Ok(default), humantime::parse_duration).map_err(|error| error.to_string())
        };
        let parse = || -> Result<Limits, String> {
            Ok(Limits {
                memory: self.memory.as_deref().map_or(Ok(defaults.memory), str::parse::<Bytes>)?,
                cpu_time: time(&self.cpu_time, defaults.cpu_time)?,
                timeout: time(&self.timeout, defaults.timeout)?,
                concurrency: self.concurrency.map_or(defaults.concurrency, |count| count.max(1) as usize),
            })
        };
        let asked = match parse().map_err(|error| format!("spec.limits: {error}")) {
            Ok(asked) => asked,
            Err(message) => return (defaults, Some(Failure::terminal(Reason::InvalidSpec, message))),
        };
        let Limits { memory, cpu_time, timeout, concurrency } = *ceilings;
        let excess = [
            (asked.memory > memory, "memory", memory.to_string(), "--max-memory"),
            (asked.cpu_time > cpu_time, "cpuTime", format!("{cpu_time:?}"), "--max-cpu-time"),
            (asked.timeout > timeout, "timeout", format!("{timeout:?}"), "--max-timeout"),
            (asked.concurrency > concurrency, "concurrency", concurrency.to_string(), "--max-concurrency"),
        ];
        let failure = excess.into_iter().find(|(above, ..)| *above).map(|(_, field, ceiling, flag)| {
            let message = format!(
                "spec.limits.{field} is above the host's ceiling, so {ceiling} is used; \
                 lower it, or ask an administrator to raise {flag}"
            );
            Failure::terminal(Reason::LimitAboveCeiling, message)
        });
        (asked.within(ceilings), failure)
    }
}

/// Whether existing objects may become children.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.policy == 'Orphans' || !(has(self.fieldManagers) || has(self.finalizers))",
    "message": "fieldManagers and finalizers need policy Orphans",
}]))]
pub struct Adopt {
    /// Never refuses an existing object that this Reconciler did not make. Orphans takes it over,
    /// unless it is the child of some other object or Reconciler.
    #[serde(default)]
    pub policy: AdoptPolicy,

    /// The field managers of the controller that is being replaced. Their fields on adopted
    /// children and in status become this Reconciler's, so those that the guest does not set are
    /// removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(min = 1, max = 128)))]
    pub field_managers: Vec<String>,

    /// The finalizers of the controller that is being replaced. They are removed from a deleted
    /// object once the guest has finalized it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(min = 1, max = 317)))]
    pub finalizers: Vec<String>,
}

/// What `ensure` does with an object that it did not make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants become a oneOf, which a CRD cannot hold")]
pub enum AdoptPolicy {
    #[default]
    Never,
    Orphans,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_above_its_ceiling_is_lowered_and_reported() {
        let spec = LimitsSpec { memory: Some("1Gi".into()), timeout: Some("1s500ms".into()), ..Default::default() };
        let (limits, failure) = spec.resolve(Limits::default(), &Limits::default());
        assert_eq!((limits.memory, limits.timeout), (Bytes::mib(128), Duration::from_millis(1500)));
        assert!(failure.unwrap().message().contains("--max-memory"));
    }

    #[test]
    fn a_ceiling_below_a_default_is_nobodys_fault() {
        let ceilings = Limits { concurrency: 2, ..Limits::default() };
        assert_eq!(LimitsSpec::default().resolve(Limits::default(), &ceilings), (ceilings, None));
    }
}
