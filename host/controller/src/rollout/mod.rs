//! Gets from the active revision to the one that the spec asks for, or says why not.
//!
//! [`state`] decides. The [`Updater`] here feeds it: it starts checks in the background, counts a canary's objects
//! and activates what passes. The active revision serves throughout, however the new one turns out.

mod active;
mod attempts;
mod check;
mod shadow_report;
mod shadow_run;
mod state;
#[cfg(test)]
mod tests;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;
use tokio::sync::Notify;
use trimtab_api::{CandidateStatus, Phase, ReconcilerSpec};
use trimtab_core::{Failure, Reason};

pub use self::shadow_run::ShadowOutcome;
pub(crate) use self::shadow_run::{ShadowRun, ShadowRunner};
use self::{
    active::Active,
    attempts::Attempts,
    check::{Check, Checked},
    shadow_report::ShadowReport,
    state::{Action, Input, POLL, RolloutState, bound_of},
};
use crate::{
    controller::Controller,
    loader::{Resolver, RevisionLoader, Source},
    revision::{LoadedRevision, Revision, RevisionStore},
};

/// A load that takes longer than this is shown in status.
const SLOW: Duration = Duration::from_secs(5);
const LOADING: &str = "the new revision is being compiled and checked";
/// How long a canary's objects wait for their revision after a restart, before the active one serves them.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) enum Readiness {
    /// The spec asks for the active revision.
    Ready,
    /// A check has begun, too lately to be worth a status write.
    Unknown,
    NotReady(Failure),
}

pub(crate) struct Updater {
    pub active: Active,
    state: RolloutState,
    /// The revision that the state is about, once a check has loaded it.
    candidate: Option<LoadedRevision>,
    attempts: Attempts,
    /// Why what the spec asks for cannot be had now.
    failure: Option<Failure>,
    tick_at: Option<Instant>,
    waker: Arc<Notify>,
}

impl Updater {
    /// `earlier` is where the last holder left a rollout.
    pub fn new(store: Arc<RevisionStore>, earlier: Option<CandidateStatus>, waker: Arc<Notify>) -> Self {
        let (candidate, attempts, failure, tick_at) = Default::default();
        let (active, state) = (Active::new(store), RolloutState::Checking { earlier });
        Self { active, state, candidate, attempts, failure, tick_at, waker }
    }

    pub fn candidate(&self) -> Option<CandidateStatus> {
        self.state.candidate().cloned()
    }

    /// The highest rank of the objects that are not the active revision's, and whose they are if that is loaded.
    pub fn canary(&self) -> Option<(u32, Option<&Arc<Revision>>)> {
        let is_coming = self.failure.is_none() && !self.attempts.has_been_running_for(PATIENCE);
        let step = self.state.canary().filter(|_| self.candidate.is_some() || is_coming)?;
        Some((bound_of(step), self.candidate.as_ref().map(|it| &it.revision)))
    }

    pub fn readiness(&self) -> Readiness {
        match self.failure.clone().or(self.state.explain()) {
            Some(why) => Readiness::NotReady(why),
            None if self.state == RolloutState::Idle => Readiness::Ready,
            None if !self.attempts.has_been_running_for(SLOW) => Readiness::Unknown,
            None => Readiness::NotReady(Failure::transient(Reason::Loading, LOADING)),
        }
    }

    /// The first time after `since` at which it has something to do unprompted.
    pub fn due(&self, since: Instant) -> Option<Instant> {
        [self.active.restore_at, self.attempts.due, self.tick_at].into_iter().flatten().filter(|at| *at > since).min()
    }

    /// Forgets all that was checked, since that was with rights or beside a revision that may have changed.
    pub fn start_over(&mut self) {
        self.state = RolloutState::Checking { earlier: self.candidate() };
        (self.candidate, self.attempts, self.failure, self.tick_at) = Default::default();
    }

    /// Takes up the stored revision, if it is time to try that.
    pub async fn restore(&mut self, loader: &RevisionLoader) {
        if self.active.restore_at.is_some_and(|at| at <= Instant::now()) && self.active.restore(loader).await {
            self.start_over();
        }
    }

