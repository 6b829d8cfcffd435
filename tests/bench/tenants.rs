//! What a good tenant feels of misbehaving ones in the same host.
//!
//! It edits one object after another, and times each edit until its child shows it. Rounds alone and
//! beside the others alternate, so that the machine's own drift falls on both alike.

use std::time::{Duration, Instant};

use crate::{memory, support::*};

const ROUNDS: usize = 3;
const ROUND: Duration = Duration::from_secs(25);
const BETWEEN_EDITS: Duration = Duration::from_millis(25);
/// Objects for each misdeed, so that one is at work while another backs off.
const COPIES: usize = 2;
const MOST_SLOWDOWN: f64 = 2.0;
const MOST_MEMORY_KEPT: f64 = 1.5;

struct Edit {
    /// Until the API server answers, in which the host has no part.
    accepted: Duration,
    shown: Duration,
}

pub fn measure() -> bool {
    let misdeeds = misdeeds();
    let modules = [gzip_bomb(), slow_to_compile(), table_grower()];
    let mut good = World::without_host(ControlPlane::start(), "Reconciler", &[]);
    good.shell_setup = "unset RUST_LOG";
    good.start_host();
    good.run_puppet(json!({}));
    let bad: Vec<_> = (0..misdeeds.len() + modules.len())
        .map(|_| World::without_host(good.cluster.clone(), "Reconciler", &[]))
        .collect();
    for (n, world) in bad.iter().enumerate() {
        world.apply(object("ServiceAccount", "guest", json!({})));
        world.grant(&ordinary_rules());
        match misdeeds.get(n) {
            Some(misdeed) => {
                world.set_module(&guest("puppet"));
                (0..COPIES).for_each(|copy| {
                    drop(world.set_puppet(&format!("{}-{copy}", misdeed.name), misdeed.script.clone()))
                });
            }
            None => world.set_module(&modules[n - misdeeds.len()]),
        }
    }

    let mut child = good.watch("ConfigMap", "child");
    let mut round = || time_edits(&good, &mut child);
    round();
    let before = memory(&good, "VmRSS");
    let (mut alone, mut beside) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        alone.extend(round());
        // Made anew each round, so that none has backed off or spent its budgets yet.
        bad.iter().for_each(|world| world.set_reconciler("main", json!({"limits": {"timeout": "10s"}})));
        beside.extend(round());
        let is_named =
            |world: &World| world.field("Reconciler", "main", "/status/failing").is_object() || !world.holds("Ready");
        eventually(|| bad.iter().filter(|world| is_named(world)).count(), bad.len());
        bad.iter().for_each(|world| world.delete("Reconciler", "main"));
        eventually(|| good.at_home().list("Secret").len(), 1);
    }
    std::thread::sleep(Duration::from_secs(15));
    let (peak, after) = (memory(&good, "VmHWM"), memory(&good, "VmRSS"));

    println!("edit to child, in ms     edits    p50    p99   p99 of the edit's own request");
    let [alone, beside] = [("alone", alone), ("beside the others", beside)].map(|(name, edits)| {
        let at = |share: f64, part: fn(&Edit) -> Duration| {
            let mut times = Vec::from_iter(edits.iter().map(part));
            times.sort();
            times[(times.len() as f64 * share) as usize].as_secs_f64() * 1000.0
        };
        let (p50, p99, own) = (at(0.5, |it| it.shown), at(0.99, |it| it.shown), at(0.99, |it| it.accepted));
        println!("{name:22} {:7} {p50:6.1} {p99:6.1} {own:6.1}", edits.len());
        p99
    });
    let (slowdown, kept) = (beside / alone, after / before);
    println!("p99 beside {} misbehaving tenants: {slowdown:.2}x (at most {MOST_SLOWDOWN})", bad.len());
    println!(
        "resident: {before:.0} MiB before, {peak:.0} at the peak, {after:.0} after: {kept:.2}x (at most {MOST_MEMORY_KEPT})"
    );
    slowdown <= MOST_SLOWDOWN && kept <= MOST_MEMORY_KEPT
}

fn time_edits(world: &World, child: &mut impl Iterator<Item = Value>) -> Vec<Edit> {
    let (start, mut times) = (Instant::now(), Vec::new());
    while start.elapsed() < ROUND {
        let (value, sent) = (fastrand::u64(..).to_string(), Instant::now());
        world.set_puppet("parent", json!({"steps": [ensure(config_map("child", &value))]}));
        let accepted = sent.elapsed();
        child.find(|child| child["data"]["k"] == value).expect("the watch ended");
        times.push(Edit { accepted, shown: sent.elapsed() });
        std::thread::sleep(BETWEEN_EDITS);
    }
    times
}
