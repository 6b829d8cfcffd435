//! The status that a guest returns.

use crate::support::*;

#[test]
fn a_status_drops_its_own_old_fields_and_keeps_those_of_others() {
    let world = World::with_puppet(json!({}));
    world.play_spec("parent", json!({"status": {"old": 1}}));
    world.patch("Puppet", "parent/status", json!({"status": {"theirs": 1}}));
    world.play_spec("parent", json!({"status": {"new": 1}, "verdict": "terminal"}));
    let expected = json!({"observedGeneration": 2, "results": [], "new": 1, "theirs": 1});
    assert_eq!(world.field("Puppet", "parent", "/status"), expected);

    world.set_puppet("parent", json!({"status": false}));
    world.rerun("parent");
    assert_eq!(world.field("Puppet", "parent", "/status"), expected, "giving none leaves it alone");
}

#[test]
fn a_status_that_differs_each_time_does_not_cause_the_next_run() {
    let world = World::with_puppet(json!({}));
    let first = world.play("clock", &[clock()]);
    world.play("other", &[]);
    world.rerun("other");
    assert_eq!(world.results("clock"), first);
}

#[test]
fn a_slow_runs_status_does_not_land_on_a_namesake() {
    let world = World::with_puppet(json!({"limits": {"timeout": "5m"}}));
    world.set_puppet("parent", json!({"steps": [wait_for("namesake")]}));
    world.await_start("parent");
    world.delete("Puppet", "parent");
    world.set_puppet("parent", json!({"steps": [ensure(config_map("child", "of the namesake"))], "status": false}));
    world.release("namesake");
    eventually(|| world.value("child"), "of the namesake");
    assert_eq!(world.writes_to("puppets/status"), ["patch puppets/status parent 409"]);
    assert_eq!(world.field("Puppet", "parent", "/status"), Value::Null);
}

#[test]
fn a_run_that_patches_its_own_object_can_still_write_status() {
    let world = World::with_puppet(json!({}));
    let label = merged(step("patch", "Puppet", "$name"), json!({"object": {"metadata": {"labels": {"seen": "yes"}}}}));
    world.play("parent", &[label]);
    assert_eq!(world.writes_to("puppets/status"), ["patch puppets/status parent 200"]);
}

/// Invariant: visible failures.
#[test]
fn a_failure_shows_on_the_object_and_its_reconciler_until_it_is_mended() {
    let world = World::with_puppet(json!({}));
    world.set_puppet("parent", json!({"verdict": "transient"}));
    assert_eq!(world.await_event("parent", "Scripted"), "as told");
    let failing = json!({"count": 1, "objects": [{"name": format!("{}/parent", world.namespace), "reason": "Scripted", "message": "as told"}]});
    eventually(|| world.field("Reconciler", "main", "/status/failing"), failing);
    eventually(|| world.runs("parent") > 3, true);
    assert_eq!(world.writes_to("events").len(), 2, "the activation, and one for all the repeats");

    world.play("parent", &[]);
    eventually(|| world.field("Reconciler", "main", "/status/failing"), Value::Null);
}

/// Invariant: visible failures.
#[test]
fn an_object_that_changes_during_every_run_is_reported_until_one_gets_through() {
    let world = World::with_puppet(json!({}));
    world.set_puppet("parent", json!({"steps": [clock(), {"op": "sleep", "amount": 300}]}));
    // The edits must not pause while the test waits, or a run gets through.
    std::thread::scope(|scope| {
        let reason = || world.field("Reconciler", "main", "/status/failing/objects/0/reason");
        let waiting = scope.spawn(move || eventually(reason, "Outdated"));
        while !waiting.is_finished() {
            world.patch("Puppet", "parent", json!({"metadata": {"annotations": {"n": fastrand::u64(..).to_string()}}}));
        }
    });
    assert_mentions(&world.await_event("parent", "Outdated"), &["changed during", "status"]);
    eventually(|| world.field("Reconciler", "main", "/status/failing"), Value::Null);
}

#[test]
fn a_run_that_patches_its_own_object_after_an_edit_neither_writes_status_nor_prunes() {
    let world = World::with_puppet(json!({"limits": {"timeout": "5m"}}));
    let wanted = [ensure(config_map("child", ""))];
    world.play("parent", &wanted);
    let child = world.uid("ConfigMap", "child");
    let label = json!({"metadata": {"labels": {"seen": "yes"}}});
    let operations = json!([{"op": "add", "path": "/metadata/labels", "value": {"seen": "again"}}]);
    let patches = [
        ("merge", json!({"object": label}), json!({})),
        ("json", json!({"object": operations, "options": {"type": "Json"}}), json!(false)),
    ];
    for (name, patch, status) in patches {
        let patch = merged(step("patch", "Puppet", "$name"), patch);
        let steps = [json!({"op": "log", "message": format!("awaiting {name}")}), wait_for(name), patch];
        let outdated = world.set_puppet("parent", json!({"steps": steps, "status": status}));
        eventually(|| world.log().contains(&format!("awaiting {name}")), true);
        let statuses = world.watch("Puppet", "parent").map(|it| it["status"]["observedGeneration"].clone());
        let edited = world.set_puppet("parent", json!({"steps": wanted}));
        world.release(name);
        let mut observed = statuses.take_while(|it| *it != edited["metadata"]["generation"]);
        assert!(observed.all(|it| it != outdated["metadata"]["generation"]), "{name}");
        assert_eq!(world.uid("ConfigMap", "child"), child, "{name}");
        assert_ne!(world.field("Puppet", "parent", "/metadata/labels"), outdated["metadata"]["labels"], "{name}");
    }
}
