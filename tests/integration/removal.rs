//! Deleting a namespace, or a Reconciler together with its objects and its rights.

use std::{collections::BTreeSet, time::Duration};

use crate::support::*;

const RIGHTS: [&str; 3] = ["ServiceAccount", "Role", "RoleBinding"];

/// Its `finalize` needs a right, and then tells the server.
fn cleaning_up(world: &World, web: &Web, count: usize) -> BTreeSet<String> {
    let egress = json!({"metadata": {"annotations": {"trimtab.dev/egress": "127.0.0.1:*"}}});
    world.patch("Namespace", &world.namespace, egress);
    let call = json!({"op": "http", "method": "DELETE", "url": format!("http://127.0.0.1:{}/$name", web.port)});
    let script = json!({"finalize": [with_options(step("get", "Puppet", "$name"), json!({"live": true})), call]});
    let more = if world.kind == "Reconciler" { json!({}) } else { json!({"egress": ["127.0.0.1:*"]}) };
    world.run_puppet(merged(json!({"config": {"finalizes": true}}), more));
    (0..count).for_each(|n| drop(world.set_puppet(&format!("p{n}"), script.clone())));
    eventually(|| world.list("Puppet").iter().filter(|it| it["status"].is_object()).count(), count);
    (0..count).map(|n| format!("/p{n}")).collect()
}

fn is_deleting(world: &World, kind: &str, name: &str) -> bool {
    world.field(kind, name, "/metadata/deletionTimestamp").is_string()
}

#[test]
fn deleting_a_namespace_finalizes_every_object_even_if_the_host_is_down() {
    if lacks_controller_manager() {
        return;
    }
    for is_down in [false, true] {
        let (mut world, web) = (World::new(&[]), Web::start(Speaks::Http1));
        let expected = cleaning_up(&world, &web, 20);
        if is_down {
            world.kill_host();
        }
        world.delete("Namespace", &world.namespace);
        if is_down {
            eventually(|| RIGHTS.map(|kind| is_deleting(&world, kind, "guest")), [true; 3]);
            eventually(|| world.exists("ConfigMap", "module"), false);
            world.start_host();
        }
        eventually(|| world.exists("Namespace", &world.namespace), false);
        assert_eq!(BTreeSet::from_iter(web.paths()), expected);
        assert!(!world.log().contains("FinalizeSkipped"));
    }
}

fn remove_in_any_order(mut world: World, seed: u64) {
    let (web, mut rng) = (Web::start(Speaks::Http1), fastrand::Rng::with_seed(seed));
    let role = if world.kind == "Reconciler" { "Role" } else { "ClusterRole" };
    let binding = format!("{role}Binding");
    for _ in 0..3 {
        let (before, expected) = (web.paths().len(), cleaning_up(&world, &web, 3));
        let mut all = vec![("ServiceAccount", "guest"), (role, "guest"), (&binding, "guest"), ("ConfigMap", "module")];
        all.extend([(world.kind, "main"), ("Puppet", "p0"), ("Puppet", "p1"), ("Puppet", "p2")]);
        rng.shuffle(&mut all);
        let (kill_at, start_at) = (rng.usize(..all.len()), rng.usize(..all.len()));
        for (at, (kind, name)) in all.iter().enumerate() {
            if at == kill_at.min(start_at) {
                world.kill_host();
            }
            world.delete(kind, name);
            if at == kill_at.max(start_at) {
                world.start_host();
            }
            // So that the host can act on each by itself.
            std::thread::sleep(Duration::from_millis(rng.u64(..300)));
        }
        eventually(|| Vec::from_iter(all.iter().filter(|(kind, name)| world.exists(kind, name))).len(), 0);
        assert_eq!(BTreeSet::from_iter(web.paths().split_off(before)), expected, "{all:?} {kill_at} {start_at}");
    }
}

#[test]
fn whatever_the_order_of_deletions_and_whenever_the_host_is_killed_every_object_is_finalized() {
    remove_in_any_order(World::new(&[]), 20);
}

#[test]
fn the_same_holds_for_a_cluster_reconciler() {
    remove_in_any_order(World::alone("ClusterReconciler", &[]), 21);
}

/// Invariant: least privilege.
#[test]
fn a_binding_that_is_deleted_by_itself_is_of_no_more_use_to_the_guest_and_then_goes() {
    let world = World::with_puppet(json!({"config": {"finalizes": true}}));
    world.set_puppet("parent", json!({"steps": [wait_for("gate"), ensure(config_map("late", ""))]}));
    world.await_start("parent");
    world.delete("RoleBinding", "guest");
    assert_mentions(&world.await_reason("RightsTerminating"), &["RoleBinding", "/guest"]);
    world.release("gate");
    eventually(|| world.exists("RoleBinding", "guest"), false);
    assert!(!world.exists("ConfigMap", "late"));

    world.grant(&[rule(&["*"], &["*"])]);
    eventually(|| world.exists("ConfigMap", "late"), true);
}

