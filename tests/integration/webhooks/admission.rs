//! What `mutate` and `validate` do to a request.

use super::*;

#[test]
fn a_script_defaults_warns_and_refuses_until_its_reconciler_is_removed() {
    let world = guarded_by(GUARD, &[LISTEN], json!({}));
    assert_eq!(world.set_puppet("a", json!({}))["spec"], json!({"size": 1}));
    world.set_puppet("a", json!({"size": 5}));
    let name = format!("validate.main.{}.reconciler.trimtab.dev", world.namespace);
    assert_mentions(&try_puppet(&world, "a", json!({"size": 4})), &["403", &name, "the size may not shrink"]);
    let warning = json!({"spec": {"check": "cx.warn('mind\\nthe gap')"}}).to_string();
    let patched = world.kubectl(&["patch", "puppet", "a", "--type=merge", "-p", &warning]);
    assert_eq!(String::from_utf8(patched.stderr).unwrap(), "Warning: mind\\nthe gap\n");
    eventually(|| world.field("Puppet", "a", "/status/count"), 5);
    assert_eq!(world.field("Reconciler", "main", "/status/webhooks/names"), json!(["mutate", "validate"]));

    let metrics = world.metrics();
    let count = |name, label| sample(&metrics, name, &[r#"webhook="/validate/main-"#, label]);
    // The API server asks again if its cache was behind.
    let requests = count("controller_runtime_webhook_requests_total", r#"code="200""#).unwrap();
    let refused = count("trimtab_webhook_calls_total", r#"outcome="refused""#).unwrap();
    assert!(refused >= 1.0 && requests - refused >= 3.0, "{metrics}");
    assert_eq!(count("controller_runtime_webhook_latency_seconds_count", ""), Some(requests));
    assert_eq!(count("controller_runtime_webhook_requests_in_flight", ""), Some(0.0));

    world.delete("Reconciler", "main");
    eventually(|| world.exists("Reconciler", "main"), false);
    assert_eq!([VALIDATING, "MutatingWebhookConfiguration"].map(|kind| configurations(&world, kind).len()), [0, 0]);
    eventually(|| try_puppet(&world, "a", json!({"size": 99})), "");
}

#[test]
fn deletions_are_validated_only_on_request_and_a_swap_adds_and_drops_webhooks() {
    let world = guarded_by(GUARD, &[], json!({}));
    world.set_puppet("a", json!({}));
    let delete = || refusal(world.send("DELETE", &world.path("Puppet", "a?dryRun=All"), JSON, &Value::Null));
    assert_eq!(delete(), "");
    set_script(&world, &format!("{GUARD}def validate_delete(cx, puppet):\n    raise Failure('Kept', 'it stays')"));
    eventually(|| delete().contains("it stays"), true);
    set_script(&world, GUARD.split("def mutate").next().unwrap());
    eventually(|| (delete(), world.field("Reconciler", "main", "/status/webhooks")), (String::new(), Value::Null));
    assert_eq!(configurations(&world, VALIDATING).len(), 0);
}

#[test]
fn a_webhook_reads_as_its_account_cannot_write_and_fails_closed() {
    let mut world = guarded_by(GUARD, &[], json!({}));
    world.grant(&[least_rules(), vec![rule(&["configmaps"], &["*"])]].concat());
    world.apply(config_map("quota", "three"));
    let reconciler = format!("Reconciler {}/main cannot check it", world.namespace);
    let create = "cx.create({'apiVersion': 'v1', 'kind': 'ConfigMap', 'metadata': {'name': 'made'}})";
    for (check, mentions) in [
        ("raise Failure('Seen', cx.get(kinds.CONFIG_MAP, 'quota')['data']['k'])", &["three"][..]),
        ("cx.list(kinds.SECRET)", &["guest", "cannot list"]),
        ("cx.get(kinds.CONFIG_MAP, 'quota', namespace='default')", &["namespace"]),
        (create, &["cannot call create"]),
        ("cx.http('GET', 'http://127.0.0.1:1')", &["can only get, list and discover"]),
        ("1 / 0", &[&reconciler, "ZeroDivisionError"]),
        ("time.sleep(60)", &[&reconciler, "TimeoutExceeded"]),
        ("b'x' * (200 << 20)", &[&reconciler, "MemoryLimitExceeded"]),
    ] {
        assert_mentions(&try_puppet(&world, "a", json!({"check": check})), mentions);
    }
    assert!(!world.exists("ConfigMap", "made") && !world.exists("Puppet", "a"));
    world.kill_host();
    assert_mentions(&try_puppet(&world, "a", json!({})), &["failed calling", &format!(".main.{}.", world.namespace)]);
}

#[test]
fn a_host_that_cannot_serve_webhooks_says_so_and_runs_nothing() {
    let mut world = World::new(&[]);
    set_up(&world, GUARD, json!({}));
    assert_mentions(&world.await_reason("WebhooksUnavailable"), &["--webhook-listen"]);
    assert!(!world.holds("Serving"));
    world.stop_host();
    world.arguments.push(WEBHOOKS.into());
    world.start_host();
    world.await_ready();
    assert_mentions(&try_puppet(&world, "a", json!({"size": 11})), &["the limit is 10"]);
}

#[test]
fn runs_that_hold_every_instance_delay_no_webhook_not_even_for_their_own_writes() {
    let world = guarded_by(GUARD, &["--max-instances=2"], json!({"limits": {"timeout": "5m", "cpuTime": "30s"}}));
    let run =
        "cx.patch(kinds.Kind('test.trimtab.dev/v1', 'Puppet', ''), puppet['metadata']['name'], {'spec': {'size': 2}})
while not cx.get(kinds.CONFIG_MAP, 'end', live=True): time.sleep(0.2)";
    ["a", "b"].iter().for_each(|name| drop(world.set_puppet(name, json!({"run": run}))));
    eventually(|| ["a", "b"].map(|name| world.field("Puppet", name, "/spec/size")), [2, 2]);
    assert_eq!(world.set_puppet("c", json!({}))["spec"]["size"], 1);
    assert_mentions(&try_puppet(&world, "c", json!({"size": 11})), &["the limit is 10"]);
    assert_eq!(world.runs("c"), 0, "no instance was free");
    world.release("end");
    eventually(|| world.field("Puppet", "c", "/status/count"), 1);
}

#[test]
fn a_candidate_that_would_refuse_what_exists_is_held_and_diff_shows_it() {
    let world = guarded_by(GUARD, &[], json!({}));
    world.set_puppet("small", json!({"size": 2}));
    world.set_puppet("large", json!({"size": 8}));
    let stricter = GUARD.replace("LIMIT = 10", "LIMIT = 5");
    let shown = exits(2, &mut world.command(&["diff", &world.file("app.py", &stricter), "--name=main"]));
    assert_mentions(&shown, &["large", "WouldRefuse", "the limit is 5", "1 of 2"]);
    set_script(&world, &stricter);
    assert_mentions(&world.await_reason("RolloutHeld"), &["would refuse objects that exist"]);
    let findings = world.field("Reconciler", "main", "/status/candidate/findings");
    let large = format!("{}/large", world.namespace);
    assert_eq!(json!([findings[0]["name"], findings[0]["reason"], findings[1]]), json!([large, "WouldRefuse", null]));
    assert_eq!(try_puppet(&world, "small", json!({"size": 6})), "");
    exits(0, &mut world.command(&["promote", "main", "--force"]));
    world.await_ready();
    assert_mentions(&try_puppet(&world, "new", json!({"size": 6})), &["the limit is 5"]);
}

#[test]
fn a_call_is_recorded_and_replayed_and_so_is_one_that_refused_an_object_which_never_existed() {
    let world = guarded_by(GUARD, &[], json!({}));
    world.apply(object("Secret", "login", json!({"stringData": {"password": "hunter2000"}})));
    let check = "cx.get(kinds.SECRET, 'login')";
    world.set_puppet("a", json!({"check": check}));
    for webhook in ["mutate", "validate"] {
        world.assert_replays_exactly("puppet/a", &["--webhook", webhook]);
    }
    assert_mentions(&try_puppet(&world, "b", json!({"check": format!("{check}; assert LIMIT > 10")})), &["Assertion"]);
    let file = world.record("puppet/b", &["--webhook=validate", "--failed"]);
    assert!(!std::fs::read_to_string(&file).unwrap().contains(&base64("hunter2000")));
    assert_mentions(&exits(0, &mut replay(&[&file])), &["AssertionError", "as recorded"]);
    exits(1, &mut replay(&[&file, "--module", &world.file("app.py", GUARD.replace("LIMIT = 10", "LIMIT = 11"))]));
}
