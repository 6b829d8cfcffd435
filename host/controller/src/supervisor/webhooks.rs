//! What a supervisor has to do with webhooks: it says in the status that there are some, which has every replica load
//! them, and reports what its [`Registrar`] makes of that.

use trimtab_api::WebhooksStatus;
use trimtab_core::{Failure, Reason, Webhook};
use trimtab_kube::Object;

use super::Supervisor;
use crate::{
    config::status_of,
    webhook::{Registrar, Registration},
};

fn awaited() -> Failure {
    Failure::transient(Reason::Loading, "its webhooks are being registered, or removed")
}

impl Supervisor {
    pub(super) fn keep_registrar(&mut self, reconciler: &Object) {
        let running = self.registrar.take();
        let start = || {
            Registrar::start(
                &self.webhooks,
                (&self.services, &self.replica),
                (&self.id, &self.records),
                self.waker.clone(),
            )
        };
        let has_webhooks = status_of(reconciler).is_ok_and(|status| status.webhooks.is_some());
        self.registrar = has_webhooks.then(|| running.unwrap_or_else(start));
    }

    /// The registrar's word on the active revision.
    fn registration(&self) -> Option<Registration> {
        let active = self.updater.active.revision()?;
        self.registrar.as_ref()?.registration().filter(|it| it.revision == active.id || it.result.is_err())
    }

    /// Whether this replica has just taken over a Reconciler whose webhooks were in place.
    pub(super) fn is_registrar_starting(&self, reconciler: &Object) -> bool {
        let served = status_of(reconciler).ok().and_then(|status| status.webhooks).map(|it| it.served_revision);
        let is_loading = |it: Registration| {
            it.revision.is_empty() && it.result.is_err_and(|why| why.reason() == Reason::Loading.as_str())
        };
        served.is_some_and(|served| self.updater.active.revision().is_some_and(|it| it.id == served))
            && self.registration().is_none_or(is_loading)
    }

    pub(super) fn check_registered(&self, reconciler: &Object) -> Result<(), Failure> {
        let Some(active) = self.updater.active.revision() else { return Ok(()) };
        if active.webhooks.is_empty() && self.registrar.is_none() {
            return Ok(());
        }
        let registration = self.registration().ok_or_else(awaited)?;
        registration.result?;
        if registration.generation == reconciler.generation { Ok(()) } else { Err(awaited()) }
    }

    /// A run must not see an object that has yet to be converted.
    pub(super) fn check_readable(&self) -> Result<(), Failure> {
        let is_readable = |id: &str| self.registration().is_some_and(|it| it.is_readable && it.revision == id);
        match self.updater.active.revision() {
            Some(active) if active.converts() && !is_readable(&active.id) => Err(awaited()),
            _ => Ok(()),
        }
    }

    /// For a Reconciler that is being deleted: fails until nothing is registered for it.
    pub(super) fn check_unregistered(&self, reconciler: &Object) -> Result<(), Failure> {
        let Some(registrar) = &self.registrar else { return Ok(()) };
        // Deleting it has raised its generation.
        registrar.registration().filter(|it| it.generation == reconciler.generation).ok_or_else(awaited)?.result
    }

    pub(super) fn webhooks_status(&self, former: Option<WebhooksStatus>) -> Option<WebhooksStatus> {
        let mut status = self.declared_webhooks(former)?;
        if self.registrar.as_ref().and_then(Registrar::registration).is_some_and(|it| it.is_denied) {
            status.names.retain(|name| name == Webhook::Convert.as_str());
        }
        Some(status)
    }

    fn declared_webhooks(&self, former: Option<WebhooksStatus>) -> Option<WebhooksStatus> {
        let Some(active) = self.updater.active.revision() else { return former };
        let registration = self.registration().filter(|it| it.revision == active.id);
        if active.webhooks.is_empty() && (former.is_none() || registration.as_ref().is_some_and(|it| it.result.is_ok()))
        {
            return None;
        }
        let served =
            registration.filter(|it| it.is_served).map(|it| it.revision).or(former.map(|it| it.served_revision));
        Some(WebhooksStatus {
            names: active.webhooks.iter().map(ToString::to_string).collect(),
            served_revision: served.unwrap_or_default(),
        })
    }
}
