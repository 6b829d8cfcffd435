//! Many distinct controllers: in one host, and in a process each.

use std::{process::Command, time::Duration};

use crate::{arena::*, report::Report, support::*};

const MODULES: usize = 1000;
/// These are measured, and the figure is scaled to [`MODULES`].
const PROCESSES: usize = 50;
const RING: usize = 100;
const ROUNDS: usize = 200;
const IDLE: Duration = Duration::from_secs(45);

/// From a copy of its own, so that it shares no pages, as a distinct controller would not.
fn own_process(world: &World, arguments: &[&str]) -> Running {
    let copy = world.folder.path().join(format!("kube-rs-{}", fastrand::u64(..)));
    std::fs::copy(peer("kube-rs"), &copy).unwrap();
    Running::peer(world, Command::new(copy).args(arguments))
}

fn host_of_all(kind: &'static str) -> World {
    let mut world = World::without_host(arena(), kind, &[]);
    world.shell_setup = "unset RUST_LOG";
    world
}

/// What `install` would make for the guest, with a module that no other has.
fn install(api: &Api, number: usize, roles: (&str, &str), more: Value) {
    let module = gzip(&with_section(&guest("bench"), &number.to_le_bytes()));
    install_from(json!({"binaryData": {"module.wasm": base64(module)}}), api, number, roles, more);
}

fn install_from(config_map: Value, api: &Api, number: usize, (role, kind): (&str, &str), more: Value) {
    let name = format!("guest-{number}");
    let subjects = json!([{"kind": "ServiceAccount", "name": name, "namespace": api.namespace}]);
    let role_ref = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": role, "name": name});
    let usual = json!({"for": {"apiVersion": api_version(ITEM), "kind": ITEM}, "serviceAccountName": name, "module": {"configMap": {"name": name}}});
    for (kind, content) in [
        ("ServiceAccount", json!({})),
        (role, json!({"rules": [rule(&["items", "items/status", "items/finalizers", "configmaps"], &["*"])]})),
        (&format!("{role}Binding"), json!({"subjects": subjects, "roleRef": role_ref})),
        ("ConfigMap", config_map),
        (kind, json!({"spec": merged(usual, more)})),
    ] {
        api.create(object(kind, &name, content), "bench");
    }
}

pub fn memory(report: &mut Report) -> bool {
    let (mut world, count) = (host_of_all("Reconciler"), sized(MODULES));
    let (cluster, everywhere) = (world.cluster.clone(), world.in_namespace(""));
    let tenant = |n: usize| cluster.admin.in_namespace(&format!("tenant-{n}"));
    in_parallel(count, |n| {
        install(&cluster.admin.new_namespace(&tenant(n).namespace), n, ("Role", "Reconciler"), json!({}));
        tenant(n).create(item("item", 0), "bench");
    });
    let mut start = |report: &mut Report, name: &str, value: usize| {
        in_parallel(count, |n| drop(tenant(n).patch(ITEM, "item", json!({"spec": {"value": value}}))));
        let converged = convergence(&everywhere, count);
        let time = seconds(|| {
            world.start_host();
            converged();
        });
        let (requests, host) =
            (|| world.all_requests().into_iter().filter(|it| it.is_opening || it.verb != "watch"), world.host().id());
        let (before, cpu_before) = (requests().count(), cpu(host));
        report.add(format!("{name}.busy_pss_mib"), pss(host));
        let idle = seconds(|| std::thread::sleep(IDLE / if is_quick() { 2 } else { 1 }));
        report.add(format!("{name}.seconds"), time);
        report.add(format!("{name}.idle_cpu_share"), (cpu(host) - cpu_before) / idle);
        report.add(format!("{name}.pss_mib"), pss(host));
        report.add(format!("{name}.connections"), world.host().sockets() as f64);
        report.add(format!("{name}.idle_requests_per_second"), (requests().count() - before) as f64 / idle);
        world.stop_host();
    };
    start(report, "crowd.first_start", 1);
    for repeat in 0..REPEATS {
        start(report, "crowd.restart", repeat + 2);

        let own = namespace_in(&cluster);
        let apis = Vec::from_iter((0..sized(PROCESSES)).map(|n| own.new_namespace(&format!("process-{repeat}-{n}"))));
        apis.iter().for_each(|api| drop(api.create(item("item", 0), "bench")));
        let peers = Vec::from_iter(apis.iter().map(|api| own_process(&own, &["idiomatic", &api.namespace])));
        apis.iter().for_each(|api| eventually(|| api.field(ITEM, "item", "/status/observedGeneration"), 1));
        report.add(
            "crowd.processes_scaled.pss_mib",
            peers.iter().map(|it| pss(it.id())).sum::<f64>() * count as f64 / peers.len() as f64,
        );
        apis.iter().for_each(|api| api.delete(ITEM, "item"));
    }
    report.ratio("memory_vs_processes", report.over("crowd.restart.pss_mib", "crowd.processes_scaled.pss_mib"))
}

