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
