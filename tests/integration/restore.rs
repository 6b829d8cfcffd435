//! Invariant: restorable.

use std::time::Duration;

use rustix::process::Signal;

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

#[test]
fn a_running_host_notices_that_etcd_has_gone_back_in_time() {
    let world = World::serving_all(ControlPlane::start(), "Reconciler", &["--lease-time=1h"]);
    world.run_puppet(json!({}));
    world.apply(config_map("input", "backed up"));
    world.play("parent", &[step("get", "ConfigMap", "input")]);
    world.cluster.restart_after("back-up");
    // So many versions that the restored cluster does not catch up by itself.
    (0..2000).for_each(|n| drop(world.apply(config_map("other", &n.to_string()))));
    world.apply(config_map("input", "lost"));
    eventually(|| world.results("parent"), json!([{"k": "lost"}]));

    // A server that is still starting may forbid a watch, and the host would list anew for that reason.
    world.host().signal(Signal::STOP);
    world.cluster.restart_after("restore");
    world.apply(config_map("input", "restored"));
    world.host().signal(Signal::CONT);
    within(Duration::from_secs(180), || world.results("parent"), json!([{"k": "restored"}]));
    assert_mentions(&world.log(), &["gone back to an earlier version"]);
}
