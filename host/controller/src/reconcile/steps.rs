//! The steps of a run, in order: add the finalizer, call the guest, write its status, prune, and remove the finalizer.
//! A step that fails ends the run, so nothing is pruned or let go on the word of a run that went wrong.

use trimtab_core::{FinalizeCause, Hook, Reason, limits::Bytes};
use trimtab_kube::Result;

use super::{
    Run, RunReport, RunResult,
    rules::{AfterHook, after_hook},
};

impl Run<'_> {
    /// Records up to `record_limit` of the guest's calls.
    pub async fn perform(mut self, hook: Hook, record_limit: Bytes) -> RunReport {
        let found_at = self.parent.generation;
        let result = self.attempt(hook, record_limit).await.unwrap_or_else(|error| {
            // The object was edited, or went, between being read and being written.
            if error.is_conflict() || error.is(Reason::NotFound) {
                return RunResult::Outdated;
            }
            self.note(&error);
            self.report.requeue_after = None;
            RunResult::Failed(error.into())
        });
        result.failure().inspect(|failure| self.warn(failure));
        let reads = self.calls.reads.into_values().flatten().collect();
        RunReport { result, object: Some((found_at, self.parent)), reads, ..self.report }
    }

    async fn attempt(&mut self, hook: Hook, record_limit: Bytes) -> Result<RunResult> {
        let finalizes = self.config.revision.finalizes;
        if hook == Hook::Reconcile && finalizes {
            self.hold_parent(None).await?;
        } else if hook != Hook::Reconcile {
            self.cut_loose_retained().await?;
        }
        let ran = if hook == Hook::Reconcile || finalizes { Some(self.invoke(hook, record_limit).await) } else { None };
        let outcome = match ran.transpose() {
            Ok(outcome) => outcome,
            Err(error) if error.blames_guest() => return Ok(RunResult::Crashed(error.into())),
            Err(error) => return Ok(RunResult::Failed(error.into())),
        };
        if self.calls.has_missed_an_edit {
            return Ok(RunResult::Outdated);
        }
        let (next, requeue_after) = after_hook(hook, outcome.as_ref(), self.children.failures.take_first());
        self.report.requeue_after = requeue_after;
        // Before pruning: a status that is refused, or that finds the object changed, stops that.
        if let Some(status) = outcome.and_then(|outcome| outcome.status) {
            self.write_status(status).await.inspect_err(|error| match &next {
                AfterHook::Fail(failure) if !error.is_conflict() => self.warn(failure),
                _ => {}
            })?;
        }
        let scope = match next {
            AfterHook::Fail(failure) => return Ok(RunResult::Failed(failure)),
            AfterHook::Wait => return self.ensure_postponed().await.map(|()| RunResult::Progressing),
            AfterHook::Prune(scope) => scope,
        };
        let is_orphaned = hook == Hook::Finalize(FinalizeCause::Deleted) && self.was_orphaned().await?;
        let needs_finalizer = !is_orphaned && self.prune(scope).await?;
        self.ensure_postponed().await?;
        match hook {
            Hook::Reconcile => self.give_up_replicas().await.map(|()| self.note_retained())?,
            _ => self.calls.reads.clear(),
        }
        if hook != Hook::Reconcile || !(finalizes || needs_finalizer) {
            self.release_parent().await?;
        }
        Ok(RunResult::Converged)
    }
}
