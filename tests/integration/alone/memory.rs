//! Tenants that take all the memory that they may.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use crate::support::*;

const LIMIT_MIB: usize = 512;

/// A memory cgroup below this process's own, where the system lets it make one.
struct Cap(PathBuf);

impl Cap {
    fn new(name: &str) -> Option<Self> {
        let cgroups = fs::read_to_string("/proc/self/cgroup").ok()?;
        let (own, file) = match cgroups.lines().find_map(|line| line.split_once(":memory:")) {
            Some((_, path)) => (format!("/sys/fs/cgroup/memory{path}"), "memory.limit_in_bytes"),
            None => (format!("/sys/fs/cgroup{}", cgroups.trim().rsplit_once("::")?.1), "memory.max"),
        };
        let folder = PathBuf::from(own).join(format!("trimtab-{}-{name}", std::process::id()));
        let cap = fs::create_dir(&folder).ok().map(|()| Self(folder))?;
        fs::write(cap.0.join(file), (LIMIT_MIB << 20).to_string()).ok().map(|()| cap)
    }
}

impl Drop for Cap {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

/// The first world is the good tenant's, and has the host. Under a cap the host must find its limit by itself. Without
/// one it is told, and its peak is all that is checked.
fn under_the_limit<const N: usize>(name: &str, test: impl FnOnce(&World, &[World])) {
    let cap = Cap::new(name);
    let mut worlds = World::sharing_a_host::<N>(&[LISTEN]);
    worlds[0].kill_host();
    match &cap {
        Some(Cap(folder)) => worlds[0].shell_setup = format!("echo $$ >{}/cgroup.procs", folder.display()).leak(),
        None => worlds[0].arguments.push(format!("--memory-limit={LIMIT_MIB}Mi")),
    }
    worlds[0].start_host();
    let (good, greedy) = worlds.split_first().unwrap();
    good.run_puppet(json!({}));
    test(good, greedy);

    // For long enough that the greedy ones have come back for more.
    let began = Instant::now();
    for round in (0..).take_while(|_| began.elapsed() < Duration::from_secs(15)) {
        let steps = [json!({"op": "allocate", "amount": 2}), ensure(config_map("child", &round.to_string()))];
        good.play(&format!("p{}", round % 5), &steps[..if round % 5 == 0 { 2 } else { 1 }]);
        std::thread::sleep(Duration::from_millis(100));
    }
    assert!(good.list("Event").iter().all(|it| it["reason"] != "BudgetExceeded"));
    assert_mentions(&good.log(), &[&format!("memory={LIMIT_MIB}Mi")]);
    let status = fs::read_to_string(format!("/proc/{}/status", good.host().id())).unwrap();
    let peak: usize = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    println!("peak: {} MiB of {LIMIT_MIB}, under a cap: {}", peak >> 10, cap.is_some());
    assert!(peak >> 10 < LIMIT_MIB, "{peak} KiB");
    // The API server is shared, and would keep these.
    greedy.iter().for_each(|world| {
        drop(world.send("DELETE", world.path("Secret", "").trim_end_matches('/'), JSON, &Value::Null))
    });
}

/// Each of `reconcilers` caches all of `mib` of Secrets.
fn hoard(world: &World, mib: usize, reconcilers: usize) {
    let filler = json!({"stringData": {"k": "x".repeat(768 << 10)}});
    (0..mib).for_each(|n| drop(world.create(object("Secret", &format!("s{n}"), filler.clone()), "test")));
    let mut config = merged(declaring(&[]), json!({"script": {"status": false}}));
    let target = json!({"apiVersion": "v1", "kind": "Secret"});
    config["description"]["controllers"][0]["for"] = target.clone();
    (0..reconcilers)
        .for_each(|n| world.set_reconciler(&format!("hoarder-{n}"), json!({"for": target, "config": config})));
}

fn is_refused(world: &World) -> bool {
    world
        .list("Event")
        .iter()
        .any(|it| it["reason"] == "BudgetExceeded" && text(&it["message"]).contains("--memory-limit"))
}

/// Invariant: containment.
#[test]
fn one_tenant_with_many_large_caches_is_refused_and_another_goes_on() {
    under_the_limit::<2>("one", |_, greedy| {
        greedy[0].run_puppet(json!({}));
        hoard(&greedy[0], 30, 28);
        eventually(|| is_refused(&greedy[0]), true);
    });
}

/// Invariant: containment.
#[test]
fn twenty_tenants_with_large_caches_and_runs_are_refused_and_another_goes_on() {
    under_the_limit::<21>("twenty", |_, greedy| {
        for world in greedy {
            world.run_puppet(json!({}));
            hoard(world, 2, 5);
            let holding = json!({"steps": [{"op": "hold", "amount": 20}]});
            (0..8).for_each(|n| drop(world.set_puppet(&format!("holder-{n}"), holding.clone())));
        }
        eventually(|| greedy.iter().filter(|world| is_refused(world)).count(), 20);
    });
}
