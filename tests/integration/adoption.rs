//! Objects that are there before the guest asks for them.

use crate::support::*;

fn controlled_by(owner: &Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": true,
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
    });
    json!({"metadata": {"ownerReferences": [reference]}})
}

/// Invariant: proven ownership.
#[test]
fn an_existing_object_is_refused_until_it_is_out_of_the_way() {
    let world = World::with_puppet(json!({}));
    let theirs = world.apply(config_map("child", "theirs"));
    world.set_puppet("parent", json!({"steps": [ensure(config_map("child", "ours"))]}));
    assert_mentions(&world.await_event("parent", "NotOwned"), &["ConfigMap", "/child", "spec.adopt.policy"]);
    world.rerun("parent");
    assert_eq!(world.get("ConfigMap", "child"), theirs);
    assert_eq!(world.writes_to("configmaps"), ["patch configmaps child 409"], "it is run into once");

    world.delete("ConfigMap", "child");
    eventually(|| world.value("child"), "ours");
}

/// Invariant: proven ownership.
#[test]
fn adoption_takes_an_orphan_but_nobodys_child() {
    let world = World::with_puppet(json!({"adopt": {"policy": "Orphans"}}));
    let orphan = world.apply(config_map("orphan", "theirs"));
    let controlled = world.apply(merged(config_map("controlled", "theirs"), controlled_by(&orphan)));
    world.play(
        "sibling",
        &[
            ensure(config_map("owned", "theirs")),
            ensure_with(config_map("retained", "theirs"), json!({"retain": true})),
        ],
    );

    let results = world.play(
        "parent",
        &["orphan", "controlled", "owned", "retained"].map(|name| attempt(ensure(config_map(name, "ours")))),
    );
    assert_eq!(results[0], json!({"k": "ours"}));
    assert_eq!(world.uid("ConfigMap", "orphan"), orphan["metadata"]["uid"]);
    assert_eq!(world.field("ConfigMap", "orphan", "/metadata/ownerReferences/0/name"), "parent");
    for refused in 1..4 {
        assert_eq!(results[refused]["error"], "NotOwned");
    }
    assert_eq!(world.get("ConfigMap", "controlled"), controlled);
    assert_eq!([world.value("owned"), world.value("retained")], ["theirs", "theirs"]);
}

/// Invariant: proven ownership.
#[test]
fn reconcilers_that_share_a_parent_leave_each_others_children_alone() {
    let world = World::with_puppet(json!({"adopt": {"policy": "Orphans"}}));
    world.play("parent", &[ensure(config_map("child", "main's"))]);
    let script =
        json!({"steps": [ensure(config_map("own", "")), ensure(config_map("child", "other's"))], "status": false});
    world.set_reconciler("other", json!({"adopt": {"policy": "Orphans"}, "config": {"script": script}}));
    assert_mentions(&world.await_event("parent", "NotOwned"), &["Reconciler labelled main-"]);
    world.rerun("parent");
    assert_eq!(world.value("child"), "main's");
    assert!(world.exists("ConfigMap", "own"));
}

#[test]
fn a_predecessors_fields_and_finalizer_are_taken_over() {
    let world = World::new(&[]);
    let spec = json!({"steps": [ensure(config_map("child", "ours"))], "finalize": [{"op": "create", "object": config_map("farewell", "")}]});
    let parent = world.apply(object(
        "Puppet",
        "parent",
        json!({"metadata": {"finalizers": ["old.example/cleanup"]}, "spec": spec}),
    ));
    accepted(world.try_apply(object("Puppet", "parent", json!({"status": {"obsolete": true}})), "/status", "old"));
    world.create(
        merged(merged(config_map("child", "old"), json!({"data": {"obsolete": ""}})), controlled_by(&parent)),
        "old",
    );
    world.patch("ConfigMap", "child", json!({"data": {"bystander": ""}}));

    let adopt = json!({"policy": "Orphans", "fieldManagers": ["old"], "finalizers": ["old.example/cleanup"]});
    world.run_puppet(json!({"adopt": adopt, "config": {"finalizes": true}}));
    eventually(|| world.results("parent"), json!([{"k": "ours", "bystander": ""}]));
    assert_eq!(world.field("Puppet", "parent", "/status/obsolete"), Value::Null);

    world.delete("Puppet", "parent");
    eventually(|| world.exists("Puppet", "parent"), false);
    assert!(world.exists("ConfigMap", "farewell"));
}

