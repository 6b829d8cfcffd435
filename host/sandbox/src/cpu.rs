//! Counts the CPU time that is spent for one run, on whichever threads that happens. It reads the CPU clock of the
//! thread, so neither waiting nor a busy machine adds to the count.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use rustix::time::{ClockId, clock_gettime};

/// Clones share one count.
#[derive(Clone, Debug, Default)]
pub(crate) struct CpuMeter(Arc<AtomicU64>);

impl CpuMeter {
    pub(crate) fn used(&self) -> Duration {
        Duration::from_nanos(self.0.load(Ordering::Relaxed))
    }

    pub(crate) fn measure<T>(&self, work: impl FnOnce() -> T) -> T {
        let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        let before = now();
        let result = work();
        self.0.fetch_add(now().saturating_sub(before).as_nanos() as u64, Ordering::Relaxed);
        result
    }

    /// Counts every poll of `work`.
    pub(crate) async fn measure_async<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| self.measure(|| work.as_mut().poll(context))).await
    }
}
