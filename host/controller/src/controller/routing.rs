//! Which revision each object gets. It goes by the object's rank alone, so every replica comes to the same answer.

use std::sync::Arc;

use crate::context::RunConfig;

#[derive(Clone, PartialEq)]
pub(crate) struct Routing {
    pub active: Arc<RunConfig>,
    pub canary: Option<Canary>,
}

/// The objects whose [`Key::rank`] is at most `bound`.
#[derive(Clone, PartialEq)]
pub(crate) struct Canary {
    pub bound: u32,
    /// `None` while it is being loaded again after a restart. The objects wait, so as not to go back and forth.
    pub config: Option<Arc<RunConfig>>,
}

impl Routing {
    pub(super) fn of(&self, rank: u32) -> Option<&Arc<RunConfig>> {
        match &self.canary {
            Some(canary) if rank <= canary.bound => canary.config.as_ref(),
            _ => Some(&self.active),
        }
    }
}
