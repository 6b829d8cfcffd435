//! Recording a run, and repeating it with no cluster.

use crate::support::*;

fn content(file: &str) -> String {
    std::fs::read_to_string(file).unwrap()
}

#[test]
fn a_run_replays_exactly_with_its_clock_and_randomness_and_a_masked_one_says_when_it_cannot() {
    let world = World::with_puppet(json!({}));
    // With a status that differs each time, it would run for ever.
    let steps =
        [json!({"op": "chance"}), ensure(config_map("child", "one")), json!({"op": "print", "message": "printed"})];
    world.set_puppet("parent", json!({"steps": steps, "status": false}));
    eventually(|| world.value("child"), "one");
    let exact = world.record("puppets/parent", &["--show-secrets"]);
    let said = exits(0, &mut replay(&[&exact]));
    assert_mentions(&said, &["INFO  puppet ran parent", "INFO  drew ", "printed", "The run converged", "as recorded"]);
    assert_eq!(exits(0, &mut replay(&[&exact])), said);
    assert_eq!(
        std::os::unix::fs::PermissionsExt::mode(&std::fs::metadata(&exact).unwrap().permissions()) & 0o777,
        0o600
    );

    let masked = world.record("Puppet/parent", &[]);
    assert_mentions(
        &exits(1, &mut replay(&[&masked])),
        &["The runs part after 1 calls", "is masked", "--show-secrets"],
    );
}

#[test]
fn secrets_and_credentials_are_masked_wherever_they_have_got_to_and_a_guest_that_passes_them_on_still_replays() {
    let (world, web) = (World::with_puppet(json!({})), Web::start(Speaks::Http1));
    world.patch(
        "Namespace",
        &world.namespace,
        json!({"metadata": {"annotations": {"trimtab.dev/egress": "127.0.0.1:*"}}}),
    );
    world.apply(object("Secret", "login", json!({"stringData": {"password": "open-sesame"}})));
    let url = format!("http://127.0.0.1:{}/?api_key=in-the-query", web.port);
    let fetch =
        json!({"op": "http", "method": "GET", "url": url, "headers": [["Authorization", "Bearer in-a-header"]]});
    let event = json!({"op": "event", "reason": "Told", "options": {"fieldPath": base64("open-sesame")}});
    world.play("parent", &[step("get", "Secret", "login"), fetch, event]);
    let secrets = [&base64("open-sesame"), "in-a-header", "in-the-query"];
    let (masked, exact) = (world.record("puppet/parent", &[]), world.record("puppet/parent", &["--show-secrets"]));
    assert_eq!(secrets.map(|secret| [&masked, &exact].map(|file| content(file).contains(secret))), [[false, true]; 3]);
    let sent = web.paths().len();
    exits(0, &mut replay(&[&masked, &exact]));
    assert_eq!(web.paths().len(), sent);
}

