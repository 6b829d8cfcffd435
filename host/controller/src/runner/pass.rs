//! One object's turn: choose the hook, run the guest, and act on its outcome.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;
use trimtab_core::{ApiError, Failure, FinalizeCause, Hook, Level, Reason, Verdict, queue::Key, rate::Bucket};

use super::{Plan, Stage, status};
use crate::{
    cache::Subscription,
    monitor::RunOutcome,
    object::Object,
    run::{Run, Sweep},
};

/// What the dispatcher knows of an object that the cache does not.
#[derive(Clone, Default)]
pub(super) struct Memory {
    /// How often it has left the watch while bearing our finalizer.
    pub strays: u32,
    /// The UID under which it was seen being deleted without its children.
    pub orphaning: Option<String>,
    /// What is left of its budget of writes.
    pub writes: Option<Bucket>,
}

#[derive(PartialEq)]
pub(super) enum Ending {
    Done,
    /// There is nothing to follow any more, as far as this many stray notices go.
    Gone {
        strays: u32,
    },
    /// The object changed under the run. That is no failure, and the next run is on its way.
    Outdated,
    Failed(Failure),
}

pub(super) struct Report {
    pub ending: Ending,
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

impl Report {
    pub fn of(ending: Ending) -> Self {
        Self {
            ending,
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

pub(super) async fn run(stage: &Stage, plan: &Plan, key: &Key, memory: Memory) -> Report {
    let (commission, tape_limit) = stage.tenant.takes.begin(key);
    let (object, hook) = match choose(stage, plan, key, &memory).await {
        Ok(Ok(chosen)) => chosen,
        Ok(Err(ending)) => return Report { is_left_alone: true, ..Report::of(ending) },
        Err(error) => return Report { awaits_setup: true, ..Report::of(Ending::Failed(error.into())) },
    };
    let orphaning = memory.orphaning.as_ref() == Some(&object.uid) || object.has_finalizer("orphan");
    let (found_at, began) = (object.generation, Instant::now());
    let mut pass = Pass::new(Run::new(stage, plan, object));
    (pass.run.writes_left, pass.run.tape_limit) = (memory.writes, tape_limit);
    // No watch shows a deselected object any more.
    pass.run.untracked = hook != Hook::Reconcile && memory.strays > 0;
    let ending = pass.perform(hook, orphaning).await;
    let Pass { mut run, requeue_after, crashed, is_progressing } = pass;
    let has_failed = matches!(ending, Ending::Failed(_));
    if let Some(take) = run.take.take().filter(|_| has_failed || commission.is_some()) {
        let title = format!("{} {key} under {} at {:.0}", stage.resource.kind.kind, stage.tenant.id, Timestamp::now());
        let take = take.map(|take| take.titled(title));
        if has_failed {
            stage.tenant.takes.keep_failure(key, take.clone());
        }
        commission.into_iter().for_each(|commission| drop(commission.send(take.clone())));
    }
    let outcome = match &ending {
        Ending::Failed(_) if crashed => RunOutcome::Crashed,
        Ending::Failed(failure) if failure.is_terminal() => RunOutcome::Terminal,
        Ending::Failed(_) => RunOutcome::Failed,
        Ending::Outdated => RunOutcome::Outdated,
        _ if is_progressing => RunOutcome::Progressing,
        _ => RunOutcome::Converged,
    };
    stage.tenant.meter.ran(outcome, requeue_after.is_some(), began.elapsed());
    if let Ending::Failed(failure) = &ending {
        if stage.tenant.allowance.may_log() {
            tracing::warn!(reason = failure.reason(), "{}", failure.message());
            let line = format!("{}: {}", failure.reason(), failure.message());
            stage.tenant.journal.add(Level::Error, key, line, String::new());
        }
        run.warn(failure);
    }
    tracing::debug!(outcome = outcome.word(), "run ended");
    tracing::Span::current().record("outcome", outcome.word());
    Report {
        ending,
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
    stage: &Stage,
    plan: &Plan,
    key: &Key,
    memory: &Memory,
) -> Result<Result<(Arc<Object>, Hook), Ending>, ApiError> {
    let tenant = &stage.tenant;
    let finalizer = tenant.id.finalizer();
    let object = match stage.parents.get(key).await? {
        None if memory.strays > 0 => {
            tenant.cache.refresh(&stage.resource, key).await?.filter(|object| object.has_finalizer(&finalizer))
        }
        cached => cached,
    };
    let Some(object) = object else { return Ok(Err(Ending::Gone { strays: memory.strays })) };
    let held = object.has_finalizer(&finalizer);
    let inherited = plan.adopt.finalizers.iter().any(|finalizer| object.has_finalizer(finalizer));
    let hook = match (object.deleting, stage.selects(&object).await?) {
        (false, true) => Hook::Reconcile,
        (false, false) if held => Hook::Finalize(FinalizeCause::Deselected),
        (true, selected) if held || (selected && inherited) => Hook::Finalize(FinalizeCause::Deleted),
        _ => return Ok(Err(Ending::Done)),
    };
    Ok(Ok((object, hook)))
}

pub(super) struct Pass<'a> {
    pub run: Run<'a>,
    crashed: bool,
    pub is_progressing: bool,
    requeue_after: Option<Duration>,
}

impl<'a> Pass<'a> {
    pub fn new(run: Run<'a>) -> Self {
        Self { run, requeue_after: None, crashed: false, is_progressing: false }
    }

    pub async fn perform(&mut self, hook: Hook, orphaning: bool) -> Ending {
        match self.attempt(hook, orphaning).await {
            Ok(ending) => ending,
            // The object was edited, or went, between being read and being written.
            Err(error) if error.is_conflict() || error.is(Reason::NotFound) => Ending::Outdated,
            Err(error) => {
                self.run.note(&error);
                self.requeue_after = None;
                Ending::Failed(error.into())
            }
        }
    }

    async fn attempt(&mut self, hook: Hook, orphaning: bool) -> Result<Ending, ApiError> {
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
                    return Ok(Ending::Failed(error.into()));
                }
            };
            self.requeue_after = outcome.requeue_after;
            // Before pruning: a status that is refused, or that finds the object changed, stops that.
            let status = match outcome.status {
                Some(status) => status::write(run, status).await,
                None => Ok(()),
            };
            match (outcome.verdict, status) {
                (Verdict::Failed(failure), Ok(())) => return Ok(Ending::Failed(failure)),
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
                        return Ok(Ending::Failed(error.into()));
                    }
                    if verdict == Verdict::Progressing {
                        self.is_progressing = true;
                        run.ensure_postponed().await?;
                        return Ok(Ending::Done);
                    }
                }
            }
        }
        match hook {
            Hook::Reconcile => {
                let needs_finalizer = run.prune(Sweep::Unwanted).await?;
                run.ensure_postponed().await?;
                run.give_up_replicas().await?;
                if !finalizes && !needs_finalizer {
                    run.release_parent().await?;
                }
            }
            Hook::Finalize(cause) => {
                let sweep = match cause {
                    FinalizeCause::Deselected if finalizes => Sweep::Deselected,
                    _ => Sweep::Remote,
                };
                if !(cause == FinalizeCause::Deleted && (orphaning || run.was_orphaned().await?)) {
                    run.prune(sweep).await?;
                }
                run.ensure_postponed().await?;
                run.release_parent().await?;
                run.reads.clear();
            }
        }
        Ok(Ending::Done)
    }
}
