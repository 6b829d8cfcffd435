//! `ensure`: what it writes, what it does not, and what it repairs.

use crate::support::*;

fn secret(strings: Value) -> Value {
    object("Secret", "child", json!({"stringData": strings}))
}

/// Invariant: quiet when converged.
#[test]
fn a_converged_cluster_gets_no_writes_on_resync_restart_or_an_idle_swap() {
    let mut world = World::new(&["--resync", "200ms"]);
    world.run_puppet(json!({"config": {"finalizes": true}}));
    let free_form = object(
        "Puppet",
        "child",
        json!({"spec": {"status": false, "empty": {}, "list": [], "deep": {"a": [{"b": 1.5}]}}}),
    );
    let zeros = json!({"spec": {"paused": false, "strategy": {}, "template": {"metadata": {"creationTimestamp": null}, "spec": {"volumes": []}}}});
    let children = [
        config_map("child", ""),
        merged(deployment("child"), zeros),
        service("child"),
        job("child", "one"),
        secret(json!({"a": "b"})),
        free_form,
    ];
    let status = json!({"count": 0, "none": [], "blank": {}, "unset": null, "nested": {"list": [{"a": 1}]}});
    world.play_spec("parent", json!({"steps": children.map(ensure), "status": status}));
    eventually(|| world.runs("child") > 0, true);
    let to_objects = |world: &World| {
        let writes = world.writes().into_iter();
        writes
            .filter(|write| !["reconcilers", "events", "revision-"].iter().any(|own| write.contains(own)))
            .collect::<Vec<_>>()
    };
    let resync = |world: &World| {
        let runs = world.runs("parent");
        eventually(|| world.runs("parent") >= runs + 3, true);
    };
    resync(&world);
    let converged = to_objects(&world);
    assert_eq!(
        converged.len(),
        6 + 1 + 2 + 3,
        "six children, a status, and finalizers on two objects and the rights: {converged:#?}"
    );

    let all = world.writes();
    world.restart_on_an_empty_disk();
    resync(&world);
    assert_eq!(world.writes(), all);

    let rebuilt = build_of("puppet", 0);
    world.set_module(&rebuilt);
    eventually(|| world.active("digest"), digest(&rebuilt));
    resync(&world);
    assert_eq!(to_objects(&world), converged);
}

#[test]
fn drift_is_repaired_and_what_others_added_is_kept() {
    let world = World::with_puppet(json!({}));
    let free_form = object("Puppet", "child", json!({"spec": {"status": false, "map": {"only": 1}}}));
    world.play("parent", &[config_map("child", "ours"), deployment("child"), free_form].map(ensure));

    world.patch("ConfigMap", "child", json!({"data": {"k": "edited", "theirs": "x"}}));
    eventually(|| world.field("ConfigMap", "child", "/data"), json!({"k": "ours", "theirs": "x"}));
    world.patch("ConfigMap", "child", json!({"data": null}));
    eventually(|| world.value("child"), "ours");
    for only in [json!(2), Value::Null] {
        world.patch("Puppet", "child", json!({"spec": {"map": {"only": only}}}));
        eventually(|| world.field("Puppet", "child", "/spec/map/only"), 1);
    }

    succeeded(world.kubectl(&["set", "image", "deployment/child", "main=two"]));
    eventually(|| world.field("Deployment", "child", "/spec/template/spec/containers/0/image"), "one");
    world.patch("Deployment", "child/scale", json!({"spec": {"replicas": 1}}));
    eventually(|| world.field("Deployment", "child", "/spec/replicas"), 0);

    world.delete("ConfigMap", "child");
    eventually(|| world.value("child"), "ours");
}

#[test]
fn a_child_that_loses_one_of_its_marks_gets_it_back() {
    let world = World::with_puppet(json!({}));
    world.play("parent", &[ensure(config_map("child", "ours"))]);
    let marks = || {
        ["uid", "labels", "annotations", "ownerReferences"]
            .map(|it| world.get("ConfigMap", "child")["metadata"][it].take())
    };
    let before = marks();
    for field in ["labels", "annotations", "ownerReferences"] {
        world.patch("ConfigMap", "child", json!({"metadata": {field: null}}));
        eventually(marks, before.clone());
    }
}

#[test]
fn a_key_dropped_from_string_data_goes_and_drift_under_it_is_repaired() {
    let world = World::with_puppet(json!({}));
    world.play("parent", &[ensure(secret(json!({"a": "1", "b": "2"})))]);
    world.play("parent", &[ensure(secret(json!({"a": "1"})))]);
    assert_eq!(world.field("Secret", "child", "/data"), json!({"a": base64("1")}));
    world.patch("Secret", "child", json!({"data": {"a": base64("edited")}}));
    eventually(|| world.field("Secret", "child", "/data/a"), base64("1"));
}

#[test]
fn a_childs_first_write_needs_no_read() {
    let world = World::with_puppet(json!({}));
    world.play("parent", &[ensure(secret(json!({})))]);
    let requests = world.requests().into_iter().filter(|it| it.resource == "secrets" && it.name == "child");
    assert_eq!(requests.map(|it| (it.verb, it.code)).collect::<Vec<_>>(), [("patch".into(), 201)]);
}

#[test]
fn update_never_creates_and_then_leaves_alone() {
    let world = World::with_puppet(json!({}));
    let once = |value| [ensure_with(config_map("child", value), json!({"update": "Never"}))];
    world.play("parent", &once("first"));
    assert_eq!(world.play("parent", &once("second")), json!([{"k": "first"}]));
    assert_eq!(world.writes_to("configmaps"), ["patch configmaps child 201"]);
}

