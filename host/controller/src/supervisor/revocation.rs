//! What follows when a ServiceAccount, role or binding that is [in use](super::in_use) is deleted. It may be the start of
//! the Reconciler's removal, or a revocation. Nothing runs until that is clear.

use std::time::Instant;

use trimtab_api::ReconcilerSpec;
use trimtab_core::{Failure, Key, Reason};
use trimtab_kube::{Object, Result};

use super::{
    Supervisor,
    countdown::{Countdown, Held, QUIET},
};
use crate::context::bearing_finalizer;

impl Supervisor {
    pub(super) fn account(&self, spec: &ReconcilerSpec) -> Key {
        self.id.locate(&spec.service_account_namespace, &spec.service_account_name)
    }

    /// A failure here does not stop the Reconciler. It is reported, and tried again.
    pub(super) async fn hold_account(&mut self, reconciler: &Object, spec: &ReconcilerSpec) {
        let held = match self.in_use.watch(self.account(spec)).await {
            Ok(()) => self.in_use.hold().await,
            failed => failed,
        };
        self.must_retry |= held.is_err();
        if let Some(error) = held.err().filter(|error| !error.is_conflict() && !error.is_transient()) {
            let error = error.during("keeping its ServiceAccount, roles and bindings for finalize");
            self.records.events.warn(&self.resource.kind, reconciler, &error.into());
        }
    }

    /// Why nothing may run now but perhaps `finalize`, if that is so.
    pub(super) async fn await_revocation(
        &mut self,
        reconciler: &Object,
        spec: &ReconcilerSpec,
    ) -> Result<Option<Failure>> {
        // If the host may not look, it holds nothing.
        let Ok(Some(deleted)) = self.in_use.deleted().await else {
            self.revocation = None;
            if self.removal.take().is_some() {
                self.rest().await;
            }
            return Ok(None);
        };
        let home = self.account(spec).namespace;
        let is_namespace_deleted = self.services.is_namespace_deleted(&home).await?;
        if self.removal.is_none() {
            self.session.iter().for_each(|session| session.live.client.set_account_exists(false));
            self.rest().await;
        }
        // A Reconciler goes with its namespace, however long that takes.
        let is_doomed = is_namespace_deleted && self.id.namespace().is_some();
        if !is_doomed && (self.removal.is_some() || self.is_quiet(spec).await) {
            if is_namespace_deleted {
                return self.leave_namespace(reconciler, spec, &home).await.or_else(|failure| Ok(Some(failure)));
            }
            self.in_use.release(|object, _| object.deleting).await?;
        }
        let message = format!(
            "{deleted} is being deleted, so nothing runs. It is kept for finalize in case this Reconciler is deleted \
             too, and otherwise goes in {QUIET:?}, or once another that is deleted has done with it"
        );
        Ok(Some(Failure::transient(Reason::RightsTerminating, message)))
    }

    /// Whether whoever is deleting things seems to have done.
    async fn is_quiet(&mut self, spec: &ReconcilerSpec) -> bool {
        let client = self.services.cache.client.acting_as(Some(self.account(spec)));
        let objects = bearing_finalizer(&client, &self.id, &spec.target.kind()).await.ok().flatten();
        let staying = objects.map_or(0, |(_, all)| all.iter().filter(|it| !it.deleting).count());
        // The Reconciler counts as one, since it is its deletion that is awaited.
        let (held, now) = (Held { going: 0, staying: staying + 1 }, Instant::now());
        self.wake_at = self.revocation.get_or_insert_with(|| Countdown::new(QUIET, now)).next(held, now);
        self.wake_at.is_none()
    }
}
