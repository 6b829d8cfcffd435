//! No edit by hand keeps a child from what its guest says.

use super::*;

#[test]
fn an_edit_that_rules_out_the_guests_value_is_undone_and_no_other() {
    let world = World::with_puppet(json!({}));
    let variable = json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": "a", "key": "a"}}});
    let first = ["one", "two"].map(|name| json!({"name": name, "image": "init"}));
    let pod = json!({"initContainers": first, "containers": [{"name": "main", "image": "one", "env": [variable]}]});
    let children = [
        with_pod(deployment("child"), pod),
        with_spec(service("child"), json!({"ports": [{"name": "http", "port": 80}]})),
        object("Puppet", "child", json!({"spec": {"status": false, "map": {"only": false}}})),
    ];
    converge(&world, &children.map(ensure));

    succeeded(world.kubectl(&["set", "env", "deployment/child", "A=plain", "B=theirs"]));
    let variables = json!([variable, {"name": "B", "value": "theirs"}]);
    eventually(|| world.field("Deployment", "child", &format!("{POD}/containers/0/env")), variables);

    let ports = json!([{"name": "metrics", "port": 9090}, {"name": "http", "port": 8080}]);
    world.patch("Service", "child", json!({"spec": {"ports": ports}}));
    let ports =
        || Vec::from_iter([0, 1, 2].map(|at| world.field("Service", "child", &format!("/spec/ports/{at}/port"))));
    eventually(ports, [json!(9090), json!(80), Value::Null]);

    world.patch("Deployment", "child", with_pod(json!({}), json!({"initContainers": [first[1], first[0]]})));
    eventually(|| world.field("Deployment", "child", &format!("{POD}/initContainers/0/name")), "one");

    world.patch("Puppet", "child", json!({"spec": {"map": {"only": null}}}));
    eventually(|| world.field("Puppet", "child", "/spec/map"), json!({"only": false}));
}

#[test]
fn what_an_undone_edit_brought_along_does_not_outlive_the_guests_value() {
    let world = World::with_puppet(json!({}));
    converge(&world, &[ensure(with_pod(deployment("child"), json!({"serviceAccountName": "strong"})))]);
    // The server copies it to `serviceAccount`, and takes the editor for the owner of both.
    succeeded(world.kubectl(&["set", "serviceaccount", "deployment/child", "other"]));
    let account = || world.field("Deployment", "child", &format!("{POD}/serviceAccountName"));
    eventually(account, "strong");
    converge(&world, &[ensure(with_spec(deployment("child"), json!({"strategy": {"type": "Recreate"}})))]);
    assert_eq!(account(), Value::Null);

    // This gives the editor the defaults of the other strategy.
    world.patch("Deployment", "child", json!({"spec": {"strategy": null}}));
    eventually(|| world.field("Deployment", "child", "/spec/strategy"), json!({"type": "Recreate"}));
}

#[test]
fn a_child_that_is_replaced_with_a_fresh_manifest_is_still_a_child() {
    let mut world = World::with_puppet(json!({}));
    let data = |data: Value| object("ConfigMap", "child", json!({"data": data}));
    converge(&world, &[ensure(data(json!({"k": "ours", "same": ""})))]);
    let uid = world.uid("ConfigMap", "child");
    let replace = |world: &World, with: Value| {
        succeeded(world.kubectl(&["replace", "-f", &world.file("fresh.json", data(with).to_string())]));
    };
    let owner =
        |world: &World| (world.value("child"), world.field("ConfigMap", "child", "/metadata/ownerReferences/0/name"));
    replace(&world, json!({"k": "theirs"}));
    eventually(|| owner(&world), (json!("ours"), json!("parent")));

    // A host that did not see it goes by a field that is still its own.
    world.rerun("parent");
    world.stop_host();
    replace(&world, json!({"k": "theirs", "same": ""}));
    world.start_host();
    eventually(|| owner(&world), (json!("ours"), json!("parent")));
    assert_eq!(world.uid("ConfigMap", "child"), uid);
}

#[test]
fn a_hot_loop_names_the_field_and_the_other_writer() {
    let world = World::with_puppet(json!({}));
    converge(&world, &[ensure(config_map("child", "ours"))]);
    let mut versions = world.watch("ConfigMap", "child");
    let fight = || {
        for _ in 0..10 {
            world.patch("ConfigMap", "child", json!({"data": {"k": "theirs"}}));
            versions.find(|child| child["data"]["k"] == "theirs").unwrap();
            versions.find(|child| child["data"]["k"] == "ours").unwrap();
        }
        world.events("parent", "HotLoop").is_empty()
    };
    within(PATIENCE, fight, false);
    let place = format!("someone keeps changing data.k of ConfigMap {}/child", world.namespace);
    assert_mentions(&world.await_event("parent", "HotLoop"), &[&place, "createOnlyFields"]);
}
