//! A namespace loads one module at a time, since that takes memory and CPU that no run accounts for.

use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;
use trimtab_core::{Failure, RunError, background};

use crate::{allowance::Allowance, runner::Tenant};

pub(super) struct Turn(Arc<OwnedMutexGuard<()>>);

impl Turn {
    pub async fn take(tenant: &Tenant) -> Self {
        Self::within(&tenant.allowance).await
    }

    pub async fn within(allowance: &Allowance) -> Self {
        Self(Arc::new(allowance.loading.clone().lock_owned().await))
    }

    /// Does heavy work on another thread. That cannot be stopped, so it keeps the turn even if
    /// the caller gives up.
    pub async fn work<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
        let turn = self.0.clone();
        let done = background::run(move || (work(), drop(turn)).0).await;
        done.map_err(|error| RunError::Host(error.to_string()).into())
    }
}
