use super::*;

fn manual() -> Value {
    json!({"approval": "Manual"})
}

#[test]
fn a_shadow_run_persists_nothing_and_sees_its_own_writes() {
    let (world, web) = (converged(2, json!({})), Web::start(Speaks::Http1));
    world.patch(
        "Namespace",
        &world.namespace,
        json!({"metadata": {"annotations": {"trimtab.dev/egress": "127.0.0.1:*"}}}),
    );
    ["doomed", "patched"].iter().for_each(|name| drop(world.apply(config_map(name, "there"))));
    let patch = |data: Value| merged(step("patch", "ConfigMap", "patched"), json!({"object": {"data": data}}));
    let steps = [
        child(),
        ensure(object("Secret", "$name", json!({}))),
        json!({"op": "create", "object": config_map("made", "new")}),
        step("get", "ConfigMap", "made"),
        step("delete", "ConfigMap", "doomed"),
        step("get", "ConfigMap", "doomed"),
        patch(json!({"a": "1"})),
        patch(json!({"b": "2"})),
        step("get", "ConfigMap", "patched"),
        step("list", "ConfigMap", ""),
        step("children", "Secret", ""),
        json!({"op": "event", "reason": "FromShadow", "message": "never"}),
        json!({"op": "log", "message": "said in the shadow"}),
    ];
    let spec = merged(
        scripted("new", &steps, json!({"approval": "Manual", "maxDeletedPercent": 100})),
        json!({"config": {"finalizes": true}}),
    );
    let before = effects(&world);
    world.set_reconciler("main", spec.clone());
    world.await_reason("AwaitingApproval");
    assert_eq!(
        candidate(&world, "/shadow"),
        json!({"tried": 2, "passed": 2, "failed": 0, "undecided": 0, "children": 2, "creates": 4, "changes": 6, "deletes": 2})
    );

    // What the guest has read is in the status that it would write.
    let mut config = merged(spec["config"].clone(), declaring(&[rule(&["*"], &["*"])]));
    config["description"]["controllers"][0]["finalizes"] = json!(true);
    let config = world.file("config.json", config.to_string());
    let shown =
        exits(1, &mut world.command(&["diff", &guest_path("puppet"), "--name=main", "--config", &config, "-o=json"]));
    let shown: Value = serde_json::from_str(&shown).unwrap();
    let puppet = &shown["changes"].as_array().unwrap().iter().find(|it| it["kind"] == "Puppet").unwrap()["after"];
    let results = &puppet["status"]["results"];
    assert_eq!(
        [3, 5, 8, 10].map(|at| results[at].clone()),
        [json!({"k": "new"}), json!("absent"), json!({"a": "1", "b": "2", "k": "there"}), json!(["p0"])]
    );
    assert!(results[9].to_string().contains("made") && !results[9].to_string().contains("doomed"), "{results}");
    assert_eq!(puppet["metadata"]["finalizers"].as_array().unwrap().len(), 1);

    let fetch = json!({"op": "http", "method": "GET", "url": format!("http://127.0.0.1:{}/", web.port)});
    world.set_reconciler("main", scripted("new", &[child(), attempt(fetch)], manual()));
    world.await_reason("AwaitingApproval");
    assert_eq!(candidate(&world, "/shadow/undecided"), 2);

    assert_eq!((effects(&world), web.paths().len()), (before, 0));
    let dry_runs = std::collections::BTreeSet::from_iter(
        world.requests().into_iter().filter(Audited::is_dry_run).map(|it| it.verb),
    );
    assert_eq!(Vec::from_iter(dry_runs), ["create", "delete", "patch"]);
    assert!(!world.log().contains("said in the shadow"));
}

