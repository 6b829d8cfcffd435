//! The effects of a real run. Its writes and HTTP requests stop when the replica's Lease is overdue. The guest's Events
//! and log lines over the namespace's rate are dropped.
//!
//! An HTTP request may reach only what is granted: in the spec of a ClusterReconciler, or in an annotation of a
//! tenant's Namespace, which the tenant is assumed not to be able to write.

use std::sync::Arc;

use async_trait::async_trait;
use trimtab_api::EGRESS_ANNOTATION;
use trimtab_core::{
    ApiError, HttpRequest, HttpResponse, Key, Kind, Level, Limits, Reason,
    egress::Grants,
    options::{self, Delete, Event},
    text,
};
use trimtab_kube::{Object, Resource, Result, Write, Written};

use super::Effects;
use crate::{
    context::{LiveContext, MAX_LOG_LINE},
    services::{Fact, HttpSender},
};

pub(crate) struct Live<'a> {
    pub reconciler: &'a LiveContext,
    /// Of the parent.
    pub kind: &'a Kind,
    pub limits: Limits,
    /// What `http` may reach. A tenant's is read from its Namespace when it is first needed.
    pub egress: Option<Arc<Grants>>,
}

impl Live<'_> {
    /// Read for each run that sends, so that a withdrawal takes effect at once.
    async fn grants_of_namespace(&self) -> Result<Grants> {
        let (context, namespaces) = (&self.reconciler.context, Resource::known("v1", "Namespace", "namespaces", false));
        let namespace = context.host.get(&namespaces, &Key::new("", context.reach()), None).await?;
        let listed = namespace.and_then(|it| it.annotations().remove(EGRESS_ANNOTATION)).unwrap_or_default();
        Grants::parse(listed.split(|c: char| c == ',' || c.is_whitespace())).map_err(|why| {
            let message =
                format!("have an administrator correct the Namespace's annotation {EGRESS_ANNOTATION}: {why}");
            ApiError::new(403, Reason::EgressDenied, message)
        })
    }
}

#[async_trait]
impl Effects for Live<'_> {
    async fn write(&mut self, write: Write<'_>, account: Option<Key>) -> Result<Written> {
        let client = self.reconciler.client.acting_as(account);
        self.reconciler.context.cache.write(Write { client: Some(&client), ..write }).await
    }

    async fn delete(&mut self, resource: &Resource, key: &Key, options: Delete, account: Option<Key>) -> Result<bool> {
        let client = self.reconciler.client.acting_as(account);
        self.reconciler.context.cache.delete(&client, resource, key, &options).await
    }

    async fn http(&mut self, request: HttpRequest, options: options::Http) -> Result<HttpResponse> {
        let context = &self.reconciler.context;
        let remedy = match context.id.namespace() {
            Some(own) => {
                format!("an administrator can add it to the annotation {EGRESS_ANNOTATION} of Namespace {own}")
            }
            None => "add it to spec.egress".to_owned(),
        };
        let grants = match self.egress.clone() {
            Some(grants) => grants,
            None => self.egress.insert(self.grants_of_namespace().await?.into()).clone(),
        };
        let sender = HttpSender {
            grants: &grants,
            remedy: &remedy,
            lookups: &context.quota.lookups,
            limits: self.limits,
            memory: &context.quota.memory,
        };
        // A request may have an effect, so it stops when the replica's writes do.
        let sent = self.reconciler.services.fence.pass(sender.send(request, options)).await;
        sent.unwrap_or_else(|| Err(ApiError::new(0, Reason::Unreachable, "this replica has lost its Lease")))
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

    async fn announce(&self, parent: &Object, reason: Reason, message: &str) {
        let (records, reason, line) =
            (&self.reconciler.records, reason.as_str(), text::printable(message, MAX_LOG_LINE));
        tracing::info!(reason, "{line}");
        records.logs.add(Level::Info, &parent.key, format!("{reason}: {line}"), String::new());
        records.events.send(self.kind, parent, reason, message).await;
    }

    fn log(&self, parent: &Key, level: Level, message: &str, fields: &str) {
        self.reconciler.context.log(Some(&self.reconciler.records), parent, level, [message, fields]);
    }
}
