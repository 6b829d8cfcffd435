//! What is deleted to be made anew, and what never is.

use super::*;

fn labelled(child: Value, label: &str) -> Value {
    merged(child, json!({"metadata": {"labels": {"n": label}}}))
}

#[test]
fn what_holds_data_is_neither_recreated_nor_pruned_unless_it_is_prunable() {
    let world = World::with_puppet(json!({}));
    let template = json!({"metadata": {"name": "data"}, "spec": claim("")["spec"]});
    let policy =
        json!({"volumeClaimTemplates": [template], "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}});
    let children = [
        claim("child"),
        with_spec(stateful_set("child"), policy),
        config_map("direct", ""),
        config_map("indirect", ""),
    ];
    let steps =
        |label: &str| children.clone().map(|it| ensure_with(labelled(it, label), json!({"update": "Recreate"})));
    converge(&world, &steps("1"));
    let owned_by = |object: Value, kind: &str, name: &str| {
        let owner = json!({"apiVersion": api_version(kind), "kind": kind, "name": name, "uid": world.uid(kind, name)});
        world.apply(merged(object, json!({"metadata": {"ownerReferences": [owner]}})))
    };
    owned_by(claim("direct"), "ConfigMap", "direct");
    owned_by(stateful_set("between"), "ConfigMap", "indirect");
    owned_by(claim("indirect"), "StatefulSet", "between");
    let seen = |field: &str| {
        children.each_ref().map(|it| world.field(&text(&it["kind"]), &text(&it["metadata"]["name"]), field))
    };
    let uids = seen("/metadata/uid");

    converge(&world, &steps("2"));
    assert_eq!((seen("/metadata/uid"), seen("/metadata/labels/n")), (uids.clone(), ["2"; 4].map(Value::from)));

    let other_class = with_spec(claim("child"), json!({"volumeMode": "Block"}));
    let refused = world.play("parent", &[attempt(ensure_with(other_class, json!({"update": "ApplyOrRecreate"})))]);
    assert_mentions(&text(&refused[0]["message"]), &["data would go with it", "prunable", "immutable"]);
    world.play("parent", &[]);
    world.rerun("parent");
    assert_eq!(world.writes().iter().filter(|write| write.starts_with("delete ")).count(), 0);

    converge(&world, &[ensure_with(children[1].clone(), json!({"update": "Recreate", "prunable": true}))]);
    assert_ne!(world.uid("StatefulSet", "child"), uids[1]);
}

#[test]
fn apply_or_recreate_deletes_only_what_cannot_be_changed() {
    let world = World::with_puppet(json!({}));
    let uid_after = |child: Value| {
        converge(&world, &[ensure_with(child.clone(), json!({"update": "ApplyOrRecreate"}))]);
        world.uid(&text(&child["kind"]), "child")
    };
    let first = uid_after(job("child", "one"));
    assert_eq!(uid_after(labelled(job("child", "one"), "1")), first);
    let second = uid_after(job("child", "two"));
    assert_ne!(second, first);
    // With neither given, both are 1. With only this, there is no number of completions.
    assert_ne!(uid_after(with_spec(job("child", "two"), json!({"parallelism": 0}))), second);
    assert_eq!(world.field("Job", "child", "/spec/completions"), Value::Null);

    let headless = uid_after(with_spec(service("child"), json!({"clusterIP": "None"})));
    assert_ne!(uid_after(service("child")), headless);
    let uid = world.uid("Service", "child");
    let invalid = with_spec(service("child"), json!({"clusterIP": "None", "ports": [{"port": 0}]}));
    let refused = world.play("parent", &[attempt(ensure_with(invalid, json!({"update": "ApplyOrRecreate"})))]);
    assert_mentions(&text(&refused[0]["message"]), &["fix the module", "spec.ports[0].port"]);
    for update in ["ApplyOrRecreate", "Recreate"] {
        let misspelt = with_spec(service("child"), json!({"colour": "red"}));
        let refused = world.play("parent", &[attempt(ensure_with(misspelt, json!({"update": update})))]);
        assert_mentions(&text(&refused[0]["message"]), &["fix the module", "colour"]);
    }
    assert_eq!(world.uid("Service", "child"), uid);
}

#[test]
fn a_host_that_may_not_look_for_claims_deletes_nothing() {
    let (world, proxy) = World::behind_a_proxy(|request| match request.uri.contains("/persistentvolumeclaims") {
        true => Fault::Refuse(403, "Forbidden"),
        false => Fault::None,
    });
    world.run_puppet(json!({}));
    converge(&world, &[ensure(config_map("child", ""))]);
    world.play("parent", &[]);
    assert_mentions(&world.await_event("parent", "Forbidden"), &["pruning ConfigMap", "looking for volume claims"]);
    assert!(world.exists("ConfigMap", "child"));
    proxy.set_rule(|_| Fault::None);
    eventually(|| world.exists("ConfigMap", "child"), false);
}