#[test]
fn by_default_a_candidate_that_traps_or_returns_no_children_changes_and_deletes_nothing_among_500_objects() {
    let world = converged(500, json!({}));
    let (before, good) = (effects(&world), world.active("revision"));
    for (steps, reason, mention) in [
        (vec![child(), json!({"op": "panic", "message": "a new bug"})], "GuestTrapped", "fails on 50 of 50 objects"),
        (vec![], "WouldDelete", "would delete 50 objects"),
    ] {
        world.set_reconciler("main", scripted("new", &steps, json!({})));
        assert_mentions(&world.await_reason("RolloutHeld"), &[mention]);
        assert_eq!([candidate(&world, "/phase"), candidate(&world, "/findings/9/reason")], ["Held", reason]);
        assert_mentions(&text(&candidate(&world, "/findings/0/name")), &[&format!("{}/p", world.namespace)]);
    }
    assert_eq!((effects(&world), world.active("revision")), (before, good));
    world.set_puppet("late", json!({}));
    eventually(|| world.value("late"), "old");

    let few = [child(), ensure(object("Secret", "$name", json!({})))];
    world.set_reconciler("main", scripted("new", &few, json!({"sample": 3})));
    world.await_ready();
    assert_eq!(world.requests().iter().filter(|it| it.is_dry_run() && it.resource == "secrets").count(), 3);
}

#[test]
fn a_child_that_is_made_anew_counts_as_deleted_and_the_share_can_be_raised() {
    let world = converged(1, json!({}));
    let (anew, uid) =
        ([ensure_with(config_map("$name", "$tag"), json!({"update": "Recreate"}))], world.uid("ConfigMap", "p0"));
    world.set_reconciler("main", scripted("new", &anew, json!({})));
    assert_mentions(&world.await_reason("RolloutHeld"), &["WouldDelete", "ConfigMap p0"]);
    assert_eq!(world.uid("ConfigMap", "p0"), uid);
    world.set_reconciler("main", scripted("new", &anew, json!({"maxDeletedPercent": 100})));
    eventually(|| world.value("p0"), "new");
}

#[test]
fn a_candidate_that_needs_a_right_is_held_even_if_it_hides_the_refusal_and_goes_on_once_that_is_granted() {
    let world = converged(1, json!({}));
    let rules = [least_rules(), vec![rule(&["configmaps", "serviceaccounts"], &["*"])]].concat();
    // A write that changes nothing is no excuse for the refusal.
    let unchanged = json!({"op": "apply", "object": object("ServiceAccount", "guest", json!({}))});
    world.grant(&rules);
    let create = attempt(json!({"op": "create", "object": object("Secret", "made", json!({}))}));
    world.set_reconciler("main", scripted("new", &[child(), unchanged, create], json!({})));
    assert_mentions(&world.await_reason("RolloutHeld"), &["needs a right", "cannot create resource \"secrets\""]);
    world.grant(&[rules, vec![rule(&["secrets"], &["create"])]].concat());
    eventually(|| world.value("p0"), "new");
}

