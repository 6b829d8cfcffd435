//! Counts the memory that views hold: against the limit of their cache, and against their tenant's share of the host's.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use parking_lot::Mutex;
use tokio::sync::Notify;
use trimtab_core::{
    limits::Bytes,
    memory::{Account, Charge},
};

use super::over_budget;
use crate::Result;

/// What several watches, or several views of the host's own, may hold together.
#[derive(Clone)]
pub struct Allowance {
    used: Arc<AtomicUsize>,
    limit: Bytes,
    account: Account,
}

impl Allowance {
    pub fn new(limit: Bytes, account: Account) -> Self {
        Self { used: Arc::default(), limit, account }
    }

    pub(super) fn used(&self) -> Bytes {
        Bytes(self.used.load(Ordering::Relaxed))
    }

    pub(super) fn check(&self, more: usize) -> Result<()> {
        if self.used().0.saturating_add(more) <= self.limit.0 {
            return Ok(());
        }
        Err(over_budget(format_args!("{} of cached objects (--max-cached)", self.limit)))
    }
}

/// One watch's part of an [`Allowance`].
pub(super) struct Usage {
    pub allowance: Allowance,
    charge: Mutex<Charge>,
}

impl Usage {
    pub fn new(allowance: &Allowance) -> Arc<Self> {
        Arc::new(Self { charge: allowance.account.charge().into(), allowance: allowance.clone() })
    }

    /// From now on its memory may be asked back, once. Returns what tells of that.
    pub fn offer(&self) -> Arc<Notify> {
        let (evicted, mut charge) = (Arc::new(Notify::new()), self.charge.lock());
        let signal = evicted.clone();
        let bytes =
            std::mem::replace(&mut *charge, self.allowance.account.evictable(move || signal.notify_one())).bytes();
        charge.set(bytes);
        evicted
    }

    /// For objects that are yet to go into a view.
    pub fn pending(&self) -> Charge {
        self.allowance.account.charge()
    }

    pub fn add(&self, bytes: usize) {
        self.allowance.used.fetch_add(bytes, Ordering::Relaxed);
        let mut charge = self.charge.lock();
        let held = charge.bytes();
        charge.set(held + bytes);
    }

    pub fn subtract(&self, bytes: usize) {
        self.allowance.used.fetch_sub(bytes, Ordering::Relaxed);
        let mut charge = self.charge.lock();
        let held = charge.bytes();
        charge.set(held - bytes);
    }
}
