//! One limit over all the memories and tables of an instance.

use trimtab_core::{RunError, limits::Bytes};
use wasmtime::{ResourceLimiter, Result};

pub(crate) struct MemoryLimit {
    limit: Bytes,
    used: usize,
}

impl MemoryLimit {
    pub(crate) fn new(limit: Bytes) -> Self {
        Self { limit, used: 0 }
    }

    /// Ends the run rather than fail the allocation, which a guest would report as some other crash.
    fn grow(&mut self, bytes: usize) -> Result<bool> {
        self.used = self.used.saturating_add(bytes);
        if self.used > self.limit.0 {
            return Err(RunError::Memory(self.limit).into());
        }
        Ok(true)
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
