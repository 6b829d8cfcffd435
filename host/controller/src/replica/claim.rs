//! One replica's hold on one Reconciler.

use std::sync::Arc;

use tokio::sync::{Notify, watch};
use trimtab_api::ReconcilerId;
use trimtab_core::{
    ApiError,
    queue::{Key, backoff},
};

use super::{
    LONGEST_RETRY, Replica,
    lease::{self, Member, Sort, chosen, leases},
};
use crate::{
    cache::{Subscription, Verb, Want, Write},
    host::MANAGER,
};

pub(crate) struct Claim<'a> {
    replica: &'a Replica,
    id: &'a ReconcilerId,
    key: Key,
    lease: Subscription,
    changed: Arc<Notify>,
    members: watch::Receiver<Vec<Member>>,
}

/// Why a holder stops.
pub(crate) enum Parting {
    /// Another replica should have the Reconciler, and waits for it.
    Due,
    /// Someone has removed the Lease, so another may be at work already.
    Lost,
}

impl<'a> Claim<'a> {
    pub fn new(replica: &'a Replica, id: &'a ReconcilerId) -> Result<Self, ApiError> {
        let (key, changed) = (Sort::Reconciler.key(&replica.key.namespace, id.label()), Arc::new(Notify::new()));
        let notified = changed.clone();
        let lease = replica.subscribe(Want::One(key.clone()), Arc::new(move |_| notified.notify_one()))?;
        Ok(Self { replica, id, key, lease, changed, members: replica.members.subscribe() })
    }

    /// Returns once this replica is the holder.
    pub async fn acquire(&mut self) {
        let mut failures = 0;
        loop {
            match self.try_to_acquire().await {
                Ok(true) => return,
                Ok(false) => self.change().await,
                Err(error) => {
                    if failures == 0 {
                        tracing::warn!(%error, "cannot take the Reconciler's Lease");
                    }
                    failures += 1;
                    tokio::time::sleep(backoff(failures, LONGEST_RETRY)).await;
                }
            }
        }
    }

    async fn try_to_acquire(&self) -> Result<bool, ApiError> {
        let (replica, leases) = (self.replica, leases());
        if let Some(lease) = self.lease.get(&self.key).await? {
            return Ok(lease::holder(&lease) == replica.identity);
        }
        if chosen(&self.members.borrow(), self.id) != Some(&replica.identity) {
            return Ok(false);
        }
        let body = replica.identity.claim(&self.key, self.id);
        match replica.cache.write(Write::new(Verb::Create, &leases, &self.key, MANAGER, &body)).await {
            // It may be our own, from a request whose answer was lost.
            Err(error) if error.reason == "AlreadyExists" => match replica.cache.refresh(&leases, &self.key).await? {
                Some(lease) => Ok(lease::holder(&lease) == replica.identity),
                None => Err(error),
            },
            created => created.map(|_| true),
        }
    }

    async fn change(&mut self) {
        tokio::select! {
            () = self.changed.notified() => {}
            _ = self.members.changed() => {}
        }
    }

    pub async fn parting(&mut self) -> Parting {
        loop {
            // A watch that is down says nothing. The fence covers for it.
            if let Ok(lease) = self.lease.get(&self.key).await
                && lease.is_none_or(|lease| lease::holder(&lease) != self.replica.identity)
            {
                return Parting::Lost;
            }
            if self.has_successor(&self.members.borrow()) {
                return Parting::Due;
            }
            self.change().await;
        }
    }

    /// Returns once another replica is waiting for the Reconciler.
    pub async fn successor(&self) {
        let _ = self.members.clone().wait_for(|members| self.has_successor(members)).await;
    }

    fn has_successor(&self, members: &[Member]) -> bool {
        chosen(members, self.id).is_some_and(|chosen| *chosen != self.replica.identity)
    }

    /// Nothing may write for the Reconciler any more.
    pub async fn release(self) {
        // Even if it was not acquired: the request may have been cut short.
        self.replica.give_up(&self.key).await;
    }
}
