//! `promote`, `rollback` and `history`.

use super::*;

#[test]
fn an_approval_is_for_one_revision_and_a_later_push_cannot_ride_on_it() {
    let (world, manual) = (World::new(&[]), json!({"approval": "Manual"}));
    let push = |tag: &str, steps: &[Value]| {
        world.patch("Reconciler", "main", json!({"spec": scripted(tag, steps, json!({}))}))
    };
    world.set_up_puppet(scripted("old", &[child()], manual));
    world.await_reason("AwaitingApproval");
    assert!(!world.holds("Serving"));
    exits(0, &mut world.command(&["promote", "main"]));
    populate(&world, 60);
    assert_mentions(&exits(1, &mut world.command(&["promote", "main"])), &["no candidate"]);

    push("reviewed", &[child()]);
    world.await_reason("AwaitingApproval");
    assert_eq!(candidate(&world, "/shadow/tried"), 60);
    let reviewed = text(&candidate(&world, "/revision"));
    push("later", &[child()]);
    world.await_reason("AwaitingApproval");
    assert_mentions(
        &exits(1, &mut world.command(&["promote", "main", "--revision", &reviewed])),
        &["nothing was approved"],
    );
    world.patch("Reconciler", "main", json!({"spec": {"rollout": {"approvedRevision": reviewed}}}));
    world.await_reason("AwaitingApproval");
    assert_eq!(tagged(&world, "old").len(), 60);

    let (later, mut spec) = (text(&candidate(&world, "/revision")), world.field("Reconciler", "main", "/spec"));
    assert_mentions(&exits(0, &mut world.command(&["promote", "main"])), &[&later]);
    spec["rollout"]["approvedRevision"] = json!(later);
    assert_eq!(world.field("Reconciler", "main", "/spec"), spec);
    eventually(|| tagged(&world, "later").len(), 60);

    push("empty", &[]);
    world.await_reason("RolloutHeld");
    assert_mentions(&exits(0, &mut world.command(&["status"])), &["delete 60", "WouldDelete: ConfigMap p"]);
    exits(0, &mut world.command(&["promote", "main"]));
    eventually(|| world.exists("ConfigMap", "p0"), false);
}

#[test]
fn a_rollback_restores_the_module_and_the_whole_config_and_history_keeps_five() {
    let mut world = converged(1, json!({}));
    let (first, config) = (world.active("revision"), world.field("Reconciler", "main", "/spec/config"));
    assert_mentions(&exits(1, &mut world.command(&["rollback", "main"])), &["no earlier revision"]);
    let push = |world: &World, n: u8| {
        let module = build_of("puppet", n);
        let more = json!({"config": {"more": n}, "module": {"digest": digest(&module)}});
        world.patch("Reconciler", "main", json!({"spec": merged(scripted("new", &[child()], json!({})), more)}));
        world.set_module(&module);
        eventually(|| world.active("digest"), digest(&module));
    };
    push(&world, 1);
    let second = text(&world.active("revision"));
    world.restart_on_an_empty_disk();
    world.patch("Reconciler", "main", json!({"spec": {"rollout": {"strategy": "Canary", "approval": "Manual"}}}));
    world.await_ready();
    exits(0, &mut world.command(&["rollback", "main"]));
    eventually(|| (world.active("revision"), world.value("p0")), (first.clone(), json!("old")));
    assert_eq!(world.field("Reconciler", "main", "/spec/config"), config);
    let history = exits(0, &mut world.command(&["history", "main"]));
    let rows = Vec::from_iter(history.lines().skip(1).map(|line| Vec::from_iter(line.split_whitespace().take(2))));
    assert_eq!(rows, [[&*text(&first), "Active"], [&*second, "Replaced"]]);
    eventually(|| world.field("Reconciler", "main", "/status/parcel"), Value::Null);

    // With an update that has yet to replace it, the way back is to the active one.
    world.set_module(b"garbage");
    world.await_reason("InvalidModule");
    exits(0, &mut world.command(&["rollback", "main"]));
    world.await_ready();
    assert_eq!(world.active("revision"), first);

    world.patch("Reconciler", "main", json!({"spec": {"rollout": null}}));
    (2..6).for_each(|n| push(&world, n));
    assert_eq!(exits(0, &mut world.command(&["history", "main"])).lines().count(), 6);
    assert_mentions(&exits(1, &mut world.command(&["rollback", "main", "--to", &second])), &["does not keep"]);
}

#[test]
fn a_rollback_to_a_revision_that_has_lost_its_rights_fails_and_says_why() {
    let world = World::with_puppet(json!({"config": declaring(&[rule(&["secrets"], &["get"])])}));
    world.set_reconciler("main", json!({"config": {"tag": "modest"}}));
    world.await_ready();
    world.grant(&[&least_rules()[..], &[rule(&["configmaps"], &["*"])]].concat());
    assert_mentions(
        &exits(1, &mut world.command(&["rollback", "main", "--timeout=15s"])),
        &["not active", "MissingRights"],
    );
}
