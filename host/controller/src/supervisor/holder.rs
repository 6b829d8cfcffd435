//! A Reconciler is supervised only for as long as this replica holds its Lease.

use std::{sync::Arc, time::Duration};

use tokio::sync::Notify;
use tracing::Instrument;
use trimtab_api::ReconcilerId;
use trimtab_core::Key;
use trimtab_kube::Subscription;

use super::Supervisor;
use crate::{
    config::reconciler_resource,
    membership::{Claim, Handover, Replica},
    revision::{Listings, RevisionStore},
    services::Services,
};

/// What the runs under way get while another replica waits. That one repeats those that are cut short.
const HANDOVER: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(200);

/// Supervises the Reconciler `key` until it is gone, another replica takes it, or the host stops.
/// The host calls this again if there is still need.
pub(crate) async fn supervise(
    services: Arc<Services>,
    replica: Arc<Replica>,
    listings: Arc<Listings>,
    key: Key,
    reconcilers: Arc<Subscription>,
    waker: Arc<Notify>,
) {
    let id = ReconcilerId::of(&key);
    // At this level, the name is on every line that is logged.
    let span = tracing::error_span!("reconciler", name = %key);
    async {
        let mut claim = Claim::new(&replica, &id);
        let gone = async {
            while !matches!(reconcilers.get(&key).await, Ok(None)) {
                waker.notified().await;
            }
        };
        let is_held = tokio::select! {
            biased;
            () = services.shutdown.cancelled() => false,
            () = gone => false,
            () = claim.acquire() => true,
        };
        if is_held {
            hold(&services, listings, &key, &mut claim, &reconcilers, waker.clone()).await;
        }
        claim.release().await;
    }
    .instrument(span)
    .await;
}

async fn hold(
    services: &Arc<Services>,
    listings: Arc<Listings>,
    key: &Key,
    claim: &mut Claim<'_>,
    all: &Subscription,
    waker: Arc<Notify>,
) {
    // The cache may not show yet what the last holder wrote.
    let id = ReconcilerId::of(key);
    let resource = reconciler_resource(id.scope());
    let Some(Ok(Some(first))) = services.shutdown.run_until_cancelled(services.cache.refresh(&resource, key)).await
    else {
        return tokio::time::sleep(RETRY).await;
    };
    tracing::info!("holding its Lease");
    let store = Arc::new(RevisionStore { services: services.clone(), listings, id, uid: first.uid.clone() });
    let mut supervisor = Supervisor::new(store.clone(), &first, waker);
    let handover = tokio::select! {
        biased;
        () = services.shutdown.cancelled() => Some(Handover::Due),
        handover = claim.handover() => Some(handover),
        () = supervisor.follow(all, &first) => None,
    };
    if let Some(controller) = &supervisor.controller {
        let out_of_time = async {
            if !matches!(handover, Some(Handover::Lost)) {
                claim.successor().await;
                tokio::time::sleep(HANDOVER).await;
            }
        };
        tokio::select! {
            () = controller.stop() => {}
            () = out_of_time => controller.abort().await,
        }
    }
    if handover.is_none()
        && let Err(error) = store.clear().await
    {
        tracing::warn!(%error, "cannot remove the stored revision");
    }
}
