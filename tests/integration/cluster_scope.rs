//! ClusterReconcilers, and the edge of a namespaced one.

use crate::support::*;

fn elsewhere(child: Value, namespace: &str) -> Value {
    merged(child, json!({"metadata": {"namespace": namespace}}))
}

#[test]
fn children_beyond_the_garbage_collectors_reach_go_through_the_finalizer() {
    let world = World::alone("ClusterReconciler", &[]);
    world.run_puppet(json!({}));
    let far = world.new_namespace("far");
    world.play("parent", &[ensure(config_map("near", ""))]);
    assert_eq!(world.finalizers("parent"), 0);

    let steps = [
        ensure(elsewhere(config_map("remote", ""), "far")),
        ensure_with(elsewhere(config_map("retained", ""), "far"), json!({"retain": true})),
        ensure(object("ClusterRole", "global", json!({}))),
        ensure(object("Namespace", "precious", json!({}))),
    ];
    world.play("parent", &steps);
    assert_eq!(world.finalizers("parent"), 1);
    far.patch("ConfigMap", "remote", json!({"data": {"k": "drift"}}));
    eventually(|| far.field("ConfigMap", "remote", "/data/k"), "");

    world.delete("Puppet", "parent");
    eventually(|| world.exists("Puppet", "parent"), false);
    assert!(!far.exists("ConfigMap", "remote") && !world.exists("ClusterRole", "global"));
    assert!(far.exists("ConfigMap", "retained"));
    assert_eq!(world.field("Namespace", "precious", "/status/phase"), "Active");
}

/// Invariant: proven ownership.
#[test]
fn an_orphan_deletion_spares_remote_children_even_if_the_host_was_down() {
    if lacks_controller_manager() {
        return;
    }
    let mut world = World::alone("ClusterReconciler", &[]);
    world.run_puppet(json!({}));
    let remote = ensure(object("ClusterRole", "$name", json!({})));
    for name in ["seen", "unseen", "not-orphaned"] {
        world.play(name, std::slice::from_ref(&remote));
    }
    world.play("with-a-local-child", &[remote, ensure(config_map("near", ""))]);
    world.delete_with("Puppet", "seen", "Orphan");
    eventually(|| world.exists("Puppet", "seen"), false);

    world.stop_host();
    // With no field managers, as on an object that an earlier release holds, its child has to show it.
    world.patch("Puppet", "with-a-local-child", json!({"metadata": {"managedFields": [{}]}}));
    for (name, propagation) in [("unseen", "Orphan"), ("with-a-local-child", "Orphan"), ("not-orphaned", "Foreground")]
    {
        world.delete_with("Puppet", name, propagation);
        eventually(|| world.finalizers(name), 1);
    }
    world.start_host();
    eventually(|| world.list("Puppet").len(), 0);
    let left = ["seen", "unseen", "with-a-local-child", "not-orphaned"].map(|name| world.exists("ClusterRole", name));
    assert_eq!((left, world.exists("ConfigMap", "near")), ([true, true, true, false], true));
}

#[test]
fn a_namespace_selector_follows_the_labels_of_namespaces() {
    let world = World::alone("ClusterReconciler", &[]);
    world.run_puppet(
        json!({"for": {"namespaceSelector": {"matchLabels": {"pick": "yes"}}}, "config": {"finalizes": true}}),
    );
    world.set_puppet("parent", json!({"finalize": [{"op": "apply", "object": config_map("farewell", "$cause")}]}));
    let label = |value| world.patch("Namespace", &world.namespace, json!({"metadata": {"labels": {"pick": value}}}));
    world.new_namespace("other").apply(object("Puppet", "ignored", json!({})));

    label("yes");
    eventually(|| world.finalizers("parent"), 1);
    label("no");
    eventually(|| (world.finalizers("parent"), world.value("farewell")), (0, json!("Deselected")));
    assert_eq!(world.runs("ignored"), 0);
}

#[test]
fn a_cluster_scoped_parent_owns_children_anywhere() {
    let world = World::alone("ClusterReconciler", &[]);
    let kind = json!({"apiVersion": "v1", "kind": "Namespace"});
    let all = with_options(step("list", "ConfigMap", ""), json!({"allNamespaces": true}));
    let script = json!({"steps": [all, ensure(elsewhere(config_map("welcome", ""), "$name"))], "status": false});
    world.run_puppet(json!({"for": kind, "config": {"for": kind, "script": script}}));
    let fresh = world.new_namespace("fresh");
    eventually(|| fresh.field("ConfigMap", "welcome", "/metadata/ownerReferences/0/name"), "fresh");
    assert_eq!(world.field("Namespace", "fresh", "/metadata/finalizers"), Value::Null);
}