#[test]
fn a_candidate_whose_crd_has_more_than_the_clusters_is_held_until_that_is_updated() {
    let (world, mut wider) = (World::new(&[]), crd("Shadowed"));
    wider["apiVersion"] = json!("apiextensions.k8s.io/v1");
    let narrow = wider.clone();
    wider["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["extra"] =
        json!({"type": "string", "default": "x"});
    let declaring = |crd: &Value| {
        let controller = json!({"name": "puppet", "for": {"apiVersion": "test.trimtab.dev/v1", "kind": "Puppet"}});
        json!({"config": {"description": {"name": "puppet", "crds": [crd], "controllers": [controller]}}})
    };
    world.apply(narrow.clone());
    world.run_puppet(declaring(&narrow));
    world.set_reconciler("main", declaring(&wider));
    eventually(
        || {
            text(&world.condition_of("main", "Ready")["message"])
                .contains("CrdNotSatisfied: the cluster's CRD lacks v1.extra")
        },
        true,
    );
    world.apply(wider);
    world.await_ready();
}

#[test]
fn what_dry_runs_cannot_decide_goes_on_by_itself_unless_it_is_told_to_hold() {
    let world = World::alone("ClusterReconciler", &[]);
    world.run_puppet(scripted("old", &[], json!({})));
    populate(&world, 1);
    let inside = merged(config_map("inside", "new"), json!({"metadata": {"namespace": "made"}}));
    let steps = [object("Namespace", "made", json!({})), inside].map(|object| json!({"op": "apply", "object": object}));
    world.set_reconciler("main", scripted("new", &steps, json!({"onUndecided": "Hold"})));
    assert_mentions(&world.await_reason("RolloutHeld"), &["cannot decide 1 of 1", "earlier write"]);
    assert!(!world.exists("Namespace", "made"));
    world.set_reconciler("main", scripted("new", &steps, json!({"sample": 50})));
    eventually(|| world.in_namespace("made").exists("ConfigMap", "inside"), true);
}

#[test]
fn immediate_tries_nothing() {
    let world = converged(1, json!({}));
    world.set_reconciler("main", scripted("new", &[], json!({"strategy": "Immediate", "maxDeletedPercent": 100})));
    eventually(|| world.exists("ConfigMap", "p0"), false);
    assert!(!world.requests().iter().any(Audited::is_dry_run));
}

#[test]
fn a_held_candidate_stays_held_when_the_active_revision_is_lost() {
    let mut world = converged(1, json!({}));
    world.set_reconciler("main", scripted("new", &[], json!({})));
    world.await_reason("RolloutHeld");
    world.stop_host();
    let store = world.at_home();
    for secret in store
        .list("Secret")
        .iter()
        .filter(|it| it["metadata"]["annotations"]["trimtab.dev/owner"] == format!("{}/main", world.namespace))
    {
        store.delete("Secret", &text(&secret["metadata"]["name"]));
    }
    world.start_host();
    eventually(|| text(&world.condition_of("main", "Ready")["message"]).contains("held before"), true);
    assert!(world.exists("ConfigMap", "p0") && !world.holds("Serving"));
}

#[test]
fn one_deletion_in_ten_holds_a_candidate_and_takes_no_force_to_approve() {
    let kept = Vec::from_iter((0..10).map(|n| ensure(config_map(&format!("c{n}"), "$tag"))));
    let world = World::with_puppet(scripted("old", &kept, json!({})));
    populate(&world, 1);
    world.set_reconciler("main", scripted("new", &kept[1..], json!({})));
    assert_mentions(
        &world.await_reason("RolloutHeld"),
        &["would delete 1 objects", "ConfigMap c0", "`trimtab promote`"],
    );
    exits(0, &mut world.command(&["promote", "main"]));
    eventually(|| world.exists("ConfigMap", "c0"), false);
}

#[test]
fn a_candidate_is_held_if_its_finalize_is_gone_or_crashes_and_not_if_that_refuses() {
    let finalizing = |tag: &str, script: Value| {
        merged(scripted(tag, &[child()], json!({})), json!({"config": {"finalizes": true, "script": script}}))
    };
    let farewell = json!({"op": "apply", "object": config_map("farewell", "$cause")});
    let world = World::with_puppet(finalizing("old", json!({"finalize": [farewell]})));
    populate(&world, 1);
    let before = effects(&world);

    world.set_reconciler("main", scripted("new", &[child()], json!({})));
    assert_mentions(&world.await_reason("RolloutHeld"), &["has no finalize", "FinalizeDropped"]);
    assert_mentions(&exits(1, &mut world.command(&["promote", "main"])), &["--force"]);
    world
        .set_reconciler("main", finalizing("new", json!({"finalize": [farewell, {"op": "panic", "message": "late"}]})));
    assert_mentions(&world.await_reason("RolloutHeld"), &["its finalize crashes", "GuestTrapped"]);
    assert_eq!(effects(&world), before);

    world.set_reconciler("main", finalizing("new", json!({"finalizeVerdict": "transient"})));
    eventually(|| world.value("p0"), "new");
}
