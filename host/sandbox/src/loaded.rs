//! One tenant's use of one module's native code, which all its Reconcilers of that module share.
//!
//! Code that is mapped from a file is charged only while it is in use. Its pages are unmapped when it has not run for a
//! while, or when the tenant must give memory back. They stay in the kernel's page cache until that wants the room, so
//! the next run only maps them again.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicU8, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use trimtab_core::{
    RunError,
    limits::OVERRUN_PAUSE,
    memory::{Account, Charge, OverBudget},
};

use crate::native::Code;

/// Sweeps without a run, after which a module is idle.
const IDLE_SWEEPS: u8 = 3;
/// What wasmtime keeps on the heap about a module is at most this part of its code.
const METADATA_SHARE: usize = 8;

pub(crate) struct LoadedCode {
    pub(crate) code: Arc<Code>,
    account: Account,
    _lasting: Charge,
    mapped: Mutex<Option<Charge>>,
    sweeps: AtomicU8,
}

impl LoadedCode {
    pub(crate) fn new(code: Arc<Code>, account: &Account) -> Result<Self, OverBudget> {
        let _lasting = account.reserve(code.size() / METADATA_SHARE + if code.is_in_file { 0 } else { code.size() })?;
        let (mapped, sweeps) = Default::default();
        Ok(Self { code, account: account.clone(), _lasting, mapped, sweeps })
    }

    /// Call this before each run.
    pub(crate) fn map(self: &Arc<Self>) -> Result<(), OverBudget> {
        self.sweeps.store(0, Ordering::Relaxed);
        if self.code.is_in_file && self.mapped.lock().is_none() {
            let own = Arc::downgrade(self);
            let mut charge = self.account.evictable(move || own.upgrade().iter().for_each(|own| own.unmap()));
            charge.grow(self.code.size())?;
            *self.mapped.lock() = Some(charge);
        }
        Ok(())
    }

    fn unmap(&self) {
        self.code.unmap_pages();
        self.mapped.lock().take();
    }
}

/// When a tenant's module last kept a thread past its CPU limit, and for how long. wasmtime cannot stop a guest that
/// returns from deep recursion through long straight code. All that can be done is not to run it again soon.
#[derive(Default)]
pub(crate) struct Overrun(Mutex<Option<(Instant, Duration)>>);

impl Overrun {
    pub(crate) fn note(&self, took: Duration) {
        *self.0.lock() = Some((Instant::now(), took));
    }

    pub(crate) fn check_rested(&self) -> Result<(), RunError> {
        let overrun = self.0.lock().filter(|(at, took)| at.elapsed() < *took * OVERRUN_PAUSE);
        overrun.map_or(Ok(()), |(_, took)| Err(RunError::Overran(Duration::from_millis(took.as_millis() as u64))))
    }
}

#[derive(Default)]
pub(crate) struct Sweeper(Mutex<Vec<Weak<LoadedCode>>>);

impl Sweeper {
    pub(crate) fn track(&self, loaded: &Arc<LoadedCode>) {
        self.0.lock().push(Arc::downgrade(loaded));
    }

    pub(crate) fn sweep(&self) {
        self.0.lock().retain(|loaded| loaded.strong_count() > 0);
        // A copy, so that the lock is not held while pages are unmapped.
        let all = Vec::from_iter(self.0.lock().iter().filter_map(Weak::upgrade));
        let count = |sweeps: u8| sweeps.saturating_add(1);
        let is_idle =
            |it: &&Arc<LoadedCode>| it.sweeps.update(Ordering::Relaxed, Ordering::Relaxed, count) == IDLE_SWEEPS;
        for idle in Vec::from_iter(all.iter().filter(is_idle)) {
            idle.mapped.lock().take();
            // Another tenant may have the same mapping in use.
            if !all.iter().any(|it| Arc::ptr_eq(&it.code, &idle.code) && it.mapped.lock().is_some()) {
                idle.code.unmap_pages();
            }
        }
    }
}
