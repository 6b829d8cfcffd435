//! The Rust SDK, through guests that are written on it.

use crate::support::*;

fn touring() -> World {
    let world = World::new(&[]);
    let config = world.file("config.yaml", "greeting: hello");
    world.install_as_main("tour", &["--controller", "tour", "--config", &config]);
    world
}

#[test]
fn a_website_gets_its_three_children_and_a_status_but_no_finalizer() {
    let world = World::new(&[]);
    world.install_as_main("website", &[]);
    for (generation, spec) in
        [(1, json!({"html": "one"})), (2, json!({"html": "two", "replicas": 0, "image": "other"}))]
    {
        let site = world.apply(object("Website", "site", json!({"spec": spec})));
        eventually(|| world.field("Website", "site", "/status/observedGeneration"), generation);
        assert_eq!(world.field("ConfigMap", "site", "/data/index.html"), site["spec"]["html"]);
        let deployment = world.field("Deployment", "site", "/spec");
        assert_eq!(deployment["replicas"], site["spec"]["replicas"]);
        assert_eq!(deployment["template"]["spec"]["containers"][0]["image"], site["spec"]["image"]);
        assert_eq!(world.field("Service", "site", "/spec/selector"), deployment["template"]["metadata"]["labels"]);
    }
    assert_eq!(world.field("Website", "site", "/metadata/finalizers"), Value::Null);
    let (_, refusal) = world.try_apply(object("Website", "a.b", json!({"spec": {"html": ""}})), "", "test");
    assert_mentions(&text(&refusal["message"]), &["must suit a Service"]);
}

#[test]
fn every_call_of_the_sdk_works_with_the_rights_that_it_asks_for() {
    let world = touring();
    world.set_puppet("my.puppet", json!({}));
    let seen = json!({
        "conflict": 409, "warnings": ["unknown field \"misspelt\""], "labelled": [{"text": "applied"}], "byField": 1,
        "hasNextPage": true, "children": 1, "wrongUid": 409, "deleted": true, "afterwards": false, "namespaced": true, "major": "1",
    });
    eventually(|| world.field("Puppet", "my.puppet", "/status/seen"), seen);
    assert_eq!(world.await_event("my.puppet", "Toured"), "all seen");
    assert_mentions(&world.log(), &["toured", "my-puppet-greeting-"]);

    // Longer than a second, so that a transition time that moved would show.
    eventually(|| world.runs("my.puppet") > 10, true);
    assert_eq!(world.writes_to("puppets/status").len(), 1);

    world.delete("Puppet", "my.puppet");
    eventually(|| world.field("ConfigMap", "farewell", "/data/text"), "Deleted");
}

#[test]
fn a_panic_arrives_with_its_message_and_place() {
    let world = touring();
    world.set_puppet("panicky", json!({"panic": "out of cheese"}));
    assert_mentions(&world.await_event("panicky", "GuestPanicked"), &["out of cheese", "tour/src/lib.rs:"]);
    world.set_puppet("misshapen", json!({"panic": 1}));
    assert_mentions(&world.await_event("misshapen", "InvalidObject"), &["expected a string"]);
}
