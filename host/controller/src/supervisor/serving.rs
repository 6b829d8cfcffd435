//! Takes on the ServiceAccount's identity, and keeps a controller running that fits the active revision and the spec.

use std::sync::Arc;

use trimtab_api::ReconcilerSpec;
use trimtab_core::{Failure, Reason};
use trimtab_kube::Object;

use super::{Supervisor, session::Session};
use crate::{
    context::{LiveContext, RunConfig, Watches},
    controller::{Canary, Controller, Routing},
    reconcile::Reconcile,
    services::Fact,
};

impl Supervisor {
    /// Takes on the ServiceAccount's identity. Nothing runs without one.
    pub(super) async fn sign_in(&mut self, spec: &ReconcilerSpec) -> Result<&mut Session, Failure> {
        let (account, is_leaving) = (self.account(spec), self.removal.is_some());
        let mut session = match self.session.take().filter(|session| session.account == account) {
            Some(session) => session,
            None => {
                self.rest().await;
                let live = LiveContext::new(&self.services, &self.id, Some(account.clone()), &self.records);
                *self.in_use.user.lock() = if is_leaving { Default::default() } else { Arc::downgrade(&live) };
                Session::new(live, account.clone(), is_leaving, self.waker.clone())?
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
    pub(super) async fn serve(
        &mut self,
        live: &Arc<LiveContext>,
        object: &Object,
        spec: &ReconcilerSpec,
    ) -> Result<(), Failure> {
        let Some(revision) = self.updater.active.revision() else { return Ok(()) };
        let (target, only_finalizes) = (revision.target(spec), self.removal.is_some());
        let config = |it| Arc::new(RunConfig { only_finalizes, ..RunConfig::new(&live.context, Arc::clone(it), spec) });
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
        self.check_readable()?;
        // Before the first object is held, so that no crash leaves one that could not be finalized.
        if routing.active.revision.finalizes && !only_finalizes {
            self.records.inventory.record(&self.services.cache, Fact::HoldsAnObject).await?;
            self.hold_account(object, spec).await;
        }
        // The new watches open before the old ones close, so that those in common stay up.
        let opened = Watches::open(live, target, self.waker.clone()).await;
        let (watches, wakes) = opened.inspect_err(|_| {
            // The old controller goes on with the objects that it has, and a rollout must reach those.
            let old = self.controller.as_mut().filter(|it| it.serves_target_of(&routing.active.revision));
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
    pub(super) async fn stop_controller(&mut self) {
        if let Some(controller) = &self.controller {
            controller.stop().await;
        }
        self.controller = None;
    }
}