#[test]
fn nothing_stays_held_for_a_reconciler_that_was_removed_by_force_or_has_another_account() {
    let mut world = World::with_puppet(json!({"config": {"finalizes": true}}));
    let held = |world: &World| RIGHTS.map(|kind| world.field(kind, "guest", "/metadata/finalizers").is_array());
    assert_eq!(held(&world), [true; 3]);
    world.set_reconciler("main", json!({"config": {"finalizes": true}, "serviceAccountName": "other"}));
    eventually(|| held(&world), [false; 3]);
    world.set_reconciler("main", json!({"config": {"finalizes": true}}));
    eventually(|| held(&world), [true; 3]);

    world.stop_host();
    world.patch("Reconciler", "main", json!({"metadata": {"finalizers": null}}));
    world.delete("Reconciler", "main");
    world.start_host();
    eventually(|| held(&world), [false; 3]);
}

/// Invariant: visible failures.
#[test]
fn a_finalize_that_cannot_succeed_is_given_up_in_time_and_reported_to_both() {
    let world = World::new(&["--finalize-timeout=3s"]);
    world.run_puppet(json!({"config": {"finalizes": true}}));
    world.play_spec("parent", json!({"finalizeVerdict": "terminal"}));
    world.delete("Puppet", "parent");
    world.delete("Reconciler", "main");
    eventually(|| world.exists("Puppet", "parent") || world.exists("Reconciler", "main"), false);
    assert_mentions(&world.await_event("parent", "FinalizeSkipped"), &["/parent", "by hand"]);
    assert_mentions(&world.await_event_in("default", &world.namespace, "FinalizeSkipped"), &["/parent", "by hand"]);
}

#[test]
fn a_namespace_goes_even_if_the_rights_were_taken_away_first_and_its_tenant_is_shown_the_skip() {
    if lacks_controller_manager() {
        return;
    }
    let mut world = World::without_host(ControlPlane::shared(), "Reconciler", &["--finalize-timeout=3s"]);
    world.arguments.push(format!("--watch-namespace={}", world.namespace));
    // The janitor is there, and no other test's host.
    world.home = "trimtab-system".into();
    world.start_host();
    world.run_puppet(json!({"config": {"finalizes": true}}));
    world.play("stubborn", &[]);
    world.grant(&[]);
    world.delete("Namespace", &world.namespace);
    assert_mentions(&world.await_reason("FinalizeSkipped"), &["/stubborn", "by hand"]);
    eventually(|| world.exists("Namespace", &world.namespace), false);
    assert!(world.requests().iter().any(|it| it.is_write() && it.impersonated == JANITOR));
    assert_mentions(&world.await_event_in("default", &world.namespace, "FinalizeSkipped"), &["/stubborn", "by hand"]);
}

#[test]
fn a_cluster_reconciler_gives_up_only_on_an_object_whose_namespace_is_deleted() {
    if lacks_controller_manager() {
        return;
    }
    let world = World::alone("ClusterReconciler", &["--finalize-timeout=1s"]);
    world.run_puppet(json!({"config": {"finalizes": true}}));
    let (doomed, failing) = (world.new_namespace("doomed"), json!({"finalizeVerdict": "terminal"}));
    world.play_spec("stays", failing.clone());
    world.delete("Puppet", "stays");
    doomed.apply(object("Puppet", "goes", json!({"spec": failing})));
    eventually(|| doomed.field("Puppet", "goes", "/status").is_object(), true);
    world.delete("Namespace", "doomed");
    eventually(|| world.exists("Namespace", "doomed"), false);
    assert_mentions(&world.await_event_in("default", "doomed", "FinalizeSkipped"), &["doomed/goes"]);
    world.rerun("stays");
}

#[test]
fn the_remote_children_of_a_parent_that_went_while_there_was_no_reconciler_are_reported_and_kept() {
    let world = World::alone("ClusterReconciler", &[]);
    let spec = json!({"config": declaring(&[merged(rule(&["clusterroles"], &["delete"]), json!({"apiGroups": ["rbac.authorization.k8s.io"]}))])});
    world.run_puppet(spec.clone());
    world.play("parent", &[ensure(object("ClusterRole", "left", json!({})))]);
    world.delete("ClusterReconciler", "main");
    eventually(|| world.exists("ClusterReconciler", "main"), false);
    world.delete("Puppet", "parent");
    world.run_puppet(spec);
    assert_mentions(&world.await_event_in("default", "main", "ChildrenLeft"), &["ClusterRole", "(left)"]);
    assert!(world.exists("ClusterRole", "left"));
}

#[test]
fn a_cluster_reconciler_finalizes_the_objects_in_the_namespace_of_its_own_account() {
    if lacks_controller_manager() {
        return;
    }
    let (world, web) = (World::alone("ClusterReconciler", &[]), Web::start(Speaks::Http1));
    let expected = cleaning_up(&world, &web, 5);
    let elsewhere = world.new_namespace("elsewhere");
    elsewhere.apply(object("Puppet", "stays", json!({})));
    eventually(|| elsewhere.field("Puppet", "stays", "/status").is_object(), true);
    world.delete("Namespace", &world.namespace);
    eventually(|| world.exists("Namespace", &world.namespace), false);
    assert_eq!(BTreeSet::from_iter(web.paths()), expected);
    world.await_reason("ServiceAccountNotFound");
    assert!(elsewhere.field("Puppet", "stays", "/metadata/finalizers").is_array());
}
