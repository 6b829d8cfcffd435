//! Any kind can be reconciled, and kinds come and go.

use crate::support::*;

fn for_kind(kind: &str, script: Value) -> Value {
    let kind = json!({"apiVersion": api_version(kind), "kind": kind});
    json!({"for": kind, "config": {"for": kind, "script": script}})
}

#[test]
fn a_built_in_kind_is_reconciled() {
    let world = World::with_puppet(for_kind(
        "Secret",
        json!({"steps": [ensure(config_map("$name", "made"))], "status": false}),
    ));
    world.apply(object("Secret", "parent", json!({})));
    eventually(|| world.field("ConfigMap", "parent", "/metadata/ownerReferences/0/kind"), "Secret");
}

#[test]
fn a_kind_with_no_status_subresource_gets_its_status() {
    let world = World::new(&[]);
    let mut plain = crd("Plain");
    plain["spec"]["versions"][0]["subresources"] = json!({});
    world.add_crd(&plain);
    world.run_puppet(for_kind("Plain", json!({"status": {"observedGeneration": null, "count": 1}})));
    world.apply(object("Plain", "parent", json!({"spec": {"theirs": true}})));
    eventually(|| world.field("Plain", "parent", "/status/count"), 1);
    assert_eq!(world.field("Plain", "parent", "/spec/theirs"), true);
    assert_eq!(world.writes_to("plains/status"), [""; 0]);

    // The CRD gains the subresource under the running Reconciler.
    world.add_crd(&crd("Plain"));
    // For a moment the API server routes to a subresource that it has yet to set up, and hangs up.
    let status = || http::Request::get(world.path("Plain", "parent/status")).body(Vec::new()).unwrap();
    eventually(|| world.stream(status()).map(|(code, _)| code), Some(200));
    world.apply(object("Plain", "later", json!({})));
    eventually(|| world.field("Plain", "later", "/status/count"), 1);
}

#[test]
fn a_reconciler_waits_for_its_crd_and_outlives_it() {
    let world = World::new(&[]);
    world.set_up_puppet(merged(for_kind("Comet", json!({})), json!({"config": {"finalizes": true}})));
    for _ in 0..2 {
        assert_mentions(&world.await_reason("KindNotServed"), &["test.trimtab.dev/v1 Comet", "install its CRD"]);
        assert!(world.holds("Reconciling") && !world.holds("Serving"));

        world.add_crd(&crd("Comet"));
        world.apply(object("Comet", "halley", json!({})));
        eventually(|| world.field("Comet", "halley", "/status/observedGeneration"), 1);
        world.await_ready();
        world.delete("CustomResourceDefinition", "comets.test.trimtab.dev");
        eventually(|| world.exists("CustomResourceDefinition", "comets.test.trimtab.dev"), false);
    }
    world.delete("Reconciler", "main");
    eventually(|| world.exists("Reconciler", "main"), false);
}

#[test]
fn a_child_of_an_unknown_kind_is_reported_and_made_once_it_is_served() {
    let world = World::with_puppet(json!({}));
    // Each of these converges without the kind, so no retry brings its next run.
    let readers = ["discover", "get", "list", "children"];
    for op in readers {
        let result = world.play(op, &[attempt(step(op, "Latecomer", "child"))])[0].take();
        assert!(result == false || result["error"] == "KindNotServed", "{result}");
    }
    world.set_puppet("parent", json!({"steps": [ensure(object("Latecomer", "child", json!({})))]}));
    assert_mentions(&world.await_event("parent", "KindNotServed"), &["Latecomer", "install its CRD"]);
    world.add_crd(&crd("Latecomer"));
    eventually(|| readers.map(|op| world.results(op)[0].take()), [json!(true), json!({}), json!(["child"]), json!([])]);

    // A kind that was recorded and then went must not fail the runs that no longer want it.
    world.delete("CustomResourceDefinition", "latecomers.test.trimtab.dev");
    eventually(|| world.exists("CustomResourceDefinition", "latecomers.test.trimtab.dev"), false);
    world.play("parent", &[ensure(config_map("last", ""))]);
    world.play("parent", &[]);
    eventually(|| world.exists("ConfigMap", "last"), false);
}

#[test]
fn the_host_waits_for_its_own_crds() {
    let mut world = World::without_host(ControlPlane::in_turn(), "Reconciler", &[]);
    let crds = repository().join("deploy/crds.yaml");
    succeeded(world.kubectl(&["delete", "-f", crds.to_str().unwrap()]));
    world.start_host();
    eventually(|| world.log().contains("run `trimtab crds"), true);
    assert_mentions(&failed(world.install(&guest_path("website")).arg("--yes").output().unwrap()), &["trimtab crds"]);
    assert!(!world.exists("ServiceAccount", "website"));

    succeeded(world.kubectl(&["create", "-f", crds.to_str().unwrap()]));
    succeeded(world.kubectl(&["wait", "--for=condition=Established", "-f", crds.to_str().unwrap()]));
    world.run_puppet(json!({}));
}

#[test]
fn a_child_counts_once_however_many_versions_of_its_kind_were_used() {
    let world = World::new(&["--max-children", "3"]);
    let mut both = crd("Mover");
    let beta = merged(both["spec"]["versions"][0].clone(), json!({"name": "v1beta1", "storage": false}));
    both["spec"]["versions"].as_array_mut().unwrap().insert(0, beta);
    world.add_crd(&both);
    let spec = |version: &str, count: usize, strategy: &str| {
        let api_version = json!({"apiVersion": format!("test.trimtab.dev/{version}")});
        let steps = Vec::from_iter((0..count).map(|n| ensure(object("Mover", &format!("m{n}"), api_version.clone()))));
        json!({"config": {"script": {"steps": steps}}, "rollout": {"strategy": strategy, "maxDeletedPercent": 20}})
    };
    world.run_puppet(spec("v1beta1", 2, "Immediate"));
    world.play("parent", &[]);
    world.run_puppet(spec("v1", 3, "Immediate"));
    world.rerun("parent");
    assert_eq!(world.list("Mover").len(), 3);

    world.set_reconciler("main", spec("v1", 2, "Shadow"));
    assert_mentions(&world.await_reason("RolloutHeld"), &["delete 1 objects", "have 3 children"]);
}
