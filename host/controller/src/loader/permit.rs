//! A namespace loads one module at a time, since that takes CPU that no run accounts for. Whoever holds a module's
//! bytes must hold the permit too, which is what they are charged to.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use trimtab_core::{
    Failure, RunError, background,
    memory::{Charge, OverBudget},
};

use crate::services::NamespaceQuota;

pub(crate) struct LoadPermit(Arc<(OwnedMutexGuard<()>, Mutex<Charge>)>);

impl LoadPermit {
    pub async fn take(quota: &NamespaceQuota) -> Self {
        Self(Arc::new((quota.loading.clone().lock_owned().await, quota.memory.charge().into())))
    }

    /// Call this before work that takes `bytes` more.
    pub fn reserve(&self, bytes: usize) -> Result<(), OverBudget> {
        self.0.1.lock().grow(bytes)
    }

    /// Does heavy work on another thread. That cannot be stopped, so it keeps the permit even if
    /// the caller gives up.
    pub async fn work<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
        let permit = self.0.clone();
        let done = background::run(move || (work(), drop(permit)).0).await;
        done.map_err(|error| RunError::Host(error.to_string()).into())
    }
}
