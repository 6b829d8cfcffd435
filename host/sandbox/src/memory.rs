//! Limits the memory of one instance, of one tenant's instances, and of all instances together.
//!
//! An instance's limit covers all its memories and tables. Its first 8Mi do not count against the shared pools, so
//! other runs cannot starve a small one. All of it is charged to its tenant's account, with the host's copies of its
//! calls. Going over a limit ends the run, and what it drew is returned when the instance is dropped.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use trimtab_core::{RunError, limits::Bytes, memory::Charge};
use wasmtime::{ResourceLimiter, Result};

/// Every run may have this much however full the pools are, so that others cannot shut it out.
const GUARANTEED: usize = 8 << 20;

const CHARGED_AT_ONCE: usize = 1 << 20;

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

    /// Takes `bytes` until the result is dropped, if they fit.
    pub(crate) fn reserve(self: &Arc<Self>, bytes: usize) -> Option<Reserved> {
        let level = self.used.fetch_add(bytes, Ordering::Relaxed) + bytes;
        Some(Reserved(self.clone(), bytes)).filter(|_| level <= self.size.0)
    }
}

impl std::fmt::Display for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.size, self.flag)
    }
}

pub(crate) struct Reserved(Arc<Pool>, usize);

impl Drop for Reserved {
    fn drop(&mut self) {
        self.0.used.fetch_sub(self.1, Ordering::Relaxed);
    }
}

pub(crate) struct MemoryLimit {
    limit: Bytes,
    /// Shared with whoever reports it, after the instance is gone.
    used: Arc<AtomicUsize>,
    /// The largest reply so far, of which the host holds a copy while the guest takes it in.
    copied: usize,
    pools: [Arc<Pool>; 2],
    charge: Charge,
    /// What the instance takes besides its memories and tables, and what its largest call has taken.
    overhead: usize,
    largest_call: usize,
}

impl MemoryLimit {
    pub(crate) fn new(limit: Bytes, pools: [Arc<Pool>; 2], charge: Charge, overhead: usize) -> Self {
        Self { limit, used: Arc::default(), copied: 0, pools, charge, overhead, largest_call: 0 }
    }

    /// Call this before the host makes `bytes` of a call.
    pub(crate) fn admit_call(&mut self, bytes: usize) -> Result<()> {
        self.largest_call = self.largest_call.max(bytes);
        self.draw(0)
    }

    pub(crate) fn gauge(&self) -> Arc<AtomicUsize> {
        self.used.clone()
    }

    /// Call this before a reply of `bytes` is copied for the guest.
    pub(crate) fn admit_reply(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.limit.0 {
            return Err(RunError::Memory(self.limit).into());
        }
        let before = self.drawn();
        self.copied = self.copied.max(bytes);
        self.draw(self.drawn() - before)
    }

    fn drawn(&self) -> usize {
        (self.used.load(Ordering::Relaxed) + self.copied).saturating_sub(GUARANTEED)
    }

    /// Ends the run rather than fail the allocation, which a guest would report as some other crash.
    fn grow(&mut self, bytes: usize) -> Result<bool> {
        if self.used.load(Ordering::Relaxed).saturating_add(bytes) > self.limit.0 {
            return Err(RunError::Memory(self.limit).into());
        }
        let before = self.drawn();
        self.used.fetch_add(bytes, Ordering::Relaxed);
        self.draw(self.drawn() - before).map(|()| true)
    }

    /// wasmtime asks even about a size that the module has ruled out, and then does not grow.
    fn grow_within(&mut self, bytes: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) { Ok(false) } else { self.grow(bytes) }
    }

    fn draw(&mut self, more: usize) -> Result<()> {
        let levels = self.pools.each_ref().map(|pool| (pool.used.fetch_add(more, Ordering::Relaxed) + more, pool));
        match levels.iter().find(|(level, pool)| more > 0 && *level > pool.size.0) {
            Some((_, pool)) => Err(RunError::Crowded(pool.to_string()).into()),
            None => {
                let all = self.used.load(Ordering::Relaxed) + self.copied + self.overhead + self.largest_call;
                Ok(self.charge.grow_to(all.next_multiple_of(CHARGED_AT_ONCE)).map_err(RunError::from)?)
            }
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
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.grow_within(desired.saturating_sub(current), desired, maximum)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        if desired > crate::engine::TABLE_ELEMENTS {
            return Err(RunError::Budget(format!("{} table elements", crate::engine::TABLE_ELEMENTS)).into());
        }
        self.grow_within(desired.saturating_sub(current).saturating_mul(size_of::<usize>()), desired, maximum)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limited(limit: Bytes, pools: [Arc<Pool>; 2]) -> MemoryLimit {
        MemoryLimit::new(limit, pools, trimtab_core::memory::Account::default().charge(), 0)
    }

    #[test]
    fn a_full_pool_refuses_large_runs_but_not_small_ones_and_empties_again() {
        let pools = [Arc::new(Pool::new(Bytes::mib(100), "--ours")), Arc::new(Pool::new(Bytes::mib(999), "--all"))];
        let run = || limited(Bytes::mib(128), pools.clone());
        let mut first = run();
        assert!(first.grow(108 << 20).is_ok());
        assert!(run().grow(9 << 20).unwrap_err().to_string().contains("--ours"));
        assert!(run().grow(8 << 20).is_ok());
        drop(first);
        assert_eq!(pools.each_ref().map(|pool| pool.used.load(Ordering::Relaxed)), [0, 0]);
    }

    #[test]
    fn growth_past_the_modules_own_maximum_is_not_charged() {
        let pool = || Arc::new(Pool::new(Bytes::mib(999), "--all"));
        let mut run = limited(Bytes::mib(128), [pool(), pool()]);
        assert!(!run.memory_growing(0, 100 << 20, Some(1 << 20)).unwrap());
        assert!(!run.table_growing(0, 100, Some(10)).unwrap());
        assert_eq!(run.gauge().load(Ordering::Relaxed), 0);
    }

    #[test]
    fn the_hosts_copy_of_a_reply_counts() {
        let pools = [Arc::new(Pool::new(Bytes::mib(10), "--ours")), Arc::new(Pool::new(Bytes::mib(999), "--all"))];
        let admit = |mib: usize| limited(Bytes::mib(32), pools.clone()).admit_reply(mib << 20);
        assert!(admit(33).unwrap_err().to_string().contains("spec.limits.memory"));
        assert!(admit(19).unwrap_err().to_string().contains("--ours"));
        assert!(admit(18).is_ok());
    }
}