#[test]
fn install_with_cluster_serves_every_namespace() {
    let world = World::alone("ClusterReconciler", &[]);
    world.install_as_main("website", &["--cluster"]);
    let twin = world.install(&guest_path("website")).args(["--yes", "--name", "main"]).output().unwrap();
    assert_mentions(&failed(twin), &["both would run"]);
    let far = world.new_namespace("far");
    far.apply(object("Website", "site", json!({"spec": {"html": "hello"}})));
    eventually(|| far.field("ConfigMap", "site", "/data/index.html"), "hello");
}

#[test]
fn a_reconciler_stays_in_its_namespace_whatever_its_rights() {
    let world = World::with_puppet(json!({}));
    let subjects = json!([{"kind": "ServiceAccount", "name": "guest", "namespace": world.namespace}]);
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
    world.apply(object("ClusterRoleBinding", &world.namespace, json!({"subjects": subjects, "roleRef": role})));
    let abroad = json!({"namespace": "default"});
    let steps = [
        merged(step("get", "ConfigMap", "x"), abroad.clone()),
        merged(step("delete", "ConfigMap", "x"), abroad.clone()),
        with_options(step("list", "ConfigMap", ""), abroad),
        with_options(step("list", "ConfigMap", ""), json!({"allNamespaces": true})),
        step("list", "Namespace", ""),
        step("children", "ClusterRole", ""),
        ensure(elsewhere(config_map("x", ""), "default")),
        json!({"op": "create", "object": object("ClusterRole", "x", json!({}))}),
    ];
    for result in world.play("parent", &steps.map(attempt)).as_array().unwrap() {
        assert_mentions(&text(&result["message"]), &["stays in", "ClusterReconciler"]);
    }

    let kind = json!({"apiVersion": "v1", "kind": "Namespace"});
    world.set_reconciler("wide", json!({"for": kind, "config": {"for": kind}}));
    eventually(|| world.condition_of("wide", "Stalled")["reason"].take(), "KindNotNamespaced");
}

/// Invariant: proven ownership.
#[test]
fn an_orphan_deletion_that_comes_and_goes_while_its_object_waits_for_a_slot_spares_remote_children() {
    if lacks_controller_manager() {
        return;
    }
    let world = World::alone("ClusterReconciler", &["--max-concurrency", "1"]);
    world.run_puppet(json!({"limits": {"timeout": "5m"}}));
    world.play("parent", &[ensure(object("ClusterRole", "remote", json!({})))]);
    world.rerun("parent");
    world.set_puppet("busy", json!({"steps": [wait_for("slot")]}));
    world.await_start("busy");

    // Without its field managers, only the watch can tell how it was deleted.
    world.patch("Puppet", "parent", json!({"metadata": {"managedFields": [{}]}}));
    world.delete_with("Puppet", "parent", "Orphan");
    eventually(|| world.finalizers("parent"), 1);
    world.release("slot");
    eventually(|| world.exists("Puppet", "parent"), false);
    assert!(world.exists("ClusterRole", "remote"));
}

#[test]
fn a_kind_of_child_that_may_no_longer_be_listed_can_be_cut_from_the_record_and_then_holds_up_no_deletion() {
    let mut world = World::alone("ClusterReconciler", &[]);
    world.run_puppet(json!({"config": {"finalizes": true}}));
    let kinds = |world: &World| world.field(world.kind, "main", "/metadata/annotations/trimtab.dev~1child-kinds");
    let set_kinds = |world: &World, kinds: &str| {
        world.patch(world.kind, "main", json!({"metadata": {"annotations": {"trimtab.dev/child-kinds": kinds}}}));
    };
    world.play("parent", &[ensure(config_map("a", "")), ensure(service("b"))]);
    world.play("parent", &[ensure(config_map("a", ""))]);
    eventually(|| world.exists("Service", "b"), false);
    // A watch that is open would outlast its right for a while.
    world.stop_host();
    world.grant(&[&least_rules()[..], &[rule(&["configmaps"], &["*"])]].concat());
    world.start_host();
    world.delete("Puppet", "parent");
    let refusal = world.await_event("parent", "Forbidden");

    set_kinds(&world, "");
    eventually(|| kinds(&world), "v1/ConfigMap");
    eventually(|| world.exists("Puppet", "parent"), false);
    assert_mentions(&refusal, &["v1 Service", "trimtab.dev/child-kinds"]);
}

#[test]
fn a_cluster_reconciler_whose_runs_all_wait_holds_up_no_other() {
    let world = World::alone("ClusterReconciler", &["--max-concurrency=2"]);
    world.run_puppet(json!({"config": {"script": {"steps": [wait_for("never")]}}, "limits": {"timeout": "5m"}}));
    ["a", "b"].iter().for_each(|name| drop(world.set_puppet(name, json!({}))));
    ["a", "b"].iter().for_each(|name| world.await_start(name));
    world.set_reconciler("other", json!({"config": {"script": {"steps": [ensure(config_map("$name", "made"))]}}}));
    eventually(|| [world.value("a"), world.value("b")], ["made"; 2]);
}