    /// Takes the rollout as far as it can go now. Returns a revision that has just become active.
    pub async fn advance(
        &mut self,
        loader: &Arc<RevisionLoader>,
        (generation, spec): (i64, &ReconcilerSpec),
        source: Result<Source, Failure>,
        controller: Option<&Controller>,
    ) -> Option<Arc<Revision>> {
        let inputs = match &source {
            Ok(Source::ConfigMap { version, .. }) => (generation, version.clone()),
            Err(failure) if !failure.is_terminal() => (generation, self.attempts.inputs.1.clone()),
            _ => (generation, String::new()),
        };
        if self.attempts.inputs != inputs {
            self.attempts = Attempts::new(inputs, Resolver::new(loader.clone(), spec.clone()));
            self.step(Input::Changed, spec);
        }
        let checked = source.clone().map_or_else(|why| Some(Err(why)), |source| self.check(source, controller));
        // A ConfigMap that cannot be seen may hold another module by now.
        let may_grow = source.is_ok();
        self.failure = source.err().or(self.attempts.failure.clone());
        let input = checked.and_then(|checked| self.take_in(checked, spec));
        let mut action = input.and_then(|input| self.step(input, spec)).or_else(|| self.step(Input::Tick, spec));
        self.tick_at = None;
        loop {
            match action? {
                // Until the controller has routed the objects, a count would be of another revision's runs.
                Action::Count(_) if !controller?.has_routed(self.canary()) => action = Some(Action::TickAfter(POLL)),
                Action::Count(share) => {
                    let stats = controller.filter(|_| self.candidate.is_some())?.stats(share).await?;
                    action = self.step(Input::Counted { share, stats, may_grow }, spec);
                }
                Action::TickAfter(wait) => (self.tick_at, action) = (Some(Instant::now() + wait), None),
                // It was not tried against the stored revision, which may be within reach again.
                Action::Activate if self.active.restore_at.is_some() && self.active.restore(loader).await => {
                    self.start_over();
                    self.waker.notify_one();
                    return None;
                }
                Action::Activate => return self.active.replace(self.candidate.take()?).await,
            }
        }
    }

    fn step(&mut self, input: Input, spec: &ReconcilerSpec) -> Option<Action> {
        let action;
        (self.state, action) = state::step(self.state.clone(), input, &spec.rollout, Timestamp::now());
        action
    }

    /// Starts a check if one is due, and returns the result of one that has just ended.
    fn check(&mut self, source: Source, controller: Option<&Controller>) -> Option<Checked> {
        if self.attempts.due.take_if(|at| *at <= Instant::now()).is_some() {
            let check = Check {
                resolver: self.attempts.resolver.clone()?,
                generation: self.attempts.inputs.0,
                active: self.active.loaded.clone(),
                candidate: self.candidate.clone(),
                progress: self.candidate(),
                history: self
                    .active
                    .history
                    .as_ref()
                    .map(|all| all.iter().map(|it| it.revision.revision.clone()).collect()),
                watches: controller.map(|it| it.watches.clone()),
            };
            self.attempts.start(check, source.clone(), self.waker.clone());
        }
        self.attempts.collect(&source)
    }

    /// What a check's result means for the state, if anything.
    fn take_in(&mut self, checked: Checked, spec: &ReconcilerSpec) -> Option<Input> {
        let (loaded, ShadowReport { shadow, findings, objection, .. }) = match checked {
            Ok(found) => found?,
            Err(failure) => {
                let is_withdrawn =
                    failure.is_terminal() || self.state.candidate().is_some_and(|it| self.attempts.supersede(it));
                if is_withdrawn {
                    self.candidate = None;
                    // What was found fit must be found again.
                    self.attempts.resolver.as_mut().and_then(|it| it.result.take_if(|result| result.is_ok()));
                }
                return Some(Input::CheckFailed { is_withdrawn });
            }
        };
        let (revision, active) = (loaded.status(), self.active.revision());
        let new = &self.candidate.insert(loaded).revision;
        if active.is_some_and(|active| Arc::ptr_eq(active, new)) {
            return Some(Input::Current);
        }
        let was_active = self.active.history.iter().flatten().any(|past| past.revision.revision == new.id);
        // One controller watches one version of a kind with one selector, and a rollback is not to wait.
        let may_have_canary =
            active.is_some_and(|it| it.has_target_of(new)) && !(was_active && spec.rollout.approves(&new.id));
        let (phase, observed_generation) = (Phase::Held, self.attempts.inputs.0);
        let candidate = CandidateStatus { revision, phase, observed_generation, shadow, canary: None, findings };
        Some(Input::Checked { candidate, objection, may_have_canary })
    }
}
