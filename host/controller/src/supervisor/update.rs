//! Gets from the active revision to the one that the spec asks for, or says why not.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{Notify, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use trimtab_api::ReconcilerSpec;
use trimtab_core::{
    Digest, Failure, Limits, RunError,
    queue::{backoff, jittered},
};
use trimtab_modules::oci::Image;

use super::{
    check::{Awaited, Candidate, Check},
    revision::{Recipe, Revision},
    rights,
    source::Source,
    store,
};
use crate::runner::{Stage, Tenant};

/// A load that takes longer than this is shown in status.
const SLOW: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// An administrator who has just granted a right is watching.
const RIGHTS_RETRY: Duration = Duration::from_secs(10);

pub(super) enum Progress {
    Current,
    Loading { slow: bool },
    Swapped(Arc<Revision>),
}

pub(super) struct Updater {
    uid: String,
    waker: Arc<Notify>,
    active: Option<(Arc<Revision>, Recipe)>,
    unsaved: bool,
    /// When to look in the store, until that has been done or is moot.
    restore_at: Option<Instant>,
    restore_failures: u32,
    goal: Goal,
}

/// The attempts at one generation of the spec and one version of its ConfigMap.
#[derive(Default)]
struct Goal {
    inputs: Option<(i64, String)>,
    running: Option<Attempt>,
    /// Of the last attempt. It stands while the next one runs, so that polling does not show.
    verdict: Option<Result<(), Failure>>,
    judged: Option<(Digest, Result<(), Failure>)>,
    awaited: Option<Awaited>,
    failures: u32,
    again_at: Option<Instant>,
}

struct Attempt {
    started: Instant,
    ended: oneshot::Receiver<(Result<Option<Candidate>, Failure>, Check)>,
    _task: AbortOnDropHandle<()>,
}

impl Updater {
    pub fn new(uid: &str, waker: Arc<Notify>) -> Self {
        let restore_at = Some(Instant::now());
        Self {
            uid: uid.to_owned(),
            waker,
            active: None,
            unsaved: false,
            restore_at,
            restore_failures: 0,
            goal: Goal::default(),
        }
    }

    pub fn active(&self) -> Option<Arc<Revision>> {
        self.active.as_ref().map(|(revision, _)| revision.clone())
    }

    pub fn status(&self) -> Option<trimtab_api::RevisionStatus> {
        self.active.as_ref().map(|(revision, recipe)| revision.status(recipe))
    }

    pub fn has_unsaved(&self) -> bool {
        self.unsaved
    }

    /// When it next has something to do unprompted.
    pub fn due(&self) -> Option<Instant> {
        self.restore_at.into_iter().chain(self.goal.again_at).min()
    }

    /// Gives up the attempt under way, which was made with rights that may be gone.
    pub fn abandon(&mut self) {
        self.goal = Goal::default();
    }

    /// Takes up the revision that ran before the host restarted. While that cannot be done it is
    /// tried again now and then, and a new revision need not wait for it.
    pub async fn restore(&mut self, tenant: &Tenant) {
        if self.restore_at.is_some_and(|at| at <= Instant::now()) {
            self.restore_now(tenant).await;
        }
    }

    async fn restore_now(&mut self, tenant: &Tenant) {
        match self.load_stored(tenant).await {
            Ok(stored) => {
                (self.active, self.restore_at) = (stored, None);
                if self.active.is_some() {
                    self.abandon();
                }
            }
            Err(failure) => {
                tracing::warn!("cannot take up the stored revision: {}", failure.message());
                self.restore_failures += 1;
                let again_at = Instant::now() + backoff(self.restore_failures, 5 * LONGEST_RETRY);
                self.restore_at = Some(again_at.max(*tenant.may_pull_at.lock()));
            }
        }
    }

    async fn load_stored(&self, tenant: &Tenant) -> Result<Option<Candidate>, Failure> {
        let settings = &tenant.host.settings;
        let is_trusted = |recipe: &Recipe| {
            settings.trusted_keys.is_empty()
                || settings.trusted_keys.iter().any(|key| recipe.signers.contains(&key.id()))
        };
        let Some(recipe) = store::load(&tenant.host, &tenant.id, &self.uid).await?.filter(is_trusted) else {
            return Ok(None);
        };
        let (module, _turn) = recipe.origin.fetch_again(tenant).await?;
        // It passed this check once, so limits that were lowered since must not fail it now.
        let revision = Revision::load(tenant, &recipe, &module, &settings.ceilings, None).await?;
        Ok(Some((Arc::new(revision), recipe)))
    }

