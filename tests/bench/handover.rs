//! How long an edit waits that is made just as its Reconciler's holder goes.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::*;

const ROUNDS: usize = 5;
const LEASE_TIME: f64 = 15.0;

pub fn measure() -> bool {
    let cluster = ControlPlane::start();
    println!("signal to child, in s    least   most  target");
    let cases = [
        ("clean stop", Signal::TERM, false, 2.0),
        ("the same, during a run", Signal::TERM, true, 2.0),
        ("kill", Signal::KILL, false, LEASE_TIME),
    ];
    let met = cases.map(|(name, signal, is_busy, target)| {
        let world = || World::without_host(cluster.clone(), "Reconciler", &[]);
        let mut times: Vec<_> = (0..ROUNDS).map(|_| hand_over(world(), signal, is_busy)).collect();
        times.sort_by(f64::total_cmp);
        println!("{name:23} {:6.2} {:6.2} {target:7}", times[0], times[ROUNDS - 1]);
        times[ROUNDS - 1] <= target
    });
    met == [true; 3]
}

/// The standby has never seen the module, so the time includes compiling it.
fn hand_over(mut world: World, signal: Signal, is_busy: bool) -> f64 {
    world.arguments.push(format!("--watch-namespace={}", world.namespace));
    world.start_host();
    let [holder, _standby] = world.holder_and_standby(json!({}));
    let mut child = holder.watch("ConfigMap", "child");
    if is_busy {
        holder.set_puppet("slow", json!({"steps": [{"op": "sleep", "amount": 25_000}]}));
    }
    // At any point between two renewals.
    std::thread::sleep(Duration::from_millis(fastrand::u64(500..3000)));
    let start = Instant::now();
    holder.host().signal(signal);
    eventually(|| signal == Signal::KILL || holder.log().contains("stopping once"), true);
    holder.set_puppet("parent", json!({"steps": [ensure(config_map("child", "made"))]}));
    child.find(|child| child["data"]["k"] == "made").expect("the watch ended");
    assert_eq!(holder.runs("parent"), 0);
    start.elapsed().as_secs_f64()
}
