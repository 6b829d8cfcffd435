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
};

/// What is kept of a Reconciler's doings, whichever ServiceAccount it has.
#[derive(Clone)]
pub(crate) struct Records {
    pub ledger: Arc<Ledger>,
    pub events: Arc<Recorder>,
    pub meter: Arc<Meter>,
    pub journal: Arc<Journal>,
}

/// One Reconciler under one ServiceAccount.
pub(crate) struct Tenant {
    pub host: Arc<Host>,
    pub id: ReconcilerId,
    /// The field manager of its children and finalizers.
    pub manager: String,
    /// Under the ServiceAccount's identity.
    pub cache: Cache,
    pub allowance: Arc<Allowance>,
    pub ledger: Arc<Ledger>,
    pub events: Arc<Recorder>,
    pub meter: Arc<Meter>,
    pub journal: Arc<Journal>,
    /// When a registry has said to come back.
    pub may_pull_at: Mutex<Instant>,
}

impl Tenant {
    pub fn new(host: Arc<Host>, id: ReconcilerId, account: Key, records: Records) -> Self {
        let (Records { ledger, events, meter, journal }, allowance) = (records, host.allowance(&id));
        let toll = Some((allowance.clone(), meter.clone()));
        let cache = Cache::new(host.cache.client.impersonating(account), host.settings.cache, toll);
        let (manager, may_pull_at) = (id.field_manager(), Instant::now().into());
        Self { host, id, manager, cache, allowance, ledger, events, meter, journal, may_pull_at }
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
