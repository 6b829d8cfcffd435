//! Gets from the active revision to the one that the spec asks for, or says why not.

mod attempts;
mod check;
mod shadow_report;
mod shadow_run;
mod state;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Notify;
use trimtab_api::{CandidateStatus, PastRevision, Phase, ReconcilerSpec};
use trimtab_core::{Failure, Reason, queue::backoff};

pub use self::shadow_run::ShadowOutcome;
pub(crate) use self::shadow_run::ShadowRun;
use self::{attempts::Attempts, check::Check, state::Rollout};
use crate::{
    controller::Controller,
    loader::{Resolver, RevisionLoader, Source},
    revision::{LoadedRevision, Revision, RevisionSpec, RevisionStore},
};

/// A load that takes longer than this is shown in status.
const SLOW: Duration = Duration::from_secs(5);
/// How long a canary's objects wait for their revision after a restart, before the active one serves them.
const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

pub(crate) enum Progress {
    Current,
    Loading { slow: bool },
    Swapped(Arc<Revision>),
}

pub(crate) struct Updater {
    store: Arc<RevisionStore>,
    waker: Arc<Notify>,
    active: Option<LoadedRevision>,
    unsaved: bool,
    /// Once the store has been read.
    pub history: Option<Vec<PastRevision>>,
    rollout: Option<Rollout>,
    /// While there is no rollout: where one was left, for a check that finds the same candidate.
    interrupted: Option<CandidateStatus>,
    /// When to look in the store, until that has been done or is moot.
    restore_at: Option<Instant>,
    restore_failures: u32,
    goal: Attempts,
}

impl Updater {
    pub fn new(store: Arc<RevisionStore>, interrupted: Option<CandidateStatus>, waker: Arc<Notify>) -> Self {
        let restore_at = Some(Instant::now());
        Self {
            store,
            waker,
            active: None,
            unsaved: false,
            history: None,
            rollout: None,
            interrupted,
            restore_at,
            restore_failures: 0,
            goal: Attempts::default(),
        }
    }

    pub fn active(&self) -> Option<Arc<Revision>> {
        self.active.as_ref().map(|it| it.revision.clone())
    }

    pub fn status(&self) -> Option<trimtab_api::RevisionStatus> {
        self.active.as_ref().map(LoadedRevision::status)
    }

    pub fn candidate(&self) -> Option<CandidateStatus> {
        self.rollout.as_ref().map(|rollout| rollout.status.clone()).or(self.interrupted.clone())
    }

    /// The bound of the objects that are not the active revision's, and whose they are if that is loaded.
    pub fn canary(&self) -> Option<(u32, Option<Arc<Revision>>)> {
        let is_out_of_reach =
            self.rollout.is_none() && (self.goal.result.is_some() || self.goal.has_been_running_for(PATIENCE));
        let step = self.candidate().filter(|it| it.phase == Phase::Canary && !is_out_of_reach)?.canary?;
        Some((step.bound.try_into().ok()?, self.rollout.as_ref().map(|rollout| rollout.candidate.revision.clone())))
    }

    pub fn has_unsaved(&self) -> bool {
        self.unsaved
    }

    /// When it next has something to do unprompted.
    pub fn due(&self) -> Option<Instant> {
        self.restore_at.into_iter().chain(self.goal.due).chain(self.rollout.as_ref().and_then(|it| it.due)).min()
    }

    /// Gives up the attempt under way, which was made with rights that may be gone.
    pub fn abandon(&mut self) {
        (self.goal, self.interrupted, self.rollout) = (Attempts::default(), self.candidate(), None);
    }

    /// Ends the rollout, since the spec asks for something that cannot be had. Only a rejection is remembered.
    pub fn drop_candidate(&mut self) {
        (self.interrupted, self.rollout) = (self.candidate().filter(|it| it.phase == Phase::Rejected), None);
    }

    /// Takes up the revision that ran before the host restarted. While that cannot be done it is
    /// tried again now and then, and a new revision need not wait for it.
    pub async fn restore(&mut self, loader: &Arc<RevisionLoader>) {
        if self.restore_at.is_some_and(|at| at <= Instant::now()) {
            self.restore_now(loader).await;
        }
    }

    async fn restore_now(&mut self, loader: &Arc<RevisionLoader>) {
        match self.load_stored(loader).await {
            Ok(stored) => {
                (self.active, self.restore_at) = (stored, None);
                if self.active.is_some() {
                    self.abandon();
                }
            }
            Err(failure) => {
                tracing::warn!("cannot take up the stored revision: {}", failure.message());
                self.restore_failures += 1;
                let again_at = Instant::now() + backoff(self.restore_failures, LONGEST_RETRY);
                self.restore_at = Some(again_at.max(*loader.may_pull_at.lock()));
            }
        }
    }

    async fn load_stored(&mut self, loader: &Arc<RevisionLoader>) -> Result<Option<LoadedRevision>, Failure> {
        let settings = &loader.services.settings;
        let is_trusted = |revision_spec: &RevisionSpec| {
            settings.trusted_keys.is_empty()
                || settings.trusted_keys.iter().any(|key| revision_spec.signers.contains(&key.id()))
        };
        let Some(newest) = self.history.insert(self.store.history().await?).first() else { return Ok(None) };
        let Some(revision_spec) = self.store.load(&newest.revision.revision).await?.filter(is_trusted) else {
            return Ok(None);
        };
        let (module, _permit) = loader.fetch_again(&revision_spec.origin).await?;
        // It passed this check once, so limits that were lowered since must not fail it now.
        let revision = loader.load(&revision_spec, &module, &settings.ceilings, None).await?;
        Ok(Some(LoadedRevision { revision: revision.into(), spec: revision_spec }))
    }