#[test]
fn an_adopted_child_that_had_no_field_managers_can_be_pruned() {
    let world = World::with_puppet(json!({"adopt": {"policy": "Orphans"}}));
    world.apply(config_map("child", "theirs"));
    let cleared = world.patch("ConfigMap", "child", json!({"metadata": {"managedFields": [{}]}}));
    assert_eq!(cleared["metadata"]["managedFields"], Value::Null);
    world.play("parent", &[ensure_with(config_map("child", "ours"), json!({"update": "Never"}))]);
    world.play("parent", &[]);
    eventually(|| world.exists("ConfigMap", "child"), false);
}

#[test]
fn children_lists_what_the_parent_owns_and_adopt_would_take_from_the_first_run() {
    let world = World::with_puppet(json!({"for": {"labelSelector": {"matchLabels": {"on": "yes"}}}}));
    let steps = [step("children", "ConfigMap", ""), step("keep", "ConfigMap", "blue")];
    let (parent, other) = (world.set_puppet("parent", json!({"steps": steps})), world.set_puppet("other", json!({})));
    for (name, owner) in [("blue", &parent), ("green", &parent), ("theirs", &other)] {
        world.apply(merged(config_map(name, "old"), controlled_by(owner)));
    }
    world.apply(config_map("nobodys", "old"));
    world.set_reconciler("main", json!({"adopt": {"policy": "Orphans"}}));
    let first = world.watch("Puppet", "parent").find(|it| it.to_string().contains("kept")).unwrap();
    assert_mentions(&first.to_string(), &[r#"[["blue","green"],"kept"]"#]);
    let is_marked = |name| world.field("ConfigMap", name, "/metadata/labels").is_object();
    assert_eq!(["blue", "green", "theirs", "nobodys"].map(is_marked), [true, false, false, false]);
}

#[test]
fn a_renamed_reconciler_takes_over_every_child_once_the_old_one_is_deleted() {
    let world = World::with_puppet(json!({"config": {"tag": "old"}}));
    let child = ensure(object("ConfigMap", "child", json!({"data": {"k": "$tag", "$tag": ""}})));
    world.play("parent", &[step("children", "ConfigMap", ""), child]);
    let uid = world.uid("ConfigMap", "child");
    world.set_reconciler("renamed", json!({"config": {"tag": "new"}}));
    assert_mentions(&world.await_event("parent", "NotOwned"), &["another Reconciler", "delete that one"]);
    assert_eq!(world.value("child"), "old");

    world.delete("Reconciler", "main");
    eventually(|| world.field("ConfigMap", "child", "/data"), json!({"k": "new", "new": ""}));
    eventually(|| world.field("Puppet", "parent", "/status/tag"), "new");
    assert_eq!((world.uid("ConfigMap", "child"), &world.results("parent")[0]), (uid, &json!(["child"])));
    assert!(!world.get("Puppet", "parent")["metadata"]["managedFields"].to_string().contains("trimtab/main-"));
}

#[test]
fn a_guest_passes_over_a_foreign_or_refused_child_by_keeping_it_and_prunes_the_rest() {
    let world = World::with_puppet(json!({}));
    let theirs = world.apply(config_map("foreign", "theirs"));
    world.play("parent", &[ensure(config_map("spare", ""))]);
    let refused = object("ConfigMap", "refused", json!({"data": {"not a key": ""}}));
    let tries = [attempt(ensure(config_map("foreign", "ours"))), attempt(ensure(refused))];
    let keep = |name| step("keep", "ConfigMap", name);
    world.play("parent", &[&tries[..], &[keep("foreign")]].concat());
    world.rerun("parent");
    assert!(world.exists("ConfigMap", "spare"));

    world.play("parent", &[&tries[..], &[keep("foreign"), keep("refused")]].concat());
    eventually(|| world.exists("ConfigMap", "spare"), false);
    eventually(|| world.field("Reconciler", "main", "/status/failing"), Value::Null);
    assert_eq!(world.get("ConfigMap", "foreign"), theirs);
}
