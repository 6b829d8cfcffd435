use std::sync::Arc;

use trimtab_api::ReconcilerId;
use trimtab_core::{ApiError, queue::Key};

use crate::{
    allowance::Allowance,
    cache::{Cache, Want},
    client::Resource,
    events::Recorder,
    host::Host,
    ledger::Ledger,
    object::Object,
};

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
}

impl Tenant {
    pub fn new(host: Arc<Host>, id: ReconcilerId, account: Key, ledger: Arc<Ledger>, events: Arc<Recorder>) -> Self {
        let allowance = host.allowance(&id);
        let cache = Cache::new(host.cache.client.impersonating(account), host.settings.cache, Some(allowance.clone()));
        Self { manager: id.field_manager(), host, id, cache, allowance, ledger, events }
    }

    /// The one namespace that it may act in; empty if it may act in all.
    pub fn reach(&self) -> &str {
        self.id.namespace().unwrap_or_default()
    }

    pub async fn turn_to_load(&self) -> tokio::sync::OwnedMutexGuard<()> {
        self.allowance.loading.clone().lock_owned().await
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
