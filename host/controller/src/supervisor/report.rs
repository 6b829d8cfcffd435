//! Writes a Reconciler's status, unless it would stay as it is. A new reason for not being ready also leaves a Warning
//! Event, unless it is part of a normal rollout.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use trimtab_api::{LastConverged, LogRequest, Logs, ServingState};
use trimtab_core::{Reason, options::PatchType};
use trimtab_kube::{Object, Result, Verb, Write};

use super::{Supervisor, exporter::ExportSources};
use crate::{
    config::{MANAGER, status_of},
    controller::Controller,
    revision::LoadedRevision,
};

/// These reasons for not being ready are no cause for a warning.
const ROUTINE: [Reason; 5] =
    [Reason::Loading, Reason::AwaitingApproval, Reason::Canary, Reason::Finalizing, Reason::RightsTerminating];

impl Supervisor {
    /// The answer to `trimtab logs`, if that is asking.
    async fn logs(&self, object: &Object, last: Option<Logs>) -> Option<Logs> {
        let request: LogRequest = object.annotations().get(LogRequest::ANNOTATION)?.parse().ok()?;
        if last.as_ref().is_some_and(|last| last.request == request.id) {
            return last;
        }
        self.services.quota(&self.id).answers.wait().await;
        Some(self.records.logs.answer(&request))
    }

    /// A Reconciler that has made nothing yet has nothing to lose. That is written before its first run, so that a
    /// crash cannot make the first children look like another revision's.
    pub(super) async fn report_fresh_start(&mut self, object: &Object, change: String) -> Result<()> {
        // An inventory can also be empty because `kubectl replace` has dropped it, which leaves status as it is.
        let is_fresh = self.records.inventory.is_empty() && status_of(object)?.active.is_none();
        if !is_fresh || self.deletions.last_converged.as_ref().is_some_and(|it| it.change == change) {
            return Ok(());
        }
        let converged = LastConverged { change, except: Vec::new() };
        let patch = json!({"metadata": {"uid": object.uid}, "status": {"lastConverged": converged}});
        let write = Write::new(Verb::MERGE, &self.resource, &object.key, MANAGER, &patch);
        self.services.cache.write(Write { subresource: Some("status"), ..write }).await?;
        self.deletions.last_converged = Some(converged);
        Ok(())
    }

    pub(super) async fn report(&mut self, object: &Object, state: &ServingState) -> Result<()> {
        let old = status_of(object)?;
        let mut status = old.clone();
        status.set_state(state, object.generation, Timestamp::now());
        status.failing = self.controller.as_ref().and_then(Controller::failing);
        status.active = self.updater.active.loaded.as_ref().map(LoadedRevision::status).or(status.active);
        status.webhooks = self.webhooks_status(status.webhooks.take());
        status.candidate = self.updater.candidate();
        status.pending_deletions = self.deletions.pending.clone();
        status.last_converged = self.deletions.last_converged.clone();
        status.history = self.updater.active.history.clone().unwrap_or(status.history);
        let sources = ExportSources {
            store: self.store.clone(),
            live: self.session.as_ref().map(|session| session.live.clone()),
            watches: self.controller.as_ref().map(|controller| controller.watches.clone()),
            webhooks: (self.webhooks.clone(), self.replica.clone()),
            waker: self.waker.clone(),
        };
        status.parcel = self.exporter.answer(object, sources);
        status.logs = self.logs(object, status.logs.take()).await;
        self.records.metrics.reported(state, &status);
        if status == old {
            return Ok(());
        }
        if let Some(failure) = state.failure()
            && status.conditions != old.conditions
            && !ROUTINE.map(Reason::as_str).contains(&failure.reason())
        {
            tracing::warn!(reason = failure.reason(), "{}", failure.message());
            self.records.events.warn(&self.resource.kind, object, failure);
        }
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": object.uid},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let write = Write::new(Verb::Patch(PatchType::Json), &self.resource, &object.key, MANAGER, &patch);
        match self.services.cache.write(Write { subresource: Some("status"), ..write }).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }
}
