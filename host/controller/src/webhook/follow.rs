//! Keeps this replica's [`Endpoint`] of each Reconciler that has webhooks up to date, whoever holds it. It goes by the
//! Reconciler's status and the revision store, so it depends on nothing that a supervisor does.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use trimtab_api::{ReconcilerId, Scope};
use trimtab_core::{Failure, Key, options::Delete, queue::backoff};
use trimtab_kube::{Change, Object, Query, Result, Subscription};

use super::{
    Served, Webhooks,
    configuration::{OWNER, Phase},
    endpoint::{Endpoint, Identity},
};
use crate::{
    config::{reconciler_resource, spec_of, status_of},
    loader::RevisionLoader,
    membership::Replica,
    revision::{Listings, Revision, RevisionStore},
    services::Services,
};

/// An endpoint answers for this long after it is no longer followed: while the API server learns that it has gone, while
/// the replica takes a new Lease, or while it stops.
const LINGER: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(15);

struct Follower {
    webhooks: Arc<Webhooks>,
    replica: Arc<Replica>,
    store: RevisionStore,
    served: Arc<Served>,
}

type Following = (watch::Sender<Arc<Object>>, AbortOnDropHandle<()>);

/// Follows the Reconcilers of one kind, in one namespace or in all.
pub(crate) async fn follow(
    webhooks: &Arc<Webhooks>,
    (services, replica, listings): (&Arc<Services>, &Arc<Replica>, &Arc<Listings>),
    (scope, namespace): (Scope, &str),
) -> Result<Infallible> {
    // A key, or `None` for all of them.
    let (sender, mut changes) = mpsc::unbounded_channel();
    let notices = sender.clone();
    let listener = Arc::new(move |change: &Change<'_>| {
        let _ = notices.send(if let Change::Object { old, new, .. } = change {
            new.or(*old).map(|it| it.key.clone())
        } else {
            None
        });
    });
    let reconcilers = services.cache.watch(&reconciler_resource(scope), Query::all_in(namespace), listener)?;
    let (mut all, mut next) = (HashMap::<Key, Following>::new(), None);
    loop {
        let changed = match &next {
            Some(key) => reconcilers.get(key).await.map(Vec::from_iter),
            None => reconcilers.all().await,
        };
        let Ok(mut changed) = changed else {
            tokio::time::sleep(RETRY).await;
            next = None;
            continue;
        };
        changed.retain(|it| {
            it.json.contains("\"webhooks\"") && status_of(it).is_ok_and(|status| status.webhooks.is_some())
        });
        let is_current = |key: &Key, uid: &str| changed.iter().any(|it| it.key == *key && it.uid == uid);
        all.retain(|key, (seen, _)| next.as_ref().is_some_and(|it| it != key) || is_current(key, &seen.borrow().uid));
        for reconciler in changed {
            let start = || {
                let (id, (sender, receiver)) = (ReconcilerId::of(&reconciler.key), watch::channel(reconciler.clone()));
                let (served, services, listings) = (webhooks.served(&id), services.clone(), listings.clone());
                let store = RevisionStore { services, listings, id, uid: reconciler.uid.clone() };
                let follower = Follower { webhooks: webhooks.clone(), replica: replica.clone(), store, served };
                let span = tracing::error_span!("reconciler", name = %reconciler.key);
                (sender, AbortOnDropHandle::new(tokio::spawn(follower.run(receiver).instrument(span))))
            };
            all.entry(reconciler.key.clone()).or_insert_with(start).0.send_replace(reconciler);
        }
        if next.is_none()
            && webhooks.settings.webhooks.is_some()
            && let Err(error) = sweep(webhooks, services, (scope, namespace), &reconcilers).await
        {
            tracing::warn!(%error, "cannot look for webhook configurations that are left over");
        }
        next = changes.recv().await.flatten();
    }
}

