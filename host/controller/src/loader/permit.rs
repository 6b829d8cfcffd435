//! A namespace loads one module at a time, since that takes memory and CPU that no run accounts for. Whoever holds a
//! module's bytes must hold the permit too.

use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;
use trimtab_core::{Failure, RunError, background};

use crate::services::NamespaceQuota;

pub(crate) struct LoadPermit(Arc<OwnedMutexGuard<()>>);

impl LoadPermit {
    pub async fn take(quota: &NamespaceQuota) -> Self {
        Self(Arc::new(quota.loading.clone().lock_owned().await))
    }

    /// Does heavy work on another thread. That cannot be stopped, so it keeps the permit even if
    /// the caller gives up.
    pub async fn work<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
        let permit = self.0.clone();
        let done = background::run(move || (work(), drop(permit)).0).await;
        done.map_err(|error| RunError::Host(error.to_string()).into())
    }
}