    /// Starts, or looks in on, an attempt at what `spec` and `source` ask for. It runs in the
    /// background, and a newer spec ends it.
    pub async fn advance(
        &mut self,
        tenant: &Arc<Tenant>,
        (generation, spec): (i64, &ReconcilerSpec),
        limits: Limits,
        source: Source,
        stage: Option<Stage>,
    ) -> Result<Progress, Failure> {
        let version =
            if let Source::ConfigMap { config_map, .. } = &source { &config_map.resource_version } else { "" };
        let inputs = Some((generation, version.to_owned()));
        if self.goal.inputs != inputs {
            self.goal = Goal { inputs, again_at: Some(Instant::now()), ..Goal::default() };
        }
        let goal = &mut self.goal;
        if goal.again_at.take_if(|at| *at <= Instant::now()).is_some() {
            let (tenant, spec, active, judged) =
                (tenant.clone(), spec.clone(), self.active.clone(), goal.judged.clone());
            let check = Check { tenant, spec, limits, active, stage, judged, awaited: goal.awaited.take() };
            goal.running = Some(Attempt::start(check, source.clone(), self.waker.clone()));
        }
        let ended = goal.running.as_mut().map(|attempt| (attempt.started, attempt.ended.try_recv()));
        let checked = match (ended, &goal.verdict) {
            (Some((_, Ok((checked, check)))), _) => {
                (goal.judged, goal.awaited) = (check.judged, check.awaited);
                checked
            }
            (Some((_, Err(oneshot::error::TryRecvError::Closed))), _) => {
                Err(RunError::Host("it has a bug".into()).into())
            }
            (Some((started, _)), None) => return Ok(Progress::Loading { slow: started.elapsed() > SLOW }),
            (_, verdict) => return verdict.clone().transpose().map(|_| Progress::Current),
        };
        goal.conclude(checked.as_ref().map(drop).map_err(Clone::clone), &source, *tenant.may_pull_at.lock());
        let Some(candidate) = checked? else { return Ok(Progress::Current) };
        // It was not tried against the stored revision, which may be within reach again.
        if self.restore_at.is_some() {
            self.restore_now(tenant).await;
            if self.active.is_some() {
                self.waker.notify_one();
                return Ok(Progress::Loading { slow: false });
            }
        }
        Ok(self.activate(tenant, candidate).await)
    }

    async fn activate(&mut self, tenant: &Tenant, (revision, recipe): Candidate) -> Progress {
        let former = self.active.replace((revision.clone(), recipe.clone()));
        let is_new = former.as_ref().is_none_or(|(former, _)| !Arc::ptr_eq(former, &revision));
        self.unsaved |= is_new || former.is_some_and(|(_, former)| !former.is_stored_like(&recipe));
        self.restore_at = None;
        // Stored before it runs, so that a restart never goes back to an earlier one. If that fails,
        // the revision runs all the same, and the next `save` reports it.
        let _ = self.save(tenant).await;
        if is_new { Progress::Swapped(revision) } else { Progress::Current }
    }

    pub async fn save(&mut self, tenant: &Tenant) -> Result<(), Failure> {
        if let Some((_, recipe)) = self.active.as_ref().filter(|_| self.unsaved) {
            store::save(&tenant.host, &tenant.id, &self.uid, recipe).await.map_err(|error| {
                Failure::transient(
                    "RevisionNotStored",
                    format!("the revision runs, but cannot be kept for a restart: {error}"),
                )
            })?;
        }
        self.unsaved = false;
        Ok(())
    }
}

impl Goal {
    fn conclude(&mut self, verdict: Result<(), Failure>, source: &Source, may_pull_at: Instant) {
        let (is_oci, poll) = match source {
            Source::Oci(oci) => {
                (true, oci.image.parse::<Image>().is_ok_and(|image| image.digest().is_none()).then(|| oci.interval()))
            }
            Source::ConfigMap { .. } => (false, None),
        };
        // No watch tells of a mended pull secret, or of a signature that is pushed after its image.
        let is_final = self.judged.as_ref().is_some_and(|(_, judged)| *judged == verdict);
        let may_mend = verdict.as_ref().is_err_and(|failure| !failure.is_terminal() || (is_oci && !is_final));
        self.failures = if may_mend { self.failures + 1 } else { 0 };
        let lacks_rights = verdict.as_ref().is_err_and(|failure| failure.reason() == rights::MISSING);
        let wait = may_mend.then(|| backoff(self.failures, if lacks_rights { RIGHTS_RETRY } else { LONGEST_RETRY }));
        self.again_at = wait.or(poll.map(jittered)).map(|wait| Instant::now() + wait);
        self.again_at = self.again_at.map(|at| if is_oci { at.max(may_pull_at) } else { at });
        (self.running, self.verdict) = (None, Some(verdict));
    }
}

impl Attempt {
    fn start(mut check: Check, source: Source, waker: Arc<Notify>) -> Self {
        let (sender, ended) = oneshot::channel();
        let task = async move {
            let _ = sender.send((check.run(source).await, check));
            waker.notify_one();
        };
        Self { started: Instant::now(), ended, _task: AbortOnDropHandle::new(tokio::spawn(task.in_current_span())) }
    }
}
