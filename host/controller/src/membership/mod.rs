//! Replicas split the Reconcilers between them, through Leases in the host's namespace.
//!
//! Each replica renews one Lease of its own, and holds a Reconciler by creating another that is
//! never renewed. So the traffic follows the number of replicas, not of Reconcilers. The crates for
//! leader election renew every Lease, and none says by when its holder must have stopped writing.
//!
//! Counted from when a renewal is sent, in shares of `--lease-time`:
//!
//! ```text
//! 1/6  the next is sent
//! 3/5  if none has succeeded, the replica's writes stop
//! 4/5  another replica removes its Lease, and then those of its Reconcilers
//! ```
//!
//! Each replica uses only its own clock, so clocks need not agree.

mod claim;
mod lease;
mod modules;
mod peers;
mod warm_up;
mod webhooks;

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tokio::{
    sync::{Mutex, Semaphore, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use trimtab_api::{ReconcilerId, Scope};
use trimtab_core::{
    ApiError, Key,
    options::{Delete, PatchType},
    queue::backoff,
};
use trimtab_kube::{
    Cache, CacheLimits, Client, Deadline, Fence, Listener, Object, Query, Resource, Result, Subscription, Verb, Write,
    no_answer,
};

use trimtab_modules::sealing::Recipient;

use self::{
    claim::Claims,
    lease::{Identity, LeaseKind, Member, Offer, leases},
    warm_up::WarmUp,
};
pub(crate) use self::{
    claim::{Claim, Handover},
    warm_up::Lack,
    webhooks::WebhookServers,
};
use crate::config::{MANAGER, Settings};

/// A Lease that is not given up by then runs out by itself.
const FAREWELL: Duration = Duration::from_secs(5);
/// Requests about Reconcilers' Leases. A crowd of them must not hold up a renewal.
const AT_ONCE: usize = 16;
const LONGEST_RETRY: Duration = Duration::from_secs(2);

/// This process, from taking its Lease until that ends.
pub(crate) struct Replica {
    pub fence: Fence,
    /// Outside the fence.
    cache: Cache,
    key: Key,
    identity: Identity,
    lease_time: Duration,
    /// Its receivers hear only of what goes into the Lease.
    warm_up: watch::Sender<WarmUp>,
    address: Option<String>,
    recipient: Arc<Recipient>,
    public_key: String,
    fetching: Mutex<()>,
    claims: Claims,
    permits: Semaphore,
    /// All replicas, once they are known.
    members: watch::Sender<Vec<Member>>,
}

/// How a replica lost its Lease.
pub(crate) enum Loss {
    /// It went unrenewed for too long.
    Removed,
    /// Another process has started under the same name.
    Replaced,
}

impl Replica {
    /// Waits for as long as the API server is away. A Lease under the same name is taken over at
    /// once, as that of a container that has been restarted.
    pub async fn join(client: Client, settings: &Settings) -> Self {
        let cache = Cache::new(client, CacheLimits::NONE, None);
        let ((recipient, public_key), mut wanted) = (Recipient::generate(), Offer::default());
        settings.scopes().into_iter().for_each(|(scope, namespace)| wanted.extend(Offer::of(scope, namespace)));
        let mut warm_up = WarmUp::new(wanted);
        warm_up.webhooks = settings.webhooks.as_ref().map(|_| Default::default());
        let replica = Self {
            fence: Fence::default(),
            warm_up: watch::Sender::new(warm_up),
            address: settings.address.clone(),
            recipient: recipient.into(),
            public_key,
            fetching: Mutex::default(),
            claims: Claims::follow(&cache, &settings.namespace),
            permits: Semaphore::new(AT_ONCE),
            cache,
            key: LeaseKind::Replica.key(&settings.namespace, &settings.replica_name),
            identity: Identity::new(&settings.replica_name),
            lease_time: settings.lease_time,
            members: watch::Sender::default(),
        };
        let mut last = None;
        for failures in 1.. {
            match replica.take_lease().await {
                Ok(()) => break,
                Err(error) if last.as_ref() == Some(&error) => {}
                Err(error) => tracing::warn!(error = %last.insert(error), "cannot take this replica's Lease yet"),
            }
            sleep(backoff(failures, LONGEST_RETRY)).await;
        }
        replica
    }

    /// Says that the Reconcilers of `namespace`, or of all if that is empty, have been listed. Each of `found` must then
    /// get a [`Claim`].
    pub async fn note_listed(&self, scope: Scope, namespace: &str, found: &[Key]) {
        // Whether it may offer at once depends on who else is there.
        let _ = self.members.subscribe().wait_for(|all| all.iter().any(|it| it.identity == self.identity)).await;
        let labels = found.iter().map(|key| ReconcilerId::of(key).label().to_owned());
        self.update_warm_up(|it| it.note_listed(Offer::of(scope, namespace), labels));
    }

    /// Says why it could not serve `id` now, or that nothing is amiss.
    pub fn note_lack(&self, id: &ReconcilerId, lack: Option<Lack>) {
        self.update_warm_up(|it| it.note(id.label(), lack));
    }

    fn update_warm_up(&self, change: impl FnOnce(&mut WarmUp)) {
        let members = self.members.borrow().clone();
        self.warm_up.send_if_modified(|warm_up| {
            let before = (warm_up.offer.clone(), warm_up.failed());
            change(warm_up);
            warm_up.review(&Vec::from_iter(members.iter().filter(|it| it.identity != self.identity)));
            before != (warm_up.offer.clone(), warm_up.failed())
        });
    }

    pub fn readiness(&self) -> Result<(), &'static str> {
        self.warm_up.borrow().readiness()
    }

    /// Returns once another replica offers to serve `id`.
    pub async fn peer_for(&self, id: &ReconcilerId) {
        let _ = self.members.subscribe().wait_for(|all| self.is_peer_among(all, id)).await;
    }

    pub fn has_peer_for(&self, id: &ReconcilerId) -> bool {
        self.is_peer_among(&self.members.borrow(), id)
    }

    fn is_peer_among(&self, members: &[Member], id: &ReconcilerId) -> bool {
        members.iter().any(|it| it.identity != self.identity && it.offer.covers(id))
    }

    fn as_member(&self, is_offering: bool) -> Member {
        let warm_up = self.warm_up.borrow();
        Member {
            identity: self.identity.clone(),
            offer: if is_offering { warm_up.offer.clone() } else { Offer::default() },
            lacks: Some(warm_up.failed()),
            address: self.address.clone(),
            key: Some(self.public_key.clone()),
            webhooks: warm_up.webhooks.as_ref().map(|all| all.values().cloned().collect()),
        }
    }

    async fn take_lease(&self) -> Result<()> {
        let lease = self.as_member(false).lease(&self.key, self.lease_time * 4 / 5);
        match self.write_lease(Verb::FORCE_APPLY, &lease).await {
            Err(error) if error.is_not_found() => {
                self.create_namespace().await?;
                self.write_lease(Verb::FORCE_APPLY, &lease).await
            }
            taken => taken,
        }
    }

    async fn write_lease(&self, verb: Verb, body: &serde_json::Value) -> Result<()> {
        let (deadline, leases) = (Deadline::after(self.lease_time * 3 / 5), leases());
        // Short enough to try again, on another connection, while the fence is still open.
        let (client, write) =
            (self.cache.client.clone().for_heartbeats(), Write::new(verb, &leases, &self.key, MANAGER, body));
        let writing = timeout(self.lease_time / 3, self.cache.write(Write { client: Some(&client), ..write }));
        writing.await.map_err(|error| no_answer(&error))??;
        self.fence.open_until(deadline);
        Ok(())
    }

    /// A host that runs outside the cluster may be the first to need its namespace.
    async fn create_namespace(&self) -> Result<()> {
        let name = &*self.key.namespace;
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let (namespaces, key) = (Resource::known("v1", "Namespace", "namespaces", false), Key::new("", name));
        match self.cache.write(Write::new(Verb::Create, &namespaces, &key, MANAGER, &body)).await {
            Err(error) if error.code != 409 => Err(error.during(format_args!("creating the host's namespace {name}"))),
            _ => Ok(()),
        }
    }

    /// Keeps the Lease, and an eye on the others'. From `shutdown` on, it offers nothing.
    pub async fn stay(&self, shutdown: &CancellationToken) -> Loss {
        tokio::select! {
            loss = self.keep_renewing(shutdown) => loss,
            never = peers::follow(self) => match never {},
        }
    }

    async fn keep_renewing(&self, shutdown: &CancellationToken) -> Loss {
        let (mut failures, mut is_leaving, mut offers) = (0, false, self.warm_up.subscribe());
        loop {
            let interval = self.lease_time / 6;
            tokio::select! {
                () = sleep(if failures == 0 { interval } else { backoff(failures, interval) }) => {}
                () = shutdown.cancelled(), if !is_leaving => is_leaving = true,
                _ = offers.changed() => {}
            }
            offers.mark_unchanged();
            let renewal = self.as_member(!is_leaving).renewal();
            let Err(error) = self.write_lease(Verb::Patch(PatchType::Json), &renewal).await else {
                failures = 0;
                continue;
            };
            if let Some(loss) = self.loss_behind(&error).await {
                self.fence.close();
                return loss;
            }
            if failures == 0 {
                tracing::warn!(%error, "cannot renew this replica's Lease; its writes stop unless it soon can");
            }
            failures += 1;
        }
    }

    async fn loss_behind(&self, refusal: &ApiError) -> Option<Loss> {
        if !matches!(refusal.code, 404 | 422) {
            return None;
        }
        let lease = self.cache.refresh(&leases(), &self.key).await.ok()?;
        let is_anothers = lease.is_some_and(|lease| lease::holder(&lease) != self.identity);
        Some(if is_anothers { Loss::Replaced } else { Loss::Removed })
    }

    /// Removes the Lease. Nothing may write any more.
    pub async fn leave(&self) {
        self.fence.close();
        self.give_up(&self.key).await;
    }

    /// Removes a Lease, if it is this replica's.
    async fn give_up(&self, key: &Key) {
        let attempt = async || match self.cache.refresh(&leases(), key).await? {
            Some(lease) if lease::holder(&lease) == self.identity => self.remove(&lease).await,
            _ => Ok(()),
        };
        let persist = async {
            let _permit = self.permits.acquire().await;
            while attempt().await.is_err() {
                sleep(backoff(1, LONGEST_RETRY)).await;
            }
        };
        if timeout(FAREWELL, persist).await.is_err() {
            tracing::warn!(lease = %key, "cannot give up a Lease");
        }
    }

    /// Fails if `lease` has changed since it was seen.
    async fn remove(&self, lease: &Object) -> Result<()> {
        let (uid, resource_version) = (Some(lease.uid.clone()), Some(lease.resource_version.clone()));
        self.cache
            .delete(&self.cache.client, &leases(), &lease.key, &Delete { uid, resource_version, ..Delete::default() })
            .await
            .map(drop)
    }
}

/// Both kinds of Lease share one watch.
fn subscribe(cache: &Cache, namespace: &str, kind: LeaseKind, listener: Listener) -> Subscription {
    let subscription = cache.subscribe(&leases(), Query::all_in(namespace), kind.all_in(namespace), listener);
    subscription.expect("only a budget refuses a subscription, and this cache has none")
}