    /// Starts, or looks in on, an attempt at what `spec` and `source` ask for. It runs in the
    /// background, and a newer spec ends it.
    pub async fn advance(
        &mut self,
        loader: &Arc<RevisionLoader>,
        (generation, spec): (i64, &ReconcilerSpec),
        source: Source,
        controller: Option<&Controller>,
    ) -> Result<Progress, Failure> {
        let version = if let Source::ConfigMap { version, .. } = &source { version } else { "" };
        let inputs = (generation, version.to_owned());
        if self.goal.inputs != inputs {
            self.goal = Attempts::new(inputs);
        }
        if self.goal.due.take_if(|at| *at <= Instant::now()).is_some() {
            let check = Check {
                resolver: self.goal.resolver.take().unwrap_or_else(|| Resolver::new(loader.clone(), spec.clone())),
                active: self.active.clone(),
                candidate: self.rollout.as_ref().map(|rollout| rollout.candidate.clone()),
                progress: self.candidate(),
                watches: controller.map(|it| it.watches.clone()),
                generation,
            };
            self.goal.start(check, source.clone(), self.waker.clone());
        }
        let may_pull_at = *loader.may_pull_at.lock();
        if let Some(Ok(Some((candidate, verdict)))) = self.goal.collect(&source, may_pull_at) {
            self.rollout = Some(Rollout::new(candidate, verdict, generation, self.candidate()));
            self.interrupted = None;
        }
        let Some(verdict) = self.goal.result.clone() else {
            // A canary goes on until the check says what the spec now asks for.
            if let Some((rollout, controller)) = self.rollout.as_mut().zip(controller) {
                rollout.watch(controller).await;
            }
            return Ok(Progress::Loading { slow: self.goal.has_been_running_for(SLOW) });
        };
        if let Err(failure) = &verdict {
            // An outage does not end a rollout, unless the spec is known to ask for something else by now.
            let found = self.goal.resolver.as_ref().and_then(|it| it.id.clone());
            let is_still_wanted = self
                .candidate()
                .is_some_and(|it| found.map_or(it.observed_generation == generation, |id| id == it.revision.revision));
            if failure.is_terminal() || !is_still_wanted {
                self.drop_candidate();
                // What was found fit must be found again.
                self.goal.resolver.as_mut().and_then(|it| it.result.take_if(|result| result.is_ok()));
            }
        }
        match self.roll_out(loader, spec, controller).await {
            Ok(progress @ Progress::Swapped(_)) => Ok(progress),
            progress => verdict.and(progress),
        }
    }

    async fn roll_out(
        &mut self,
        loader: &Arc<RevisionLoader>,
        spec: &ReconcilerSpec,
        controller: Option<&Controller>,
    ) -> Result<Progress, Failure> {
        let Some(rollout) = &mut self.rollout else { return Ok(Progress::Current) };
        let revision = &rollout.candidate.revision;
        if !self.active.as_ref().is_some_and(|it| Arc::ptr_eq(&it.revision, revision)) {
            let is_rollback = spec.rollout.approves(&revision.id)
                && self.history.iter().flatten().any(|past| past.revision.revision == revision.id);
            // One runner watches one version of a kind.
            let is_same_kind = self.active.as_ref().is_some_and(|it| it.revision.kind == revision.kind);
            rollout.advance(&spec.rollout, is_same_kind && !is_rollback, controller).await?;
        }
        // It was not tried against the stored revision, which may be within reach again.
        if self.restore_at.is_some() {
            self.restore_now(loader).await;
        }
        let Some(rollout) = self.rollout.take() else {
            self.waker.notify_one();
            return Ok(Progress::Loading { slow: false });
        };
        Ok(self.activate(rollout.candidate).await)
    }

    async fn activate(&mut self, loaded: LoadedRevision) -> Progress {
        let (former, revision) = (self.active.replace(loaded.clone()), loaded.revision);
        let is_new = former.as_ref().is_none_or(|former| !Arc::ptr_eq(&former.revision, &revision));
        self.unsaved |= is_new || former.is_some_and(|former| !former.spec.is_stored_like(&loaded.spec));
        self.restore_at = None;
        // Stored before it runs, so that a restart never goes back to an earlier one. If that fails,
        // the revision runs all the same, and the next `save` reports it.
        let _ = self.save().await;
        if is_new { Progress::Swapped(revision) } else { Progress::Current }
    }

    pub async fn save(&mut self) -> Result<(), Failure> {
        if let Some(active) = self.active.as_ref().filter(|_| self.unsaved) {
            let history = self.store.save(active.status(), &active.spec).await.map_err(|error| {
                Failure::transient(
                    Reason::RevisionNotStored,
                    format!("the revision runs, but cannot be kept for a restart: {error}"),
                )
            })?;
            self.history = Some(history);
        }
        self.unsaved = false;
        if let Some(LoadedRevision { revision, spec: revision_spec }) = &mut self.active {
            revision.origin.lock().forget_bytes();
            revision_spec.origin.forget_bytes();
        }
        Ok(())
    }
}
