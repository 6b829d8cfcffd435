//! The effects of a real run. Its writes and HTTP requests stop when the replica's Lease is overdue. Events and log
//! lines over the namespace's rate are dropped.

use std::sync::Arc;

use async_trait::async_trait;
use trimtab_core::{
    HttpRequest, HttpResponse, Key, Kind, Level, Limits,
    egress::Grants,
    options::{self, Delete, Event},
    text,
};
use trimtab_kube::{Client, Object, Resource, Result, Write, Written};

use super::Effects;
use crate::{context::LiveContext, services::Fact};

const MAX_LOG_LINE: usize = 4096;

pub(crate) struct Live<'a> {
    pub reconciler: &'a LiveContext,
    /// Of the parent.
    pub kind: &'a Kind,
    pub limits: Limits,
    /// What `http` may reach. A tenant's is read from its Namespace when it is first needed.
    pub egress: Option<Arc<Grants>>,
}

impl Live<'_> {
    fn client(&self, account: Option<Key>) -> Client {
        account.map_or_else(|| self.reconciler.client.clone(), |account| self.reconciler.client.impersonating(account))
    }
}

#[async_trait]
impl Effects for Live<'_> {
    async fn write(&mut self, write: Write<'_>, account: Option<Key>) -> Result<Written> {
        self.reconciler.context.cache.write(Write { client: Some(&self.client(account)), ..write }).await
    }

    async fn delete(&mut self, resource: &Resource, key: &Key, options: Delete, account: Option<Key>) -> Result<bool> {
        self.reconciler.context.cache.delete_through(&self.client(account), resource, key, &options).await
    }

    async fn http(&mut self, request: HttpRequest, options: options::Http) -> Result<HttpResponse> {
        self.send_http(request, options).await
    }

    async fn write_managers(&mut self, write: Write<'_>) -> Result<Option<Written>> {
        self.write(write, None).await.map(Some)
    }

    async fn record(&mut self, fact: Fact<'_>) -> Result<()> {
        self.reconciler.records.inventory.record(&self.reconciler.services.cache, fact).await
    }

    fn event(&self, parent: &Object, reason: &str, message: &str, options: &Event) {
        self.reconciler.records.events.record(self.kind, parent, reason, message, options);
    }

    fn log(&self, parent: &Key, level: Level, message: &str, fields: &str) {
        if !self.reconciler.context.quota.may_log() {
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
        self.reconciler.records.logs.add(level, parent, message, fields);
    }
}
