//! Serves the admission and conversion webhooks of each Reconciler's active revision, and registers them.
//!
//! Every replica [follows](follow) every Reconciler that has any, and answers the API server for it. Only the holder
//! writes, through its [`Registrar`]. An answer waits for nothing that a run holds, nor for any cache of the parents: a
//! run's write calls admission, and filling that cache calls conversion.

mod admission;
mod authority;
mod call;
mod certificates;
mod configuration;
mod conversion;
mod crd;
mod endpoint;
mod follow;
mod policy;
mod recordings;
mod registrar;
mod route;
mod server;
mod trial;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use prometheus::proto::MetricFamily;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;
use trimtab_api::ReconcilerId;
use trimtab_core::{Key, WeakMap};
use trimtab_kube::{Cache, CacheLimits, Client, Listener, Query, Selector, Subscription};

use self::{certificates::Certificates, configuration::Phase, endpoint::Endpoint};
pub(crate) use self::{
    follow::follow,
    policy::check_webhooks,
    registrar::{Registrar, Registration},
    trial::{Finding, Trial},
};
use crate::{config::Settings, context::Records, services::WebhookMetrics};

/// The webhooks that this process serves. It outlasts the replica's Lease, and so answers while the host stops.
pub struct Webhooks {
    settings: Arc<Settings>,
    /// Under the host's own identity. It is outside the fence, and does not queue behind the host's other requests.
    cache: Arc<Cache>,
    certificates: watch::Receiver<Option<Arc<Certificates>>>,
    /// By the Reconciler's label.
    served: WeakMap<Served>,
    added: Notify,
    _keeper: Option<AbortOnDropHandle<()>>,
}

/// What one replica has of one Reconciler's webhooks.
struct Served {
    id: ReconcilerId,
    endpoint: watch::Sender<Option<Arc<Endpoint>>>,
    /// By [`Phase`].
    configurations: [Subscription; 2],
    /// Tells the registrar that something it has written has changed.
    changed: Arc<Notify>,
    metrics: WebhookMetrics,
    /// Only the holder has them.
    records: Mutex<Weak<Records>>,
}

impl Webhooks {
    /// Begins to keep the certificates, if `settings` say how to serve webhooks.
    pub fn start(kube: kube::Client, settings: &Settings) -> Arc<Self> {
        let client = Client::new(kube).charging(settings.memory.own_account());
        let (settings, cache) = (Arc::new(settings.clone()), Arc::new(Cache::new(client, CacheLimits::NONE, None)));
        let (sender, certificates) = watch::channel(None);
        let keep = settings
            .webhooks
            .clone()
            .map(|it| certificates::keep(cache.clone(), settings.namespace.clone(), it, sender));
        let _keeper = keep.map(|keep| AbortOnDropHandle::new(tokio::spawn(keep)));
        Arc::new(Self { settings, cache, certificates, served: WeakMap::default(), added: Notify::new(), _keeper })
    }

    /// Whether the API server may be calling.
    pub fn is_in_use(&self) -> bool {
        self.settings.webhooks.is_some() && !self.served.values().is_empty()
    }

    pub(crate) fn lacks_certificate(&self) -> bool {
        self.settings.webhooks.is_some() && self.certificates.borrow().is_none()
    }

    pub(crate) fn metrics(&self) -> Vec<MetricFamily> {
        self.served.values().iter().flat_map(|it| it.metrics.gather()).collect()
    }

    fn served(&self, id: &ReconcilerId) -> Arc<Served> {
        let served = self.served.get(id.label(), || {
            let changed = Arc::new(Notify::new());
            let notify = changed.clone();
            let listener: Listener = Arc::new(move |_| notify.notify_one());
            let configurations = Phase::ALL.map(|phase| {
                let view = Query::One(configuration::key(id));
                let subscription =
                    self.cache.subscribe(&phase.resource(), self.own_configurations(), view, listener.clone());
                subscription.expect("only a budget refuses a subscription, and this cache has none")
            });
            let metrics = WebhookMetrics::new(&Key::new(id.namespace().unwrap_or_default(), id.name()));
            let (endpoint, records) = Default::default();
            Served { id: id.clone(), endpoint, configurations, changed, metrics, records }
        });
        self.added.notify_waiters();
        served
    }

    /// Another installation in the same cluster has others.
    fn own_configurations(&self) -> Query {
        Query::labelled("", Selector::equals(configuration::HOST_LABEL, &self.settings.namespace))
    }
}
