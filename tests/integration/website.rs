//! The example guest.

use crate::support::*;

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