#[test]
fn a_failed_run_is_kept_for_those_who_may_act_as_the_guest_and_replays_with_a_backtrace() {
    let world = World::with_puppet(json!({}));
    world.apply(config_map("large", &noise(900_000)));
    let read = merged(step("get", "ConfigMap", "large"), json!({"pick": "/kind"}));
    world.set_puppet("parent", json!({"steps": [read, {"op": "panic", "message": "a rare bug"}]}));
    world.await_event("parent", "GuestTrapped");
    world.play("parent", &[]);

    let reading_logs = [rule(&["reconcilers"], &["get", "list", "patch"])];
    let record = |kubeconfig: &str, name: &str| {
        outcome(world.command(&["record", &format!("puppet/{name}"), "--failed"]).env("KUBECONFIG", kubeconfig))
    };
    let reader = world.kubeconfig_of("reader", &reading_logs);
    exits(0, world.command(&["logs", "main"]).env("KUBECONFIG", &reader));
    assert_mentions(&record(&reader, "parent").1, &["serviceaccounts/token", "forbidden"]);
    // Nor does the host take another token.
    let wanted = json!({"run": {"namespace": "", "name": "parent", "failed": true, "showSecrets": true}});
    for (key, account) in [("a", "reader"), ("b", "guest")] {
        let order = json!({"key": key, "wanted": wanted, "token": succeeded(world.kubectl(&["create", "token", account])).trim()});
        world.patch(
            "Reconciler",
            "main",
            json!({"metadata": {"annotations": {"trimtab.dev/order": order.to_string()}}}),
        );
        eventually(|| world.field("Reconciler", "main", "/status/parcel/order"), key);
        assert_mentions(
            &text(&world.field("Reconciler", "main", "/status/parcel/refusal")),
            &["made for this request"],
        );
    }

    let owner =
        world.kubeconfig_of("owner", &[&reading_logs[..], &[rule(&["serviceaccounts/token"], &["create"])]].concat());
    assert_mentions(&record(&owner, "other").1, &["no failed run", "/parent]"]);
    assert_mentions(&record(&owner, "parent").1, &["crashed", "Saved to puppet-parent.json"]);
    assert_mentions(&record(&owner, "parent").1, &["exists"]);
    let said = exits(0, &mut replay(&[world.folder.path().join("puppet-parent.json").to_str().unwrap()]));
    assert_mentions(&said, &["The run crashed. GuestTrapped", "a rare bug", "    at 0x", "as recorded"]);

    (0..12).for_each(|n| drop(world.play_spec(&format!("p{n}"), json!({"verdict": "terminal"}))));
    eventually(|| record(&owner, "other").1.matches("/p").count(), 10);
    assert_mentions(&exits(1, &mut world.command(&["record", "puppet/absent"])), &["does not run for"]);
    assert_mentions(&exits(1, &mut world.command(&["record", "pod/parent"])), &["no such Reconciler"]);
}

#[test]
fn another_module_shows_where_it_parts_and_can_become_the_recording_and_a_damaged_file_is_named() {
    let world = World::new(&[]);
    world.install_as_main("website", &[]);
    world.apply(object("Website", "hello", json!({"spec": {"html": "<h1>Hello</h1>"}})));
    world.assert_replays_exactly("website/hello", &[]);
    let (file, banner) = (world.record("websites.example.trimtab.dev/hello", &[]), guest_path("website-banner"));
    let whole = content(&file);
    assert_mentions(&exits(1, &mut replay(&[&file, "--module", &banner])), &["part after 0 calls", "\n+", "<header>"]);
    exits(0, &mut replay(&[&file, "--module", &banner, "--update"]));
    exits(0, &mut replay(&[&file, "--module", &banner]));
    exits(1, &mut replay(&[&file, "--module", &guest_path("website")]));
    assert_mentions(&exits(2, &mut replay(&[&file])), &["holds no module"]);

    for (damaged, mention) in [
        (whole[..whole.len() / 2].to_owned(), "damaged or cut short"),
        (whole.replace("\"trimtabRecording\": 1", "\"trimtabRecording\": 3"), "of format 3"),
        (whole.replace("\"module\": \"H4sI", "\"module\": \"H4sIAAAA"), "module is damaged"),
        ("{}".into(), "not a recording"),
        (String::new(), "damaged"),
    ] {
        assert_mentions(&exits(2, &mut replay(&[&world.file("damaged.json", damaged)])), &["damaged.json", mention]);
    }
}

/// The `ansible` and `lifecycle` guests are replayed in tests of their own.
#[test]
fn a_run_of_each_olm_guest_replays_exactly() {
    let tenant = Tenant::for_operators();
    let _served = tenant.serve(&package(&[inline_bundle(&[operator("a", 1)], &[])]));
    tenant.subscribe("a", json!({}));
    tenant.bring_up(&["a.v1"]);
    for guest in ["catalog", "subscription", "operatorgroup", "unpacker", "installplan", "csv"] {
        let kind = text(&tenant.host.field("ClusterReconciler", guest, "/spec/for/kind"));
        let object = format!("{kind}/{}", text(&tenant.list(&kind)[0]["metadata"]["name"]));
        tenant.host.assert_replays_exactly(&object, &["-n", &tenant.namespace, "--reconciler", guest]);
    }
}
