//! A default that came from the old content goes with it.

use super::*;

#[test]
fn a_default_follows_the_content_that_it_came_from() {
    let world = World::with_puppet(json!({}));
    let policy = |spec| with_spec(object("NetworkPolicy", "child", json!({"spec": {"podSelector": {}}})), spec);
    let tagged = |tag: &str| json!({"containers": [{"name": "main", "image": format!("app:{tag}")}]});
    let strong = with_pod(with_pod(deployment("child"), tagged("latest")), json!({"serviceAccountName": "strong"}));
    converge(&world, &[strong, policy(json!({})), stateful_set("child")].map(ensure));
    let (uid, generation) =
        (world.uid("Deployment", "child"), world.field("Deployment", "child", "/metadata/generation"));

    let changed = [
        with_spec(with_pod(deployment("child"), tagged("1")), json!({"strategy": {"type": "Recreate"}})),
        policy(json!({"egress": [{}]})),
        with_spec(stateful_set("child"), json!({"updateStrategy": {"type": "OnDelete"}})),
    ];
    converge(&world, &changed.map(ensure));
    let pod = world.field("Deployment", "child", POD);
    assert_eq!(
        json!([pod["serviceAccountName"], pod["containers"][0]["imagePullPolicy"]]),
        json!([null, "IfNotPresent"])
    );
    assert_eq!(world.field("Deployment", "child", "/spec/strategy"), json!({"type": "Recreate"}));
    assert_eq!(world.field("NetworkPolicy", "child", "/spec/policyTypes"), json!(["Ingress", "Egress"]));
    assert_eq!(world.field("StatefulSet", "child", "/spec/updateStrategy"), json!({"type": "OnDelete"}));
    assert_eq!(world.uid("Deployment", "child"), uid);
    let one_change = generation.as_u64().unwrap() + 1;
    assert_eq!(world.field("Deployment", "child", "/metadata/generation"), one_change);

    let writes = world.requests().len();
    world.rerun("parent");
    assert!(world.requests()[writes..].iter().all(|it| it.name != "child"), "an unchanged child costs no request");
}

#[test]
fn what_the_server_allocated_and_what_others_set_stay() {
    let world = World::with_puppet(json!({}));
    let children = |n: &str| {
        let exposed = json!({"type": "NodePort", "ports": [{"port": 80, "name": format!("web-{n}")}]});
        let affinity = json!({"sessionAffinity": if n == "1" { "ClientIP" } else { "None" }});
        let account = json!({"serviceAccountName": (n == "1").then_some("strong")});
        let all = [with_spec(with_spec(service("child"), exposed), affinity), job("child", "one"), claim("child")];
        let all = all.into_iter().chain([with_pod(deployment("child"), account), object("Secret", "child", json!({}))]);
        Vec::from_iter(all.map(|child| ensure(merged(child, json!({"metadata": {"labels": {"n": n}}})))))
    };
    converge(&world, &children("1"));
    world.patch("PersistentVolumeClaim", "child", json!({"spec": {"volumeName": "bound"}}));
    succeeded(world.kubectl(&["set", "env", "deployment/child", "THEIRS=1"]));
    world.apply(object("Secret", "child", json!({"stringData": {"theirs": "1"}})));
    let lasting = || {
        [
            world.field("Service", "child", "/spec/clusterIP"),
            world.field("Service", "child", "/spec/ports/0/nodePort"),
            world.field("Job", "child", "/spec/selector"),
            world.field("Secret", "child", "/data"),
            world.field("PersistentVolumeClaim", "child", "/spec/volumeName"),
            world.field("Deployment", "child", &format!("{POD}/containers/0/env")),
        ]
    };
    let before = lasting();
    assert!(!before.contains(&Value::Null));
    converge(&world, &children("2"));
    assert_eq!(lasting(), before);
    assert_eq!(world.field("Deployment", "child", &format!("{POD}/serviceAccount")), Value::Null);
}

