//! Finalizers, selectors, and removing a Reconciler.

use crate::support::*;

fn finalizing(selectors: Value) -> Value {
    json!({"for": selectors, "config": {"finalizes": true}})
}

/// A script that makes a child, and notes why it was finalized.
fn script() -> Value {
    json!({"steps": [ensure(config_map("$name-child", ""))], "finalize": [{"op": "apply", "object": config_map("$name-farewell", "$cause")}]})
}

fn selected(name: &str) -> Value {
    object(
        "Puppet",
        name,
        json!({"metadata": {"labels": {"pick": "yes"}, "annotations": {"pick": "yes, please"}}, "spec": script()}),
    )
}

fn by_label() -> Value {
    json!({"labelSelector": {"matchLabels": {"pick": "yes"}}})
}

#[test]
fn a_deleted_object_stays_until_finalize_converges() {
    let world = World::with_puppet(finalizing(json!({})));
    world.play_spec("parent", merged(script(), json!({"finalizeVerdict": "progressing"})));
    let writes = world.writes();
    let position = |part: &str| writes.iter().position(|write| write.contains(part)).unwrap();
    assert!(position("patch puppets parent") < position("parent-child"), "the finalizer comes before any work");

    world.delete("Puppet", "parent");
    eventually(|| world.value("parent-farewell"), "Deleted");
    world.rerun("parent");
    world.patch("Puppet", "parent", json!({"spec": {"finalizeVerdict": null}}));
    eventually(|| world.exists("Puppet", "parent"), false);
}

#[test]
fn a_deselected_object_is_finalized_and_let_go() {
    let by_annotation = json!({"annotationSelector": {"matchExpressions": [{"key": "pick", "operator": "In", "values": ["yes, please"]}]}});
    for (selectors, field) in [(by_label(), "labels"), (by_annotation, "annotations")] {
        let world = World::with_puppet(finalizing(selectors));
        world.set_puppet("ignored", script());
        world.apply(selected("parent"));
        eventually(|| world.exists("ConfigMap", "parent-child"), true);

        world.patch("Puppet", "parent", json!({"metadata": {field: {"pick": "no"}}}));
        eventually(|| world.finalizers("parent"), 0);
        assert_eq!(world.value("parent-farewell"), "Deselected");
        assert!(world.exists("Puppet", "parent") && !world.exists("ConfigMap", "parent-child"));
        assert_eq!(world.runs("ignored"), 0);
    }
}

#[test]
fn what_was_deselected_while_the_host_was_down_is_found() {
    let mut world = World::with_puppet(finalizing(by_label()));
    for name in ["lives", "dies"] {
        world.apply(selected(name));
        eventually(|| world.finalizers(name), 1);
    }
    world.stop_host();
    for name in ["lives", "dies"] {
        world.patch("Puppet", name, json!({"metadata": {"labels": null}}));
    }
    world.delete("Puppet", "dies");
    world.start_host();
    eventually(|| (world.finalizers("lives"), world.exists("Puppet", "dies")), (0, false));
    assert_eq!([world.value("lives-farewell"), world.value("dies-farewell")], ["Deselected", "Deleted"]);
}

#[test]
fn narrowing_the_selector_lets_objects_go_once_that_is_approved() {
    let world = World::with_puppet(finalizing(json!({})));
    world.play_spec("parent", script());
    world.set_reconciler("main", finalizing(by_label()));
    world.await_reason("DeletionPending");
    exits(0, &mut world.command(&["promote", "main"]));
    eventually(|| world.finalizers("parent"), 0);
    assert_eq!(world.value("parent-farewell"), "Deselected");
}

#[test]
fn a_revision_that_no_longer_finalizes_takes_the_finalizer_off_once_it_is_approved() {
    let world = World::with_puppet(finalizing(json!({})));
    world.play_spec("parent", script());
    assert_eq!(world.finalizers("parent"), 1);
    world.set_reconciler("main", json!({}));
    world.await_reason("RolloutHeld");
    exits(0, &mut world.command(&["promote", "main", "--force"]));
    eventually(|| world.finalizers("parent"), 0);
    assert!(world.exists("ConfigMap", "parent-child") && !world.exists("ConfigMap", "parent-farewell"));
}

fn stored_revisions(world: &World) -> usize {
    let secrets = world.at_home().list("Secret").into_iter();
    secrets.filter(|it| text(&it["metadata"]["annotations"]["trimtab.dev/owner"]).starts_with(&world.namespace)).count()
}

/// Invariant: proven ownership.
#[test]
fn removing_a_reconciler_deletes_no_object_and_strands_no_finalizer() {
    for while_host_is_down in [false, true] {
        let mut world = World::with_puppet(finalizing(json!({})));
        world.apply(merged(selected("parent"), json!({"metadata": {"finalizers": ["example.org/theirs"]}})));
        eventually(|| world.exists("ConfigMap", "parent-child"), true);
        assert_eq!((world.finalizers("parent"), stored_revisions(&world)), (2, 1));

        if while_host_is_down {
            world.stop_host();
        }
        world.delete("Reconciler", "main");
        if while_host_is_down {
            world.start_host();
        }
        eventually(|| (world.exists("Reconciler", "main"), stored_revisions(&world)), (false, 0));
        assert_eq!(world.field("Puppet", "parent", "/metadata/finalizers"), json!(["example.org/theirs"]));
        assert!(world.exists("ConfigMap", "parent-child") && !world.exists("ConfigMap", "parent-farewell"));
    }
}

#[test]
fn the_stored_revision_of_a_reconciler_deleted_unseen_is_removed() {
    let mut world = World::with_puppet(json!({}));
    world.stop_host();
    world.delete("Reconciler", "main");
    assert_eq!((world.exists("Reconciler", "main"), stored_revisions(&world)), (false, 1));
    world.start_host();
    eventually(|| stored_revisions(&world), 0);
}

/// Invariant: visible failures.
#[test]
fn a_reconciler_that_may_not_release_its_objects_says_so_and_waits() {
    let world = World::new(&["--janitor", "not-installed"]);
    world.run_puppet(finalizing(json!({})));
    world.play("parent", &[]);
    world.grant(&[]);
    world.delete("Reconciler", "main");
    assert_mentions(&world.await_reason("ReleaseBlocked"), &["finalizer.trimtab.dev/main-", "grant that right"]);
    world.grant(&least_rules());
    eventually(|| (world.exists("Reconciler", "main"), world.finalizers("parent")), (false, 0));
}
