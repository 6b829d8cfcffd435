//! The kinds that a step may have.

use olm_api::RBAC_GROUP;

/// A step's kind for a Secret of the bundle. A step of the kind `Secret` copies a pull secret.
pub const BUNDLE_SECRET: &str = "BundleSecret";

const OLM: &str = "operators.coreos.com";
const MONITORING: &str = "monitoring.coreos.com";
const CONSOLE: &str = "console.openshift.io";

/// What a kind's objects are to their operator.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Csv,
    Subscription,
    Crd,
    /// Several operators may have a share in it.
    Account,
    /// It belongs to the operator if there is one.
    Rights,
    /// One that nobody owns is taken over.
    Service,
    Other,
}

pub struct Supported {
    pub group: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub class: Class,
}

const fn of(group: &'static str, kind: &'static str, plural: &'static str, class: Class) -> Supported {
    Supported { group, kind, plural, class }
}

pub const SUPPORTED: [Supported; 23] = [
    of(OLM, "ClusterServiceVersion", "clusterserviceversions", Class::Csv),
    of(OLM, "Subscription", "subscriptions", Class::Subscription),
    of("apiextensions.k8s.io", "CustomResourceDefinition", "customresourcedefinitions", Class::Crd),
    of("", "ConfigMap", "configmaps", Class::Other),
    of("", "Secret", "secrets", Class::Other),
    of("", "Service", "services", Class::Service),
    of("", "ServiceAccount", "serviceaccounts", Class::Account),
    of(RBAC_GROUP, "Role", "roles", Class::Rights),
    of(RBAC_GROUP, "RoleBinding", "rolebindings", Class::Rights),
    of(RBAC_GROUP, "ClusterRole", "clusterroles", Class::Rights),
    of(RBAC_GROUP, "ClusterRoleBinding", "clusterrolebindings", Class::Rights),
    of(MONITORING, "PodMonitor", "podmonitors", Class::Other),
    of(MONITORING, "PrometheusRule", "prometheusrules", Class::Other),
    of(MONITORING, "ServiceMonitor", "servicemonitors", Class::Other),
    of("policy", "PodDisruptionBudget", "poddisruptionbudgets", Class::Other),
    of("scheduling.k8s.io", "PriorityClass", "priorityclasses", Class::Other),
    of("autoscaling.k8s.io", "VerticalPodAutoscaler", "verticalpodautoscalers", Class::Other),
    of("networking.k8s.io", "NetworkPolicy", "networkpolicies", Class::Other),
    of(CONSOLE, "ConsoleYAMLSample", "consoleyamlsamples", Class::Other),
    of(CONSOLE, "ConsoleQuickStart", "consolequickstarts", Class::Other),
    of(CONSOLE, "ConsoleCLIDownload", "consoleclidownloads", Class::Other),
    of(CONSOLE, "ConsoleLink", "consolelinks", Class::Other),
    of(CONSOLE, "ConsolePlugin", "consoleplugins", Class::Other),
];

pub fn find(group: &str, kind: &str) -> Option<&'static Supported> {
    SUPPORTED.iter().find(|it| it.group == group && it.kind == kind)
}

/// The group and the version.
pub fn split(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

impl Supported {
    /// Old bundles have RBAC of `v1beta1`, which OLM reads as `v1`.
    pub fn api_version(&self, version: &str) -> String {
        match self.group {
            "" => "v1".into(),
            RBAC_GROUP => format!("{RBAC_GROUP}/v1"),
            OLM => format!("{OLM}/v1alpha1"),
            group => format!("{group}/{version}"),
        }
    }
}
