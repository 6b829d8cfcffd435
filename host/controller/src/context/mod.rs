mod captures;
mod run_config;
mod wake;
mod watches;

use std::sync::Arc;

use async_trait::async_trait;
use trimtab_api::ReconcilerId;
use trimtab_core::{ApiError, queue::Key};
use trimtab_kube::{Cache, Object, Query, Request, Resource, Throttle};

use self::captures::Captures;
pub(crate) use self::{
    captures::{Capture, MAX_KEPT},
    run_config::RunConfig,
    wake::Wake,
    watches::Watches,
};
use crate::services::{EventRecorder, Inventory, LogBuffer, Metrics, NamespaceQuota, Services};

/// What is kept of a Reconciler's doings, whichever ServiceAccount it has.
#[derive(Clone)]
pub(crate) struct Records {
    pub inventory: Arc<Inventory>,
    pub events: Arc<EventRecorder>,
    pub metrics: Arc<Metrics>,
    pub logs: Arc<LogBuffer>,
}

impl Records {
    pub fn new(services: &Arc<Services>, id: &ReconcilerId, reconciler: &Object) -> Self {
        Self {
            inventory: Arc::new(Inventory::new(services.clone(), id.clone(), reconciler)),
            events: Arc::new(EventRecorder::new(services.clone(), id.clone())),
            metrics: Metrics::new(&reconciler.key),
            logs: Arc::default(),
        }
    }
}

/// One Reconciler under one ServiceAccount.
pub(crate) struct ReconcilerContext {
    pub services: Arc<Services>,
    pub id: ReconcilerId,
    /// `None` acts as the host's client does, which in a preview is the user.
    pub account: Option<Key>,
    /// The field manager of its children and finalizers.
    pub manager: String,
    /// Under the ServiceAccount's identity.
    pub cache: Cache,
    pub quota: Arc<NamespaceQuota>,
    pub inventory: Arc<Inventory>,
    pub events: Arc<EventRecorder>,
    pub metrics: Arc<Metrics>,
    pub logs: Arc<LogBuffer>,
    /// They hold what this ServiceAccount has read, so they end with it.
    pub captures: Captures,
}

impl ReconcilerContext {
    pub fn new(services: Arc<Services>, id: ReconcilerId, account: Option<Key>, records: Records) -> Self {
        let (Records { inventory, events, metrics, logs }, quota) = (records, services.quota(&id));
        let throttle = Box::new(WriteRate(quota.clone(), metrics.clone()));
        let client =
            account.clone().map_or_else(|| services.cache.client.clone(), |it| services.cache.client.impersonating(it));
        let cache = Cache::new(client, services.settings.cache, Some(throttle));
        let manager = id.field_manager();
        Self {
            services,
            id,
            account,
            captures: Captures::default(),
            manager,
            cache,
            quota,
            inventory,
            events,
            metrics,
            logs,
        }
    }

    /// The one namespace that it may act in; empty if it may act in all.
    pub fn reach(&self) -> &str {
        self.id.namespace().unwrap_or_default()
    }

    /// The metadata of every object that bears its finalizer, selected or not.
    pub async fn bearing_finalizer(&self, resource: &Resource) -> Result<Vec<Object>, ApiError> {
        let (finalizer, mut found) = (self.id.finalizer(), Vec::new());
        let request = Query::all_in(self.reach()).request(resource)?.metadata_only();
        self.cache
            .client
            .list(resource, request, |object| {
                found.extend(object.has_finalizer(&finalizer).then_some(object));
                Ok(())
            })
            .await?;
        Ok(found)
    }
}

struct WriteRate(Arc<NamespaceQuota>, Arc<Metrics>);

#[async_trait]
impl Throttle for WriteRate {
    async fn before_write(&self, request: &Request) {
        self.0.pace_write().await;
        self.1.writes_sent.inc_by(request.has_effect().into());
    }
}
