//! Finds the Reconcilers, and keeps a supervisor running for each.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    sync::{Notify, mpsc},
    task::JoinSet,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use trimtab_api::{API_VERSION, ReconcilerId, Scope};
use trimtab_core::{ApiError, Loader, WeakMap, queue::Key, rate::Bucket};
use trimtab_modules::oci::Registries;

use crate::{
    cache::{Cache, CacheLimits, Change, Query, Subscription},
    client::{Client, Fence, Resource},
    monitor::Monitor,
    quota::{NamespaceQuota, pace},
    replica::{Loss, Replica},
    settings::Settings,
    supervisor::{store, supervise},
};

/// The field manager of what the host writes as itself.
pub(crate) const MANAGER: &str = "trimtab";
const RETRY: Duration = Duration::from_secs(1);
const ARRIVAL_BURST: u32 = 2;
const ARRIVALS_PER_SECOND: u32 = 5;
/// The API server queues the host's own requests as one flow, so a flood of them would hold up its Lease.
const OWN_REQUESTS: usize = 16;

/// What all Reconcilers share, for as long as the replica has one Lease.
pub(crate) struct Services {
    pub settings: Settings,
    pub loader: Arc<dyn Loader>,
    /// Under the host's own identity.
    pub cache: Cache,
    pub listings: store::Listings,
    pub registries: Registries,
    /// Open while the replica may act.
    pub fence: Fence,
    pub monitor: Arc<Monitor>,
    quotas: WeakMap<NamespaceQuota>,
    arrivals: tokio::sync::Mutex<Bucket>,
    /// Work that nothing waits for but shutdown.
    pub background: TaskTracker,
    pub shutdown: CancellationToken,
}

impl Services {
    pub fn new(
        client: Client,
        fence: Fence,
        loader: Arc<dyn Loader>,
        settings: Settings,
        monitor: Arc<Monitor>,
        shutdown: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self {
            cache: Cache::new(client.at_most(OWN_REQUESTS), CacheLimits::NONE, None),
            listings: store::Listings::default(),
            registries: Registries::new(settings.registries.clone()),
            quotas: WeakMap::default(),
            arrivals: Bucket::new(ARRIVAL_BURST, ARRIVALS_PER_SECOND, std::time::Instant::now()).into(),
            background: TaskTracker::new(),
            settings,
            loader,
            fence,
            monitor,
            shutdown,
        })
    }

    /// ClusterReconcilers count as one namespace.
    pub fn quota(&self, id: &ReconcilerId) -> Arc<NamespaceQuota> {
        self.quotas.get(id.namespace().unwrap_or_default(), || NamespaceQuota::new(&self.settings))
    }

    /// Waits for a new Reconciler's turn. A start takes some twenty requests, so many at once would
    /// stall those that are running.
    pub async fn admit(&self, id: &ReconcilerId) {
        let quota = self.quota(id);
        let _first_of_its_namespace = quota.arriving.lock().await;
        pace(&self.arrivals).await;
    }

    /// The widest watch that the host may have on things in `namespace`.
    pub fn widest_query(&self, namespace: &str) -> Query {
        Query::all_in(if self.settings.watch_namespaces.is_empty() { "" } else { namespace })
    }
}

pub(crate) fn reconciler_resource(scope: Scope) -> Arc<Resource> {
    Arc::new(Resource::known(API_VERSION, scope.kind(), scope.plural(), scope == Scope::Namespaced))
}

/// Another process has taken this one's place.
#[derive(Debug, thiserror::Error)]
#[error("another replica has started under the name {0}; give each its own --replica-name")]
pub struct NameTaken(String);

/// Serves Reconcilers until `shutdown`, and then until the runs under way have ended.
///
/// `kube` must not impersonate anyone, since the host does that for each request.
pub async fn run(
    kube: kube::Client,
    loader: Arc<dyn Loader>,
    settings: Settings,
    monitor: Arc<Monitor>,
    shutdown: CancellationToken,
) -> Result<(), NameTaken> {
    let client = Client::new(kube);
    while let Some(replica) = shutdown.run_until_cancelled(Replica::join(client.clone(), &settings)).await {
        let (fence, replica) = (replica.fence.clone(), Arc::new(replica));
        let fenced = client.clone().behind(fence.clone());
        let services =
            Services::new(fenced, fence, loader.clone(), settings.clone(), monitor.clone(), shutdown.clone());
        monitor.follow(&services, &replica);
        // A loss drops all the work, whose fence never opens again.
        let loss = tokio::select! {
            biased;
            loss = replica.stay(&shutdown) => Some(loss),
            () = serve_all(&services, &replica) => None,
        };
        match loss {
            None => replica.leave().await,
            Some(Loss::Removed) => tracing::warn!("this replica has lost its Lease, and starts afresh"),
            Some(Loss::Replaced) => return Err(NameTaken(settings.replica_name)),
        }
    }
    Ok(())
}

