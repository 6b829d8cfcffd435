//! Tenants that share one host.

use crate::support::*;

/// Invariant: containment.
#[test]
fn sleepers_cannot_take_every_instance() {
    let [good, bad] = World::sharing_a_host(&["--max-instances", "12"]);
    good.run_puppet(json!({}));
    bad.run_puppet(json!({"limits": {"timeout": "5m"}}));
    (0..16).for_each(|n| {
        drop(bad.set_puppet(&format!("sleeper-{n}"), json!({"steps": [{"op": "sleep", "amount": 3_600_000}]})))
    });
    eventually(|| good.log().matches("puppet ran sleeper").count(), 11);
    assert_eq!(good.play("parent", &[]), json!([]));
}

#[test]
fn each_of_the_hosts_budgets_is_named_when_it_is_exceeded() {
    let flags = "--max-children 3 --max-transfer 1Mi --max-cached 2Mi --max-watches 6 --max-namespace-memory 16Mi --max-reconcilers 1";
    let world = World::new(&flags.split(' ').collect::<Vec<_>>());
    world.run_puppet(json!({}));
    for n in 0..4 {
        world.apply(object("Secret", &format!("bulk-{n}"), json!({"stringData": {"k": "x".repeat(500 << 10)}})));
    }
    let repeat = |times: u32, step| json!({"op": "repeat", "times": times, "step": step});
    let by_field = with_options(step("list", "Service", ""), json!({"fieldSelector": "metadata.name=s$n"}));
    let cases = [
        ("children", repeat(4, ensure(config_map("child-$n", ""))), "BudgetExceeded", "--max-children"),
        (
            "transfer",
            repeat(2, with_options(step("get", "Secret", "bulk-0"), json!({"live": true}))),
            "BudgetExceeded",
            "--max-transfer",
        ),
        ("cache", step("list", "Secret", ""), "BudgetExceeded", "--max-cached"),
        ("memory", json!({"op": "allocate", "amount": 32}), "BudgetExceeded", "--max-namespace-memory"),
        ("watches", repeat(6, by_field), "ReadNotTracked", "--max-watches"),
    ];
    for (name, step, reason, flag) in cases {
        world.set_puppet(name, json!({"steps": [step]}));
        assert_mentions(&world.await_event(name, reason), &[flag]);
    }
    assert!(world.exists("ConfigMap", "child-2") && !world.exists("ConfigMap", "child-3"));

    world.set_reconciler("second", json!({"config": {"script": {"status": false}}}));
    eventually(|| text(&world.condition_of("second", "Ready")["message"]).contains("--max-reconcilers"), true);
    world.delete("Reconciler", "main");
    eventually(|| world.condition_of("second", "Ready")["reason"].take(), "Running");
}

#[test]
fn a_namespaces_writes_are_paced() {
    let world = World::new(&["--max-write-rate", "10"]);
    world.run_puppet(json!({}));
    let writes = json!({"op": "repeat", "times": 30, "step": {"op": "apply", "object": config_map("x", "$n")}});
    let results = world.play("parent", &[json!({"op": "clock"}), writes, json!({"op": "clock"})]);
    let [start, end] = [0, 2].map(|at| text(&results[at]).parse::<u128>().unwrap());
    assert!(end - start >= 1_900_000_000, "ten may go at once, and the other twenty at ten a second");
}

#[test]
fn the_breaker_slows_an_object_that_rewrites_itself_or_fights() {
    let world = World::with_puppet(json!({}));
    world.set_puppet(
        "restless",
        json!({"steps": [merged(step("count", "ConfigMap", "counter"), json!({"until": 1_000_000}))]}),
    );
    assert_mentions(&world.await_event("restless", "HotLoop"), &["slowed", "timestamp"]);
    let writes = world.writes_to("configmaps").len();
    eventually(|| failing(&world, "restless").starts_with("HotLoop"), true);
    assert!(world.writes_to("configmaps").len() < writes + 10);
    world.play("restless", &[]);
    eventually(|| failing(&world, "restless"), "");

    // Two Reconcilers that each insist on their own value.
    let insist = |value| json!({"steps": [step("get", "ConfigMap", "contested"), {"op": "apply", "object": config_map("contested", value), "options": {"force": true}}], "status": false});
    world.set_puppet("fighter", insist("ours"));
    world.set_reconciler("rival", json!({"for": {"labelSelector": {"matchLabels": {"side": "rival"}}}}));
    world.set_reconciler(
        "main",
        json!({"for": {"labelSelector": {"matchExpressions": [{"key": "side", "operator": "DoesNotExist"}]}}}),
    );
    world.await_ready();
    world.apply(object(
        "Puppet",
        "opponent",
        json!({"metadata": {"labels": {"side": "rival"}}, "spec": insist("theirs")}),
    ));
    eventually(|| ["fighter", "opponent"].iter().any(|name| !world.events(name, "HotLoop").is_empty()), true);
}

