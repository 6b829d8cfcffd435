//! One version of a Reconciler, as far as its webhooks go: the revision that answers, and the identity that it has.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, Semaphore},
    time::Instant,
};
use trimtab_api::{ReconcilerId, ReconcilerSpec};
use trimtab_core::{Failure, Key, Kind, Limits, Reason, Webhook};
use trimtab_kube::{Cache, Client, Object, Query, Resource, Result};

use super::{crd::Crd, policy::check_allowed};
use crate::{
    context::{Captures, ReconcilerContext},
    revision::Revision,
    services::{Inventory, Services},
};

/// For so long after its rights were revoked, an account's webhooks may still be shown an object.
const TRUST_RIGHTS: Duration = Duration::from_secs(10);

pub(super) struct Endpoint {
    pub reconciler: Arc<Object>,
    pub spec: ReconcilerSpec,
    pub identity: Arc<Identity>,
    /// The active revision, once it is loaded. After a change of version, the one before it follows.
    pub revisions: Vec<Arc<Revision>>,
    /// Why the active revision cannot be loaded, if it cannot.
    pub failure: Option<Failure>,
}

/// It lasts for as long as the Reconciler and its ServiceAccount stay the same.
pub(super) struct Identity {
    pub uid: String,
    pub context: ReconcilerContext,
    /// Of the refused calls of each webhook but `convert`.
    pub captures: [Captures; 3],
    /// For admission, and for conversion.
    slots: [Semaphore; 2],
    /// The revision that was last found to be allowed, and when.
    allowed: Mutex<Option<(String, Instant)>>,
}

impl Identity {
    pub fn new(services: &Services, host: &Client, reconciler: &Object, account: Key) -> Self {
        let (id, settings) = (ReconcilerId::of(&reconciler.key), services.settings.clone());
        let quota = services.quota(&id);
        let host = host.clone().without_writes().charging(quota.memory.for_webhooks());
        Self {
            uid: reconciler.uid.clone(),
            captures: [(); 3].map(|()| Captures::new(host.memory.clone())),
            slots: [(); 2].map(|()| Semaphore::new(settings.runs_per_namespace)),
            allowed: Mutex::default(),
            context: ReconcilerContext {
                cache: Cache::new(host.acting_as(Some(account.clone())), settings.cache, None),
                manager: id.field_manager(),
                inventory: Inventory::of(reconciler).into(),
                account: Some(account),
                id,
                settings,
                host,
                quota,
            },
        }
    }

    pub fn slots(&self, webhook: Webhook) -> &Semaphore {
        &self.slots[usize::from(webhook == Webhook::Convert)]
    }

    /// Fails unless the account could by itself do what the webhooks of `revision` let it.
    pub async fn check(&self, revision: &Revision) -> Result<(), Failure> {
        let mut allowed = self.allowed.lock().await;
        if allowed.as_ref().is_some_and(|(id, at)| *id == revision.id && at.elapsed() < TRUST_RIGHTS) {
            return Ok(());
        }
        let (context, asked) = (&self.context, Instant::now());
        let impersonation = async { Ok(context.cache.client.check_impersonation().await?) };
        tokio::try_join!(self.check_account(), impersonation, check_allowed(context, revision))?;
        *allowed = Some((revision.id.clone(), asked));
        Ok(())
    }

    /// The API server does not check this: a binding that names a missing account still grants.
    async fn check_account(&self) -> Result<(), Failure> {
        let Some(account) = &self.context.account else { return Ok(()) };
        let accounts = Resource::known("v1", "ServiceAccount", "serviceaccounts", true).abridged();
        if Query::One(account.clone()).list(&self.context.host, &accounts, |_| true).await?.is_empty() {
            let message =
                format!("ServiceAccount {account} does not exist; create it, or correct spec.serviceAccountName");
            return Err(Failure::terminal(Reason::ServiceAccountNotFound, message));
        }
        Ok(())
    }

    /// The CRD of `kind`, as the account reads it or else the janitor, so that a removal can always end.
    pub async fn crd(&self, kind: &Kind) -> Result<Option<Crd>> {
        let (settings, client) = (&self.context.settings, &self.context.cache.client);
        match Crd::read(client, kind).await {
            Err(own) if own.is_forbidden() => {
                let janitor = self.context.host.acting_as(Some(Key::new(&settings.namespace, &settings.janitor)));
                Crd::read(&janitor, kind).await.map_err(|_| own)
            }
            read => read,
        }
    }
}

impl Endpoint {
    pub fn limits(&self, revision: &Revision) -> Limits {
        self.spec.limits.resolve(revision.usual_limits, &self.identity.context.settings.ceilings).0
    }
}