async fn serve_all(services: &Arc<Services>, replica: &Arc<Replica>) {
    let scopes = match services.settings.watch_namespaces.as_slice() {
        [] => vec![(Scope::Namespaced, ""), (Scope::Cluster, "")],
        listed => listed.iter().map(|namespace| (Scope::Namespaced, namespace.as_str())).collect(),
    };
    futures::future::join_all(scopes.into_iter().map(|(scope, namespace)| serve(services, replica, scope, namespace)))
        .await;
    services.background.close();
    services.background.wait().await;
}

async fn serve(services: &Arc<Services>, replica: &Arc<Replica>, scope: Scope, namespace: &str) {
    // A key, or `None` for all of them.
    let (sender, mut changes) = mpsc::unbounded_channel();
    let notices = sender.clone();
    let listener = Arc::new(move |change: &Change<'_>| {
        let _ = notices.send(match change {
            Change::Object { old, new, .. } => new.or(*old).map(|object| object.key.clone()),
            Change::Relist => None,
        });
    });
    let reconcilers = match services.cache.watch(&reconciler_resource(scope), Query::all_in(namespace), listener) {
        Ok(subscription) => Arc::new(subscription),
        Err(error) => return tracing::error!(%error, "cannot watch {}s", scope.kind()),
    };
    let _ = sender.send(None);

    let mut wakers: HashMap<Key, Arc<Notify>> = HashMap::new();
    let mut supervisors = JoinSet::new();
    loop {
        let keys = tokio::select! {
            biased;
            () = services.shutdown.cancelled() => break,
            Some(Ok(key)) = supervisors.join_next() => {
                wakers.remove(&key);
                // It may have been made anew while its supervisor was leaving.
                if matches!(reconcilers.get(&key).await, Ok(None)) { Vec::new() } else { vec![key] }
            }
            Some(change) = changes.recv() => match change {
                Some(key) => vec![key],
                None => {
                    let listing = list_patiently(services, replica, scope, namespace, &reconcilers);
                    let listed = services.shutdown.run_until_cancelled(listing).await.unwrap_or_default();
                    wakers.keys().cloned().chain(listed).collect()
                }
            },
        };
        for key in keys {
            let waker = wakers.entry(key.clone()).or_insert_with(|| {
                let waker = Arc::new(Notify::new());
                let supervising =
                    supervise(services.clone(), replica.clone(), key.clone(), reconcilers.clone(), waker.clone());
                supervisors.spawn(std::panic::AssertUnwindSafe(supervising).catch_unwind().then(async |ended| {
                    if ended.is_err() {
                        // A bug must cost one Reconciler a moment, not its supervisor for good.
                        tokio::time::sleep(RETRY).await;
                    }
                    key
                }));
                waker
            });
            waker.notify_one();
        }
    }
    while supervisors.join_next().await.is_some() {}
}

/// Waits for as long as the API server is away, or Trimtab's CRDs are.
async fn list_patiently(
    services: &Services,
    replica: &Replica,
    scope: Scope,
    namespace: &str,
    reconcilers: &Subscription,
) -> Vec<Key> {
    let mut last: Option<ApiError> = None;
    loop {
        match reconcilers.all().await {
            Ok(all) => {
                tracing::info!(found = all.len(), namespace, "watching {}s", scope.kind());
                replica.offer(scope, namespace);
                if let Err(error) = store::sweep(services, scope, namespace, reconcilers).await {
                    tracing::warn!(%error, "cannot tidy the revision store");
                }
                return all.iter().map(|reconciler| reconciler.key.clone()).collect();
            }
            Err(error) if last.as_ref() == Some(&error) => {}
            Err(error) => {
                let advice = "run `trimtab crds | kubectl apply --server-side -f -`";
                match error.is_not_found() {
                    true => tracing::warn!("waiting for the {} CRD; {advice}", scope.kind()),
                    false => tracing::warn!(%error, "cannot watch {}s yet", scope.kind()),
                }
                last = Some(error);
            }
        }
        tokio::time::sleep(RETRY).await;
    }
}