/// Invariant: least privilege.
#[test]
fn a_name_cannot_change_a_requests_path() {
    let world = World::with_puppet(json!({}));
    world.apply(object("Secret", "s", json!({})));
    let names = ["..", "../secrets/s", "..%2Fsecrets%2Fs", "x/status", "%2e%2e"];
    let steps = names.iter().flat_map(|name| {
        let in_version = merged(step("get", "Secret", "s"), json!({"apiVersion": format!("v1/{name}")}));
        let in_subresource = with_options(step("get", "ConfigMap", "module"), json!({"subresource": name}));
        [
            step("get", "ConfigMap", name),
            step("delete", "ConfigMap", name),
            ensure(config_map(name, "")),
            in_version,
            in_subresource,
        ]
    });
    let results = world.play("parent", &steps.map(attempt).collect::<Vec<_>>());
    let reasons = ["InvalidName", "InvalidName", "InvalidName", "InvalidName", "BadRequest"];
    for (result, reason) in results.as_array().unwrap().iter().zip(reasons.into_iter().cycle()) {
        assert_eq!(result["error"], reason, "{result}");
    }
    let queries = ["module?watch=1", "module#", "module,metadata.name=module"];
    let reads = queries
        .iter()
        .flat_map(|name| [false, true].map(|live| with_options(step("get", "ConfigMap", name), json!({"live": live}))));
    assert_eq!(world.play("reader", &reads.collect::<Vec<_>>()), json!(vec!["absent"; 6]));
    assert!(!world.requests().iter().any(|it| it.resource == "secrets" || it.verb == "delete"));
}

/// Invariant: least privilege.
#[test]
fn one_accounts_cache_is_closed_to_another_and_to_itself_once_its_rights_are_revoked() {
    let world = World::with_puppet(json!({}));
    world.apply(object("Secret", "s", json!({"stringData": {"k": "v"}})));
    let steps = [
        attempt(step("get", "Secret", "s")),
        attempt(json!({"op": "apply", "object": object("Secret", "w", json!({}))})),
    ];
    assert_eq!(world.play("parent", &steps), json!([{"k": base64("v")}, {}]));

    world.apply(object("ServiceAccount", "weak", json!({})));
    world.apply(object("Role", "weak", json!({"rules": least_rules()})));
    succeeded(world.kubectl(&[
        "create",
        "rolebinding",
        "weak",
        "--role=weak",
        &format!("--serviceaccount={}:weak", world.namespace),
    ]));
    world.set_reconciler("weak", json!({"serviceAccountName": "weak", "config": {"script": {"steps": [step("get", "Secret", "s")], "status": false}}}));
    assert_mentions(&world.await_event("parent", "Forbidden"), &[":weak\" cannot get"]);

    world.grant(&least_rules());
    world.rerun("parent");
    assert_eq!(world.results("parent")[1]["error"], "Forbidden", "writes stop at once");
    // The stated bound is 45 s from now, and the deadline is twice that.
    eventually(|| world.results("parent")[0]["error"].clone(), "Forbidden");
}

/// Invariant: least privilege.
#[test]
fn deleting_the_service_account_stops_a_run_that_is_under_way() {
    let world = World::with_puppet(json!({"limits": {"timeout": "5m"}}));
    let steps = [
        step("get", "ConfigMap", "module"),
        // Only a refusal ends it.
        attempt(wait_for("nothing")),
        attempt(ensure(config_map("late", ""))),
        step("get", "ConfigMap", "module"),
    ];
    world.set_puppet("parent", json!({"steps": steps}));
    eventually(|| world.requests().iter().any(|it| it.name == "nothing"), true);
    world.delete("ServiceAccount", "guest");
    world.await_reason("ServiceAccountNotFound");
    eventually(|| world.events("parent", "Forbidden").iter().any(|it| it.starts_with("ServiceAccount")), true);
    assert!(!world.exists("ConfigMap", "late") && world.results("parent").is_null());
}

