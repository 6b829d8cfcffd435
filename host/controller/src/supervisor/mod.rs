//! Reconciles one Reconciler: each step takes on its identity, has the active revision serve, advances the rollout and
//! reports the result.
//!
//! A step can be repeated at any time, and what is running goes on if it fails. Nothing runs without the
//! ServiceAccount. It assumes that this replica holds the Reconciler's Lease, which [`holder`] sees to.

mod countdown;
mod deletions;
mod exporter;
mod holder;
mod in_use;
mod leftovers;
mod release;
mod report;
mod revocation;
mod serving;
mod session;
mod standby;
mod webhooks;

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Notify;
use trimtab_api::{ReconcilerId, ReconcilerSpec, ServingState};
use trimtab_core::{Failure, Kind, Limits, Reason, options::Event, queue::backoff};
use trimtab_kube::{Object, Resource, Result, Subscription};

use self::{
    countdown::Countdown, deletions::DeletionStatus, exporter::Exporter, in_use::InUse, release::Removal,
    session::Session,
};
pub(crate) use self::{holder::Holder, in_use::sweep_in_use};
use crate::{
    config::{reconciler_resource, spec_of, status_of},
    context::Records,
    controller::Controller,
    membership::Replica,
    revision::RevisionStore,
    rollout::{Readiness, Updater},
    services::{RELEASE_FINALIZER, Registered, Services},
    webhook::{Registrar, Webhooks},
};

/// What is awaited here is mostly an administrator, who should not then have to wait long.
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// How long changes to the list of failing objects are gathered before status is written.
const FAILING_DEBOUNCE: Duration = Duration::from_secs(1);

struct Supervisor {
    services: Arc<Services>,
    replica: Arc<Replica>,
    webhooks: Arc<Webhooks>,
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
    /// While the status says that it has webhooks.
    registrar: Option<Registrar>,
    in_use: InUse,
    /// The groups and plurals in which children without a parent have been looked for.
    kinds_checked: BTreeSet<(String, String)>,
    /// While something that is in use has been deleted, and the Reconciler has not.
    revocation: Option<Countdown>,
    removal: Option<Removal>,
    /// When the last step wants the next, whatever else happens.
    wake_at: Option<Instant>,
    /// Something has failed in the last step that its status does not show.
    must_retry: bool,
}

impl Supervisor {
    fn new(holder: &Holder, store: Arc<RevisionStore>, reconciler: &Object, waker: Arc<Notify>) -> Self {
        let (services, id) = (store.services.clone(), store.id.clone());
        let status = status_of(reconciler).unwrap_or_default();
        Self {
            replica: holder.replica.clone(),
            webhooks: holder.webhooks.clone(),
            registrar: None,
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
            in_use: InUse::new(services.clone(), &id, waker.clone()),
            kinds_checked: BTreeSet::new(),
            revocation: None,
            removal: None,
            wake_at: None,
            must_retry: false,
            services,
            id,
            store,
            waker,
        }
    }

    /// Returns once the Reconciler that `first` was is gone.
    async fn follow(&mut self, reconcilers: &Subscription, first: &Object) {
        // One that has been served before is being handed over, and must not wait.
        if status_of(first).is_ok_and(|status| status.conditions.is_empty()) {
            self.services.admit(&self.id).await;
        }
        let mut failures = 0;
        loop {
            let began = Instant::now();
            (self.wake_at, self.must_retry) = (None, false);
            let settled = match reconcilers.get(&first.key).await {
                Ok(Some(reconciler)) if reconciler.uid == first.uid => self.step(&reconciler, reconcilers).await,
                Ok(_) => return,
                // What runs goes on running while the host cannot see its Reconciler.
                Err(error) => Err(error),
            };
            let settled = settled.inspect_err(|error| tracing::warn!(%error, "cannot update the Reconciler"));
            failures = if settled == Ok(true) && !self.must_retry { 0 } else { failures + 1 };
            // A time that was already past when the step began is one that it could not act on.
            let due = self.updater.due(began).into_iter().chain(self.wake_at).min();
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
        let spec = spec_of(object);
        self.keep_registrar(object);
        if let Some(spec) = spec.as_ref().ok().filter(|_| !object.deleting && object.has_finalizer(RELEASE_FINALIZER)) {
            self.hold_account(object, spec).await;
            if let Some(why) = self.await_revocation(object, spec).await? {
                return self.report(object, &ServingState::Down(why)).await.map(|()| false);
            }
        }
        let state = match spec {
            Ok(spec) if object.deleting => match self.remove(object, &spec).await {
                None => return Ok(true),
                waiting => waiting,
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
        self.must_retry |= self.report_leftovers(object).await.is_err();
        let saved = self.updater.active.save().await;
        // The last holder's word stands until this one has looked.
        if self.is_registrar_starting(object) && activated.is_none() {
            return Ok(None);
        }
        let registered = self.check_registered(object);
        serving.map_err(|why| {
            if why.reason() == Reason::Loading.as_str() { registered.clone().err().unwrap_or(why) } else { why }
        })?;
        match self.updater.readiness() {
            Readiness::Unknown => return Ok(None),
            Readiness::NotReady(why) => return Ok(Some(self.troubled(why))),
            Readiness::Ready => saved?,
        }
        registered?;
        self.deletions.explain().map_or(Ok(()), Err)?;
        spec.grants()?;
        excess.map_or(Ok(Some(ServingState::Ready)), Err)
    }
}
