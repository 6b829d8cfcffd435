//! Invariant: deletion needs consent.

use std::collections::BTreeMap;

use super::*;

fn immediate() -> Value {
    json!({"strategy": "Immediate"})
}

fn pending(world: &World) -> Value {
    world.field("Reconciler", "main", "/status/pendingDeletions/count")
}

/// The UID of each ConfigMap that is a child.
fn uids(world: &World) -> BTreeMap<String, String> {
    let children = world.list("ConfigMap").into_iter().filter(|it| it["metadata"]["ownerReferences"].is_array());
    children.map(|it| (text(&it["metadata"]["name"]), text(&it["metadata"]["uid"]))).collect()
}

fn promote(world: &World) {
    exits(0, &mut world.command(&["promote", "main"]));
}

/// A Puppet whose own spec names its children. `$tag` in a name makes it depend on the revision.
fn naming(world: &World, parent: &str, children: &[&str]) {
    let steps = Vec::from_iter(children.iter().map(|it| ensure(config_map(&format!("$name-{it}"), ""))));
    let labels = json!({"tier": "prod"});
    world.apply(object("Puppet", parent, json!({"metadata": {"labels": labels}, "spec": {"steps": steps}})));
}

fn tagging(tag: &str) -> Value {
    json!({"config": {"tag": tag}, "rollout": immediate()})
}

#[test]
fn a_revision_that_hides_behind_http_deletes_nothing_even_after_a_kill_until_it_is_approved() {
    let mut world = converged(12, json!({}));
    let before = uids(&world);
    world.set_reconciler("main", scripted("new", &[fetch()], json!({"pause": "1s"})));
    eventually(|| (pending(&world), tagged(&world, "new").len()), (json!(12), 12));
    assert_mentions(&world.await_reason("DeletionPending"), &["12 objects", "trimtab promote", "approvedDeletions"]);
    let listed = format!("ConfigMap {}/p11 would be pruned", world.namespace);
    assert_mentions(&exits(0, &mut world.command(&["status"])), &[&listed]);

    world.kill_host();
    world.start_host();
    before.keys().for_each(|name| world.rerun(name));
    world.await_reason("DeletionPending");
    assert_eq!(uids(&world), before);

    promote(&world);
    eventually(|| uids(&world).len(), 0);
    world.await_ready();
}

#[test]
fn no_way_of_deleting_gets_past_and_going_back_needs_no_approval() {
    let world = converged(1, immediate());
    let before = uids(&world);
    let anew = ensure_with(config_map("$name", "$tag"), json!({"update": "Recreate"}));
    let by_hand = [step("delete", "ConfigMap", "$name"), step("keep", "ConfigMap", "$name")];
    for (steps, fate) in [(&[][..], "pruned"), (&[anew], "made anew"), (&by_hand, "deleted by the guest")] {
        world.set_reconciler("main", scripted("new", steps, immediate()));
        eventually(|| text(&world.condition_of("main", "Ready")["message"]).contains(fate), true);
    }
    world.set_reconciler("main", scripted("old", &[child()], immediate()));
    world.await_ready();
    assert_eq!((uids(&world), world.value("p0"), pending(&world)), (before, json!("old"), Value::Null));
}

#[test]
fn an_edit_of_the_parent_prunes_at_once_beside_a_deletion_that_waits() {
    let world = World::with_puppet(tagging("old"));
    naming(&world, "p", &["$tag", "spare"]);
    eventually(|| uids(&world).len(), 2);
    world.set_reconciler("main", tagging("new"));
    eventually(|| pending(&world), 1);
    naming(&world, "p", &["$tag"]);
    eventually(|| Vec::from_iter(uids(&world).into_keys()), ["p-new", "p-old"]);
}

#[test]
fn an_edit_that_comes_with_a_new_revision_prunes_what_the_old_one_would_have() {
    let world = World::with_puppet(tagging("old"));
    let wanting = |names: &[&str]| {
        let children = names.iter().map(|name| ensure(config_map(name, "")));
        json!({"steps": Vec::from_iter([wait_for("gate-$tag")].into_iter().chain(children))})
    };
    world.release("gate-old");
    world.play_spec("p", wanting(&["$tag", "spare"]));
    let runs = || world.log().matches("puppet ran p;").count();
    world.rerun("p");
    let before = runs();
    world.set_reconciler("main", tagging("new"));
    eventually(|| runs() > before, true);
    world.await_ready();
    world.set_puppet("p", wanting(&["$tag"]));
    world.release("gate-new");
    eventually(|| (Vec::from_iter(uids(&world).into_keys()).join(" "), pending(&world)), ("new old".into(), json!(1)));
}