/// Invariant: fixed identity.
#[test]
fn an_object_chooses_neither_its_guest_nor_its_identity() {
    let world = World::with_puppet(json!({"config": {"tag": "the Reconciler's"}}));
    world.apply(object("ServiceAccount", "other", json!({})));
    let claims = json!({"serviceAccountName": "other", "controller": "other", "config": {"tag": "the object's"}, "module": {"configMap": {"name": "other"}}});
    let act_as = attempt(with_options(step("get", "ConfigMap", "x"), json!({"serviceAccountName": "other"})));
    let spec = merged(claims.clone(), json!({"steps": [ensure(config_map("child", "$tag")), act_as]}));
    world.apply(object(
        "Puppet",
        "parent",
        json!({"spec": spec, "metadata": {"annotations": {"trimtab.dev/config": claims.to_string()}}}),
    ));
    eventually(|| world.results("parent")[1]["error"].clone(), "BadRequest");
    assert_eq!(world.value("child"), "the Reconciler's");
    assert!(world.requests().iter().all(|it| it.impersonated.is_empty() || it.impersonated.ends_with(":guest")));
}

#[test]
fn guest_text_is_capped_and_escaped_in_events_status_and_logs() {
    let world = World::with_puppet(json!({}));
    let nasty = format!("a\u{1b}[2J\nFORGED line{}", "x".repeat(100_000));
    let steps = [
        json!({"op": "log", "message": nasty}),
        json!({"op": "event", "reason": "Odd\nreason", "message": nasty}),
        json!({"op": "panic", "message": nasty}),
    ];
    world.set_puppet("parent", json!({"steps": steps}));
    eventually(|| failing(&world, "parent").is_empty(), false);
    world.set_reconciler("main", json!({"config": {"refuse": nasty}}));
    let shown = [world.await_event("parent", "Oddreason"), world.await_reason("InvalidConfig")];
    for text in &shown {
        assert_mentions(text, &[r"a\u{1b}[2J\nFORGED"]);
    }
    assert!(
        shown
            .into_iter()
            .chain([failing(&world, "parent")])
            .all(|text| text.len() < 1100 && !text.contains(char::is_control))
    );
    assert!(
        world.log().lines().all(|line| line.len() < 5000 && !line.starts_with("FORGED") && !line.contains('\u{1b}'))
    );
}

#[test]
fn a_hot_loop_ends_when_nothing_asks_for_the_next_run() {
    let world = World::with_puppet(json!({}));
    let create = json!({"op": "create", "object": object("Secret", "", json!({"metadata": {"generateName": "a"}}))});
    world.play("parent", &[merged(step("get", "ConfigMap", "input"), json!({"pick": "/kind"})), create]);
    let stirred = || {
        (0..10).for_each(|_| drop(world.apply(config_map("input", &fastrand::u64(..).to_string()))));
        failing(&world, "parent").starts_with("HotLoop")
    };
    eventually(stirred, true);
    eventually(|| failing(&world, "parent"), "");
}

/// Changes the ConfigMap `input`, and waits for the run that this brings on.
fn stir(world: &World, name: &str) {
    let before = world.runs(name);
    world.apply(config_map("input", &fastrand::u64(..).to_string()));
    eventually(|| world.runs(name) > before, true);
}

#[test]
fn a_write_that_changes_nothing_is_no_hot_loop_however_often_it_is_sent() {
    let world = World::with_puppet(json!({}));
    let steps = [
        merged(step("get", "ConfigMap", "input"), json!({"pick": "/kind"})),
        json!({"op": "apply", "object": config_map("output", "the same")}),
        step("delete", "ConfigMap", "absent"),
    ];
    world.play("parent", &steps);
    while world.runs("parent") < 150 && failing(&world, "parent").is_empty() {
        world.apply(config_map("input", &fastrand::u64(..).to_string()));
    }
    stir(&world, "parent");
    assert_eq!(world.events("parent", "HotLoop"), [""; 0]);
}
