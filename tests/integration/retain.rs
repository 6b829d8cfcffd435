//! `retain` that is turned on just before the parent is deleted.

use crate::support::*;

const DATA: [&str; 2] = ["PersistentVolumeClaim", "Secret"];

fn database(retain: bool, first: &[Value]) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = ensure_with(object(DATA[0], "$name", json!({"spec": spec})), json!({"retain": retain}));
    let password = object(DATA[1], "$name", json!({"stringData": {"password": "drawn"}}));
    let password = ensure_with(password, json!({"retain": retain, "update": "Never"}));
    json!({"steps": ([first, &[claim, password, ensure(config_map("$name", ""))]].concat())})
}

/// Once the garbage collector has been by.
fn left(world: &World, name: &str) -> [bool; 2] {
    eventually(|| world.exists("Puppet", name) || world.exists("ConfigMap", name), false);
    DATA.map(|kind| world.exists(kind, name) && world.field(kind, name, "/metadata/ownerReferences").is_null())
}

#[test]
fn retain_holds_though_no_run_came_before_the_deletion_and_even_behind_an_http_request() {
    if lacks_controller_manager() {
        return;
    }
    let mut world = World::with_puppet(json!({}));
    let fetch = [attempt(json!({"op": "http", "method": "GET", "url": "http://127.0.0.1:1/"}))];
    let cases = [("late", &[][..], true), ("never", &[], false), ("hidden", &fetch, true), ("unedited", &fetch, false)];
    cases.iter().for_each(|(name, first, _)| drop(world.play_spec(name, database(false, first))));
    world.kill_host();
    for (name, first, retain) in cases {
        world.set_puppet(name, database(retain, first));
        world.delete("Puppet", name);
    }
    world.start_host();
    cases.iter().for_each(|(name, _, retain)| assert_eq!(left(&world, name), [*retain; 2], "{name}"));
    assert_mentions(&world.await_event("hidden", "ChildReleased"), &["last edit"]);
}

#[test]
fn a_guest_that_may_not_patch_its_objects_goes_on_and_is_told() {
    let world = World::with_puppet(json!({}));
    let children = rule(&["configmaps", "persistentvolumeclaims", "secrets", "puppets/status"], &["*"]);
    world.grant(&[children, rule(&["puppets/finalizers"], &["*"]), rule(&["puppets"], &["list", "watch"])]);
    world.play_spec("parent", database(false, &[]));
    assert_mentions(&world.await_event("parent", "RetainUnprotected"), &["patch puppets"]);
    assert_eq!((world.finalizers("parent"), DATA.map(|kind| world.exists(kind, "parent"))), (0, [true; 2]));
}
