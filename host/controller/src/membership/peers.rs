//! Follows the other replicas, and removes the Leases of one that has stopped renewing its own. That is safe only
//! because a replica stops writing before another can count it as dead.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};
use trimtab_kube::{Object, Result, Subscription};

use super::{
    AT_ONCE, Replica,
    lease::{self, LeaseKind, Member, leases},
    subscribe,
};

const LOOK_AGAIN: Duration = Duration::from_millis(250);

struct Peers<'a> {
    replica: &'a Replica,
    members: Subscription,
    claims: Subscription,
    /// When each member's Lease was first seen at its present version, by that version.
    seen: HashMap<String, Instant>,
}

pub(super) async fn follow(replica: &Replica) -> Infallible {
    let changed = Arc::new(Notify::new());
    let [members, claims] = [LeaseKind::Replica, LeaseKind::Reconciler].map(|kind| {
        let changed = changed.clone();
        subscribe(&replica.cache, &replica.key.namespace, kind, Arc::new(move |_| changed.notify_one()))
    });
    let (mut peers, mut last) = (Peers { replica, members, claims, seen: HashMap::new() }, Ok(()));
    let mut has_changed = true;
    loop {
        let surveyed = peers.survey(has_changed || last.is_err()).await;
        if let Err(error) = &surveyed
            && surveyed != last
        {
            tracing::warn!(%error, "cannot follow the other replicas");
        }
        last = surveyed;
        has_changed = timeout(LOOK_AGAIN, changed.notified()).await.is_ok();
    }
}

impl Peers<'_> {
    async fn survey(&mut self, has_changed: bool) -> Result<()> {
        let leases = self.members.all().await;
        // Whoever cannot renew or see is no judge: the others may have had the same outage.
        if leases.is_err() || !self.replica.fence.is_open() {
            self.seen.clear();
        }
        let leases = leases?;
        let members: Vec<_> = leases.iter().map(|lease| Member::of(lease)).collect();
        if self.replica.members.send_if_modified(|known| std::mem::replace(known, members.clone()) != members) {
            self.replica.update_warm_up(|_| {});
        }
        self.remove_silent(&leases).await?;
        if has_changed { self.remove_abandoned(&members).await } else { Ok(()) }
    }

    async fn remove_silent(&mut self, members: &[Arc<Object>]) -> Result<()> {
        self.seen.retain(|version, _| members.iter().any(|lease| lease.resource_version == *version));
        for lease in members.iter().filter(|lease| lease.key != self.replica.key) {
            let seen = self.seen.entry(lease.resource_version.clone()).or_insert_with(Instant::now);
            if seen.elapsed() <= lease::duration(lease) {
                continue;
            }
            match self.replica.remove(lease).await {
                // It is our watch that has been silent.
                Err(error) if error.is_conflict() => drop(self.replica.cache.refresh(&leases(), &lease.key).await?),
                Err(error) => return Err(error),
                Ok(()) => {
                    tracing::info!(replica = lease::holder(lease).name(), "removed the Lease of a silent replica")
                }
            }
        }
        Ok(())
    }

    async fn remove_abandoned(&self, members: &[Member]) -> Result<()> {
        let mut by_holder = BTreeMap::<_, Vec<_>>::new();
        for claim in self.claims.all().await? {
            by_holder.entry(lease::holder(&claim)).or_default().push(claim);
        }
        by_holder.retain(|holder, _| members.iter().all(|member| member.identity != *holder));
        for (holder, claims) in by_holder {
            // The cache may be behind. An identity that the server does not have never comes back.
            let key = LeaseKind::Replica.key(&self.replica.key.namespace, holder.name());
            if self.replica.cache.refresh(&leases(), &key).await?.is_some_and(|lease| lease::holder(&lease) == holder) {
                continue;
            }
            let removals = futures::stream::iter(claims).map(|claim| async move {
                match self.replica.remove(&claim).await {
                    Err(error) if error.is_conflict() => {
                        self.replica.cache.refresh(&leases(), &claim.key).await.map(drop)
                    }
                    removed => removed,
                }
            });
            let removed: Vec<_> = removals.buffer_unordered(AT_ONCE).collect().await;
            removed.into_iter().collect::<Result<(), _>>()?;
        }
        Ok(())
    }
}
