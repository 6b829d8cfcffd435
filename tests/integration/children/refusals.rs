//! A refusal stops only the work that depends on it, and says what to do.

use super::*;

#[test]
fn a_namespace_that_is_being_deleted_does_not_keep_the_others_from_their_copies() {
    let world = World::alone("ClusterReconciler", &[]);
    world.run_puppet(json!({}));
    let [going, staying] = ["going", "staying"].map(|name| world.new_namespace(name));
    going.apply(object("Puppet", "holder", json!({"metadata": {"finalizers": ["example.org/hold"]}})));
    let copies = |value| {
        ["going", "staying"].map(|it| ensure(merged(config_map("copy", value), json!({"metadata": {"namespace": it}}))))
    };
    converge(&world, &copies("old"));
    world.delete("Namespace", "going");
    // Until the server's own cache knows, it takes new objects there.
    eventually(|| going.try_apply(config_map("probe", ""), "", "test").0, 403);
    going.send("DELETE", &going.path("ConfigMap", "copy"), JSON, &Value::Null);
    converge(&world, &copies("new"));
    assert_eq!(staying.field("ConfigMap", "copy", "/data/k"), "new");
    assert_mentions(&world.await_event("parent", "NamespaceTerminating"), &["going/copy"]);
}

#[test]
fn an_api_that_is_down_holds_up_only_the_parents_that_have_children_in_it() {
    let mut world = World::alone("ClusterReconciler", &[]);
    let mut far =
        merged(crd("Far"), json!({"metadata": {"name": "fars.far.example"}, "spec": {"group": "far.example"}}));
    far["spec"]["scope"] = json!("Cluster");
    world.add_crd(&far);
    world.run_puppet(json!({"config": {"finalizes": true}}));
    world
        .play("user", &[ensure(json!({"apiVersion": "far.example/v1", "kind": "Far", "metadata": {"name": "child"}}))]);
    converge(&world, &[ensure(config_map("dropped", "")), ensure(object("ClusterRole", "remote", json!({})))]);

    world.stop_host();
    let proxy = Proxy::new(&world, |it| match it.uri.starts_with("/apis/far.example") {
        true => Fault::Refuse(503, "ServiceUnavailable"),
        false => Fault::None,
    });
    world.kubeconfig = proxy.kubeconfig.clone();
    world.start_host();
    converge(&world, &[ensure(object("ClusterRole", "remote", json!({})))]);
    eventually(|| world.exists("ConfigMap", "dropped"), false);
    assert_mentions(&world.await_event("parent", "PruneSkipped"), &["far.example/v1 Far"]);
    ["user", "parent"].iter().for_each(|name| world.delete("Puppet", name));
    eventually(|| (world.exists("Puppet", "parent"), world.exists("ClusterRole", "remote")), (false, false));

    let is_held =
        || world.events("user", "ServiceUnavailable").iter().any(|it| it.contains("far.example/v1 Far to prune"));
    eventually(is_held, true);
    proxy.set_rule(|_| Fault::None);
    eventually(|| world.exists("Puppet", "user"), false);
    assert_eq!(world.send("GET", "/apis/far.example/v1/fars/child", JSON, &Value::Null).0, 404);
}

#[test]
fn a_service_with_a_fixed_port_can_be_renamed_and_cannot_take_one_that_is_wanted() {
    let world = World::with_puppet(json!({}));
    // The server hands out the ports above 30085 first, and no other test names this one.
    let exposed = |name| {
        ensure(with_spec(service(name), json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": 30018}]})))
    };
    let names = || Vec::from_iter(world.list("Service").iter().map(|it| text(&it["metadata"]["name"])));
    converge(&world, &[exposed("old")]);
    converge(&world, &[exposed("new")]);
    eventually(names, ["new"]);

    let uid = world.uid("Service", "new");
    world.play("parent", &[exposed("greedy"), exposed("new")]);
    eventually(
        || world.events("parent", "Invalid").iter().any(|it| it.contains("greedy") && it.contains("allocated")),
        true,
    );
    assert_eq!((names(), world.uid("Service", "new")), (vec!["new".to_owned()], uid));
}

#[test]
fn a_child_that_one_run_ensures_in_two_ways_is_refused_by_name() {
    let world = World::with_puppet(json!({}));
    let results = world.play("parent", &["1", "1", "2"].map(|value| attempt(ensure(config_map("child", value)))));
    assert_eq!(results[1], json!({"k": "1"}));
    assert_mentions(&text(&results[2]["message"]), &["ConfigMap", "/child", "ensure each child once"]);
    assert_eq!(world.writes_to("configmaps").len(), 1);
}