impl Follower {
    async fn run(self, mut reconcilers: watch::Receiver<Arc<Object>>) {
        let mut failures = 0;
        loop {
            // They say which paths are still good, and follow the watch only once they have been read.
            for configurations in
                self.served.configurations.iter().filter(|_| self.webhooks.settings.webhooks.is_some())
            {
                let _ = configurations.all().await;
            }
            let reconciler = reconcilers.borrow_and_update().clone();
            let updated = self.update(&reconciler).await;
            failures = if updated.is_ok() { 0 } else { failures + 1 };
            if let Err(failure) = updated {
                tracing::warn!("cannot load the revision that has its webhooks: {}", failure.message());
                let _ = self.publish(&reconciler, None, Some(failure));
                // Not at the next change, since reporting this failure is one.
                tokio::time::sleep(backoff(failures, LONGEST_RETRY)).await;
            } else if reconcilers.changed().await.is_err() {
                return;
            }
        }
    }

    async fn update(&self, reconciler: &Arc<Object>) -> Result<(), Failure> {
        // A new account or selector counts at once, however long the load takes.
        let loaded = self.publish(reconciler, None, None)?;
        let Some(wanted) = status_of(reconciler)?.active.map(|it| it.revision) else { return Ok(()) };
        let revision = match loaded.filter(|it| it.id == wanted) {
            Some(loaded) => loaded,
            None => RevisionLoader::load_active(&self.store, reconciler, &wanted).await?,
        };
        // This also ends the failure of a revision that has been rolled back.
        self.publish(reconciler, Some(revision), None)?;
        self.replica.note_webhooks(&self.store.id, Some(&wanted));
        Ok(())
    }

    /// Returns the revision that answers.
    fn publish(
        &self,
        reconciler: &Arc<Object>,
        new: Option<Arc<Revision>>,
        failure: Option<Failure>,
    ) -> Result<Option<Arc<Revision>>> {
        let spec = spec_of(reconciler)?;
        let account = self.store.id.locate(&spec.service_account_namespace, &spec.service_account_name);
        let former = self.served.endpoint.borrow().clone().filter(|it| it.identity.uid == reconciler.uid);
        let identity =
            former.as_ref().map(|it| it.identity.clone()).filter(|it| it.context.account.as_ref() == Some(&account));
        let identity = identity.unwrap_or_else(|| {
            Identity::new(&self.store.services, &self.webhooks.cache.client, reconciler, account).into()
        });
        let failure = failure.or(former.as_ref().filter(|_| new.is_none()).and_then(|it| it.failure.clone()));
        let mut revisions = former.map(|it| it.revisions.clone()).unwrap_or_default();
        if let Some(new) = new {
            // The API server goes on sending the former version until the new one is registered.
            let before = revisions.into_iter().find(|it| it.kind != new.kind);
            revisions = [new].into_iter().chain(before).collect();
        }
        let active = revisions.first().cloned();
        self.served
            .endpoint
            .send_replace(Some(Endpoint { reconciler: reconciler.clone(), spec, identity, revisions, failure }.into()));
        Ok(active)
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.replica.note_webhooks(&self.store.id, None);
        let served = self.served.clone();
        tokio::spawn(async move {
            tokio::time::sleep(LINGER).await;
            drop(served);
        });
    }
}

/// Removes the configurations of Reconcilers that went without a host's leave, as when their finalizer was taken off.
async fn sweep(
    webhooks: &Webhooks,
    services: &Services,
    (scope, namespace): (Scope, &str),
    all: &Subscription,
) -> Result<()> {
    for resource in Phase::ALL.map(Phase::resource) {
        let abridged = (*resource).clone().abridged();
        for configuration in webhooks.own_configurations().list(&services.cache.client, &abridged, |_| true).await? {
            let owner = configuration.annotations().remove(OWNER).unwrap_or_default();
            let Some(owner) = owner.split_once('/').map(|(namespace, name)| Key::new(namespace, name)) else {
                continue;
            };
            if ReconcilerId::of(&owner).scope() == scope
                && (namespace.is_empty() || *owner.namespace == *namespace)
                && all.get(&owner).await?.is_none()
                && services.cache.refresh(&reconciler_resource(scope), &owner).await?.is_none()
            {
                let only_this = Delete { uid: Some(configuration.uid), ..Delete::default() };
                services.cache.delete(&services.cache.client, &resource, &configuration.key, &only_this).await?;
            }
        }
    }
    Ok(())
}
