//! The effects of a real run.

use std::sync::Arc;

use async_trait::async_trait;
use trimtab_core::{
    ApiError, HttpRequest, HttpResponse, Key, Kind, Level, Limits,
    egress::Grants,
    options::{self, Delete, Event},
    text,
};
use trimtab_kube::{Client, Object, Resource, Write, Written};

use super::Effects;
use crate::{context::LiveContext, services::Fact};

const MAX_LOG_LINE: usize = 4096;

pub(crate) struct Live<'a> {
    pub live: &'a LiveContext,
    /// Of the parent.
    pub kind: &'a Kind,
    pub limits: Limits,
    /// What `http` may reach. A tenant's is read from its Namespace when it is first needed.
    pub egress: Option<Arc<Grants>>,
}

impl Live<'_> {
    fn client(&self, account: Option<Key>) -> Client {
        account.map_or_else(|| self.live.client.clone(), |account| self.live.client.impersonating(account))
    }
}

#[async_trait]
impl Effects for Live<'_> {
    async fn write(&mut self, write: Write<'_>, account: Option<Key>) -> Result<Written, ApiError> {
        self.live.context.cache.write(Write { client: Some(&self.client(account)), ..write }).await
    }

    async fn delete(
        &mut self,
        resource: &Resource,
        key: &Key,
        options: Delete,
        account: Option<Key>,
    ) -> Result<bool, ApiError> {
        self.live.context.cache.delete_through(&self.client(account), resource, key, &options).await
    }

    async fn http(&mut self, request: HttpRequest, options: options::Http) -> Result<HttpResponse, ApiError> {
        self.send_http(request, options).await
    }

    async fn write_managers(&mut self, write: Write<'_>) -> Result<Option<Written>, ApiError> {
        self.write(write, None).await.map(Some)
    }

    async fn record(&mut self, fact: Fact<'_>) -> Result<(), ApiError> {
        self.live.records.inventory.record(&self.live.services.cache, fact).await
    }

    fn event(&self, parent: &Object, reason: &str, message: &str, options: &Event) {
        self.live.records.events.record(self.kind, parent, reason, message, options);
    }

    fn log(&self, parent: &Key, level: Level, message: &str, fields: &str) {
        if !self.live.context.quota.may_log() {
            return;
        }
        let [message, fields] = [message, fields].map(|text| text::printable(text, MAX_LOG_LINE));
        let shown = Some(&fields).filter(|fields| !fields.is_empty()).map(tracing::field::display);
        match level {
            Level::Debug => tracing::debug!(target: "guest", fields = shown, "{message}"),
            Level::Info => tracing::info!(target: "guest", fields = shown, "{message}"),
            Level::Warn => tracing::warn!(target: "guest", fields = shown, "{message}"),
            Level::Error => tracing::error!(target: "guest", fields = shown, "{message}"),
        }
        self.live.records.logs.add(level, parent, message, fields);
    }
}
