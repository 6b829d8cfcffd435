use std::time::Duration;

use trimtab_core::{Limits, budget::Budgets, limits::Bytes};

use crate::CacheLimits;

/// What an administrator decides for the whole host.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Where the host keeps each Reconciler's last good revision.
    pub namespace: String,
    /// If not empty, only Reconcilers in these namespaces are served, and no ClusterReconcilers.
    pub watch_namespaces: Vec<String>,
    /// How often an object is reconciled when nothing asks for it.
    pub resync: Duration,
    /// The most that `spec.limits` may ask for.
    pub ceilings: Limits,
    /// For each run.
    pub budgets: Budgets,
    /// For each Reconciler.
    pub cache: CacheLimits,
    /// Runs at once, for all the Reconcilers of one namespace together.
    pub runs_per_namespace: usize,
    /// Uncompressed.
    pub max_module_size: Bytes,
}