#[test]
fn a_shadow_run_gets_past_a_default_that_is_in_the_way() {
    let spec = |strategy| {
        let steps = [ensure(with_spec(deployment("child"), json!({"strategy": strategy})))];
        json!({"config": {"script": {"steps": steps}}})
    };
    let world = World::with_puppet(spec(json!({})));
    world.play("parent", &[]);
    world.set_reconciler("main", merged(spec(json!({"type": "Recreate"})), json!({"rollout": {"approval": "Manual"}})));
    world.await_reason("AwaitingApproval");
    let shadow = world.field("Reconciler", "main", "/status/candidate/shadow");
    assert_eq!(["failed", "undecided", "changes"].map(|it| shadow[it].clone()), [0, 0, 1]);
    assert_eq!(world.field("Deployment", "child", "/spec/strategy/type"), "RollingUpdate");
}

#[test]
fn a_custom_kind_keeps_the_size_that_it_was_scaled_to() {
    let (world, mut pools) = (World::new(&[]), crd("Pool"));
    let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.count"});
    let size = json!({"properties": {"spec": {"properties": {"size": {"type": "integer", "default": 1}}}}});
    let version = &mut pools["spec"]["versions"][0];
    *version = merged(version.take(), json!({"subresources": {"scale": scale}, "schema": {"openAPIV3Schema": size}}));
    world.add_crd(&pools);
    world.run_puppet(json!({}));
    let pool = |note: &str| [ensure(object("Pool", "child", json!({"spec": {"note": note}})))];
    converge(&world, &pool("one"));
    world.patch("Pool", "child/scale", json!({"spec": {"replicas": 5}}));
    converge(&world, &pool("two"));
    assert_eq!(world.field("Pool", "child", "/spec"), json!({"note": "two", "size": 5}));
}

#[test]
fn a_list_in_a_custom_child_can_be_emptied() {
    let world = World::new(&[]);
    add_appliances(&world);
    world.run_puppet(json!({}));
    for before in [json!({"parts": [{"name": "a"}]}), json!({"note": "a"})] {
        for spec in [before, json!({"parts": []})] {
            converge(&world, &[ensure(object("Appliance", "child", json!({"spec": spec})))]);
        }
        assert_eq!(world.field("Appliance", "child", "/spec"), json!({"mode": "usual", "parts": []}));
    }
}

#[test]
fn under_a_full_quota_a_default_goes_and_what_admission_added_stays() {
    let world = World::with_puppet(json!({}));
    converge(&world, &[ensure(with_pod(deployment("child"), json!({"serviceAccountName": "strong"})))]);
    // What admission adds has no owner.
    world.patch("Deployment", "child", with_pod(json!({}), json!({"hostname": "added"})));
    edit_managers(&world, |all| all.retain(|it| it["manager"] != "someone"));
    let full = json!({"count/deployments.apps": "1"});
    world.apply(object("ResourceQuota", "full", json!({"spec": {"hard": full}})));
    world.patch("ResourceQuota", "full/status", json!({"status": {"hard": full, "used": full}}));
    eventually(|| world.send("POST", &world.path("Deployment", "?dryRun=All"), JSON, &deployment("other")).0, 403);

    converge(&world, &[ensure(deployment("child"))]);
    let pod = world.field("Deployment", "child", POD);
    assert_eq!(json!([pod["serviceAccount"], pod["hostname"]]), json!([null, "added"]));
}

#[test]
fn a_default_that_a_restore_has_given_an_owner_goes_too() {
    let world = World::with_puppet(json!({}));
    converge(&world, &[ensure(with_pod(deployment("child"), json!({"serviceAccountName": "strong"})))]);
    let fields = json!({"f:spec": {"f:template": {"f:spec": {"f:serviceAccount": {}}}}});
    let entry = json!({"manager": "restorer", "operation": "Update", "apiVersion": "apps/v1", "fieldsType": "FieldsV1", "fieldsV1": fields});
    edit_managers(&world, |all| all.push(entry));
    converge(&world, &[ensure(deployment("child"))]);
    assert_eq!(world.field("Deployment", "child", &format!("{POD}/serviceAccount")), Value::Null);
}

fn edit_managers(world: &World, edit: impl FnOnce(&mut Vec<Value>)) {
    let mut all = world.field("Deployment", "child", "/metadata/managedFields");
    edit(all.as_array_mut().unwrap());
    world.patch("Deployment", "child", json!({"metadata": {"managedFields": all}}));
}
