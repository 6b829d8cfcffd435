//! Finds the Reconcilers, and keeps a supervisor running for each. This is where the host starts.
//!
//! It waits for as long as the API server or Trimtab's CRDs are missing, and starts a supervisor again that has
//! panicked. When the replica loses its Lease, all its work is dropped and begun afresh under a new one.

mod monitor;
mod preview;
mod review;

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{join_all, try_join_all},
};
use tokio::{
    sync::{Notify, mpsc},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use trimtab_api::Scope;
use trimtab_core::{ApiError, Key, Loader};
use trimtab_kube::{Change, Client, Query};

pub use self::{
    monitor::Monitor,
    preview::{Preview, PreviewDiff, preview},
    review::{Refusal, Reviewer},
};
use crate::{
    config::{Settings, reconciler_resource},
    membership::{Loss, Replica},
    revision::{Listings, sweep},
    services::Services,
    supervisor::{Holder, sweep_in_use},
    webhook::{Webhooks, follow},
};

const RETRY: Duration = Duration::from_secs(1);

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
            Services::new(fenced, Some((fence, replica.clone())), loader.clone(), settings.clone(), shutdown.clone());
        monitor.follow(&services, &replica);
        // A loss drops all the work, whose fence never opens again.
        let loss = tokio::select! {
            biased;
            loss = replica.stay(&shutdown) => Some(loss),
            () = serve_all(&services, &replica, &monitor.webhooks) => None,
        };
        match loss {
            None => replica.leave().await,
            Some(Loss::Removed) => tracing::warn!("this replica has lost its Lease, and starts afresh"),
            Some(Loss::Replaced) => return Err(NameTaken(settings.replica_name)),
        }
    }
    Ok(())
}

async fn serve_all(services: &Arc<Services>, replica: &Arc<Replica>, webhooks: &Arc<Webhooks>) {
    let shared = (services, replica, &Arc::default());
    let scopes = services.settings.scopes();
    let serving = join_all(scopes.iter().map(|scope| serve(webhooks, shared, *scope)));
    let following = try_join_all(scopes.iter().map(|scope| follow(webhooks, shared, *scope)));
    tokio::select! {
        _ = serving => {}
        Err(error) = following => tracing::error!(%error, "cannot watch Reconcilers"),
    }
    services.background.close();
    services.background.wait().await;
}

/// `watched` is a kind of Reconciler, and its namespace or none.
async fn serve(
    webhooks: &Arc<Webhooks>,
    (services, replica, listings): (&Arc<Services>, &Arc<Replica>, &Arc<Listings>),
    watched: (Scope, &str),
) {
    let (scope, namespace) = watched;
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
        Ok(subscription) => subscription,
        Err(error) => return tracing::error!(%error, "cannot watch {}s", scope.kind()),
    };
    let (replica, listings) = (replica.clone(), listings.clone());
    let holder =
        Arc::new(Holder { services: services.clone(), replica, listings, webhooks: webhooks.clone(), reconcilers });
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
                if matches!(holder.reconcilers.get(&key).await, Ok(None)) { Vec::new() } else { vec![key] }
            }
            Some(change) = changes.recv() => match change {
                Some(key) => vec![key],
                None => {
                    let listing = list_patiently(&holder, scope, namespace);
                    let listed = services.shutdown.run_until_cancelled(listing).await.unwrap_or_default();
                    wakers.keys().cloned().chain(listed).collect()
                }
            },
        };
        for key in keys {
            let waker = wakers.entry(key.clone()).or_insert_with(|| {
                let waker = Arc::new(Notify::new());
                // At this level, the name is on every line that is logged.
                let span = tracing::error_span!("reconciler", name = %key);
                let supervising = holder.clone().supervise(key.clone(), waker.clone()).instrument(span);
                supervisors.spawn(AssertUnwindSafe(supervising).catch_unwind().then(async |ended| {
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
async fn list_patiently(holder: &Holder, scope: Scope, namespace: &str) -> Vec<Key> {
    let Holder { services, replica, reconcilers, .. } = holder;
    let mut last: Option<ApiError> = None;
    loop {
        match reconcilers.all().await {
            Ok(all) => {
                tracing::info!(found = all.len(), namespace, "watching {}s", scope.kind());
                let keys = Vec::from_iter(all.iter().map(|reconciler| reconciler.key.clone()));
                replica.note_listed(scope, namespace, &keys).await;
                if let Err(error) = sweep(services, (scope, namespace), reconcilers).await {
                    tracing::warn!(%error, "cannot tidy the revision store");
                }
                if scope == Scope::Namespaced
                    && let Err(error) = sweep_in_use(services, namespace).await
                {
                    tracing::warn!(%error, "cannot look for finalizers that are left on roles and bindings");
                }
                return keys;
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
