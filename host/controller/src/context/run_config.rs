//! A revision, with the parts of the spec that a run goes by. When an object's config is no longer equal to the one
//! before, the object runs again.

use std::sync::Arc;

use trimtab_api::{Adopt, ReconcilerSpec};
use trimtab_core::{Limits, egress::Grants};

use super::ReconcilerContext;
use crate::revision::Revision;

/// A run keeps the config that it started under, and an object has one run at a time, so two
/// revisions never write for it at once.
pub(crate) struct RunConfig {
    pub revision: Arc<Revision>,
    pub limits: Limits,
    pub adopt: Adopt,
    /// Only a ClusterReconciler has its own.
    pub egress: Option<Arc<Grants>>,
    /// The Reconciler is being removed, so only objects that are deleted run.
    pub only_finalizes: bool,
}

impl RunConfig {
    pub fn new(context: &ReconcilerContext, revision: Arc<Revision>, spec: &ReconcilerSpec) -> Self {
        let egress = context.id.namespace().is_none().then(|| spec.grants().unwrap_or_default().into());
        let (limits, _) = spec.limits.resolve(revision.usual_limits, &context.settings.ceilings);
        Self { limits, revision, adopt: spec.adopt.clone(), egress, only_finalizes: false }
    }
}

impl PartialEq for RunConfig {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.revision, &other.revision)
            && (self.limits, &self.adopt, &self.egress) == (other.limits, &other.adopt, &other.egress)
    }
}
