//! One limit over all the memories and tables of an instance, and two over all instances.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use trimtab_core::{RunError, limits::Bytes};
use wasmtime::{ResourceLimiter, Result};

/// Every run may have this much however full the pools are, so that others cannot shut it out.
const ASSURED: usize = 8 << 20;

/// Memory that several instances draw on.
pub(crate) struct Pool {
    used: AtomicUsize,
    size: Bytes,
    flag: &'static str,
}

impl Pool {
    pub(crate) fn new(size: Bytes, flag: &'static str) -> Self {
        Self { used: AtomicUsize::new(0), size, flag }
    }
}

pub(crate) struct MemoryLimit {
    limit: Bytes,
    used: usize,
    pools: [Arc<Pool>; 2],
}

impl MemoryLimit {
    pub(crate) fn new(limit: Bytes, pools: [Arc<Pool>; 2]) -> Self {
        Self { limit, used: 0, pools }
    }

    fn drawn(&self) -> usize {
        self.used.saturating_sub(ASSURED)
    }

    /// Ends the run rather than fail the allocation, which a guest would report as some other crash.
    fn grow(&mut self, bytes: usize) -> Result<bool> {
        if self.used.saturating_add(bytes) > self.limit.0 {
            return Err(RunError::Memory(self.limit).into());
        }
        let before = self.drawn();
        self.used += bytes;
        let more = self.drawn() - before;
        let levels = self.pools.each_ref().map(|pool| (pool.used.fetch_add(more, Ordering::Relaxed) + more, pool));
        match levels.iter().find(|(level, pool)| more > 0 && *level > pool.size.0) {
            Some((_, pool)) => Err(RunError::Crowded(format!("{} ({})", pool.size, pool.flag)).into()),
            None => Ok(true),
        }
    }
}

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        for pool in &self.pools {
            pool.used.fetch_sub(self.drawn(), Ordering::Relaxed);
        }
    }
}

impl ResourceLimiter for MemoryLimit {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        if desired > crate::engine::TABLE_ELEMENTS {
            return Err(RunError::Budget(format!("{} table elements", crate::engine::TABLE_ELEMENTS)).into());
        }
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_pool_refuses_large_runs_but_not_small_ones_and_empties_again() {
        let pools = [Arc::new(Pool::new(Bytes::mib(100), "--ours")), Arc::new(Pool::new(Bytes::mib(999), "--all"))];
        let run = || MemoryLimit::new(Bytes::mib(128), pools.clone());
        let mut first = run();
        assert!(first.grow(108 << 20).is_ok());
        assert!(run().grow(9 << 20).unwrap_err().to_string().contains("--ours"));
        assert!(run().grow(8 << 20).is_ok());
        drop(first);
        assert_eq!(pools.each_ref().map(|pool| pool.used.load(Ordering::Relaxed)), [0, 0]);
    }
}
