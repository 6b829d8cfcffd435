//! What one run costs the host, when it has nothing to write.

use std::process::Command;

use crate::{arena::*, report::Report, support::*};

/// The host's CPU time for each, in microseconds. A change of limits has every object run again.
fn run_time(world: &World, objects: usize, passes: usize) -> f64 {
    let (host, runs) = (world.host().id(), || sample(&world.metrics(), "trimtab_runs_total", &[]).unwrap());
    await_rest(host);
    let (before, writes) = ((cpu(host), runs()), world.writes().len());
    for pass in 1..=passes {
        world.patch(
            "Reconciler",
            "main",
            json!({"spec": {"limits": {"timeout": format!("{}ms", fastrand::u32(30_000..90_000))}}}),
        );
        // Each look costs the host too.
        let has_passed = || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            runs() >= before.1 + (pass * objects) as f64
        };
        within(LONGEST, has_passed, true);
    }
    let time = (cpu(host) - before.0) * 1e6 / (runs() - before.1);
    assert!(world.writes()[writes..].iter().all(|write| write.contains(" reconcilers/status ")), "a run has written");
    time
}

pub fn against_bare_wasmtime(report: &mut Report) -> bool {
    let (mut world, count) = (namespace_in(&arena()), sized(1000));
    world.start_host();
    world.install_as_main("website", &[]);
    let spec = json!({"spec": {"html": "<h1>Hello</h1>", "replicas": 0}});
    in_parallel(count, |n| drop(world.create(object("Website", &format!("site-{n}"), spec.clone()), "bench")));
    let is_seen = |kind| world.list(kind).iter().filter(|it| it["status"]["observedGeneration"] == 1).count();
    within(LONGEST, || [is_seen("Website"), is_seen("Deployment")], [count; 2]);
    let recording = world.record("website/site-0", &[]);
    for _ in 0..REPEATS {
        report.add("call.Trimtab.microseconds", run_time(&world, count, 10));
        let bare = exits(0, Command::new(peer("bare-wasmtime")).args([&guest_path("website"), &recording]));
        report.add("call.bare.microseconds", bare.trim().parse::<f64>().unwrap() * 1e6);
    }
    report.ratio("call_vs_bare_wasmtime", report.over("call.Trimtab.microseconds", "call.bare.microseconds"))
}

/// The starter project of each language.
pub fn languages(report: &mut Report) -> bool {
    let (cluster, registry, count) = (arena(), Registry::public().unwrap(), sized(200));
    let scripts = [("javascript", "javascript"), ("python", "python")];
    let compiled = [("go", "go"), ("typescript", "typescript"), ("compiled-python", "python --compiled")];
    for (language, flags) in [("rust", "rust")].into_iter().chain(scripts).chain(compiled) {
        let (project, said) = Project::new(flags, language);
        project.shell(Project::setup_in(&said));
        project.build();
        exits(0, project.command(&["push", &registry.image(language)]).args(registry.access()));
        let module = project.folder.join(format!("dist/{language}.wasm"));
        report.add(format!("{language}.component_kib"), module.metadata().unwrap().len() as f64 / 1024.0);
        for _ in 0..REPEATS {
            let (mut world, empty) = (namespace_in(&cluster), tempfile::tempdir().unwrap());
            let compile = || drop(exits(0, trimtab().arg("inspect").arg(&module).env("XDG_CACHE_HOME", empty.path())));
            report.add(format!("{language}.compile_seconds"), seconds(compile));

            world
                .arguments
                .extend(registry.access().into_iter().chain([format!("--allow-registry={}", registry.address)]));
            let install = |more: &[&str]| {
                let mut command = world.install(&format!("oci://{}", registry.image(language)));
                succeeded(command.args(["--yes", "--name=main"]).args(registry.access()).args(more).output_in_turn())
            };
            let manifests = world.file("installation.yaml", install(&["--print", "--crds=skip"]));
            install(&["--crds=only"]);
            let path = format!("/apis/{language}.example.org/v1/namespaces/{}/greetings", world.namespace);
            let greeting = |n| json!({"apiVersion": format!("{language}.example.org/v1"), "kind": "Greeting", "metadata": {"name": format!("g{n}")}, "spec": {}});
            in_parallel(count, |n| drop(accepted(world.send("POST", &path, JSON, &greeting(n)))));
            world.start_host();
            eventually(|| world.has_joined(), true);
            let mut children = world.watch_where("ConfigMap", "").filter(|it| it["data"]["message"].is_string());
            succeeded(world.kubectl(&["apply", "--server-side", "-f", &manifests]));
            report.add(format!("{language}.publish_to_first_write_seconds"), seconds(|| drop(children.next())));
            assert_eq!(children.take(count - 1).count(), count - 1, "the watch ended");
            report.add(
                format!("{language}.run_microseconds"),
                run_time(&world, count, if flags == "rust" || flags.ends_with("script") { 20 } else { 5 }),
            );
            report.add(format!("{language}.host_pss_mib"), pss(world.host().id()));
        }
    }
    let met = [("javascript_vs_rust", "javascript"), ("python_vs_rust", "python")].map(|(name, language)| {
        report.ratio(name, report.over(&format!("{language}.run_microseconds"), "rust.run_microseconds"))
    });
    met == [true; 2]
}
