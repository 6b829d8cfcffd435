//! Supervises a Reconciler for as long as this replica holds its Lease. The Lease is given up only once no run can send
//! another request, so two replicas never write for one object.

use std::{sync::Arc, time::Duration};

use futures::future::OptionFuture;
use tokio::sync::Notify;
use trimtab_api::ReconcilerId;
use trimtab_core::Key;
use trimtab_kube::{Object, Subscription};

use super::Supervisor;
use crate::{
    config::reconciler_resource,
    membership::{Claim, Handover, Replica},
    revision::{Listings, Revision, RevisionStore},
    services::Services,
    webhook::Webhooks,
};

/// What the runs under way get while another replica waits. That one repeats those that are cut short.
const HANDOVER: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(200);

/// What the supervisors of one watch of Reconcilers share.
pub(crate) struct Holder {
    pub services: Arc<Services>,
    pub replica: Arc<Replica>,
    pub listings: Arc<Listings>,
    pub webhooks: Arc<Webhooks>,
    pub reconcilers: Subscription,
}

impl Holder {
    /// Supervises the Reconciler `key` until it is gone, another replica takes it, or the host stops. The manager calls
    /// this again if there is still need.
    pub async fn supervise(self: Arc<Self>, key: Key, waker: Arc<Notify>) {
        let id = ReconcilerId::of(&key);
        let mut claim = Claim::new(&self.replica, &id);
        let mut at_hand = None;
        let is_held = tokio::select! {
            biased;
            () = self.services.shutdown.cancelled() => false,
            () = self.stand_by(&key, &waker, &mut at_hand) => false,
            () = claim.acquire() => true,
        };
        self.replica.note_lack(&id, None);
        if is_held {
            self.hold(&key, &mut claim, waker.clone(), at_hand).await;
        }
        claim.release().await;
    }

    pub(super) fn store(&self, reconciler: &Object) -> RevisionStore {
        let (services, listings) = (self.services.clone(), self.listings.clone());
        RevisionStore { services, listings, id: ReconcilerId::of(&reconciler.key), uid: reconciler.uid.clone() }
    }

    async fn hold(&self, key: &Key, claim: &mut Claim<'_>, waker: Arc<Notify>, at_hand: Option<Arc<Revision>>) {
        let (services, resource) = (&self.services, reconciler_resource(ReconcilerId::of(key).scope()));
        // The cache may not show yet what the last holder wrote.
        let Some(Ok(Some(first))) = services.shutdown.run_until_cancelled(services.cache.refresh(&resource, key)).await
        else {
            return tokio::time::sleep(RETRY).await;
        };
        tracing::info!("holding its Lease");
        let store = Arc::new(self.store(&first));
        let mut supervisor = Supervisor::new(self, store.clone(), &first, waker);
        supervisor.updater.active.at_hand = at_hand;
        let handover = tokio::select! {
            biased;
            () = services.shutdown.cancelled() => Some(Handover::Due),
            handover = claim.handover() => Some(handover),
            () = supervisor.follow(&self.reconcilers, &first) => None,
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
        let registrar = supervisor.registrar.take().filter(|_| handover.is_none());
        let unregistered =
            OptionFuture::from(registrar.map(|it| it.clear(services, &store.id))).await.unwrap_or(Ok(()));
        if handover.is_none()
            && let Err(error) = unregistered.and(supervisor.in_use.release_all().await).and(store.clear().await)
        {
            tracing::warn!(%error, "cannot tidy up after it, which the host's next start will do");
        }
    }
}
