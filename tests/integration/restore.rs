//! Invariant 11.

use crate::support::*;

#[test]
fn restored_objects_regain_their_children_and_none_is_remade() {
    let mut world = World::with_puppet(json!({}));
    let steps = |data: Value| {
        [
            ensure(object("ConfigMap", "applied", json!({"data": data}))),
            ensure_with(config_map("once", "first"), json!({"update": "Never"})),
            ensure_with(object("Secret", "recreated", json!({"immutable": true})), json!({"update": "Recreate"})),
            ensure(deployment("deployed")),
            step("keep", "ConfigMap", "kept"),
            step("children", "ConfigMap", ""),
        ]
    };
    let before = steps(json!({"k": "v", "dropped-later": ""}));
    world.play("parent", &[&before[..], &[ensure(config_map("kept", ""))]].concat());
    let results = world.play("parent", &before);
    world.stop_host();

    let children = [
        ("ConfigMap", "applied"),
        ("ConfigMap", "once"),
        ("ConfigMap", "kept"),
        ("Secret", "recreated"),
        ("Deployment", "deployed"),
    ];
    let everything = [&children[..], &[("Puppet", "parent"), ("Reconciler", "main")]].concat();
    let lost = json!({"status": null, "metadata": {"uid": null, "resourceVersion": null, "ownerReferences": null, "managedFields": null}});
    let backup: Vec<_> = everything.iter().map(|(kind, name)| merged(world.get(kind, name), lost.clone())).collect();
    everything.iter().for_each(|(kind, name)| world.delete(kind, name));
    let restored: Vec<_> = backup.into_iter().map(|object| world.create(object, "restorer")).collect();
    world.start_host();

    eventually(|| world.results("parent"), results);
    for ((kind, name), restored) in children.iter().zip(restored) {
        let metadata = world.field(kind, name, "/metadata");
        assert_eq!(metadata["uid"], restored["metadata"]["uid"], "{name} was remade");
        assert_eq!(metadata["ownerReferences"][0]["uid"], world.uid("Puppet", "parent"), "{name}");
    }

    // They are children in full: fields can be dropped from them, and they can be pruned.
    assert_eq!(world.play("parent", &steps(json!({"k": "v"})))[0], json!({"k": "v"}));
    world.play("parent", &[]);
    eventually(|| children.iter().any(|(kind, name)| world.exists(kind, name)), false);
}
