//! What the runs of one Reconciler share: an identity, a cache, watches and a revision to run.
//!
//! A [`ReconcilerContext`] can only read, and is all that a run holds. What can write is in the [`LiveContext`], which
//! a run reaches only through its effects. Both end when the Reconciler's ServiceAccount changes, so nothing that one
//! account has read is shown to another.

mod captures;
mod live;
mod reads;
mod run_config;
mod wake;
mod watches;

use std::sync::Arc;

use serde_json::json;
use trimtab_api::ReconcilerId;
use trimtab_core::{Key, Kind, Level, text};
use trimtab_kube::{Cache, Client, Object, Query, Resource, Result};

pub(crate) use self::{
    captures::{Capture, CaptureRequest, Captures, MAX_KEPT},
    live::{LiveContext, Records},
    run_config::RunConfig,
    wake::{Wake, Wakes},
    watches::Watches,
};
use crate::{
    config::Settings,
    services::{Inventory, NamespaceQuota},
};

pub(crate) const MAX_LOG_LINE: usize = 4096;

/// One Reconciler under one ServiceAccount. Nothing in it can write to the cluster.
pub(crate) struct ReconcilerContext {
    pub id: ReconcilerId,
    /// `None` acts as the host's client does, which in a preview is the user.
    pub account: Option<Key>,
    /// The field manager of its children and finalizers.
    pub manager: String,
    pub settings: Arc<Settings>,
    /// Under the ServiceAccount's identity, with a client that sends only reads and dry runs.
    pub cache: Cache,
    /// For reads under the host's own identity.
    pub host: Client,
    pub quota: Arc<NamespaceQuota>,
    pub inventory: Arc<Inventory>,
}

impl ReconcilerContext {
    /// The one namespace that it may act in; empty if it may act in all.
    pub fn reach(&self) -> &str {
        self.id.namespace().unwrap_or_default()
    }

    /// Writes a guest's message and fields to the host's log and to `records`, unless they are over the namespace's rate.
    pub fn log(&self, records: Option<&Records>, object: &Key, level: Level, line: [&str; 2]) {
        if !self.quota.log_lines.allows() {
            return;
        }
        let [message, fields] = line.map(|text| text::printable(text, MAX_LOG_LINE));
        let shown = Some(&fields).filter(|fields| !fields.is_empty()).map(tracing::field::display);
        match level {
            Level::Debug => tracing::debug!(target: "guest", fields = shown, "{message}"),
            Level::Info => tracing::info!(target: "guest", fields = shown, "{message}"),
            Level::Warn => tracing::warn!(target: "guest", fields = shown, "{message}"),
            Level::Error => tracing::error!(target: "guest", fields = shown, "{message}"),
        }
        if let Some(records) = records {
            records.logs.add(level, object, message, fields);
        }
    }

    /// Whether `kind` is served, and its ServiceAccount may list and watch it.
    pub async fn may_watch(&self, kind: &Kind) -> Result<bool> {
        let Some(resource) = self.cache.client.discover_any_version(kind).await? else { return Ok(false) };
        Ok(self.may(&resource, "list").await? && self.may(&resource, "watch").await?)
    }

    /// Whether its ServiceAccount has a right throughout its reach.
    pub async fn may(&self, resource: &Resource, verb: &str) -> Result<bool> {
        let (group, plural) = (resource.kind.group(), &resource.plural);
        self.cache
            .client
            .may(json!({"namespace": self.reach(), "group": group, "resource": plural, "verb": verb}))
            .await
    }
}

/// How `kind` is served, and the metadata of every object of it that bears the finalizer of `id`, selected or not.
pub(crate) async fn bearing_finalizer(
    client: &Client,
    id: &ReconcilerId,
    kind: &Kind,
) -> Result<Option<(Arc<Resource>, Vec<Object>)>> {
    let found = client.discover_any_version(kind).await?;
    let Some(resource) = found.filter(|it| it.namespaced || id.namespace().is_none()) else { return Ok(None) };
    let (all, finalizer) = (Query::all_in(id.namespace().unwrap_or_default()), id.finalizer());
    let objects = all.list(client, &Resource::clone(&resource).abridged(), |it| it.has_finalizer(&finalizer)).await?;
    Ok(Some((resource, objects)))
}
