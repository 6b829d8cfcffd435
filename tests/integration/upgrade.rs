//! A new replica, with an empty disk, takes the place of an old one.

use crate::support::*;

const NAMES: [&str; 6] = ["main", "b", "c", "d", "e", "f"];

/// Each Reconciler makes a child of its own for every Puppet.
fn from_registry(registry: &Registry, listens: bool) -> World {
    let (world, image) =
        (registry.world(if listens { &[LISTEN] } else { &[] }), registry.push("guest:1", &guest("puppet")));
    pull_secret(&world, &registry.address, PASSWORD);
    let spec = |name| {
        let script = json!({"steps": [ensure(config_map(&format!("$name-{name}"), ""))], "status": false});
        merged(from_image(&image, json!({"pullSecret": {"name": "pull"}})), json!({"config": {"script": script}}))
    };
    world.set_up_puppet(spec("main"));
    NAMES[1..].iter().for_each(|name| world.set_reconciler(name, spec(name)));
    assert_all_serve(&world, "first");
    eventually(|| NAMES.map(|name| world.condition_of(name, "Serving")["status"] == "True"), [true; 6]);
    world
}

#[track_caller]
fn assert_all_serve(world: &World, parent: &str) {
    world.set_puppet(parent, json!({}));
    eventually(|| NAMES.map(|name| world.exists("ConfigMap", &format!("{parent}-{name}"))), [true; 6]);
}

fn new_replica(old: &World, name: &str) -> World {
    let mut new = old.for_replica(name);
    new.arguments.retain(|it| it != LISTEN);
    new.arguments.push(LISTEN.into());
    new.start_host();
    new
}

#[test]
fn with_the_password_expired_or_the_registry_down_each_new_replica_serves_all_that_the_last_did() {
    let Some(mut registry) = Registry::private() else { return };
    let mut old = from_registry(&registry, true);
    pull_secret(&old, &registry.address, "expired");
    for name in ["second", "third"] {
        let new = new_replica(&old, name);
        eventually(|| new.fetch("/readyz").0, 200);
        old.stop_host();
        assert_all_serve(&new, name);
        old = new;
        registry.stop();
    }
}

#[test]
fn a_replica_that_cannot_get_a_module_takes_nothing_and_is_not_ready_until_it_can() {
    let Some(mut registry) = Registry::private() else { return };
    let old = from_registry(&registry, false);
    registry.stop();
    let new = new_replica(&old, "new");
    eventually(|| new.has_joined(), true);
    assert_mentions(&new.fetch("/readyz").1, &["cannot be fetched"]);
    assert_all_serve(&old, "meanwhile");
    assert!(!new.log().contains("holding its Lease"));
    registry.start();
    eventually(|| new.fetch("/readyz").0, 200);
}

#[test]
fn a_reconciler_that_the_new_replica_refuses_stays_with_the_old_and_does_not_block_it() {
    let old = World::new(&[LISTEN]);
    old.run_puppet(json!({}));
    NAMES[1..].iter().for_each(|name| old.set_reconciler(name, json!({})));
    old.set_reconciler("broken", json!({"module": {"configMap": {"name": "missing"}}}));
    eventually(|| NAMES.map(|name| old.condition_of(name, "Serving")["status"] == "True"), [true; 6]);
    let mut new = old.for_replica("new");
    new.arguments.push("--max-module-size=1Ki".into());
    new.start_host();
    eventually(|| new.fetch("/readyz").0, 200);
    old.play("parent", &[]);
    assert!(NAMES.iter().all(|name| old.holder(name) == old.replica_name));
}

#[test]
fn a_replica_that_lacks_an_interpreter_is_not_ready() {
    let old = World::new(&[LISTEN]);
    link_into(&old.cache_dir(), interpreters());
    old.set_up_puppet(json!({"module": {"configMap": {"name": "script", "key": "app.js"}}}));
    old.apply(object("ConfigMap", "script", json!({"data": {"app.js": "export function reconcile() {}"}})));
    eventually(|| old.holds("Serving"), true);
    let mut new = old.for_replica("new");
    new.shell_setup = "export TRIMTAB_INTERPRETERS=/nonexistent";
    new.start_host();
    eventually(|| new.fetch("/readyz").1.contains("cannot be fetched or compiled"), true);
}

#[test]
fn a_status_that_no_replica_stands_behind_does_not_keep_one_from_being_ready() {
    let mut narrow = World::alone("Reconciler", &[LISTEN]);
    narrow.run_puppet(json!({}));
    eventually(|| narrow.holds("Serving"), true);
    let mut wide = narrow.for_replica("wide");
    narrow.kill_host();
    narrow.arguments.push("--watch-namespace=default".into());
    narrow.start_host();
    eventually(|| narrow.fetch("/readyz").0, 200);
    wide.start_host();
    eventually(|| wide.fetch("/readyz").0, 200);
    wide.play("parent", &[]);
}

#[test]
fn a_module_goes_only_to_a_replica_and_only_sealed() {
    let Some(registry) = Registry::private() else { return };
    let world = from_registry(&registry, true);
    let ask = |identity: &str| {
        let (url, file) = (
            format!("http://{}/modules/{}/{identity}", world.address(), digest(&guest("puppet"))),
            world.file("answer", ""),
        );
        (curl(&url, &["--output", &file]).0, std::fs::read(file).unwrap())
    };
    assert_eq!(ask(&format!("{}_0000000000000000", world.replica_name)).0, 404);
    let (code, sealed) = ask(&text(&world.own_lease()["spec"]["holderIdentity"]));
    assert!(code == 200 && sealed.len() > guest("puppet").len() && !sealed.windows(7).any(|it| it == b"trimtab"));
}
