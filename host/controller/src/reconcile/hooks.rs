//! One object's turn: choose the hook, run the guest, and act on its outcome.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;
use trimtab_core::{ApiError, Failure, FinalizeCause, Hook, Level, Reason, Verdict, queue::Key, rate::Bucket};
use trimtab_kube::{Object, Subscription};

use super::{Run, prune::PruneScope, status::write_status};
use crate::{
    context::{RunConfig, Watches},
    services::RunOutcome,
};

/// What the dispatcher knows of an object that the cache does not.
#[derive(Clone, Default)]
pub(crate) struct ObjectState {
    /// How often it has left the watch while bearing our finalizer.
    pub deselections: u32,
    /// What is left of its budget of writes.
    pub writes: Option<Bucket>,
}

#[derive(PartialEq)]
pub(crate) enum RunResult {
    Done,
    /// There is nothing to follow any more, as far as this many stray notices go.
    Gone {
        deselections: u32,
    },
    /// The object changed under the run. That is no failure, and the next run is on its way.
    Outdated,
    Failed(Failure),
}

pub(crate) struct RunReport {
    pub result: RunResult,
    pub requeue_after: Option<Duration>,
    pub reads: Vec<Subscription>,
    /// Versions that the pass wrote, and that are no reason for another.
    pub written: Vec<u64>,
    /// The object, if the pass wrote anything at all.
    pub wrote: Option<Arc<Object>>,
    /// Why it last changed a child, in words for when every run does.
    pub rewrite: Option<String>,
    pub writes_left: Option<Bucket>,
    /// The object's, before and after.
    pub generations: (i64, i64),
    pub untracked: bool,
    pub awaits_setup: bool,
    /// The guest trapped or went over a limit, as it most likely will again.
    pub crashed: bool,
    /// No hook was due.
    pub is_left_alone: bool,
}

impl RunReport {
    pub fn of(result: RunResult) -> Self {
        Self {
            result,
            requeue_after: None,
            reads: Vec::new(),
            written: Vec::new(),
            wrote: None,
            rewrite: None,
            writes_left: None,
            generations: (0, 0),
            untracked: false,
            awaits_setup: false,
            crashed: false,
            is_left_alone: false,
        }
    }
}

pub(crate) async fn reconcile_object(
    watches: &Watches,
    config: &RunConfig,
    key: &Key,
    state: ObjectState,
) -> RunReport {
    let (request, record_limit) = watches.context.captures.begin(key);
    let (object, hook) = match choose(watches, config, key, &state).await {
        Ok(Ok(chosen)) => chosen,
        Ok(Err(result)) => return RunReport { is_left_alone: true, ..RunReport::of(result) },
        Err(error) => return RunReport { awaits_setup: true, ..RunReport::of(RunResult::Failed(error.into())) },
    };
    let (found_at, began) = (object.generation, Instant::now());
    let mut reconcile = Reconcile::new(Run::new(watches, config, object));
    (reconcile.run.writes_left, reconcile.run.record_limit) = (state.writes, record_limit);
    // No watch shows a deselected object any more.
    reconcile.run.untracked = hook != Hook::Reconcile && state.deselections > 0;
    let result = reconcile.perform(hook).await;
    let Reconcile { mut run, requeue_after, crashed, is_progressing } = reconcile;
    let has_failed = matches!(result, RunResult::Failed(_));
    if let Some(take) = run.take.take().filter(|_| has_failed || request.is_some()) {
        let title =
            format!("{} {key} under {} at {:.0}", watches.resource.kind.kind, watches.context.id, Timestamp::now());
        let take = take.map(|take| take.titled(title));
        if has_failed {
            watches.context.captures.keep_failure(key, take.clone());
        }
        request.into_iter().for_each(|request| drop(request.send(take.clone())));
    }
    let outcome = match &result {
        RunResult::Failed(_) if crashed => RunOutcome::Crashed,
        RunResult::Failed(failure) if failure.is_terminal() => RunOutcome::Terminal,
        RunResult::Failed(_) => RunOutcome::Failed,
        RunResult::Outdated => RunOutcome::Outdated,
        _ if is_progressing => RunOutcome::Progressing,
        _ => RunOutcome::Converged,
    };
    watches.context.metrics.ran(outcome, requeue_after.is_some(), began.elapsed());
    if let RunResult::Failed(failure) = &result {
        if watches.context.quota.may_log() {
            tracing::warn!(reason = failure.reason(), "{}", failure.message());
            let line = format!("{}: {}", failure.reason(), failure.message());
            watches.context.logs.add(Level::Error, key, line, String::new());
        }
        run.warn(failure);
    }
    tracing::debug!(outcome = outcome.word(), "run ended");
    tracing::Span::current().record("outcome", outcome.word());
    RunReport {
        result,
        requeue_after,
        generations: (found_at, run.parent.generation),
        wrote: run.has_written.then_some(run.parent),
        reads: run.reads.into_values().flatten().collect(),
        written: run.written,
        rewrite: run.rewrite,
        writes_left: run.writes_left,
        untracked: run.untracked,
        awaits_setup: run.awaits_setup,
        crashed,
        is_left_alone: false,
    }
}

