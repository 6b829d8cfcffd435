//! Gets from the active revision to the one that the spec asks for, or says why not.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;
use tokio::sync::{Notify, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use trimtab_api::{ReconcilerId, ReconcilerSpec};
use trimtab_core::{Failure, Limits, RunError, limits::MAX_CONFIG};

use super::{
    revision::{Recipe, Revision},
    session::Source,
    store,
};
use crate::{host::Host, runner::Stage};

/// A load that takes longer than this is shown in status.
const SLOW: Duration = Duration::from_secs(5);

pub(super) enum Progress {
    Current,
    Loading { slow: bool },
    Swapped(Arc<Revision>),
}

pub(super) struct Updater {
    host: Arc<Host>,
    id: ReconcilerId,
    uid: String,
    waker: Arc<Notify>,
    active: Option<Arc<Revision>>,
    restored: bool,
    unsaved: Option<Recipe>,
    /// The latest attempt, and the generation and ConfigMap version that it is for.
    attempt: Option<((i64, String), Attempt)>,
}

/// `None` when the active revision is the wanted one already.
type Checked = Result<Option<(Revision, Recipe)>, Failure>;

enum Attempt {
    Running { started: Instant, result: oneshot::Receiver<Checked>, _task: AbortOnDropHandle<()> },
    Ended(Result<(), Failure>),
    Retry { at: Instant, failure: Failure },
}

impl Updater {
    pub fn new(host: Arc<Host>, id: ReconcilerId, uid: &str, waker: Arc<Notify>) -> Self {
        Self { host, id, uid: uid.to_owned(), waker, active: None, restored: false, unsaved: None, attempt: None }
    }

    pub fn active(&self) -> Option<Arc<Revision>> {
        self.active.clone()
    }

    /// Takes up the revision that ran before the host restarted.
    pub async fn restore(&mut self, limits: &Limits) -> Result<(), Failure> {
        if self.restored {
            return Ok(());
        }
        let restoring = async {
            let Some(recipe) = store::load(&self.host, &self.id, &self.uid).await? else { return Ok(None) };
            let module = recipe.unpack(&self.host).await?;
            // It passed this check once, so limits that were lowered since must not fail it now.
            let limits = Limits { concurrency: limits.concurrency, ..self.host.settings.ceilings };
            Revision::load(&self.host, &self.id, &recipe, &module, &limits, None).await.map(Some)
        };
        match restoring.await {
            Ok(revision) => self.active = revision.map(Arc::new),
            Err(failure) if Failure::is_terminal(&failure) => {
                tracing::warn!("cannot use the stored revision: {}", failure.message());
            }
            Err(failure) => return Err(failure),
        }
        self.restored = true;
        Ok(())
    }

    /// Starts, or looks in on, the attempt at what `spec` and `source` ask for. It runs in the
    /// background, and a newer one ends it.
    pub async fn advance(
        &mut self,
        generation: i64,
        spec: &ReconcilerSpec,
        limits: Limits,
        source: Source,
        stage: Option<Stage>,
    ) -> Result<Progress, Failure> {
        let inputs = (generation, source.config_map.resource_version.clone());
        let attempt = match self.attempt.take().filter(|(of, _)| *of == inputs).map(|(_, attempt)| attempt) {
            Some(Attempt::Retry { at, .. }) if at <= Instant::now() => self.begin(spec, limits, source, stage),
            Some(attempt) => attempt,
            None => self.begin(spec, limits, source, stage),
        };
        let (_, attempt) = self.attempt.insert((inputs, attempt));
        let checked = match attempt {
            Attempt::Ended(result) => return result.clone().map(|()| Progress::Current),
            Attempt::Retry { failure, .. } => return Err(failure.clone()),
            Attempt::Running { started, result, .. } => match result.try_recv() {
                Ok(checked) => checked,
                Err(oneshot::error::TryRecvError::Empty) => {
                    return Ok(Progress::Loading { slow: started.elapsed() > SLOW });
                }
                Err(error) => Err(RunError::Host(error.to_string()).into()),
            },
        };
        *attempt = match &checked {
            Err(failure) if !failure.is_terminal() => {
                Attempt::Retry { at: Instant::now() + Duration::from_secs(15), failure: failure.clone() }
            }
            checked => Attempt::Ended(checked.as_ref().map(drop).map_err(Clone::clone)),
        };
        let Some((revision, recipe)) = checked? else { return Ok(Progress::Current) };
        // Stored before it runs, so that a restart never goes back to an earlier one. If that fails,
        // the revision runs all the same, and the next `save` reports it.
        self.unsaved = Some(recipe);
        let _ = self.save().await;
        Ok(Progress::Swapped(self.active.insert(Arc::new(revision)).clone()))
    }

    pub async fn save(&mut self) -> Result<(), Failure> {
        if let Some(recipe) = &self.unsaved {
            store::save(&self.host, &self.id, &self.uid, recipe).await.map_err(|error| {
                Failure::transient(
                    "RevisionNotStored",
                    format!("the revision runs, but cannot be kept for a restart: {error}"),
                )
            })?;
        }
        self.unsaved = None;
        Ok(())
    }

    fn begin(&self, spec: &ReconcilerSpec, limits: Limits, source: Source, stage: Option<Stage>) -> Attempt {
        let (sender, result) = oneshot::channel();
        let check = Check {
            host: self.host.clone(),
            id: self.id.clone(),
            spec: spec.clone(),
            limits,
            active: self.active(),
            stage,
        };
        let waker = self.waker.clone();
        let task = async move {
            let _ = sender.send(check.run(source).await);
            waker.notify_one();
        };
        Attempt::Running {
            started: Instant::now(),
            result,
            _task: AbortOnDropHandle::new(tokio::spawn(task.in_current_span())),
        }
    }
}

struct Check {
    host: Arc<Host>,
    id: ReconcilerId,
    spec: ReconcilerSpec,
    limits: Limits,
    active: Option<Arc<Revision>>,
    stage: Option<Stage>,
}

impl Check {
    async fn run(self, source: Source) -> Checked {
        let config = Value::Object(self.spec.config.unwrap_or_default()).to_string();
        if config.len() > MAX_CONFIG.0 {
            let message = format!(
                "spec.config is over the limit of {MAX_CONFIG}; move its bulk to a ConfigMap for the guest to read"
            );
            return Err(Failure::terminal("InvalidConfig", message));
        }
        let recipe = Recipe { module: source.encoded()?, controller: self.spec.controller, config };
        let module = recipe.unpack(&self.host).await?;
        let digest = module.digest();
        if let Some(pinned) = self.spec.module.digest.filter(|pinned| *pinned != digest.to_string()) {
            let message = format!(
                "the module in ConfigMap {} is {digest}, but spec.module.digest pins {pinned}; \
                 restore the module, or update the pin if the change is meant",
                source.config_map.key
            );
            return Err(Failure::terminal("DigestMismatch", message));
        }
        let wanted = self.spec.target.kind();
        let active = self.active.as_deref();
        if active.is_some_and(|active| active.id == recipe.revision_id(digest) && active.kind == wanted) {
            return Ok(None);
        }
        let revision = Revision::load(&self.host, &self.id, &recipe, &module, &self.limits, active).await?;
        if revision.kind != wanted {
            let message = format!(
                "spec.for is {wanted}, but the module reconciles {}; use a module for that kind, or correct spec.for",
                revision.kind
            );
            return Err(Failure::terminal("KindMismatch", message));
        }
        if let (Some(stage), Some(active)) = (self.stage, active) {
            stage.rehearse(&revision, active, self.limits, &self.spec.adopt).await?;
        }
        Ok(Some((revision, recipe)))
    }
}
