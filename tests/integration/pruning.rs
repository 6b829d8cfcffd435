//! What is deleted, and what never is.

use crate::support::*;

#[test]
fn only_a_converged_run_prunes_and_it_spares_what_was_kept() {
    let world = World::with_puppet(json!({}));
    world.play("parent", &[ensure(config_map("kept", "")), ensure(service("unwanted"))]);
    let keep = step("keep", "ConfigMap", "kept");
    let unconverged = [
        json!({"verdict": "progressing"}),
        json!({"verdict": "transient"}),
        json!({"verdict": "terminal"}),
        json!({"steps": [{"op": "panic"}]}),
        json!({"steps": [attempt(ensure(config_map("Not Valid", "")))]}),
        json!({"steps": [attempt(ensure(json!("not JSON")))]}),
        json!({"steps": [attempt(step("keep", "Misspelt", "kept"))]}),
        json!({"status": {"count": -1}}),
    ];
    for spec in unconverged {
        world.set_puppet("parent", spec.clone());
        world.rerun("parent");
        assert!(world.exists("ConfigMap", "kept") && world.exists("Service", "unwanted"), "{spec}");
    }
    world.play("parent", &[keep, step("keep", "ConfigMap", "never-made")]);
    eventually(|| world.exists("Service", "unwanted"), false);
    assert_eq!(world.writes_to("configmaps").iter().filter(|write| !write.contains("Not Valid")).count(), 1);
}

#[test]
fn a_kind_that_the_guest_no_longer_mentions_is_pruned_after_a_restart() {
    let mut world = World::with_puppet(json!({}));
    world.play("parent", &[ensure(service("child"))]);
    let writes = world.writes();
    let position = |part: &str| writes.iter().position(|write| write.contains(part)).unwrap();
    assert!(position("patch reconcilers main") < position("patch services child"), "the kind is recorded first");

    // As `kubectl replace` would.
    world.patch("Reconciler", "main", json!({"metadata": {"annotations": null}}));
    eventually(|| world.field("Reconciler", "main", "/metadata/annotations/trimtab.dev~1child-kinds"), "v1/Service");
    world.stop_host();
    world.set_puppet("parent", json!({"steps": []}));
    world.start_host();
    eventually(|| world.exists("Service", "child"), false);
}

#[test]
fn a_volume_claim_is_pruned_only_if_its_ensure_allowed_that() {
    let world = World::with_puppet(json!({}));
    let spec = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let claim = |name| object("PersistentVolumeClaim", name, spec.clone());
    world.play("parent", &[ensure(claim("precious")), ensure_with(claim("scratch"), json!({"prunable": true}))]);
    world.play("parent", &[]);
    world.rerun("parent");
    let deletes = world.requests().into_iter().filter(|it| it.verb == "delete" && it.code == 200);
    assert_eq!(deletes.map(|it| it.name).collect::<Vec<_>>(), ["scratch"]);
}

/// Invariant: proven ownership.
#[test]
fn a_copy_of_a_child_is_neither_pruned_nor_changed() {
    let world = World::with_puppet(json!({}));
    world.play("parent", &[ensure(config_map("child", "ours"))]);
    let copy = merged(
        world.get("ConfigMap", "child"),
        json!({"metadata": {"name": "copy", "resourceVersion": null, "uid": null}}),
    );
    let copy = world.create(copy, "someone");

    let looking = json!({"steps": [step("children", "ConfigMap", "")], "verdict": "progressing"});
    assert_eq!(world.play_spec("parent", looking), json!([["child"]]));
    world.play("parent", &[]);
    eventually(|| world.exists("ConfigMap", "child"), false);
    assert_eq!(world.play("parent", &[attempt(ensure(config_map("copy", "taken")))])[0]["error"], "NotOwned");
    assert_eq!(world.get("ConfigMap", "copy"), copy);
}

