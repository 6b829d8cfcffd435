//! Removing a Reconciler: its finalizer comes off every object, and nothing is deleted. The Reconciler itself goes only
//! after that. An object that could not be finalized first is named in an Event.

use std::time::Duration;

use serde_json::json;
use trimtab_api::ReconcilerSpec;
use trimtab_core::{Failure, Key, Kind, Reason};
use trimtab_kube::{Object, Result, Verb, Write};

use super::Supervisor;
use crate::{config::MANAGER, context::LiveContext, services::RELEASE_FINALIZER};

/// `kubectl delete -f` takes the objects and their Reconciler at once. They get this long to be
/// finalized in the ordinary way.
const LAST_CHANCE: Duration = Duration::from_secs(10);

impl Supervisor {
    pub(super) async fn release(&mut self, reconciler: &Object, spec: &ReconcilerSpec) -> Result<(), Failure> {
        self.updater.start_over();
        if let Some(controller) = &self.controller {
            let _ = tokio::time::timeout(LAST_CHANCE, controller.watches.until_finalized()).await;
        }
        self.stop_controller().await;
        if !reconciler.has_finalizer(RELEASE_FINALIZER) {
            return Ok(());
        }
        let mut skipped = Vec::new();
        let released = self.release_objects(spec, &mut skipped).await;
        self.report_skipped(&spec.target.kind(), &skipped);
        released.map_err(|failure| {
            let message =
                format!("objects may still bear the finalizer {}: {}", self.id.finalizer(), failure.message());
            Failure::transient(Reason::ReleaseBlocked, message)
        })?;
        let patch = reconciler.without_finalizer(RELEASE_FINALIZER);
        match self.services.cache.write(Write::new(Verb::MERGE, &self.resource, &reconciler.key, MANAGER, &patch)).await
        {
            // The change that came between is on its way, and causes another step.
            Err(error) if !error.is_conflict() && !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// As the Reconciler's ServiceAccount, or else as the janitor: deleting a namespace takes that
    /// account and its rights away at once.
    async fn release_objects(&mut self, spec: &ReconcilerSpec, skipped: &mut Vec<Object>) -> Result<(), Failure> {
        let own = match self.sign_in(spec).await.map(|session| session.live.clone()) {
            Ok(live) => release_as(&live, spec, skipped).await.map_err(Failure::from),
            Err(failure) => Err(failure),
        };
        let Err(own) = own else { return Ok(()) };
        let janitor = Key::new(&self.services.settings.namespace, &self.services.settings.janitor);
        let janitor = LiveContext::new(&self.services, &self.id, Some(janitor), &self.records);
        release_as(&janitor, spec, skipped).await.map_err(|error| {
            // The janitor sees more than the tenant may, so its error is not for the tenant's status.
            tracing::warn!(%error, "the janitor cannot release the objects either; is deploy/janitor.yaml applied?");
            own
        })
    }

    /// A namespace that is being deleted takes no new Events, so this one is about the Namespace,
    /// which puts it in `default`.
    fn report_skipped(&self, kind: &Kind, skipped: &[Object]) {
        let namespaces = Kind::new("v1", "Namespace");
        let name = self.id.namespace().unwrap_or(&self.services.settings.namespace);
        let Ok(namespace) = Object::parse(&json!({"metadata": {"name": name}}).to_string(), &namespaces) else {
            return;
        };
        if !skipped.is_empty() {
            let names = Vec::from_iter(skipped.iter().take(20).map(|object| object.key.to_string())).join(", ");
            let (id, count, remedy) = (&self.id, skipped.len(), "clean up by hand what they stood for");
            let message = format!("{id} went before it could finalize {count} of kind {kind} ({names}); {remedy}");
            let failure = Failure::terminal(Reason::FinalizeSkipped, message);
            tracing::warn!("{}", failure.message());
            self.records.events.warn(&namespaces, &namespace, &failure);
        }
    }
}

async fn release_as(live: &LiveContext, spec: &ReconcilerSpec, skipped: &mut Vec<Object>) -> Result<()> {
    let context = &live.context;
    let found = context.cache.client.discover_any_version(&spec.target.kind()).await?;
    let Some(resource) = found.filter(|resource| resource.namespaced || context.reach().is_empty()) else {
        return Ok(());
    };
    let finalizer = context.id.finalizer();
    for object in context.bearing_finalizer(&resource).await? {
        let patch = object.without_finalizer(&finalizer);
        let write = Write::new(Verb::MERGE, &resource, &object.key, &context.manager, &patch);
        match context.cache.write(Write { client: Some(&live.client), ..write }).await {
            Err(error) if !error.is_not_found() => return Err(error),
            Ok(_) if object.deleting => skipped.push(object),
            _ => {}
        }
    }
    Ok(())
}
