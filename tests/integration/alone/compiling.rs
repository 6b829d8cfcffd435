//! Hosts that compile.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

/// Invariant: containment.
#[test]
fn each_misbehaving_module_is_contained_and_named_in_its_own_status() {
    let [good, bad] = World::sharing_a_host(&["--max-compile-time", "10s"]);
    good.precompile(&table_grower());
    good.run_puppet(json!({}));
    bad.set_up_puppet(json!({}));
    let cases = [
        (gzip_bomb(), "ModuleTooLarge", "128Mi"),
        (table_grower(), "BudgetExceeded", "table elements"),
        (element_hoarder(), "IncompatibleModule", "passive elements"),
    ];
    for (module, reason, mention) in cases {
        bad.set_module(&module);
        assert_mentions(&bad.await_reason(reason), &[mention]);
    }

    // However many it brings, it holds one compiler, and another tenant gets the other.
    bad.set_module(&slow_to_compile());
    (0..4).for_each(|n| bad.set_reconciler(&format!("more-{n}"), json!({})));
    bad.await_reason("Loading");
    // This takes a compiler to tell, but no time.
    good.set_module(&wat::parse_str("(component)").unwrap());
    good.await_reason("IncompatibleModule");
    let stalled = || (0..4).filter(|n| bad.condition_of(&format!("more-{n}"), "Stalled").is_object()).count();
    assert!(stalled() < 3, "the good tenant did not wait for them all");

    (0..4).for_each(|n| bad.delete("Reconciler", &format!("more-{n}")));
    assert_mentions(&bad.await_reason("CompileLimitExceeded"), &["--max-compile-time"]);
}

#[test]
fn a_compilation_that_takes_too_much_memory_is_ended() {
    let world = World::cold(&["--max-compile-memory", "64Mi"]);
    world.set_up_puppet(json!({}));
    world.await_ready();
    world.set_module(&slow_to_compile());
    assert_mentions(&world.await_reason("CompileLimitExceeded"), &["--max-compile-memory"]);
}

#[test]
fn a_damaged_or_unwritable_cache_costs_only_a_compilation() {
    let mut world = World::cold(&[]);
    world.run_puppet(json!({}));
    let cache = world.cache_dir().join("modules");
    let compiled = || std::fs::read_dir(&cache).unwrap().map(|file| file.unwrap().path()).collect::<Vec<_>>();
    let intact = std::fs::read(&compiled()[0]).unwrap();
    let mut damaged = intact.clone();
    damaged[intact.len() / 8..intact.len() / 2].fill(0xcc);
    world.stop_host();
    std::fs::write(&compiled()[0], damaged).unwrap();
    world.start_host();
    world.play("after-damage", &[]);
    assert!(compiled().iter().map(|path| std::fs::read(path).unwrap()).eq([intact]));

    // A limit on the size of files fails a write part of the way, as a full disk does.
    world.stop_host();
    std::fs::remove_dir_all(&cache).unwrap();
    world.shell_setup = "trap '' XFSZ; ulimit -f 256";
    world.start_host();
    world.play("on-a-full-disk", &[]);
    assert_mentions(&world.log(), &["cannot write to --cache-dir"]);
    assert!(compiled().is_empty());
}

/// The compilers that a host has running.
fn compilers(world: &World) -> Vec<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", world.host().id())).unwrap().flatten();
    let children = String::from_iter(threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok()));
    children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().unwrap())).collect()
}

#[test]
fn a_module_that_several_namespaces_ask_for_at_once_is_compiled_once() {
    let mut worlds = World::sharing_a_host::<4>(&[]);
    drop(worlds[0].take_host());
    for world in &worlds {
        world.set_up_puppet(json!({}));
        world.set_module(&gzip(&with_section(&guest("puppet"), b"never compiled")));
    }
    worlds[0].start_host();
    let mut seen = std::collections::HashSet::new();
    let are_ready = || {
        seen.extend(compilers(&worlds[0]));
        worlds.iter().all(|world| world.holds("Ready"))
    };
    eventually(are_ready, true);
    assert_eq!(seen.len(), 1);
}

#[test]
fn time_in_which_a_compiler_gets_no_cpu_is_not_held_against_its_module() {
    let world = World::cold(&["--max-compile-time", "8s"]);
    world.set_up_puppet(json!({}));
    eventually(|| compilers(&world).len(), 1);
    let compiler = compilers(&world)[0];
    kill_process(compiler, Signal::STOP).unwrap();
    std::thread::sleep(Duration::from_secs(9));
    // If it has been ended, the status says so.
    let _ = kill_process(compiler, Signal::CONT);
    eventually(|| world.holds("Ready") || world.holds("Stalled"), true);
    assert_eq!(world.condition_of("main", "Ready")["reason"], "Running");
}
