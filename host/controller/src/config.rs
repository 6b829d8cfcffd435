//! The host's settings, and the few names that every layer uses. The settings are taken as they come: the command line
//! has checked them.

use std::{sync::Arc, time::Duration};

use trimtab_api::{API_VERSION, Scope};
use trimtab_core::{Limits, budget::Budgets, disk_cache::DiskCache, limits::Bytes, memory::MemoryBudget};
use trimtab_kube::{CacheLimits, Resource};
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
}

pub(crate) fn reconciler_resource(scope: Scope) -> Arc<Resource> {
    Arc::new(Resource::known(API_VERSION, scope.kind(), scope.plural(), scope == Scope::Namespaced))
}
