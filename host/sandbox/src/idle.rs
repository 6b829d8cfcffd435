//! Unmaps the pages of modules that have not run for a while.
//!
//! They stay in the kernel's page cache until it wants the room, so the next run only maps them again.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicU8, Ordering},
};

use parking_lot::Mutex;

use crate::native::Code;

/// Sweeps without a run, after which a module is idle.
const IDLE_SWEEPS: u8 = 3;

pub(crate) struct TrackedCode {
    code: Code,
    sweeps: AtomicU8,
}

impl TrackedCode {
    pub(crate) fn note_run(&self) {
        self.sweeps.store(0, Ordering::Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct Sweeper(Mutex<Vec<Weak<TrackedCode>>>);

impl Sweeper {
    pub(crate) fn track(&self, code: Code) -> Arc<TrackedCode> {
        let tracked = Arc::new(TrackedCode { code, sweeps: AtomicU8::new(0) });
        self.0.lock().push(Arc::downgrade(&tracked));
        tracked
    }

    pub(crate) fn sweep(&self) {
        self.0.lock().retain(|tracked| tracked.strong_count() > 0);
        // A copy, so that the lock is not held while pages are unmapped.
        let all = self.0.lock().clone();
        for tracked in all.iter().filter_map(Weak::upgrade) {
            let sweeps = tracked.sweeps.update(Ordering::Relaxed, Ordering::Relaxed, |sweeps| sweeps.saturating_add(1));
            if sweeps == IDLE_SWEEPS {
                tracked.code.unmap_pages();
            }
        }
    }
}
