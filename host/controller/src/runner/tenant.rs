use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;
use trimtab_api::ReconcilerId;
use trimtab_core::{ApiError, queue::Key};

use crate::{
    allowance::Allowance,
    cache::{Cache, Want},
    client::Resource,
    events::Recorder,
    host::Host,
    journal::Journal,
    ledger::Ledger,
    monitor::Meter,
    object::Object,
    takes::Takes,
};

/// What is kept of a Reconciler's doings, whichever ServiceAccount it has.
#[derive(Clone)]
pub(crate) struct Records {
    pub ledger: Arc<Ledger>,
    pub events: Arc<Recorder>,
    pub meter: Arc<Meter>,
    pub journal: Arc<Journal>,
}

impl Records {
    pub fn new(host: &Arc<Host>, id: &ReconcilerId, reconciler: &Object) -> Self {
        Self {
            ledger: Arc::new(Ledger::new(host.clone(), id.clone(), reconciler)),
            events: Arc::new(Recorder::new(host.clone(), id.clone())),
            meter: Meter::new(&reconciler.key),
            journal: Arc::default(),
        }
    }
}

/// One Reconciler under one ServiceAccount.
pub(crate) struct Tenant {
    pub host: Arc<Host>,
    pub id: ReconcilerId,
    /// `None` acts as the host's client does, which in a preview is the user.
    pub account: Option<Key>,
    /// The field manager of its children and finalizers.
    pub manager: String,
    /// Under the ServiceAccount's identity.
    pub cache: Cache,
    pub allowance: Arc<Allowance>,
    pub ledger: Arc<Ledger>,
    pub events: Arc<Recorder>,
    pub meter: Arc<Meter>,
    pub journal: Arc<Journal>,
    /// They hold what this ServiceAccount has read, so they end with it.
    pub takes: Takes,
    /// When a registry has said to come back.
    pub may_pull_at: Mutex<Instant>,
}

impl Tenant {
    pub fn new(host: Arc<Host>, id: ReconcilerId, account: Option<Key>, records: Records) -> Self {
        let (Records { ledger, events, meter, journal }, allowance) = (records, host.allowance(&id));
        let toll = Some((allowance.clone(), meter.clone()));
        let client =
            account.clone().map_or_else(|| host.cache.client.clone(), |it| host.cache.client.impersonating(it));
        let cache = Cache::new(client, host.settings.cache, toll);
        let (manager, may_pull_at) = (id.field_manager(), Instant::now().into());
        Self {
            host,
            id,
            account,
            takes: Takes::default(),
            manager,
            cache,
            allowance,
            ledger,
            events,
            meter,
            journal,
            may_pull_at,
        }
    }

    /// The one namespace that it may act in; empty if it may act in all.
    pub fn reach(&self) -> &str {
        self.id.namespace().unwrap_or_default()
    }

    /// The metadata of every object that bears its finalizer, selected or not.
    pub async fn bearing_finalizer(&self, resource: &Resource) -> Result<Vec<Object>, ApiError> {
        let (finalizer, mut found) = (self.id.finalizer(), Vec::new());
        let request = Want::all_in(self.reach()).request(resource)?.metadata_only();
        self.cache
            .client
            .list(resource, request, |object| {
                found.extend(object.has_finalizer(&finalizer).then_some(object));
                Ok(())
            })
            .await?;
        Ok(found)
    }
}
