//! Configures wasmtime, and sets the limits on a component's shape.
//!
//! The compiler process and the host build their engines from one base config, since native code loads only into an
//! engine whose settings match.

use std::{collections::HashSet, num::NonZeroUsize};

use trimtab_core::limits::Bytes;
use wasmparser::{
    ComponentAlias, ComponentExternalKind, ComponentOuterAliasKind, ElementItems, ElementKind, Instance, Parser,
    Payload,
};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

// What one component may hold. An interpreter with its native extensions is the largest seen:
// one memory, a few tables and some dozens of core instances.
const MEMORIES: u32 = 2;
const TABLES: u32 = 16;
const CORE_INSTANCES: u32 = 256;
pub(crate) const TABLE_ELEMENTS: usize = 200_000;
const COMPONENT_INSTANCE_SIZE: usize = 16 << 20;
const CORE_INSTANCE_SIZE: usize = 8 << 20;
const BYTES_PER_ITEM: usize = 40;
/// What a guest may use of its stack, and the host's frames on it.
const STACK_SIZE: usize = 768 << 10;
/// The most passive elements in one core module. Each instance copies them to the heap, where no limiter sees them.
const PASSIVE_ELEMENTS: u64 = 2048;
/// The host buffers native code, and a tiny module with scattered data can compile to any size.
const NATIVE_CODE: Bytes = Bytes::mib(512);

/// For the compiler process, which instantiates nothing.
pub(crate) fn for_compiling() -> wasmtime::Result<Engine> {
    Engine::new(&config())
}

/// Why a valid component would take memory that neither the pool nor the limiter counts.
pub(crate) fn reason_to_reject(component: &[u8], native: Bytes) -> Option<String> {
    let passive_elements = |payload| {
        let Payload::ElementSection(segments) = payload else { return 0 };
        let passive = segments.into_iter().flatten().filter(|segment| matches!(segment.kind, ElementKind::Passive));
        let counts = passive.map(|segment| match segment.items {
            ElementItems::Functions(items) => items.count(),
            ElementItems::Expressions(_, items) => items.count(),
        });
        // An empty segment takes room too.
        counts.map(|count| u64::from(count.max(1))).sum()
    };
    if Parser::new(0).parse_all(component).flatten().map(passive_elements).any(|count| count > PASSIVE_ELEMENTS) {
        return Some(format!("a core module has over {PASSIVE_ELEMENTS} passive elements"));
    }
    (native > NATIVE_CODE).then(|| format!("it compiles to over {NATIVE_CODE}"))
}

/// The most that an instance of a valid component takes besides its memories and tables: its stack, and what wasmtime
/// keeps for each of its functions, globals and imports.
pub(crate) fn instance_overhead(component: &[u8]) -> usize {
    let (mut items, mut depth, mut instantiated, mut is_exact) = (0, 0, HashSet::new(), true);
    for payload in Parser::new(0).parse_all(component).flatten() {
        match payload {
            Payload::FunctionSection(section) => items += section.count() as usize,
            Payload::GlobalSection(section) => items += section.count() as usize,
            Payload::ImportSection(section) => items += section.count() as usize,
            Payload::ModuleSection { .. } | Payload::ComponentSection { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            // No toolchain has a module instantiated twice, or from within another component.
            Payload::InstanceSection(section) => {
                for instance in section.into_iter().flatten() {
                    let Instance::Instantiate { module_index, .. } = instance else { continue };
                    is_exact &= depth == 0 && instantiated.insert(module_index);
                }
            }
            Payload::ComponentAliasSection(section) => {
                let is_of_module = |alias| match alias {
                    ComponentAlias::InstanceExport { kind, .. } => kind == ComponentExternalKind::Module,
                    ComponentAlias::Outer { kind, .. } => kind == ComponentOuterAliasKind::CoreModule,
                    ComponentAlias::CoreInstanceExport { .. } => false,
                };
                is_exact &= !section.into_iter().flatten().any(is_of_module);
            }
            Payload::ComponentExportSection(section) => {
                is_exact &= !section.into_iter().flatten().any(|it| it.kind == ComponentExternalKind::Module);
            }
            _ => {}
        }
    }
    let most = COMPONENT_INSTANCE_SIZE + CORE_INSTANCE_SIZE;
    STACK_SIZE + if is_exact { most.min(items * BYTES_PER_ITEM) } else { most }
}

/// For the host. Each instance reserves 8Gi of addresses, so where there are too few, as with the 39 bits of some arm64
/// kernels, it has room for fewer runs than `wanted`. Returns for how many. `total` adds the other instances to those.
pub(crate) fn for_running(wanted: u32, total: fn(u32) -> u32) -> wasmtime::Result<(Engine, u32)> {
    let mut instances = wanted;
    // With some to spare, for the rest of the host.
    while instances > 1 && with_room_for(total(instances) + instances / 16).is_err() {
        instances = instances * 3 / 4;
    }
    if instances < wanted {
        tracing::warn!("there are too few addresses for --max-instances={wanted}, so {instances} run at once");
    }
    Ok((with_room_for(total(instances))?, instances))
}

fn with_room_for(instances: u32) -> wasmtime::Result<Engine> {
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
        .max_component_instance_size(COMPONENT_INSTANCE_SIZE)
        .max_core_instance_size(CORE_INSTANCE_SIZE)
        .table_elements(TABLE_ELEMENTS)
        // Resetting the pages that a run wrote is quicker than faulting them in again, and CPython writes to hundreds.
        // A kernel that cannot tell which they are has all of this reset.
        .linear_memory_keep_resident(if PoolingAllocationConfig::is_pagemap_scan_available() {
            2 << 20
        } else {
            128 << 10
        })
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
    config.epoch_interruption(true).wasm_memory64(false).wasm_backtrace_max_frames(NonZeroUsize::new(32));
    config
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_component_that_instantiates_a_module_twice_is_charged_the_most_that_it_could_take() {
        let overhead = |instances: &str| {
            instance_overhead(
                &wat::parse_str(format!("(component (core module $m (func) (func)) {instances})")).unwrap(),
            )
        };
        let once = "(core instance (instantiate $m))";
        assert_eq!([overhead(once), overhead(&once.repeat(2))], [STACK_SIZE + 80, STACK_SIZE + (24 << 20)]);
    }

    #[test]
    fn native_code_has_a_limit() {
        let empty = wat::parse_str("(component)").unwrap();
        assert_eq!(reason_to_reject(&empty, Bytes::mib(512)), None);
        assert_eq!(reason_to_reject(&empty, Bytes::mib(513)).unwrap(), "it compiles to over 512Mi");
    }
}
