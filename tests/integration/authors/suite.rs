//! The one conformance suite, for the guest in `tests/guests/tour` in any language. It uses every import.

use super::*;

/// `access` has the flags for the module's registry. `place` is in the trace of a crash.
pub fn conform(world: &World, module: &str, access: &[String], place: &str) {
    let installing = |greeting: &str| {
        let (mut command, config) =
            (world.install(module), world.file("config.yaml", format!("greeting: '{greeting}'")));
        command.args(["--yes", "--name=main", "--controller=tour", "--config", &config]).args(access);
        command
    };
    assert_mentions(&exits(1, &mut installing("")), &["greeting must not be empty"]);
    assert_mentions(&exits(0, &mut installing("héllo")), &["Reconciler main created"]);
    world.await_ready();
    let rules = world.field("Role", "main", "/rules");
    assert!(rules.as_array().unwrap().iter().any(|rule| rule["resourceNames"] == json!(["scratch"])), "{rules}");

    let web = Web::start(Speaks::Http1);
    world.patch(
        "Namespace",
        &world.namespace,
        json!({"metadata": {"annotations": {"trimtab.dev/egress": "127.0.0.1:*"}}}),
    );
    world.set_puppet("my.puppet", json!({"url": format!("http://127.0.0.1:{}/tour", web.port)}));
    eventually(|| world.field("Puppet", "my.puppet", "/status/seen").is_null(), false);
    let seen = world.field("Puppet", "my.puppet", "/status/seen");
    let expected = json!({
        "conflict": 409, "warnings": ["unknown field \"misspelt\""], "labelled": [{"text": "applied"}], "byField": 1,
        "hasNextPage": true, "children": 1, "elsewhere": 403, "asAnother": 403, "wrongUid": 409, "deleted": true,
        "afterwards": false, "namespaced": true, "major": "1", "http": [200, "HTTP/1.1 POST /tour yes grüße"],
    });
    assert_eq!(seen, expected);
    let child = format!("my-puppet-greeting-{}", &digest(b"my.puppet-greeting")[7..15]);
    assert_eq!(world.field("ConfigMap", &child, "/data/text"), "héllo");
    assert_eq!(world.await_event("my.puppet", "Toured"), "all seen");
    let ready = condition(&world.field("Puppet", "my.puppet", "/status"), "Ready");
    assert_eq!(
        json!([ready["status"], ready["reason"], ready["message"], ready["observedGeneration"]]),
        json!(["True", "Toured", "all seen", 1])
    );

    // Longer than a second, so that a transition time that moved would show.
    eventually(|| world.runs("my.puppet") > 10, true);
    assert_eq!(world.writes_to("puppets/status").len(), 1);
    let log = world.log();
    assert_mentions(&log, &["toured", "my-puppet-greeting-"]);
    let drawn = std::collections::BTreeSet::from_iter(log.split("drew ").skip(1).map(|rest| rest.split(';').next()));
    assert!(drawn.len() > 5, "each run has randomness of its own: {drawn:?}");
    let recording = world.record("puppet/my.puppet", &["--show-secrets"]);
    assert_mentions(&exits(0, replay(&[&recording]).args(access)), &["as recorded"]);

    world.set_puppet("panicky", json!({"panic": "out of cheese"}));
    assert_mentions(&world.await_event("panicky", "GuestPanicked"), &["out of cheese", place]);
    world.set_puppet("failing", json!({"fail": "not today"}));
    assert_eq!(world.await_event("failing", "Refused"), "not today");
    world.delete("Puppet", "my.puppet");
    eventually(|| world.field("ConfigMap", "farewell", "/data/text"), "Deleted");
}

/// The options of `ensure` that the released guest does not use.
pub fn conform_in_updates(world: &World) {
    let child_after = |text: &str, label: &str| {
        let status = json!({"status": {"seen": {"already": true}}});
        world.set_puppet("sealer", json!({"fail": "not yet"}));
        world.patch("Puppet", "sealer/status", status);
        let generation =
            world.set_puppet("sealer", json!({"sealed": text, "label": label}))["metadata"]["generation"].take();
        eventually(|| world.field("Puppet", "sealer", "/status/conditions/0/observedGeneration"), generation);
        ["/data/text", "/metadata/labels/first"].map(|field| world.field("ConfigMap", "sealed", field))
    };
    assert_eq!(child_after("one", "a"), ["one", "a"]);
    assert_eq!(child_after("one", "b"), ["one", "a"]);
    assert_eq!(child_after("two", "c"), ["two", "c"]);
}

/// What differs between the languages ends at the sandbox, so these need no cluster.
pub fn conform_in_webhooks(module: &Path) {
    let mut test = trimtab();
    test.arg("test").arg(repository().join("tests/guests/tour/webhooks.yaml")).arg("--module").arg(module);
    assert_mentions(&exits(0, &mut test), &["6 passed, 0 failed"]);
}

#[test]
fn a_guest_in_rust_conforms() {
    let world = World::new(&[]);
    conform(&world, &guest_path("tour"), &[], "tour/src/lib.rs:");
    conform_in_updates(&world);
    conform_in_webhooks(guest_path("tour").as_ref());
    world.set_puppet("misshapen", json!({"panic": 1}));
    assert_mentions(&world.await_event("misshapen", "InvalidObject"), &["expected a string"]);
}
