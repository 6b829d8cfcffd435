//! Ten minutes of edits, of objects that come and go, and of swaps to modules never seen before.

use std::time::{Duration, Instant};

use crate::{memory, support::*};

const MINUTES: usize = 10;
const OBJECTS: usize = 200;
const BETWEEN_EDITS: Duration = Duration::from_millis(20);
const EDITS_PER_SWAP: usize = 200;
/// Of the last minute's median over the second's. The first is for warming up.
const MOST_GROWTH: f64 = 1.1;

pub fn measure() -> bool {
    let mut world = World::without_host(ControlPlane::start(), "Reconciler", &[LISTEN]);
    world.shell_setup = "RUST_LOG=warn,trimtab::run=info";
    world.start_host();
    world.run_puppet(json!({"config": {"finalizes": true}}));

    println!("minute   edits  swaps    MiB  descriptors  watches");
    let mut edits = 0;
    let medians: Vec<_> = (1..=MINUTES)
        .map(|minute| {
            let (start, mut samples) = (Instant::now(), Vec::new());
            while start.elapsed() < Duration::from_secs(60) {
                edit(&world, edits);
                edits += 1;
                // At every point between two swaps.
                samples.extend((edits % 37 == 0).then(|| look(&world)));
                std::thread::sleep(BETWEEN_EDITS);
            }
            let [mib, descriptors, watches] = [0, 1, 2].map(|column| {
                samples.sort_by(|a, b| a[column].total_cmp(&b[column]));
                samples[samples.len() / 2][column]
            });
            let swaps = sample(&world.metrics(), "trimtab_swaps_total", &[]).unwrap();
            println!("{minute:6} {edits:7} {swaps:6} {mib:6.1} {descriptors:12} {watches:8}");
            [mib, descriptors, watches]
        })
        .collect();

    let is_current = |puppet: &Value| puppet["status"]["observedGeneration"] == puppet["metadata"]["generation"];
    eventually(|| world.list("Puppet").iter().filter(|puppet| is_current(puppet)).count(), OBJECTS);
    let growth = [0, 1, 2].map(|column| medians[MINUTES - 1][column] / medians[1][column]);
    println!("memory, descriptors and watches, last minute over second: {growth:.2?} (each at most {MOST_GROWTH})");
    growth.iter().all(|growth| *growth <= MOST_GROWTH)
}

/// Each object is edited ten times, and then gives way to one of another name.
fn edit(world: &World, n: usize) {
    let (slot, round) = (n % OBJECTS, n / OBJECTS);
    let life = |round: usize| (round + slot) / 10;
    if round > 0 && life(round) != life(round - 1) {
        world.delete("Puppet", &format!("p{slot}-{}", life(round - 1)));
    }
    let steps = [ensure(config_map("$name", &n.to_string())), step("get", "Secret", &format!("input-{n}"))];
    world.set_puppet(&format!("p{slot}-{}", life(round)), json!({"steps": steps}));
    if n.is_multiple_of(EDITS_PER_SWAP) {
        world.set_module(&with_section(&guest("puppet"), n.to_string().as_bytes()));
    }
}

fn look(world: &World) -> [f64; 3] {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", world.host().id())).unwrap().count();
    [memory(world, "VmRSS"), descriptors as f64, sample(&world.metrics(), "trimtab_watches", &[]).unwrap()]
}
