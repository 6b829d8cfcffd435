//! Removing a Reconciler: its finalizer comes off every object, and nothing is deleted.

use std::time::Duration;

use trimtab_api::ReconcilerSpec;
use trimtab_core::{ApiError, Failure};

use super::Supervisor;
use crate::{host::MANAGER, ledger::RELEASE_FINALIZER, object::Object, runner::Tenant};

/// `kubectl delete -f` takes the objects and their Reconciler at once. They get this long to be
/// finalized in the ordinary way.
const LAST_CHANCE: Duration = Duration::from_secs(10);

impl Supervisor {
    pub(super) async fn release(&mut self, reconciler: &Object, spec: &ReconcilerSpec) -> Result<(), Failure> {
        if let Some(runner) = &self.runner {
            let _ = tokio::time::timeout(LAST_CHANCE, runner.stage().until_finalized()).await;
        }
        self.stop_runner().await;
        if !reconciler.has_finalizer(RELEASE_FINALIZER) {
            return Ok(());
        }
        let finalizer = self.id.finalizer();
        let blocked = |failure: Failure| {
            let message = format!("objects may still bear the finalizer {finalizer}: {}", failure.message());
            Failure::transient("ReleaseBlocked", message)
        };
        let tenant = self.sign_in(spec).await.map_err(blocked)?.tenant.clone();
        release_objects(&tenant, spec).await.map_err(|error| blocked(error.into()))?;
        let remaining = reconciler.finalizers.iter().filter(|finalizer| *finalizer != RELEASE_FINALIZER).collect();
        match self.host.cache.set_finalizers(&self.resource, reconciler, MANAGER, remaining).await {
            // The change that came between is on its way, and causes another step.
            Err(error) if !error.is_conflict() && !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        }
    }
}

async fn release_objects(tenant: &Tenant, spec: &ReconcilerSpec) -> Result<(), ApiError> {
    let Some(resource) = tenant.cache.client.discover_any_version(&spec.target.kind()).await? else { return Ok(()) };
    let finalizer = tenant.id.finalizer();
    for object in tenant.bearing_finalizer(&resource).await? {
        let remaining = object.finalizers.iter().filter(|held| **held != finalizer).collect();
        match tenant.cache.set_finalizers(&resource, &object, &tenant.manager, remaining).await {
            Err(error) if !error.is_not_found() => return Err(error),
            Ok(_) if object.deleting => {
                let message =
                    format!("{} was deleted first; clean up by hand whatever it made outside the cluster", tenant.id);
                tenant.events.warn(&resource.kind, &object, &Failure::terminal("FinalizeSkipped", message));
            }
            _ => {}
        }
    }
    Ok(())
}
