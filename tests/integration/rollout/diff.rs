use super::*;

#[test]
fn a_diff_shows_what_a_module_would_change_and_exits_as_kubectl_does() {
    let world = World::new(&[]);
    let diff = |guest: &str| world.command(&["diff", &guest_path(guest), "--name=main"]);
    world.install_as_main("website", &[]);
    world.apply(object("Website", "hello", json!({"spec": {"html": "<h1>Hello</h1>"}})));
    eventually(|| world.field("Website", "hello", "/status/observedGeneration"), 1);
    assert_eq!(exits(0, &mut diff("website")), "");

    let version = world.field("ConfigMap", "hello", "/metadata/resourceVersion");
    let shown = exits(1, &mut diff("website-banner"));
    let title = format!("+++ ConfigMap {}/hello (change)", world.namespace);
    assert_mentions(
        &shown,
        &[&title, "\n-  index.html: <h1>Hello", "\n+  index.html: <header>", "0 to create, 1 to change"],
    );
    assert!(!shown.contains('\u{1b}') && !shown.contains("trimtab.dev/hash"), "{shown}");
    assert_mentions(&exits(1, diff("website-banner").env("CLICOLOR_FORCE", "1")), &["\u{1b}[32m+"]);
    assert_eq!(world.field("ConfigMap", "hello", "/metadata/resourceVersion"), version);
    assert_mentions(&exits(2, &mut diff("puppet")), &["is for \"Website\""]);
    assert_mentions(&exits(2, &mut world.command(&["diff", "absent.wasm"])), &["cannot read"]);

    let controller = json!({"name": "c", "for": {"apiVersion": "example.trimtab.dev/v1", "kind": "Website"}, "rules": [rule(&["secrets"], &["get"]), rule(&["websites"], &["list"])]});
    let config = json!({"description": {"name": "puppet", "controllers": [controller]}, "script": {"status": false}});
    let shown = exits(1, diff("puppet").args(["--config", &world.file("config.json", config.to_string())]));
    assert_mentions(&shown, &["\n+ get on secrets (*)", "on deployments (apps)", "3 to delete"]);
    assert!(!shown.contains("named main"), "{shown}");
}

#[test]
fn a_diff_masks_secrets_names_failures_and_needs_no_reconciler() {
    let secret = |changing: &str| {
        ensure(object("Secret", "$name", json!({"stringData": {"same": "first-secret", "changing": changing}})))
    };
    let world = World::with_puppet(
        json!({"config": {"script": {"steps": [merged(secret("second-secret"), json!({"pick": "/type"}))]}}}),
    );
    world.play("p0", &[]);
    let diff = |code: i32, step: Value, flags: &[&str]| {
        let config = world.file(
            "config.json",
            merged(json!({"script": {"steps": [step]}}), declaring(&[rule(&["*"], &["*"])])).to_string(),
        );
        exits(code, world.command(&["diff", &guest_path("puppet"), "--config", &config]).args(flags))
    };
    // The guest copies the values into its status too.
    for format in ["text", "json"] {
        let shown = diff(1, secret("third-secret"), &["--name=main", "-o", format]);
        assert_mentions(&shown, &["*** (before)", "*** (after)"]);
        for value in ["first-secret", "second-secret", "third-secret"] {
            assert!(!shown.contains(value) && !shown.contains(&base64(value)), "{shown}");
        }
    }
    assert_mentions(
        &diff(2, json!({"op": "panic", "message": "a bug"}), &["--name=main"]),
        &["/p0: GuestTrapped", "fails on 1 of 1"],
    );
    assert_mentions(&diff(1, child(), &[]), &["no Reconciler puppet yet", "1 to create"]);
    assert!(!world.exists("ConfigMap", "p0"));
}

#[test]
fn a_diff_refuses_what_the_module_does_not_declare() {
    let world = World::without_host(ControlPlane::shared(), "Reconciler", &[]);
    world.set_puppet("p0", json!({}));
    world.apply(object("Secret", "private", json!({"stringData": {"k": "v"}})));
    let diff = |code: i32, rules: &[Value], step: Value| {
        let config = merged(json!({"script": {"steps": [attempt(step)]}}), declaring(rules));
        exits(
            code,
            &mut world.command(&[
                "diff",
                &guest_path("puppet"),
                "--config",
                &world.file("config.json", config.to_string()),
            ]),
        )
    };
    let (own, list) = (rule(&["puppets"], &["list"]), step("list", "Secret", ""));
    assert_mentions(&diff(2, &[], list.clone()), &["does not declare: list on puppets"]);
    let shown = diff(2, std::slice::from_ref(&own), list.clone());
    assert!(shown.contains("does not declare: list on secrets") && !shown.contains("private"), "{shown}");
    let named = [own.clone(), merged(rule(&["secrets"], &["get"]), json!({"resourceNames": ["public"]}))];
    assert_mentions(&diff(2, &named, step("get", "Secret", "private")), &["does not declare: get on secrets"]);
    assert_mentions(&diff(1, &[own, rule(&["secrets"], &["list"])], list), &["- private"]);
}

#[test]
fn a_file_previews_a_takeover_or_a_new_selector_and_a_typo_in_it_is_an_error() {
    let mut rights = declaring(&[rule(&["*"], &["*"])]);
    rights["description"]["controllers"][0]["finalizes"] = json!(true);
    let config = merged(
        rights,
        json!({"script": {"steps": [attempt(ensure(config_map("found", "ours"))), step("keep", "ConfigMap", "found"), child()]}}),
    );
    let world = World::new(&[]);
    world.apply(config_map("found", "theirs"));
    world.run_puppet(json!({"config": config}));
    world.play("p", &[]);
    let diff = |code, change: Value| {
        let spec = merged(world.field("Reconciler", "main", "/spec"), change);
        let file = world.file("reconciler.yaml", object("Reconciler", "main", json!({"spec": spec})).to_string());
        exits(code, &mut world.command(&["diff", "-f", &file]))
    };
    diff(0, json!({}));
    assert_mentions(&diff(1, json!({"adopt": {"policy": "Orphans"}})), &["found", "theirs", "ours"]);
    assert_mentions(&diff(1, json!({"for": {"labelSelector": {"matchLabels": {"a": "b"}}}})), &["1 to delete"]);
    assert_mentions(&diff(2, json!({"adpot": {"policy": "Orphans"}})), &["adpot"]);
    assert_eq!((world.value("found"), world.exists("ConfigMap", "p")), (json!("theirs"), true));
}
