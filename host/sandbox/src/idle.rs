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
const PATIENCE: u8 = 3;

pub(crate) struct Watched {
    code: Code,
    sweeps: AtomicU8,
}

impl Watched {
    pub(crate) fn note_run(&self) {
        self.sweeps.store(0, Ordering::Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct Sweeper(Mutex<Vec<Weak<Watched>>>);

impl Sweeper {
    pub(crate) fn watch(&self, code: Code) -> Arc<Watched> {
        let watched = Arc::new(Watched { code, sweeps: AtomicU8::new(0) });
        self.0.lock().push(Arc::downgrade(&watched));
        watched
    }

    pub(crate) fn sweep(&self) {
        let all = {
            let mut all = self.0.lock();
            all.retain(|watched| watched.strong_count() > 0);
            all.clone()
        };
        for watched in all.iter().filter_map(Weak::upgrade) {
            if watched.sweeps.update(Ordering::Relaxed, Ordering::Relaxed, |sweeps| sweeps.saturating_add(1))
                == PATIENCE
            {
                watched.code.unmap_pages();
            }
        }
    }
}