/// Invariant: proven ownership.
#[test]
fn endpoints_and_replica_sets_that_inherit_marks_are_not_pruned() {
    if lacks_controller_manager() {
        return;
    }
    let world = World::with_puppet(json!({}));
    // So that both kinds are among those that the Reconciler prunes.
    let others = [
        object("Endpoints", "other", json!({})),
        merged(deployment("other"), json!({"kind": "ReplicaSet", "metadata": {"labels": {"x": "y"}}})),
    ];
    world.play("other", &others.map(ensure));
    let children = [ensure(service("child")), ensure(deployment("child"))];
    // Until it converges, nothing is pruned.
    world.play_spec("parent", json!({"steps": children, "verdict": "progressing"}));
    eventually(|| world.field("Endpoints", "child", "/metadata/labels/trimtab.dev~1reconciler").is_string(), true);
    let is_marked =
        |it: &Value| it["metadata"]["annotations"]["trimtab.dev/parent"] == format!("{}/parent", world.namespace);
    eventually(|| world.list("ReplicaSet").iter().any(is_marked), true);
    let replica_set = text(&world.list("ReplicaSet").into_iter().find(is_marked).unwrap()["metadata"]["name"]);
    let heirs = [("Endpoints", "child"), ("ReplicaSet", &replica_set)];

    // Each inherits only half of the marks. With all of them, the host's watches show it.
    let marks = |kind| {
        let metadata = world.field(kind, "child", "/metadata");
        let ours = |part: &str| {
            let all = metadata[part].as_object().unwrap().clone().into_iter();
            Value::from_iter(all.filter(|(name, _)| name.starts_with("trimtab.dev/")))
        };
        json!({"metadata": {"labels": ours("labels"), "annotations": ours("annotations")}})
    };
    for ((kind, name), source) in heirs.into_iter().zip(["Service", "Deployment"]) {
        world.patch(kind, name, marks(source));
    }
    let uids = || heirs.map(|(kind, name)| world.field(kind, name, "/metadata/uid"));
    let before = uids();
    world.play("parent", &children);
    world.rerun("parent");
    assert_eq!(uids(), before);
}

#[test]
fn children_go_with_their_parent_unless_retained() {
    if lacks_controller_manager() {
        return;
    }
    let world = World::with_puppet(json!({}));
    let steps = [ensure(config_map("owned", "")), ensure_with(config_map("retained", ""), json!({"retain": true}))];
    world.play("parent", &steps);
    let uid = world.uid("ConfigMap", "retained");
    world.delete("Puppet", "parent");
    eventually(|| world.exists("ConfigMap", "owned"), false);

    assert_eq!(world.play("parent", &steps).as_array().unwrap().len(), 2);
    assert_eq!(world.uid("ConfigMap", "retained"), uid, "a parent of the same name gets it back");
}

#[test]
fn a_retained_child_that_is_no_longer_wanted_stays_and_is_taken_back_as_it_was() {
    let world = World::with_puppet(json!({}));
    let drawn = |value| ensure_with(config_map("password", value), json!({"retain": true, "update": "Never"}));
    let children = || step("children", "ConfigMap", "");
    world.play("parent", &[drawn("first")]);
    let uid = world.uid("ConfigMap", "password");

    world.play("parent", &[]);
    assert_mentions(&world.await_event("parent", "ChildReleased"), &["ConfigMap", "password", "retained"]);
    assert_eq!(world.play("parent", &[children()]), json!([[]]));

    assert_eq!(world.play("parent", &[drawn("second"), children()])[1], json!(["password"]));
    assert_eq!((world.value("password"), world.uid("ConfigMap", "password")), (json!("first"), uid));
}

#[test]
fn every_deletion_leaves_an_event_and_a_log_line_however_many_there_are() {
    let world = World::with_puppet(json!({}));
    let anew = |value| ensure_with(config_map("anew", value), json!({"update": "Recreate"}));
    let many = (0..120).map(|n| ensure(config_map(&format!("c{n}"), "")));
    world.play("parent", &Vec::from_iter(many.chain([anew("old")])));
    world.play("parent", &[anew("new")]);

    let told = |why: &str| {
        let is_about_it = |it: &&Value| it["reason"] == "ChildDeleted" && text(&it["message"]).contains(why);
        (world.list("Event").iter().filter(is_about_it).count(), world.log().matches(why).count())
    };
    eventually(|| told("since the guest no longer wants it"), (120, 120));
    let revision = text(&world.active("revision"));
    assert_eq!(told(&format!("ConfigMap {}/anew under revision {revision}, to make it anew", world.namespace)), (1, 1));
}

/// Invariant: proven ownership.
#[test]
fn orphaned_children_survive_their_parent_and_its_namesake() {
    if lacks_controller_manager() {
        return;
    }
    let world = World::with_puppet(json!({"config": {"finalizes": true}}));
    let steps = [ensure(config_map("child", ""))];
    world.play_spec("parent", json!({"steps": steps, "finalize": steps}));
    world.delete_with("Puppet", "parent", "Orphan");
    eventually(|| world.exists("Puppet", "parent"), false);

    world.play("parent", &[]);
    world.rerun("parent");
    let child = world.get("ConfigMap", "child");
    assert!(child["metadata"]["labels"].is_object() && child["metadata"]["ownerReferences"].is_null(), "{child}");
}

#[test]
fn a_parent_with_all_the_children_that_it_may_have_can_rename_them() {
    let world = World::new(&["--max-children", "3"]);
    world.run_puppet(json!({}));
    for stem in ["old", "new"] {
        let names = [0, 1, 2].map(|n| format!("{stem}-{n}"));
        world.play("parent", &names.each_ref().map(|name| ensure(config_map(name, ""))));
        let children = || world.list("ConfigMap").into_iter().filter(|it| it["data"]["k"] == "");
        eventually(|| Vec::from_iter(children().map(|it| text(&it["metadata"]["name"]))), names);
    }
}
