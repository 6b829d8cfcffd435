//! How long an edit waits for its child: in a steady stream of them, and while the logic is replaced.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::{
    arena::{Contestant::*, *},
    report::{Report, percentile},
    support::*,
};

const OBJECTS: usize = 2000;
const STREAM: Duration = Duration::from_secs(10);

fn converged(cluster: &std::sync::Arc<ControlPlane>, contestant: Contestant, more: &[&str]) -> (World, Running) {
    let mut world = prepared(cluster, contestant);
    add_items(&world, sized(OBJECTS));
    let (converged, running) = (convergence(&world, sized(OBJECTS)), Running::start(&mut world, contestant, more));
    converged();
    await_rest(running.id());
    (world, running)
}

/// The wait of each edit, in milliseconds. They are sent on time, however the earlier ones are doing.
fn stream(api: &Api, per_second: u32, meanwhile: impl FnOnce() + Send) -> Vec<f64> {
    let count = (STREAM.as_secs() as usize * per_second as usize).min(sized(OBJECTS));
    let (value, sent) = (fastrand::u32(1..) as usize, Mutex::new(vec![None; count]));
    let mut children = api.watch_where("ConfigMap", "");
    // The watch first repeats what exists.
    children.by_ref().take(sized(OBJECTS)).for_each(drop);
    let began = Instant::now();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            in_parallel(count, |n| {
                let due = began + Duration::from_secs(n as u64) / per_second;
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                sent.lock().unwrap()[n] = Some(Instant::now());
                api.patch(ITEM, &format!("item-{n}"), json!({"spec": {"value": value}}));
            })
        });
        scope.spawn(|| {
            std::thread::sleep(Duration::from_secs(1));
            meanwhile();
        });
        let copied = value.to_string();
        let updated = children.filter(|it| it["data"]["value"] == copied);
        let waited =
            |child: Value| sent.lock().unwrap()[text(&child["metadata"]["name"])[5..].parse::<usize>().unwrap()].take();
        let waits = Vec::from_iter(
            updated.filter_map(waited).map(|at: Instant| at.elapsed().as_secs_f64() * 1000.0).take(count),
        );
        assert_eq!(waits.len(), count, "the watch ended");
        waits
    })
}

pub fn latency(report: &mut Report) -> bool {
    let cluster = arena();
    let contestants = [Trimtab, TunedKubeRs].map(|contestant| (contestant, converged(&cluster, contestant, &[])));
    for (contestant, (world, running)) in contestants.iter().cycle().take(2 * REPEATS) {
        let waits = stream(world, 100, || {});
        report.add(format!("latency.{contestant:?}.p50_ms"), percentile(&waits, 0.5));
        report.add(format!("latency.{contestant:?}.p99_ms"), percentile(&waits, 0.99));
        await_rest(running.id());
    }
    report.ratio("latency_p99_vs_tuned", report.over("latency.Trimtab.p99_ms", "latency.TunedKubeRs.p99_ms"))
}

pub fn swap(report: &mut Report) -> bool {
    let cluster = arena();
    let (ours, host) = converged(&cluster, Trimtab, &[]);
    let (mut theirs, peer) = converged(&cluster, ControllerRuntime, &["elect"]);
    let (their_api, mut peer) = (theirs.in_namespace(&theirs.namespace), Some(peer));
    for repeat in 0..REPEATS {
        // Made beforehand, since `install` would compile the module on the same two cores.
        let module = with_section(&guest("bench"), &[repeat as u8]);
        let publish = || {
            ours.patch("Reconciler", "main", json!({"spec": {"module": {"digest": null}}}));
            ours.patch("ConfigMap", "main", json!({"binaryData": {"module.wasm": base64(&module)}}));
        };
        let waits = stream(&ours, 20, publish);
        assert_eq!(ours.active("digest"), digest(&module), "the swap has outlasted the edits");
        report.add("swap.Trimtab.longest_ms", percentile(&waits, 1.0));
        await_rest(host.id());

        let restart = || {
            peer.take().unwrap().stop();
            peer = Some(Running::start(&mut theirs, ControllerRuntime, &["elect"]));
        };
        report.add("swap.ControllerRuntime.longest_ms", percentile(&stream(&their_api, 20, restart), 1.0));
    }
    report.ratio("swap_vs_restart", report.over("swap.Trimtab.longest_ms", "swap.ControllerRuntime.longest_ms"))
}
