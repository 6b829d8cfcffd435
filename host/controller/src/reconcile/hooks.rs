//! The steps of a run, in order: hold the object, call the guest, write its status, prune, and let go.

use trimtab_core::{ApiError, FinalizeCause, Hook, Reason, Verdict, limits::Bytes};

use super::{Run, RunReport, RunResult, prune::PruneScope, status::write_status};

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
        let reads = self.reads.into_values().flatten().collect();
        RunReport { result, object: Some((found_at, self.parent)), reads, ..self.report }
    }

    async fn attempt(&mut self, hook: Hook, record_limit: Bytes) -> Result<RunResult, ApiError> {
        let finalizes = self.config.revision.finalizes;
        if hook == Hook::Reconcile && finalizes {
            self.hold_parent(None).await?;
        }
        // A finalizer may be there only for children that the garbage collector cannot reach.
        if hook == Hook::Reconcile || finalizes {
            let outcome = match self.invoke(hook, record_limit).await {
                Ok(outcome) => outcome,
                Err(error) if error.blames_guest() => return Ok(RunResult::Crashed(error.into())),
                Err(error) => return Ok(RunResult::Failed(error.into())),
            };
            self.report.requeue_after = outcome.requeue_after;
            // Before pruning: a status that is refused, or that finds the object changed, stops that.
            let status = match outcome.status {
                Some(status) => write_status(self, status).await,
                None => Ok(()),
            };
            match (outcome.verdict, status) {
                (Verdict::Failed(failure), Ok(())) => return Ok(RunResult::Failed(failure)),
                (Verdict::Failed(failure), Err(error)) if !error.is_conflict() => {
                    self.warn(&failure);
                    return Err(error);
                }
                (_, Err(error)) => return Err(error),
                (Verdict::Converged, Ok(())) if hook == Hook::Finalize(FinalizeCause::Deleted) => {}
                (verdict, Ok(())) => {
                    // Even if the guest made light of it, a child is not as it should be.
                    if let Some(error) = self.children.failure.take() {
                        self.report.requeue_after = None;
                        return Ok(RunResult::Failed(error.into()));
                    }
                    if verdict == Verdict::Progressing {
                        self.ensure_postponed().await?;
                        return Ok(RunResult::Progressing);
                    }
                }
            }
        }
        match hook {
            Hook::Reconcile => {
                let needs_finalizer = self.prune(PruneScope::Unwanted).await?;
                self.ensure_postponed().await?;
                self.give_up_replicas().await?;
                if !finalizes && !needs_finalizer {
                    self.release_parent().await?;
                }
            }
            Hook::Finalize(cause) => {
                let scope = match cause {
                    FinalizeCause::Deselected if finalizes => PruneScope::Deselected,
                    _ => PruneScope::Remote,
                };
                if !(cause == FinalizeCause::Deleted && self.was_orphaned().await?) {
                    self.prune(scope).await?;
                }
                self.ensure_postponed().await?;
                self.release_parent().await?;
                self.reads.clear();
            }
        }
        Ok(RunResult::Converged)
    }
}
