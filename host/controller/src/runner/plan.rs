//! What each object's runs are done with.

use std::sync::Arc;

use trimtab_api::{Adopt, ReconcilerSpec};
use trimtab_core::{Limits, egress::Grants, queue::Key};

use super::{Tenant, canary::rank};
use crate::supervisor::Revision;

/// A run keeps the plan that it started under, and an object has one run at a time, so two
/// revisions never write for it at once.
pub(crate) struct Plan {
    pub revision: Arc<Revision>,
    pub limits: Limits,
    pub adopt: Adopt,
    /// Only a ClusterReconciler has its own.
    pub egress: Option<Arc<Grants>>,
}

impl Plan {
    pub fn new(tenant: &Tenant, revision: Arc<Revision>, spec: &ReconcilerSpec) -> Self {
        let egress = tenant.id.namespace().is_none().then(|| spec.grants().unwrap_or_default().into());
        Self { limits: revision.limits(tenant, &spec.limits), revision, adopt: spec.adopt.clone(), egress }
    }
}

impl PartialEq for Plan {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.revision, &other.revision)
            && (self.limits, &self.adopt, &self.egress) == (other.limits, &other.adopt, &other.egress)
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct Plans {
    pub active: Arc<Plan>,
    pub canary: Option<Canary>,
}

/// The objects whose [`rank`] is at most `bound`.
#[derive(Clone, PartialEq)]
pub(crate) struct Canary {
    pub bound: u32,
    /// `None` while it is being loaded again after a restart. The objects wait, so as not to go back and forth.
    pub plan: Option<Arc<Plan>>,
}

impl Plans {
    pub(super) fn of(&self, key: &Key) -> Option<&Arc<Plan>> {
        match &self.canary {
            Some(canary) if rank(key) <= canary.bound => canary.plan.as_ref(),
            _ => Some(&self.active),
        }
    }
}