#[test]
fn update_recreate_replaces_a_job_and_its_pods() {
    if lacks_controller_manager() {
        return;
    }
    let world = World::with_puppet(json!({}));
    let images =
        || world.list("Pod").iter().map(|pod| text(&pod["spec"]["containers"][0]["image"])).collect::<Vec<_>>();
    world.play("parent", &[ensure(job("child", "one"))]);
    eventually(images, ["one"]);

    world.set_puppet("parent", json!({"steps": [ensure(job("child", "two"))]}));
    assert_mentions(
        &world.await_event("parent", "Invalid"),
        &["ensuring Job", "Recreate", "spec.template", "immutable"],
    );
    world.play("parent", &[ensure_with(job("child", "two"), json!({"update": "Recreate"}))]);
    eventually(images, ["two"]);
}

#[test]
fn update_recreate_keeps_the_old_child_if_the_new_one_is_invalid() {
    let world = World::with_puppet(json!({}));
    let recreate = |image| [attempt(ensure_with(job("child", image), json!({"update": "Recreate"})))];
    world.play("parent", &recreate("one"));
    let uid = world.uid("Job", "child");
    assert_eq!(world.play("parent", &recreate(""))[0]["error"], "Invalid");
    assert_eq!(world.uid("Job", "child"), uid);
}

#[test]
fn update_recreate_keeps_a_service_whose_port_hides_that_the_new_one_is_invalid() {
    let world = World::with_puppet(json!({}));
    let recreate = |port: Value| {
        let child = object("Service", "child", json!({"spec": {"type": "NodePort", "ports": [port]}}));
        world.play("parent", &[attempt(ensure_with(child, json!({"update": "Recreate"})))])
    };
    recreate(json!({"port": 80}));
    let (uid, held) = (world.uid("Service", "child"), world.field("Service", "child", "/spec/ports/0/nodePort"));
    assert_eq!(recreate(json!({"port": 80, "nodePort": held, "name": "Not Valid"}))[0]["error"], "Invalid");
    assert_eq!(world.uid("Service", "child"), uid);
    recreate(json!({"port": 80, "nodePort": held, "name": "valid"}));
    assert_eq!(world.field("Service", "child", "/spec/ports/0/name"), "valid");
    assert_ne!(world.uid("Service", "child"), uid);
}

#[test]
fn retain_can_be_turned_on_and_off() {
    let world = World::with_puppet(json!({}));
    for retain in [false, true, false, true] {
        world.play("parent", &[ensure_with(config_map("child", ""), json!({"retain": retain}))]);
        assert_eq!(world.field("ConfigMap", "child", "/metadata/ownerReferences").is_null(), retain);
    }
}

#[test]
fn any_text_reaches_a_child_unchanged() {
    let world = World::with_puppet(json!({}));
    let awkward = "a: b\n# \u{7f}\u{85}\u{9f}\u{2028} \u{feff}\u{ffff}\0\t'\"\\ 🦀 ";
    world
        .create(object("Puppet", "parent", json!({"spec": {"steps": [ensure(config_map("child", awkward))]}})), "test");
    eventually(|| world.results("parent"), json!([{"k": awkward}]));
    assert_eq!(world.value("child"), awkward);
}

#[test]
fn a_map_in_a_custom_child_or_a_status_can_be_emptied() {
    let world = World::new(&[]);
    let mut typed = crd("Typed");
    let map = json!({"properties": {"map": {"type": "object", "additionalProperties": {"type": "integer"}}}});
    for part in ["spec", "status"] {
        let schema = &mut typed["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][part];
        *schema = merged(schema.take(), map.clone());
    }
    world.add_crd(&typed);
    world.set_up_puppet(json!({}));
    let kind = json!({"apiVersion": "test.trimtab.dev/v1", "kind": "Typed"});
    for map in [json!({"a": 1}), json!({})] {
        world.play("parent", &[ensure(object("Typed", "child", json!({"spec": {"map": map}})))]);
        world
            .set_reconciler("typed", json!({"for": kind, "config": {"for": kind, "script": {"status": {"map": map}}}}));
        eventually(|| ["/spec/map", "/status/map"].map(|at| world.field("Typed", "child", at)), [map.clone(), map]);
    }
}

#[test]
fn a_child_passes_in_place_only_from_a_parent_that_is_named() {
    let world = World::with_puppet(json!({}));
    world.play("old", &[ensure(config_map("child", "old"))]);
    world.play_spec("old", json!({"verdict": "progressing"}));
    world.apply(config_map("strangers", "theirs"));
    let (uid, take) = (world.uid("ConfigMap", "child"), |child, from| {
        ensure_with(config_map(child, "new"), json!({"takeFrom": [from]}))
    });
    let refused = world.play("new", &[attempt(take("child", "other")), attempt(take("strangers", "old"))]);
    assert_eq!([&refused[0]["error"], &refused[1]["error"]], ["NotOwned"; 2]);

    world.play("new", &[take("child", "old")]);
    world.play("old", &[]);
    world.rerun("old");
    let child = world.get("ConfigMap", "child");
    assert_eq!([&child["metadata"]["uid"], &child["data"]["k"]], [&uid, "new"]);
    assert_eq!(
        Vec::from_iter(child["metadata"]["ownerReferences"].as_array().unwrap().iter().map(|it| &it["name"])),
        ["new"]
    );
    world.play("new", &[]);
    eventually(|| world.exists("ConfigMap", "child"), false);
}
