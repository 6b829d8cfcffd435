//! One replica's hold on one Reconciler. Creating the Reconciler's Lease is what takes it, so the API server settles
//! any race. The holder must stop its runs before it calls [`Claim::release`].

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use trimtab_api::ReconcilerId;
use trimtab_core::{Key, Reason, queue::backoff};
use trimtab_kube::{Cache, Change, Result, Subscription, Verb, Write};

use super::{
    LONGEST_RETRY, Replica,
    lease::{self, LeaseKind, Member, chosen, leases},
    subscribe,
};
use crate::config::MANAGER;

/// The Leases of all Reconcilers, and who is waiting for news of each.
pub(super) struct Claims {
    leases: Subscription,
    waiting: Arc<Mutex<HashMap<Key, Arc<Notify>>>>,
}

impl Claims {
    pub fn follow(cache: &Cache, namespace: &str) -> Self {
        let waiting = Arc::new(Mutex::new(HashMap::<Key, Arc<Notify>>::new()));
        let all = waiting.clone();
        let listener = Arc::new(move |change: &Change<'_>| match change {
            Change::Object { old, new, .. } => {
                new.or(*old).and_then(|lease| all.lock().get(&lease.key).cloned()).inspect(|it| it.notify_one());
            }
            Change::Relist => all.lock().values().for_each(|it| it.notify_one()),
        });
        Self { leases: subscribe(cache, namespace, LeaseKind::Reconciler, listener), waiting }
    }
}

pub(crate) struct Claim<'a> {
    replica: &'a Replica,
    id: &'a ReconcilerId,
    key: Key,
    /// Whether the Lease may be this replica's, though the request for it was cut short.
    has_asked: bool,
    changed: Arc<Notify>,
    members: watch::Receiver<Vec<Member>>,
}

/// Why a holder stops.
pub(crate) enum Handover {
    /// Another replica should have the Reconciler, and waits for it.
    Due,
    /// Someone has removed the Lease, so another may be at work already.
    Lost,
}

impl<'a> Claim<'a> {
    pub fn new(replica: &'a Replica, id: &'a ReconcilerId) -> Self {
        let (key, changed) = (LeaseKind::Reconciler.key(&replica.key.namespace, id.label()), Arc::new(Notify::new()));
        replica.claims.waiting.lock().insert(key.clone(), changed.clone());
        Self { replica, id, key, has_asked: false, changed, members: replica.members.subscribe() }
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

    async fn try_to_acquire(&mut self) -> Result<bool> {
        let (replica, leases) = (self.replica, leases());
        if let Some(lease) = replica.claims.leases.get(&self.key).await? {
            let is_ours = lease::holder(&lease) == replica.identity;
            self.has_asked |= is_ours;
            return Ok(is_ours);
        }
        if chosen(&self.members.borrow(), self.id) != Some(&replica.identity) {
            return Ok(false);
        }
        let _permit = replica.permits.acquire().await;
        self.has_asked = true;
        let body = replica.identity.claim(&self.key, self.id);
        match replica.cache.write(Write::new(Verb::Create, &leases, &self.key, MANAGER, &body)).await {
            // It may be our own, from a request whose answer was lost.
            Err(error) if error.is(Reason::AlreadyExists) => match replica.cache.refresh(&leases, &self.key).await? {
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

    pub async fn handover(&mut self) -> Handover {
        loop {
            // A watch that is down says nothing. The fence covers for it.
            if let Ok(lease) = self.replica.claims.leases.get(&self.key).await
                && lease.is_none_or(|lease| lease::holder(&lease) != self.replica.identity)
            {
                return Handover::Lost;
            }
            if self.has_successor(&self.members.borrow()) {
                return Handover::Due;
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
        if self.has_asked {
            self.replica.give_up(&self.key).await;
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.replica.claims.waiting.lock().remove(&self.key);
    }
}
