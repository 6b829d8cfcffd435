//! Lets go of an object whose `finalize` keeps failing while its namespace is being deleted. What the guest needs from
//! there, such as a Secret, cannot come back, and the namespace would wait for ever.

use std::time::Instant;

use trimtab_core::Failure;

use super::{Reconcile, Run, RunReport, RunResult, effects::Effects, rules::PruneScope};
use crate::context::RunConfig;

impl Reconcile {
    /// `report` is that of a `finalize` of a deleted object.
    pub(super) async fn give_up_if_due(&self, config: &RunConfig, effects: &mut dyn Effects, report: &mut RunReport) {
        let (Some(finalizing), Some((_, object))) = (&mut report.finalizing, &report.object) else { return };
        // An administrator's guest may take as long as it needs.
        let is_stalling = report.result == RunResult::Progressing && !self.live.context.reach().is_empty();
        let ending = report.result.failure().map(Failure::reason).or(is_stalling.then_some("progressing"));
        let Some(ending) = ending.filter(|_| !object.key.namespace.is_empty()) else {
            finalizing.failing_since.take_if(|_| report.result != RunResult::Outdated);
            return;
        };
        let (services, since) = (&self.live.services, *finalizing.failing_since.get_or_insert_with(Instant::now));
        if services.is_namespace_deleted(&object.key.namespace).await != Ok(true) {
            finalizing.failing_since = None;
            return;
        }
        // No backoff is to outlast the time that is left.
        report.untracked = true;
        if since.elapsed() < services.settings.finalize_timeout {
            return;
        }
        let mut run = Run::new(&self.watches, config, effects, object.clone());
        // It may be this that fails, which the report of the skip covers.
        if run.was_orphaned().await == Ok(false) {
            let _ = run.prune(PruneScope::Remote).await;
        }
        if run.release_parent().await.is_ok() {
            let why = format!("its namespace is deleted and finalize keeps ending as {ending}");
            self.live.records.events.finalize_skipped(&self.watches.resource.kind, object, &why).await;
        }
    }
}