/// Half the scripts are in each language, so both interpreters count.
pub fn scripts_against_modules(report: &mut Report) -> bool {
    let python = r#"from trimtab import converged
def reconcile(cx, item):
    cx.ensure({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "item"}, "data": {"value": str(item["spec"]["value"])}})
    return converged({"observedGeneration": item["metadata"]["generation"]}) #"#;
    let javascript = r#"import { converged } from "trimtab";
export function reconcile(cx, item) {
  cx.ensure({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "item" }, data: { value: `${item.spec.value}` } });
  return converged({ status: { observedGeneration: item.metadata.generation } });
} //"#;
    for name in ["scripts", "modules"] {
        let (mut world, count) = (host_of_all("Reconciler"), sized(MODULES));
        let (admin, roles) = (world.cluster.admin.in_namespace(""), ("Role", "Reconciler"));
        in_parallel(count, |n| {
            let (tenant, (key, script)) =
                (admin.new_namespace(&format!("tenant-{n}")), [("app.py", python), ("app.js", javascript)][n % 2]);
            let (files, spec) =
                (json!({"data": {key: format!("{script} {n}")}}), json!({"module": {"configMap": {"key": key}}}));
            match name {
                "scripts" => install_from(files, &tenant, n, roles, spec),
                _ => install(&tenant, n, roles, json!({})),
            }
            tenant.create(item("item", 0), "bench");
        });
        let converged = convergence(&admin, count);
        let time = seconds(|| {
            world.start_host();
            converged();
        });
        report.add(format!("{name}.first_start_seconds"), time);
        std::thread::sleep(IDLE);
        report.add(format!("{name}.pss_mib"), pss(world.host().id()));
    }
    report.ratio("script_memory_vs_rust", report.over("scripts.pss_mib", "modules.pss_mib"))
}

/// Only a ClusterReconciler may write to the next namespace.
pub fn ring(report: &mut Report) -> bool {
    let (mut world, count, rounds) = (host_of_all("ClusterReconciler"), sized(RING), sized(ROUNDS));
    let places = Vec::from_iter((0..count).map(|n| world.new_namespace(&format!("ring-{n}"))));
    let next = |n: usize| &places[(n + 1) % count].namespace;
    in_parallel(count, |n| {
        let (own, labels) = (&places[n].namespace, json!({"place": n.to_string()}));
        places[n].create(merged(item("counter", 0), json!({"metadata": {"labels": labels}})), "bench");
        let spec = json!({
            "for": {"labelSelector": {"matchLabels": labels}}, "config": {"next": next(n)},
            "serviceAccountNamespace": own, "module": {"configMap": {"namespace": own}},
        });
        install(&places[n], n, ("ClusterRole", "ClusterReconciler"), spec);
    });
    let reset = || in_parallel(count, |n| drop(places[n].patch(ITEM, "counter", json!({"spec": {"value": 0}}))));
    // The first round shows that all are running, and is not timed.
    let circle = || {
        let mut values = places[0].watch(ITEM, "counter").map(|it| it["spec"]["value"].as_u64().unwrap() as usize);
        places[0].patch(ITEM, "counter", json!({"spec": {"value": 1}}));
        let mut until = |round: usize| assert!(values.any(|value| value > round * count), "the watch ended");
        until(1);
        seconds(|| until(1 + rounds)) * 1000.0 / rounds as f64
    };
    for _ in 0..REPEATS {
        world.start_host();
        report.add("ring.Trimtab.round_ms", circle());
        world.stop_host();
        reset();
        let peers = Vec::from_iter((0..count).map(|n| own_process(&world, &["ring", &places[n].namespace, next(n)])));
        report.add("ring.KubeRs.round_ms", circle());
        drop(peers);
        reset();
    }
    report.ratio("ring_vs_processes", report.over("ring.Trimtab.round_ms", "ring.KubeRs.round_ms"))
}