#[test]
fn an_edit_while_the_host_is_down_prunes_without_approval() {
    let mut world = World::with_puppet(tagging("old"));
    naming(&world, "p", &["kept", "spare"]);
    eventually(|| uids(&world).len(), 2);
    let converged = |world: &World| world.field("Reconciler", "main", "/status/lastConverged");
    let before = converged(&world);
    world.set_reconciler("main", tagging("new"));
    eventually(
        || converged(&world) != before && converged(&world).as_object().is_some_and(|it| !it.contains_key("except")),
        true,
    );
    world.kill_host();
    naming(&world, "p", &["kept"]);
    world.start_host();
    eventually(|| Vec::from_iter(uids(&world).into_keys()), ["p-kept"]);
}

#[test]
fn a_reconciler_that_is_made_again_deletes_nothing_that_the_last_one_made() {
    let world = World::with_puppet(tagging("old"));
    naming(&world, "p", &["$tag"]);
    eventually(|| uids(&world).len(), 1);
    world.delete("Reconciler", "main");
    eventually(|| world.exists("Reconciler", "main"), false);
    world.set_reconciler("main", tagging("new"));
    assert_mentions(&world.await_reason("DeletionPending"), &["p-old would be pruned"]);
    assert_eq!(uids(&world).len(), 2);
}

#[test]
fn a_parent_that_was_out_of_sight_during_a_swap_keeps_its_children_even_if_it_comes_back_while_the_host_is_down() {
    let unfinalized = |tag| merged(selecting("prod", tag), json!({"config": {"finalizes": false}}));
    let (mut world, tier) =
        (World::with_puppet(unfinalized("old")), |it| json!({"metadata": {"labels": {"tier": it}}}));
    ["p", "q"].iter().for_each(|parent| naming(&world, parent, &["$tag"]));
    eventually(|| uids(&world).len(), 2);
    ["p", "q"].iter().for_each(|parent| drop(world.patch("Puppet", parent, tier("paused"))));
    world.set_reconciler("main", unfinalized("new"));
    let both = json!(["p", "q"].map(|name| format!("{}/{name}", world.namespace)));
    eventually(|| world.field("Reconciler", "main", "/status/lastConverged/except"), both);
    world.patch("Puppet", "p", tier("prod"));
    assert_mentions(&world.await_reason("DeletionPending"), &["p-old would be pruned"]);

    world.kill_host();
    world.patch("Puppet", "q", tier("prod"));
    world.start_host();
    eventually(|| (pending(&world), uids(&world).len()), (json!(2), 4));
}

#[test]
fn what_a_canary_has_made_stays_after_its_rollback_and_can_be_approved_without_the_canary() {
    let world = converged(1, json!({}));
    let steps = [fetch(), child(), ensure(config_map("extra", "")), json!({"op": "panic", "message": "late"})];
    world.set_reconciler("main", scripted("bad", &steps, json!({})));
    world.await_reason("RolledBack");
    eventually(|| pending(&world), 1);
    exits(0, &mut world.command(&["promote", "main", "--deletions"]));
    eventually(
        || world.requests().iter().any(|it| it.verb == "delete" && it.name == "extra" && !it.is_dry_run()),
        true,
    );
    assert_eq!(world.field("Reconciler", "main", "/spec/rollout/approvedRevision"), Value::Null);
}

fn selecting(tier: &str, tag: &str) -> Value {
    merged(
        tagging(tag),
        json!({"for": {"labelSelector": {"matchLabels": {"tier": tier}}}, "config": {"finalizes": true}}),
    )
}

#[test]
fn a_typo_in_a_selector_finalizes_nothing_until_the_id_is_approved_and_a_new_label_does_at_once() {
    let world = World::with_puppet(selecting("prod", "old"));
    ["p", "q", "r"].iter().for_each(|parent| naming(&world, parent, &["child"]));
    eventually(|| uids(&world).len(), 3);
    world.patch("Puppet", "r", json!({"metadata": {"labels": {"tier": "test"}}}));
    eventually(|| (uids(&world).len(), world.finalizers("r")), (2, 0));

    let approving = |field: &str, id: Value| merged(selecting("Prod", "old"), json!({"rollout": {field: id}}));
    world.set_reconciler("main", approving("approvedRevision", world.active("revision")));
    eventually(|| pending(&world), 2);
    assert_mentions(&world.await_reason("DeletionPending"), &["selectors no longer match"]);
    assert_eq!((uids(&world).len(), world.finalizers("p")), (2, 1));

    let id = world.field("Reconciler", "main", "/status/pendingDeletions/id");
    world.set_reconciler("main", approving("approvedDeletions", id));
    eventually(|| (uids(&world).len(), world.finalizers("p")), (0, 0));
    world.await_ready();
}

