use std::borrow::Cow;

use crate::bindings::trimtab::reconciler::types;

/// A Kubernetes kind at one version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kind {
    pub(crate) api_version: Cow<'static, str>,
    pub(crate) kind: Cow<'static, str>,
    pub(crate) plural: Cow<'static, str>,
}

#[expect(missing_docs, reason = "the names say it")]
impl Kind {
    pub const CLUSTER_ROLE: Self = Self::new("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles");
    pub const CLUSTER_ROLE_BINDING: Self =
        Self::new("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings");
    pub const CONFIG_MAP: Self = Self::new("v1", "ConfigMap", "configmaps");
    pub const CRD: Self = Self::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
    pub const DEPLOYMENT: Self = Self::new("apps/v1", "Deployment", "deployments");
    pub const ENDPOINT_SLICE: Self = Self::new("discovery.k8s.io/v1", "EndpointSlice", "endpointslices");
    pub const EVENT: Self = Self::new("v1", "Event", "events");
    pub const JOB: Self = Self::new("batch/v1", "Job", "jobs");
    pub const NAMESPACE: Self = Self::new("v1", "Namespace", "namespaces");
    pub const NETWORK_POLICY: Self = Self::new("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies");
    pub const POD: Self = Self::new("v1", "Pod", "pods");
    pub const ROLE: Self = Self::new("rbac.authorization.k8s.io/v1", "Role", "roles");
    pub const ROLE_BINDING: Self = Self::new("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings");
    pub const SECRET: Self = Self::new("v1", "Secret", "secrets");
    pub const SERVICE: Self = Self::new("v1", "Service", "services");
    pub const SERVICE_ACCOUNT: Self = Self::new("v1", "ServiceAccount", "serviceaccounts");
}

impl Kind {
    /// `plural` is the name that RBAC rules use, such as `deployments`.
    pub const fn new(api_version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self { api_version: Cow::Borrowed(api_version), kind: Cow::Borrowed(kind), plural: Cow::Borrowed(plural) }
    }

    /// A kind that is learned at run time. To ask for rights to it, give its [`plural`](Self::plural).
    pub fn dynamic(api_version: impl Into<String>, kind: impl Into<String>) -> Self {
        Self { api_version: api_version.into().into(), kind: kind.into().into(), plural: "".into() }
    }

    /// Sets the name that RBAC rules use.
    #[must_use]
    pub fn plural(self, plural: impl Into<String>) -> Self {
        Self { plural: plural.into().into(), ..self }
    }

    /// The kind of a `k8s-openapi` type.
    #[cfg(feature = "k8s-openapi")]
    pub const fn of<T: k8s_openapi::Resource>() -> Self {
        Self::new(T::API_VERSION, T::KIND, T::URL_PATH_SEGMENT)
    }

    pub(crate) fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub(crate) fn to_wit(&self) -> types::Kind {
        types::Kind { api_version: self.api_version.to_string(), kind: self.kind.to_string() }
    }
}
