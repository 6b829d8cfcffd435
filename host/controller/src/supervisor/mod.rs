//! Reconciles one Reconciler: each step takes on its identity, has the active revision serve, advances the rollout and
//! reports the result.
//!
//! A step can be repeated at any time, and what is running goes on if it fails. Nothing runs without the
//! ServiceAccount. It assumes that this replica holds the Reconciler's Lease, which [`holder`] sees to.

mod deletions;
mod exporter;
mod holder;
mod release;
mod report;
mod session;

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use tokio::sync::Notify;
use trimtab_api::{ReconcilerId, ReconcilerSpec, ReconcilerStatus, ServingState};
use trimtab_core::{Failure, Kind, Limits, Reason, options::Event, queue::backoff};
use trimtab_kube::{Object, Resource, Result, Subscription};

pub(crate) use self::holder::Holder;
use self::{deletions::DeletionStatus, exporter::Exporter, session::Session};
use crate::{
    config::reconciler_resource,
    context::{LiveContext, Records, RunConfig, Watches},
    controller::{Canary, Controller, Routing},
    reconcile::Reconcile,
    revision::RevisionStore,
    rollout::{Readiness, Updater},
    services::{Registered, Services},
};

/// What is awaited here is mostly an administrator, who should not then have to wait long.
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// How long changes to the list of failing objects are gathered before status is written.
const FAILING_DEBOUNCE: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Reconciler {
    spec: ReconcilerSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reported {
    status: ReconcilerStatus,
}

struct Supervisor {
    services: Arc<Services>,
    id: ReconcilerId,
    resource: Arc<Resource>,
    records: Arc<Records>,
    store: Arc<RevisionStore>,
    /// How many in its namespace are older.
    seniors: usize,
    /// A Reconciler over the budget gets no metrics, or there would be no end to them.
    registered: Option<Arc<Registered>>,
    waker: Arc<Notify>,
    failing_changed: Arc<Notify>,
    session: Option<Session>,
    updater: Updater,
    deletions: DeletionStatus,
    exporter: Exporter,
    controller: Option<Controller>,
}

impl Supervisor {
    fn new(store: Arc<RevisionStore>, reconciler: &Object, waker: Arc<Notify>) -> Self {
        let (services, id) = (store.services.clone(), store.id.clone());
        let Reported { status } = reconciler.read().unwrap_or_default();
        Self {
            resource: reconciler_resource(id.scope()),
            records: Records::new(&services, reconciler),
            seniors: 0,
            registered: None,
            deletions: DeletionStatus::new(&status, &reconciler.created),
            updater: Updater::new(store.clone(), status.candidate, waker.clone()),
            exporter: Exporter::default(),
            failing_changed: Arc::default(),
            session: None,
            controller: None,
            services,
            id,
            store,
            waker,
        }
    }

    /// Returns once the Reconciler that `first` was is gone.
    async fn follow(&mut self, reconcilers: &Subscription, first: &Object) {
        // One that has been served before is being handed over, and must not wait.
        if first.read::<Reported>().is_ok_and(|reported| reported.status.conditions.is_empty()) {
            self.services.admit(&self.id).await;
        }
        let mut failures = 0;
        loop {
            let began = std::time::Instant::now();
            let settled = match reconcilers.get(&first.key).await {
                Ok(Some(reconciler)) if reconciler.uid == first.uid => self.step(&reconciler, reconcilers).await,
                Ok(_) => return,
                // What runs goes on running while the host cannot see its Reconciler.
                Err(error) => Err(error),
            };
            let settled = settled.inspect_err(|error| tracing::warn!(%error, "cannot update the Reconciler"));
            failures = if settled == Ok(true) { 0 } else { failures + 1 };
            // A time that was already past when the step began is one that it could not act on.
            let due = self.updater.due(began);
            // The further over its budget a namespace goes, the less often each of the surplus asks.
            let crowding = (self.seniors / self.services.settings.reconcilers_per_namespace).clamp(1, 1000) as u32;
            tokio::select! {
                () = tokio::time::sleep_until(due.unwrap_or(began).into()), if due.is_some() => {}
                () = self.waker.notified() => {}
                () = tokio::time::sleep(backoff(failures, LONGEST_RETRY) * crowding), if failures > 0 => {}
                () = async {
                    self.failing_changed.notified().await;
                    tokio::time::sleep(FAILING_DEBOUNCE).await;
                } => {}
            }
        }
    }

    /// Returns whether there is nothing to do until something changes.
    async fn step(&mut self, object: &Object, all: &Subscription) -> Result<bool> {
        let state = match object.read().map(|Reconciler { spec }| spec.with_names(&object.key.name)) {
            Ok(spec) if object.deleting => match self.release(object, &spec).await {
                Ok(()) => return Ok(true),
                Err(failure) => Some(ServingState::Down(failure)),
            },
            Ok(_) if self.is_surplus(object, all).await? => {
                self.rest().await;
                self.registered = None;
                let limit = self.services.settings.reconcilers_per_namespace;
                let message = format!(
                    "the namespace is over its budget of {limit} Reconcilers (--max-reconcilers); delete another"
                );
                Some(ServingState::Down(Failure::transient(Reason::BudgetExceeded, message)))
            }
            Ok(spec) => {
                let metrics = &self.records.metrics;
                let register = || self.services.metrics.get(&metrics.controller, || Registered(metrics.clone()));
                self.registered.get_or_insert_with(register);
                let context = self.session.as_ref().map(|session| session.live.context.clone());
                let may_watch = async move |kind: &Kind| match &context {
                    Some(context) => context.may_watch(kind).await != Ok(false),
                    None => true,
                };
                self.records.inventory.repair(&self.services.cache, object, may_watch).await?;
                self.converge(object, &spec).await.unwrap_or_else(|failure| Some(self.troubled(failure)))
            }
            Err(error) => {
                let message = format!("this host cannot read the spec; install its own CRDs: {error}");
                Some(self.troubled(Failure::terminal(Reason::InvalidSpec, message)))
            }
        };
        let Some(state) = state else { return Ok(false) };
        self.report(object, &state).await?;
        // A canary says itself when it is due.
        let may_pass = |why: &Failure| !why.is_terminal() && why.reason() != Reason::Canary.as_str();
        Ok(!self.updater.active.is_unsaved && !state.failure().is_some_and(may_pass))
    }

    /// The oldest are served, so that the choice is the same after a restart.
    async fn is_surplus(&mut self, reconciler: &Object, all: &Subscription) -> Result<bool> {
        let is_senior = |other: &&Arc<Object>| (&other.created, &other.key) < (&reconciler.created, &reconciler.key);
        self.seniors = all.read(|view| view.in_namespace(&reconciler.key.namespace).filter(is_senior).count()).await?;
        Ok(self.id.namespace().is_some() && self.seniors >= self.services.settings.reconcilers_per_namespace)
    }

    /// Ends all runs and watches.
    async fn rest(&mut self) {
        self.updater.start_over();
        self.stop_controller().await;
        self.session = None;
    }

    fn troubled(&self, failure: Failure) -> ServingState {
        if self.controller.is_some() { ServingState::Degraded(failure) } else { ServingState::Down(failure) }
    }

    /// `None` while a load is too young to be worth a status write.
    async fn converge(&mut self, object: &Object, spec: &ReconcilerSpec) -> Result<Option<ServingState>, Failure> {
        if spec.suspend {
            self.rest().await;
            return Ok(Some(ServingState::Suspended));
        }
        let session = self.sign_in(spec).await?;
        let (live, loader) = (session.live.clone(), session.loader.clone());
        let source = session.source(&spec.module).await;
        let (_, excess) = spec.limits.resolve(Limits::default(), &self.services.settings.ceilings);

        // The last good revision serves first, however the new one turns out.
        self.updater.restore(&loader).await;
        let mut serving = self.serve(&live, object, spec).await;
        let activated =
            self.updater.advance(&loader, (object.generation, spec), source, self.controller.as_ref()).await;
        if let Some(revision) = &activated {
            let message = format!("revision {} ({}) is active", revision.id, revision.module);
            tracing::info!("{message}");
            self.records.metrics.swaps.inc();
            let (kind, reason) = (&self.resource.kind, Reason::Activated.as_str());
            self.records.events.record(kind, object, reason, &message, &Event::default());
        }
        if serving.is_ok() || activated.is_some() {
            serving = self.serve(&live, object, spec).await;
        }
        if let Some(controller) = &self.controller
            && let Some(stats) = controller.deletions(self.deletions.last_converged.as_ref()).await
        {
            self.deletions.update(stats, (object.generation, &spec.rollout));
            controller.allow(self.deletions.consent(&spec.rollout));
        }
        let saved = self.updater.active.save().await;
        serving?;
        match self.updater.readiness() {
            Readiness::Unknown => return Ok(None),
            Readiness::NotReady(why) => return Ok(Some(self.troubled(why))),
            Readiness::Ready => saved?,
        }
        self.deletions.explain().map_or(Ok(()), Err)?;
        spec.grants()?;
        excess.map_or(Ok(Some(ServingState::Ready)), Err)
    }

    /// Takes on the ServiceAccount's identity. Nothing runs without one.
    async fn sign_in(&mut self, spec: &ReconcilerSpec) -> Result<&mut Session, Failure> {
        let account = self.id.locate(&spec.service_account_namespace, &spec.service_account_name);
        let mut session = match self.session.take().filter(|session| session.account == account) {
            Some(session) => session,
            None => {
                self.rest().await;
                let live = LiveContext::new(&self.services, &self.id, Some(account.clone()), &self.records);
                Session::new(live, account.clone(), self.waker.clone())?
            }
        };
        let exists = session.account_exists().await;
        if exists == Ok(false) {
            session.module_watch = None;
            self.updater.start_over();
            self.stop_controller().await;
        }
        let context = Arc::downgrade(&session.live.context);
        self.records.metrics.follow(Box::new(move || Some(context.upgrade()?.cache.size())));
        let session = self.session.insert(session);
        if exists? {
            session.confirm_identity().await?;
            return Ok(session);
        }
        let message = format!("ServiceAccount {account} does not exist; create it, or correct spec.serviceAccountName");
        Err(Failure::terminal(Reason::ServiceAccountNotFound, message))
    }

    /// Has the active revision, if there is one, reconcile what `spec` selects.
    async fn serve(&mut self, live: &Arc<LiveContext>, object: &Object, spec: &ReconcilerSpec) -> Result<(), Failure> {
        let Some(revision) = self.updater.active.revision() else { return Ok(()) };
        let (target, config) =
            (revision.target(spec), |revision| Arc::new(RunConfig::new(&live.context, Arc::clone(revision), spec)));
        let canary = self.updater.canary().map(|(bound, candidate)| Canary { bound, config: candidate.map(config) });
        let routing = Routing { active: config(revision), canary };
        if let Some(controller) = &mut self.controller {
            controller.allow(self.deletions.consent(&spec.rollout));
            let is_same = controller.watches.target == target;
            if is_same {
                controller.route(routing.clone());
            }
            match controller.watches.catch_up().await {
                Err(error) if error.is_transient() && is_same => return Err(error.into()),
                Ok(true) if controller.is_running() && is_same => return Ok(()),
                Ok(true) if controller.is_running() => {}
                _ => self.stop_controller().await,
            }
        }
        if self.controller.is_none() && routing.canary.is_none() {
            self.report_fresh_start(object, target.id_with(&routing.active.revision.id)).await?;
        }
        // The new watches open before the old ones close, so that those in common stay up.
        let opened = Watches::open(live, target, self.waker.clone()).await;
        let (watches, wakes) = opened.inspect_err(|_| {
            // The old controller goes on with the objects that it has, and a rollout must reach those.
            let old = self.controller.as_mut().filter(|it| it.watches.resource.kind == routing.active.revision.kind);
            old.into_iter().for_each(|controller| controller.route(routing.clone()));
        })?;
        if self.controller.is_some() {
            self.stop_controller().await;
            // Its last runs may have added the finalizer to objects that are no longer selected.
            watches.wake_all().await?;
        }
        let (reconcile, consent) = (Reconcile { watches, live: live.clone() }, self.deletions.consent(&spec.rollout));
        self.controller = Some(Controller::start(reconcile, wakes, routing, consent, self.failing_changed.clone()));
        Ok(())
    }

    /// Waits for the runs under way, so that two never overlap for one object.
    async fn stop_controller(&mut self) {
        if let Some(controller) = &self.controller {
            controller.stop().await;
        }
        self.controller = None;
    }
}
