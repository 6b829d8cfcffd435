//! Writes a Reconciler's status.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use trimtab_api::{LogRequest, Logs, Standing};
use trimtab_core::{ApiError, Reason, options::PatchType};

use super::{Reported, Supervisor, courier::Stock};
use crate::{
    cache::{Verb, Write},
    host::MANAGER,
    object::Object,
    runner::Runner,
};

/// These reasons for not being ready are no cause for a warning.
const ROUTINE: [Reason; 3] = [Reason::Loading, Reason::AwaitingApproval, Reason::Canary];

impl Supervisor {
    /// The answer to `trimtab logs`, if that is asking.
    async fn logs(&self, object: &Object, last: Option<Logs>) -> Option<Logs> {
        let request: LogRequest = object.annotations().get(LogRequest::ANNOTATION)?.parse().ok()?;
        if last.as_ref().is_some_and(|last| last.request == request.id) {
            return last;
        }
        self.host.allowance(&self.id).pace_log_answer().await;
        Some(self.records.journal.answer(&request))
    }

    pub(super) async fn report(&mut self, object: &Object, standing: &Standing) -> Result<(), ApiError> {
        let Reported { status: old } = object.read()?;
        let mut status = old.clone();
        status.set_standing(standing, object.generation, Timestamp::now());
        status.failing = self.runner.as_ref().and_then(Runner::failing);
        status.active = self.updater.status().or(status.active);
        status.candidate = self.updater.candidate();
        status.history = self.updater.history.clone().unwrap_or(status.history);
        let stock = Stock {
            host: self.host.clone(),
            id: self.id.clone(),
            tenant: self.session.as_ref().map(|session| session.tenant.clone()),
            stage: self.runner.as_ref().map(Runner::stage),
            waker: self.waker.clone(),
        };
        status.parcel = self.courier.answer(object, stock);
        status.logs = self.logs(object, status.logs.take()).await;
        self.records.meter.reported(standing, &status);
        if status == old {
            return Ok(());
        }
        if let Standing::Down(failure) | Standing::Degraded(failure) = standing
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
        match self.host.cache.write(Write { subresource: Some("status"), ..write }).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }
}
