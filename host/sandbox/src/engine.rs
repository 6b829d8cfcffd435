//! wasmtime's configuration.

use std::num::NonZeroUsize;

use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

// What one component may hold. An interpreter with its native extensions is the largest seen:
// one memory, a few tables and some dozens of core instances.
const MEMORIES: u32 = 2;
const TABLES: u32 = 16;
const CORE_INSTANCES: u32 = 256;
pub(crate) const TABLE_ELEMENTS: usize = 200_000;

/// For the compiler process, which instantiates nothing.
pub(crate) fn for_compiling() -> wasmtime::Result<Engine> {
    Engine::new(&config())
}

/// For the host, with room for `instances` of the largest component at once.
pub(crate) fn for_running(instances: u32) -> wasmtime::Result<Engine> {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(instances)
        .total_stacks(instances)
        .total_memories(instances.saturating_mul(MEMORIES))
        .total_tables(instances.saturating_mul(TABLES))
        .total_core_instances(instances.saturating_mul(CORE_INSTANCES))
        .max_memories_per_component(MEMORIES)
        .max_tables_per_component(TABLES)
        .max_tables_per_module(TABLES)
        .max_core_instances_per_component(CORE_INSTANCES)
        .max_component_instance_size(16 << 20)
        .max_core_instance_size(8 << 20)
        .table_elements(TABLE_ELEMENTS)
        // Zeroing the few pages that a run touched is quicker than faulting them in again.
        .linear_memory_keep_resident(128 << 10)
        .async_stack_keep_resident(16 << 10)
        .table_keep_resident(16 << 10)
        .pagemap_scan(Enabled::Auto)
        .max_unused_warm_slots(8);
    // Otherwise every stack that a guest has recursed through stays resident.
    Engine::new(config().async_stack_zeroing(true).allocation_strategy(pool))
}

/// Whatever shapes native code belongs here, where both engines get it.
fn config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_memory64(false).wasm_backtrace_max_frames(NonZeroUsize::new(8));
    config
}
