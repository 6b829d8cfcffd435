//! What all Reconcilers share: the host's own cache and client, Events, metrics, logs, quotas and outbound HTTP.
//! Whatever a tenant can use up is shared out by namespace, and each ClusterReconciler counts as one. It all lasts for as long as the replica has one Lease.

mod background;
mod events;
mod inventory;
mod logs;
mod metrics;
mod outbound;
mod quota;
mod webhook_metrics;

use std::sync::Arc;

use tokio_util::{sync::CancellationToken, task::TaskTracker};
use trimtab_api::ReconcilerId;
use trimtab_core::{Key, Loader, WeakMap};
use trimtab_kube::{Cache, CacheLimits, Client, Fence, Query, Resource, Result};
use trimtab_modules::oci::Registries;

pub use self::outbound::Destination;
use self::quota::Rate;
pub(crate) use self::{
    background::Background,
    events::EventRecorder,
    inventory::{CHILD_KINDS, Fact, Inventory, RELEASE_FINALIZER},
    logs::LogBuffer,
    metrics::{Metrics, Registered},
    outbound::HttpSender,
    quota::NamespaceQuota,
    webhook_metrics::WebhookMetrics,
};
use crate::config::{Peers, Settings};

const ARRIVAL_BURST: u32 = 2;
const ARRIVALS_PER_SECOND: u32 = 5;
/// The API server queues the host's own requests as one flow, so a flood of them would hold up its Lease.
const OWN_REQUESTS: usize = 16;

/// What all Reconcilers share, for as long as the replica has one Lease.
pub(crate) struct Services {
    pub settings: Arc<Settings>,
    pub loader: Arc<dyn Loader>,
    /// Under the host's own identity.
    pub cache: Cache,
    pub registries: Registries,
    /// Open while the replica may act.
    pub fence: Fence,
    pub peers: Option<Arc<dyn Peers>>,
    /// Of the Reconcilers that this replica serves, each for as long as its supervisor holds the entry.
    pub metrics: WeakMap<Registered>,
    quotas: WeakMap<NamespaceQuota>,
    arrivals: Rate,
    /// Work that nothing waits for but shutdown.
    pub background: TaskTracker,
    pub shutdown: CancellationToken,
}

impl Services {
    /// A preview is no `replica`.
    pub fn new(
        client: Client,
        replica: Option<(Fence, Arc<dyn Peers>)>,
        loader: Arc<dyn Loader>,
        settings: Settings,
        shutdown: CancellationToken,
    ) -> Arc<Self> {
        let (fence, peers) = replica.unzip();
        Arc::new(Self {
            cache: Cache::new(
                client.at_most(OWN_REQUESTS).charging(settings.memory.own_account()),
                CacheLimits::NONE,
                None,
            ),
            registries: Registries::new(settings.registries.clone()),
            quotas: WeakMap::default(),
            arrivals: Rate::new(ARRIVAL_BURST, ARRIVALS_PER_SECOND),
            background: TaskTracker::new(),
            settings: settings.into(),
            loader,
            fence: fence.unwrap_or_default(),
            peers,
            metrics: WeakMap::default(),
            shutdown,
        })
    }

    pub fn quota(&self, id: &ReconcilerId) -> Arc<NamespaceQuota> {
        self.quotas.get(&id.tenant(), || NamespaceQuota::new(&self.settings, &id.tenant()))
    }

    /// Waits for a new Reconciler's turn. A start takes some twenty requests, so many at once would
    /// stall those that are running.
    pub async fn admit(&self, id: &ReconcilerId) {
        let quota = self.quota(id);
        let _first_of_its_namespace = quota.arriving.lock().await;
        self.arrivals.wait().await;
    }

    pub async fn is_namespace_deleted(&self, name: &str) -> Result<bool> {
        let namespaces = Resource::known("v1", "Namespace", "namespaces", false);
        Ok(self.cache.client.get(&namespaces, &Key::new("", name), None).await?.is_none_or(|it| it.deleting))
    }

    /// The widest watch that the host may have on things in `namespace`.
    pub fn widest_query(&self, namespace: &str) -> Query {
        Query::all_in(if self.settings.watch_namespaces.is_empty() { "" } else { namespace })
    }
}
