//! Fields that pass between a guest and another writer.

use super::*;

fn scaled(name: &str, replicas: Option<u32>) -> Value {
    let mut child = with_spec(deployment(name), json!({"replicas": replicas, "paused": true}));
    child["spec"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
    child
}

fn autoscaler(name: &str) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    object("HorizontalPodAutoscaler", name, json!({"spec": {"scaleTargetRef": target, "maxReplicas": 10}}))
}

#[test]
fn replicas_that_a_guest_stops_setting_stay_only_under_an_autoscaler() {
    let world = World::with_puppet(json!({}));
    let names = ["by-guest", "by-user", "by-nobody"];
    let replicas = || names.map(|name| world.field("Deployment", name, "/spec/replicas"));
    converge(&world, &names.map(|name| ensure(scaled(name, Some(8)))));
    world.apply(autoscaler("by-user"));
    let unscaled = |image: &str| {
        let pod = json!({"containers": [{"name": "main", "image": image}]});
        let all =
            names.map(|name| with_pod(scaled(name, None), pod.clone())).into_iter().chain([autoscaler("by-guest")]);
        Vec::from_iter(all.map(ensure))
    };
    converge(&world, &unscaled("two"));
    eventually(replicas, [8, 8, 1]);
    converge(&world, &unscaled("three"));
    world.rerun("parent");
    assert_eq!(replicas(), [8, 8, 1]);

    // A guest that waits for its first pod does not converge without one.
    converge(
        &world,
        &[ensure(scaled("idle", Some(0))), ensure(scaled("by-guest", None)), ensure(autoscaler("by-guest"))],
    );
    world.play_spec("parent", json!({"steps": [ensure(scaled("idle", None))], "verdict": "progressing"}));
    assert_eq!(world.field("Deployment", "idle", "/spec/replicas"), 1);

    // The guest can take them back, and give them up for good.
    converge(&world, &[ensure(scaled("by-guest", Some(8)))]);
    eventually(|| world.exists("HorizontalPodAutoscaler", "by-guest"), false);
    converge(&world, &[ensure(scaled("by-guest", None))]);
    eventually(|| world.field("Deployment", "by-guest", "/spec/replicas"), 1);
}

#[test]
fn a_create_only_field_is_set_once_and_then_left_alone() {
    let world = World::with_puppet(json!({}));
    let steps = |n: u32| {
        let secret =
            object("Secret", "child", json!({"stringData": {"drawn": n.to_string(), "k": (n / 10).to_string()}}));
        let child = merged(scaled("child", Some(n)), json!({"metadata": {"labels": {"n": (n / 10).to_string()}}}));
        [(child, "/spec/replicas"), (secret, "/stringData/drawn")]
            .map(|(child, field)| ensure_with(child, json!({"createOnlyFields": [field]})))
    };
    let seen =
        || json!([world.field("Deployment", "child", "/spec/replicas"), world.field("Secret", "child", "/data")]);
    let data = |k: &str| json!({"drawn": base64("2"), "k": base64(k)});
    converge(&world, &steps(2));
    converge(&world, &steps(3));
    assert_eq!((seen(), world.writes_to("deployments").len()), (json!([2, data("0")]), 1));
    converge(&world, &steps(10));
    assert_eq!(seen(), json!([2, data("1")]));
    world.patch("Deployment", "child/scale", json!({"spec": {"replicas": 5}}));
    converge(&world, &steps(20));
    assert_eq!(seen(), json!([5, data("2")]));

    let no_longer_given = object("Secret", "child", json!({}));
    converge(&world, &[ensure_with(no_longer_given, json!({"createOnlyFields": ["/stringData/drawn"]}))]);
    assert_eq!(world.field("Secret", "child", "/data"), json!({"drawn": base64("2")}));

    let misspelt = ensure_with(service("child"), json!({"createOnlyFields": ["spec.ports"]}));
    assert_mentions(&text(&world.play("parent", &[attempt(misspelt)])[0]["message"]), &["spec.ports", "JSON pointer"]);
}

#[test]
fn what_a_guest_has_set_in_an_adopted_child_goes_when_it_stops() {
    let world = World::with_puppet(json!({"adopt": {"policy": "Orphans"}}));
    let data = |data: Value| object("ConfigMap", "child", json!({"data": data}));
    let strong = with_pod(deployment("child"), json!({"serviceAccountName": "strong"}));
    let untracked = merged(data(json!({"a": "", "theirs": ""})), json!({"metadata": {"name": "untracked"}}));
    for theirs in [data(json!({"a": "", "b": "", "theirs": ""})), strong.clone(), untracked] {
        succeeded(world.kubectl(&["apply", "-f", &world.file("theirs.json", theirs.to_string())]));
    }
    world.patch("ConfigMap", "untracked", json!({"metadata": {"managedFields": [{}]}}));
    converge(&world, &[data(json!({"a": "", "b": ""})), strong, config_map("untracked", "1")].map(ensure));
    let results =
        converge(&world, &[data(json!({"a": ""})), deployment("child"), config_map("untracked", "2")].map(ensure));
    assert_eq!(
        [&results[0], &results[2]],
        [&json!({"a": "", "theirs": ""}), &json!({"a": "", "k": "2", "theirs": ""})]
    );
    assert_eq!(world.field("Deployment", "child", &format!("{POD}/serviceAccountName")), Value::Null);
}

#[test]
fn an_aggregated_role_settles() {
    if lacks_controller_manager() {
        return;
    }
    let world = World::alone("ClusterReconciler", &[]);
    world.run_puppet(json!({}));
    let selector = json!({"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}});
    let role =
        object("ClusterRole", "child", json!({"aggregationRule": {"clusterRoleSelectors": [selector]}, "rules": []}));
    converge(&world, &[ensure(role)]);
    eventually(|| world.field("ClusterRole", "child", "/rules/0").is_object(), true);
    world.rerun("parent");
    assert_eq!(world.writes_to("clusterroles"), ["patch clusterroles child 201"]);
}
