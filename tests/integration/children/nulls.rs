//! A null says that a field is not set, unless its schema lets it say more.

use super::*;

#[test]
fn a_null_field_is_left_out_except_in_a_free_form_value() {
    let world = World::new(&[]);
    add_appliances(&world);
    world.run_puppet(json!({}));
    let children = |image: &str| {
        let pod = json!({"containers": [{"name": "main", "image": image}]});
        let appliance = json!({"mode": null, "note": null, "tags": {"a": null}, "values": {"probe": null}});
        [
            with_spec(with_pod(deployment("child"), pod), json!({"replicas": null, "paused": true})),
            with_spec(service("child"), json!({"selector": {"track": null}})),
            object("Secret", "child", json!({"stringData": {"a": "b", "unset": null}})),
            object("Appliance", "child", json!({"metadata": {"labels": {"unset": null}}, "spec": appliance})),
        ]
        .map(ensure)
    };
    converge(&world, &children("one"));
    assert_eq!(world.field("Service", "child", "/spec/selector"), json!({"app": "test"}));
    assert_eq!(world.field("Secret", "child", "/data"), json!({"a": base64("b")}));
    assert_eq!(
        world.field("Appliance", "child", "/spec"),
        json!({"mode": "usual", "tags": {}, "values": {"probe": null}})
    );
    assert_eq!(world.field("Appliance", "child", "/metadata/labels/unset"), Value::Null);

    world.patch("Deployment", "child/scale", json!({"spec": {"replicas": 5}}));
    converge(&world, &children("two"));
    world.rerun("parent");
    assert_eq!(world.field("Deployment", "child", "/spec/replicas"), 5);
    assert_eq!(
        ["services", "secrets", "appliances"].map(|it| world
            .writes_to(it)
            .iter()
            .filter(|it| it.contains("child"))
            .count()),
        [1; 3]
    );
}

#[test]
fn a_null_that_an_earlier_release_stored_is_removed_unless_the_child_would_be_remade() {
    let mut world = World::with_puppet(json!({}));
    let labels = json!({"suspend": true, "template": {"metadata": {"labels": {"track": null}}}});
    let children =
        [with_spec(job("child", "one"), labels), with_spec(service("child"), json!({"selector": {"track": null}}))];
    converge(&world, &children.clone().map(|child| ensure_with(child, json!({"update": "Recreate"}))));
    world.stop_host();
    // That release applied the same marks, and the nulls too.
    let uids = children.map(|child| {
        let kind = text(&child["kind"]);
        let metadata = world.field(&kind, "child", "/metadata");
        let marks = Value::from_iter(["labels", "annotations", "ownerReferences"].map(|it| (it, metadata[it].clone())));
        let manager = format!("trimtab/{}", text(&metadata["labels"]["trimtab.dev/reconciler"]));
        world.delete(&kind, "child");
        accepted(world.try_apply(merged(child, json!({"metadata": marks})), "", &manager))["metadata"]["uid"].take()
    });
    assert_eq!(world.field("Service", "child", "/spec/selector/track"), "");
    world.start_host();
    world.rerun("parent");
    assert_eq!(["Job", "Service"].map(|kind| json!(world.uid(kind, "child"))), uids);
    assert_eq!(world.field("Service", "child", "/spec/selector"), json!({"app": "test"}));
    assert_eq!(world.results("parent").as_array().unwrap().len(), 2);
}
