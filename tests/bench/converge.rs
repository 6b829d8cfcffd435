//! Existing objects get their children and status, timed from the start of the process.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    arena::{Contestant::*, *},
    report::Report,
    support::*,
};

const OBJECTS: usize = 2000;

struct Converged {
    world: World,
    running: Running,
}

fn converge(mut world: World, contestant: Contestant, count: usize, (report, name): (&mut Report, &str)) -> Converged {
    add_items(&world, count);
    let (converged, before, mut running) = (convergence(&world, count), world.writes().len(), None);
    let time = seconds(|| {
        running = Some(Running::start(&mut world, contestant, &[]));
        converged();
    });
    let running = running.unwrap();
    // What it goes on to do about its own writes is part of the work.
    await_rest(running.id());
    report.add(format!("{name}.seconds"), time);
    report.add(format!("{name}.cpu_seconds"), cpu(running.id()));
    report.add(format!("{name}.pss_mib"), pss(running.id()));
    report.add(format!("{name}.writes"), (world.writes().len() - before) as f64);
    let expected = (0..count).map(|n| (format!("item-{n}"), json!([{"value": "0"}, ITEM, format!("item-{n}"), true])));
    assert!(
        children(&world, |it| json!([
            it["data"],
            it["metadata"]["ownerReferences"][0]["kind"],
            it["metadata"]["ownerReferences"][0]["name"],
            it["metadata"]["ownerReferences"][0]["controller"]
        ])) == expected.collect(),
        "{name} has come to another state"
    );
    Converged { world, running }
}

fn children(api: &Api, view: impl Fn(&Value) -> Value) -> BTreeMap<String, Value> {
    let all = api.list("ConfigMap").into_iter().map(|it| (text(&it["metadata"]["name"]), view(&it)));
    all.filter(|(name, _)| name.starts_with("item-")).collect()
}

pub fn against_peers(report: &mut Report) -> bool {
    let mut contestants = [Trimtab, ControllerRuntime, KubeRs, TunedKubeRs, Kopf];
    for repeat in 0..REPEATS {
        let cluster = arena();
        // The first requests for a kind are slow, and nobody should pay for that.
        converge(prepared(&cluster, KubeRs), KubeRs, sized(200), (&mut Report::default(), "warm-up"));
        for contestant in contestants {
            let name = format!("converge.{contestant:?}");
            let converged = converge(prepared(&cluster, contestant), contestant, sized(OBJECTS), (report, &name));
            if contestant == ControllerRuntime && repeat == 0 {
                take_over(converged, report);
            }
        }
        contestants.rotate_left(2);
    }
    let over = |report: &Report, peer: &str, unit: &str| {
        report.over(&format!("converge.Trimtab.{unit}"), &format!("converge.{peer}.{unit}"))
    };
    let idiomatic = over(report, "ControllerRuntime", "seconds").max(over(report, "KubeRs", "seconds"));
    report.ratio("converge_vs_idiomatic", idiomatic)
        & report.ratio("converge_vs_tuned", over(report, "TunedKubeRs", "seconds"))
        & report.ratio("cpu_vs_controller_runtime", over(report, "ControllerRuntime", "cpu_seconds"))
}

/// The children stay the same objects with the same content, and gain only Trimtab's marks.
fn take_over(Converged { mut world, running }: Converged, report: &mut Report) {
    running.stop();
    let view = |it: &Value| json!([it["metadata"]["uid"], it["data"], it["metadata"]["ownerReferences"][0]["uid"]]);
    let before = children(&world, view);
    succeeded(world.install(&guest_path("bench")).args(["--yes", "--name=main"]).output_in_turn());
    let adopt = json!({"policy": "Orphans", "fieldManagers": ["controller-runtime"]});
    world.patch("Reconciler", "main", json!({"spec": {"adopt": adopt}}));
    world.start_host();
    let is_marked = |it: &Value| json!(it["metadata"]["annotations"]["trimtab.dev/hash"].is_string());
    within(LONGEST, || children(&world, is_marked).values().all(|it| it == true), true);
    assert!(children(&world, view) == before, "the takeover has changed a child");
    report.add("adopted_unchanged.children", before.len() as f64);
}

fn alone(cluster: &Arc<ControlPlane>, count: usize, named: (&mut Report, &str)) {
    converge(prepared(cluster, Trimtab), Trimtab, sized(count), named);
}

pub fn growth(report: &mut Report) -> bool {
    for _ in 0..REPEATS {
        let cluster = arena();
        alone(&cluster, OBJECTS, (report, "growth.1x"));
        alone(&cluster, 10 * OBJECTS, (report, "growth.10x"));
    }
    let [cpu, memory] = ["cpu_seconds", "pss_mib"]
        .map(|unit| report.over(&format!("growth.10x.{unit}"), &format!("growth.1x.{unit}")) / 10.0);
    report.ratio("growth_10x", cpu.max(memory))
}

/// They are in the Reconciler's own namespace, where they are hardest to ignore.
pub fn unrelated(report: &mut Report) -> bool {
    for _ in 0..REPEATS {
        let cluster = arena();
        alone(&cluster, OBJECTS, (report, "unrelated.none"));
        let world = prepared(&cluster, Trimtab);
        in_parallel(sized(20_000), |n| {
            drop(world.create(config_map(&format!("other-{n}"), &"x".repeat(200)), "bench"))
        });
        converge(world, Trimtab, sized(OBJECTS), (report, "unrelated.many"));
    }
    report.ratio("unrelated_memory", report.over("unrelated.many.pss_mib", "unrelated.none.pss_mib"))
}
