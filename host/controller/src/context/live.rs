//! What lets a Reconciler have an effect. Its supervisor, its loader and its live runs hold this, and a shadow run
//! never does.

use std::sync::Arc;

use async_trait::async_trait;
use trimtab_api::ReconcilerId;
use trimtab_core::Key;
use trimtab_kube::{Cache, Client, Object, Request, Throttle};

use super::{Captures, ReconcilerContext};
use crate::services::{EventRecorder, Inventory, LogBuffer, Metrics, NamespaceQuota, Services};

/// Where a Reconciler's work is recorded. It outlasts a change of ServiceAccount.
pub(crate) struct Records {
    pub inventory: Arc<Inventory>,
    pub events: EventRecorder,
    pub metrics: Arc<Metrics>,
    pub logs: LogBuffer,
}

impl Records {
    pub fn new(services: &Arc<Services>, reconciler: &Object) -> Arc<Self> {
        Arc::new(Self {
            inventory: Inventory::of(reconciler).into(),
            events: EventRecorder::new(services.clone(), ReconcilerId::of(&reconciler.key)),
            metrics: Metrics::new(&reconciler.key),
            logs: LogBuffer::new(services.quota(&ReconcilerId::of(&reconciler.key)).memory.charge()),
        })
    }
}

pub(crate) struct LiveContext {
    pub context: Arc<ReconcilerContext>,
    pub services: Arc<Services>,
    /// The one client of the ServiceAccount that may write.
    pub client: Client,
    pub records: Arc<Records>,
    /// They hold what this ServiceAccount has read, so they end with it.
    pub captures: Captures,
}

impl LiveContext {
    pub fn new(services: &Arc<Services>, id: &ReconcilerId, account: Option<Key>, records: &Arc<Records>) -> Arc<Self> {
        let (host, quota) = (&services.cache.client, services.quota(id));
        let client = host.acting_as(account.clone()).charging(quota.memory.clone());
        let throttle = Box::new(WriteRate(quota.clone(), records.metrics.clone()));
        let captures = Captures::new(quota.memory.clone());
        let context = Arc::new(ReconcilerContext {
            cache: Cache::new(client.clone().without_writes(), services.settings.cache, Some(throttle)),
            host: host.clone().without_writes().charging(quota.memory.clone()),
            id: id.clone(),
            manager: id.field_manager(),
            settings: services.settings.clone(),
            inventory: records.inventory.clone(),
            account,
            quota,
        });
        let (services, records) = (services.clone(), records.clone());
        Arc::new(Self { context, services, client, records, captures })
    }
}

struct WriteRate(Arc<NamespaceQuota>, Arc<Metrics>);

#[async_trait]
impl Throttle for WriteRate {
    async fn before_write(&self, request: &Request) {
        self.0.writes.wait().await;
        self.1.writes_sent.inc_by(request.has_effect().into());
    }
}
