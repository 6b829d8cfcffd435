//! A Reconciler is supervised only for as long as this replica holds its Lease.

use std::{sync::Arc, time::Duration};

use tokio::sync::Notify;
use tracing::Instrument;
use trimtab_api::ReconcilerId;
use trimtab_core::queue::Key;

use super::{Supervisor, store::RevisionStore};
use crate::{
    cache::Subscription,
    replica::{Claim, Handover, Replica},
    services::{Services, reconciler_resource},
};

/// What the runs under way get while another replica waits. That one repeats those that are cut short.
const HANDOVER: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(200);

/// Supervises the Reconciler `key` until it is gone, another replica takes it, or the host stops.
/// The host calls this again if there is still need.
pub(crate) async fn supervise(
    services: Arc<Services>,
    replica: Arc<Replica>,
    key: Key,
    reconcilers: Arc<Subscription>,
    waker: Arc<Notify>,
) {
    let id = ReconcilerId::new(Some(&*key.namespace).filter(|namespace| !namespace.is_empty()), &key.name);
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
            hold(&services, &id, &mut claim, &reconcilers, waker.clone()).await;
        }
        claim.release().await;
    }
    .instrument(span)
    .await;
}

async fn hold(
    services: &Arc<Services>,
    id: &ReconcilerId,
    claim: &mut Claim<'_>,
    all: &Subscription,
    waker: Arc<Notify>,
) {
    // The cache may not show yet what the last holder wrote.
    let (resource, key) = (reconciler_resource(id.scope()), Key::new(id.namespace().unwrap_or_default(), id.name()));
    let Some(Ok(Some(first))) = services.shutdown.run_until_cancelled(services.cache.refresh(&resource, &key)).await
    else {
        return tokio::time::sleep(RETRY).await;
    };
    tracing::info!("holding its Lease");
    let mut supervisor = Supervisor::new(services.clone(), id.clone(), &first, waker);
    let handover = tokio::select! {
        biased;
        () = services.shutdown.cancelled() => Some(Handover::Due),
        handover = claim.handover() => Some(handover),
        () = supervisor.follow(all, &first) => None,
    };
    if let Some(controller) = &mut supervisor.controller {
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
        && let Err(error) = (RevisionStore { services, id, uid: &first.uid }).clear().await
    {
        tracing::warn!(%error, "cannot remove the stored revision");
    }
}