#[test]
fn a_share_is_standing_consent_for_all_of_a_change_or_for_none() {
    let allowing = |tag, percent: i32| merged(tagging(tag), json!({"rollout": {"maxDeletedPercent": percent}}));
    let world = World::with_puppet(allowing("old", 0));
    ["p", "q"].iter().for_each(|parent| naming(&world, parent, &["$tag", "a", "b"]));
    eventually(|| uids(&world).len(), 6);
    world.set_reconciler("main", allowing("new", 24));
    eventually(|| (pending(&world), uids(&world).len()), (json!(2), 8));
    world.set_reconciler("main", allowing("new", 25));
    eventually(|| (pending(&world), uids(&world).len()), (Value::Null, 6));
}

#[test]
fn whatever_is_done_to_the_reconciler_and_the_host_only_an_edit_or_an_approval_costs_a_child() {
    const PARENTS: [&str; 4] = ["p", "q", "r", "s"];
    let (mut world, mut rng) = (World::with_puppet(selecting("prod", "t0")), fastrand::Rng::with_seed(20));
    PARENTS.iter().for_each(|parent| naming(&world, parent, &["$tag", "spare"]));
    eventually(|| uids(&world).len(), 8);
    let (mut spec, mut owed, mut done) = (selecting("prod", "t0"), uids(&world), Vec::new());
    for round in 1..=30 {
        let choice = rng.u8(..7);
        done.push(choice);
        match choice {
            0 | 1 => spec["config"]["tag"] = json!(format!("t{}", rng.u8(..4))),
            2 => spec["for"]["labelSelector"]["matchLabels"]["tier"] = json!(rng.choice(["prod", "Prod"])),
            3 => {
                world.delete("Reconciler", "main");
                eventually(|| world.exists("Reconciler", "main"), false);
            }
            4 => {
                world.kill_host();
                world.start_host();
            }
            5 => spec["suspend"] = json!(spec["suspend"] != true),
            _ => {
                let parent = rng.choice(PARENTS).unwrap();
                naming(&world, parent, &["$tag", &format!("spare{round}")]);
                owed.retain(|name, _| !name.starts_with(&format!("{parent}-spare")));
            }
        }
        world.set_reconciler("main", spec.clone());
        // Some changes are to come before the host has done with the last.
        if rng.bool() {
            eventually(|| world.condition_of("main", "Ready").is_object(), true);
        }
        let now = uids(&world);
        assert_eq!(owed.iter().find(|(name, uid)| now.get(*name) != Some(uid)), None, "after {done:?}");
        owed.extend(now.into_iter().filter(|(name, _)| !name.contains("spare")));
    }

    world.set_reconciler("main", selecting("prod", "last"));
    eventually(|| tagged(&world, "last").len(), 4);
    PARENTS.iter().for_each(|parent| world.rerun(parent));
    let now = uids(&world);
    assert_eq!(owed.iter().find(|(name, uid)| now.get(*name) != Some(uid)), None, "after {done:?}");
    world.await_reason("DeletionPending");
    promote(&world);
    eventually(|| uids(&world).len(), 8);
}

#[test]
fn a_modules_own_selector_narrows_the_spec_and_a_change_of_it_waits_like_any_other() {
    let declaring_selector = |selector: &str| {
        let mut config = merged(declaring(&[]), json!({"tag": selector.len().to_string()}));
        let controller = &mut config["description"]["controllers"][0];
        (controller["labelSelector"], controller["finalizes"]) = (json!(selector), json!(true));
        json!({"config": config, "for": {"labelSelector": {"matchLabels": {"tier": "prod"}}}})
    };
    let world = World::with_puppet(declaring_selector("!legacy"));
    for (name, labels) in [("legacy", json!({"tier": "prod", "legacy": ""})), ("test", json!({"tier": "test"}))] {
        world.apply(object("Puppet", name, json!({"metadata": {"labels": labels}})));
    }
    naming(&world, "p", &["child"]);
    eventually(|| uids(&world).len(), 1);
    assert_eq!([world.runs("legacy"), world.runs("test")], [0, 0]);

    world.set_reconciler("main", declaring_selector("legacy"));
    assert_mentions(&world.await_reason("DeletionPending"), &["selectors no longer match"]);
    eventually(|| world.finalizers("legacy"), 1);
    assert_eq!(uids(&world).len(), 1);
}