/// The object and the hook that is due, or how the pass ends without one.
async fn choose(
    watches: &Watches,
    config: &RunConfig,
    key: &Key,
    state: &ObjectState,
) -> Result<Result<(Arc<Object>, Hook), RunResult>, ApiError> {
    let context = &watches.context;
    let finalizer = context.id.finalizer();
    let object = match watches.parents.get(key).await? {
        None if state.deselections > 0 => {
            context.cache.refresh(&watches.resource, key).await?.filter(|object| object.has_finalizer(&finalizer))
        }
        cached => cached,
    };
    let Some(object) = object else { return Ok(Err(RunResult::Gone { deselections: state.deselections })) };
    let held = object.has_finalizer(&finalizer);
    let inherited = config.adopt.finalizers.iter().any(|finalizer| object.has_finalizer(finalizer));
    let hook = match (object.deleting, watches.selects(&object).await?) {
        (false, true) => Hook::Reconcile,
        (false, false) if held => Hook::Finalize(FinalizeCause::Deselected),
        (true, selected) if held || (selected && inherited) => Hook::Finalize(FinalizeCause::Deleted),
        _ => return Ok(Err(RunResult::Done)),
    };
    Ok(Ok((object, hook)))
}

pub(crate) struct Reconcile<'a> {
    pub run: Run<'a>,
    crashed: bool,
    pub is_progressing: bool,
    requeue_after: Option<Duration>,
}

impl<'a> Reconcile<'a> {
    pub fn new(run: Run<'a>) -> Self {
        Self { run, requeue_after: None, crashed: false, is_progressing: false }
    }

    pub async fn perform(&mut self, hook: Hook) -> RunResult {
        match self.attempt(hook).await {
            Ok(result) => result,
            // The object was edited, or went, between being read and being written.
            Err(error) if error.is_conflict() || error.is(Reason::NotFound) => RunResult::Outdated,
            Err(error) => {
                self.run.note(&error);
                self.requeue_after = None;
                RunResult::Failed(error.into())
            }
        }
    }

    async fn attempt(&mut self, hook: Hook) -> Result<RunResult, ApiError> {
        let run = &mut self.run;
        let finalizes = run.revision.finalizes;
        if hook == Hook::Reconcile && finalizes {
            run.hold_parent(None).await?;
        }
        // A finalizer may be there only for children that the garbage collector cannot reach.
        if hook == Hook::Reconcile || finalizes {
            let outcome = match run.invoke(hook).await {
                Ok(outcome) => outcome,
                Err(error) => {
                    self.crashed = error.blames_guest();
                    return Ok(RunResult::Failed(error.into()));
                }
            };
            self.requeue_after = outcome.requeue_after;
            // Before pruning: a status that is refused, or that finds the object changed, stops that.
            let status = match outcome.status {
                Some(status) => write_status(run, status).await,
                None => Ok(()),
            };
            match (outcome.verdict, status) {
                (Verdict::Failed(failure), Ok(())) => return Ok(RunResult::Failed(failure)),
                (Verdict::Failed(failure), Err(error)) if !error.is_conflict() => {
                    run.warn(&failure);
                    return Err(error);
                }
                (_, Err(error)) => return Err(error),
                (Verdict::Converged, Ok(())) if hook == Hook::Finalize(FinalizeCause::Deleted) => {}
                (verdict, Ok(())) => {
                    // Even if the guest made light of it, a child is not as it should be.
                    if let Some(error) = run.failed_child.take() {
                        self.requeue_after = None;
                        return Ok(RunResult::Failed(error.into()));
                    }
                    if verdict == Verdict::Progressing {
                        self.is_progressing = true;
                        run.ensure_postponed().await?;
                        return Ok(RunResult::Done);
                    }
                }
            }
        }
        match hook {
            Hook::Reconcile => {
                let needs_finalizer = run.prune(PruneScope::Unwanted).await?;
                run.ensure_postponed().await?;
                run.give_up_replicas().await?;
                if !finalizes && !needs_finalizer {
                    run.release_parent().await?;
                }
            }
            Hook::Finalize(cause) => {
                let scope = match cause {
                    FinalizeCause::Deselected if finalizes => PruneScope::Deselected,
                    _ => PruneScope::Remote,
                };
                if !(cause == FinalizeCause::Deleted && run.was_orphaned().await?) {
                    run.prune(scope).await?;
                }
                run.ensure_postponed().await?;
                run.release_parent().await?;
                run.reads.clear();
            }
        }
        Ok(RunResult::Done)
    }
}
