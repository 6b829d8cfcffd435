//! The host's settings, and the few names that every layer uses. The settings are taken as they come: the command line
//! has checked them.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::Deserialize;
use trimtab_api::{API_VERSION, ReconcilerSpec, ReconcilerStatus, Scope};
use trimtab_core::{
    Digest, Limits,
    budget::Budgets,
    disk_cache::DiskCache,
    limits::Bytes,
    memory::{Account, Charge, MemoryBudget},
};
use trimtab_kube::{CacheLimits, Object, Resource, Result};
use trimtab_modules::{oci::Policy, signature::PublicKey};

/// The field manager of what the host writes as itself.
pub(crate) const MANAGER: &str = "trimtab";

/// What an administrator decides for the whole host.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Where the host keeps its Leases, and each Reconciler's last good revision.
    pub namespace: String,
    /// No other replica that is running may have it.
    pub replica_name: String,
    /// Where other replicas can reach it, as the start of a URL.
    pub address: Option<String>,
    /// The time within which the Reconcilers of a dead replica pass to another.
    pub lease_time: Duration,
    /// If not empty, only Reconcilers in these namespaces are served, and no ClusterReconcilers.
    pub watch_namespaces: Vec<String>,
    /// How often an object is reconciled when nothing asks for it.
    pub resync: Duration,
    /// The most that `spec.limits` may ask for.
    pub ceilings: Limits,
    /// What tenants' caches, code, runs and buffers may take together.
    pub memory: MemoryBudget,
    /// What each run may ask of the host.
    pub budgets: Budgets,
    /// What the cache of each Reconciler may hold.
    pub cache: CacheLimits,
    /// Runs at once, for all the Reconcilers of one namespace together.
    pub runs_per_namespace: usize,
    /// Writes a second, for all the Reconcilers of one namespace together. Further ones wait.
    pub write_rate: u32,
    /// Writes that one object's runs may make at once. A hundredth of that comes back each second.
    pub writes_per_object: u32,
    /// The most children that one object may have.
    pub children_per_object: usize,
    /// Beyond this, only the oldest are served.
    pub reconcilers_per_namespace: usize,
    /// How long a removal goes on while no object is finalized.
    pub finalize_timeout: Duration,
    /// The ServiceAccount in the host's namespace that removes finalizers when a Reconciler cannot.
    pub janitor: String,
    /// Where modules may be pulled from.
    pub registries: Policy,
    /// If there are any, every module must be signed by one.
    pub trusted_keys: Vec<PublicKey>,
    /// Where pulled modules are kept.
    pub pulled: Option<DiskCache>,
    /// Of a module once it is unpacked.
    pub max_module_size: Bytes,
    /// `None` if it serves no webhooks.
    pub webhooks: Option<WebhookSettings>,
}

/// How the host serves webhooks.
#[derive(Clone, Debug)]
pub struct WebhookSettings {
    /// Where the API server is to call.
    pub address: WebhookAddress,
    /// How long each certificate authority that the host makes is valid.
    pub certificate_lifetime: Duration,
}

/// An address that leads to any replica.
#[derive(Clone, Debug)]
pub enum WebhookAddress {
    /// With the scheme `https`, and no path.
    Url(http::Uri),
    /// The name and the port of a Service in the host's namespace.
    Service(String, u16),
}

/// The other replicas, as a source of modules.
#[async_trait]
pub(crate) trait Peers: Send + Sync {
    /// A module that one of them has pulled, and its charge to `memory`.
    async fn module(&self, digest: Digest, max_size: Bytes, memory: &Account) -> Option<(Vec<u8>, Charge)>;
}

impl Settings {
    /// Each kind of Reconciler that is served, with its namespace or none.
    pub(crate) fn scopes(&self) -> Vec<(Scope, &str)> {
        match self.watch_namespaces.as_slice() {
            [] => vec![(Scope::Namespaced, ""), (Scope::Cluster, "")],
            listed => listed.iter().map(|namespace| (Scope::Namespaced, namespace.as_str())).collect(),
        }
    }
}

pub(crate) fn reconciler_resource(scope: Scope) -> Arc<Resource> {
    Arc::new(Resource::known(API_VERSION, scope.kind(), scope.plural(), scope == Scope::Namespaced))
}

/// With the names that it leaves out filled in.
pub(crate) fn spec_of(reconciler: &Object) -> Result<ReconcilerSpec> {
    #[derive(Deserialize)]
    struct Reconciler {
        spec: ReconcilerSpec,
    }
    reconciler.read().map(|Reconciler { spec }| spec.with_names(&reconciler.key.name))
}

pub(crate) fn status_of(reconciler: &Object) -> Result<ReconcilerStatus> {
    #[derive(Deserialize)]
    struct Reconciler {
        #[serde(default)]
        status: ReconcilerStatus,
    }
    reconciler.read().map(|Reconciler { status }| status)
}
