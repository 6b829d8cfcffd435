//! Calls that are made as another ServiceAccount. Invariants: least privilege, and fixed identity.

use crate::support::*;

fn acting(step: Value, name: &str) -> Value {
    attempt(with_options(step, json!({"as": {"name": name}})))
}

fn may_impersonate(names: &[&str]) -> Value {
    merged(rule(&["serviceaccounts"], &["impersonate"]), json!({"resourceNames": names}))
}

/// The guest has no right to Secrets. `deputy` and `absent` have, and only `deputy` exists.
fn world() -> World {
    let world = World::with_puppet(json!({}));
    world.apply(object("ServiceAccount", "deputy", json!({})));
    world.apply(object("Role", "deputy", json!({"rules": [rule(&["secrets"], &["*"])]})));
    let subjects = ["deputy", "absent"].map(|name| json!({"kind": "ServiceAccount", "name": name}));
    world.apply(object(
        "RoleBinding",
        "deputy",
        json!({"subjects": subjects, "roleRef": {"kind": "Role", "name": "deputy"}}),
    ));
    world.await_right(&format!("system:serviceaccount:{}:deputy", world.namespace), "secrets");
    world
}

#[test]
fn a_call_has_the_rights_of_the_account_that_it_names_and_no_others() {
    let world = world();
    world.grant(&[ordinary_rules(), vec![may_impersonate(&["deputy"])]].concat());
    let secret = object("Secret", "s", json!({"data": {"k": "eA=="}}));
    let steps = [
        acting(json!({"op": "create", "object": secret}), "deputy"),
        acting(step("get", "Secret", "s"), "deputy"),
        acting(step("list", "Secret", ""), "deputy"),
        attempt(step("get", "Secret", "s")),
        acting(step("get", "ConfigMap", "module"), "deputy"),
        acting(step("delete", "Secret", "s"), "deputy"),
    ];
    let results = world.play("a", &steps);
    assert_eq!(
        [&results[0], &results[1], &results[2], &results[5]],
        [&secret["data"], &secret["data"], &json!(["s"]), &json!("deleted")]
    );
    assert_eq!(results[3]["error"], "Forbidden");
    assert_mentions(
        &text(&results[4]["message"]),
        &[&format!("grant that right to ServiceAccount {}/deputy", world.namespace)],
    );
}

#[test]
fn an_account_must_be_granted_exist_and_be_of_the_same_namespace() {
    let world = world();
    world.grant(&[least_rules(), vec![may_impersonate(&["absent", "a:b"])]].concat());
    let read = || step("list", "Secret", "");
    let abroad = attempt(with_options(read(), json!({"as": {"name": "default", "namespace": "kube-system"}})));
    let results = world.play("a", &[acting(read(), "deputy"), acting(read(), "absent"), acting(read(), "a:b"), abroad]);
    for (at, mention) in
        ["cannot impersonate", "does not exist", "not a valid name", "stays in"].into_iter().enumerate()
    {
        assert_mentions(&text(&results[at]["message"]), &[mention]);
    }
    assert!(
        world
            .requests()
            .iter()
            .all(|request| !request.impersonated.ends_with("deputy") && !request.impersonated.ends_with("absent"))
    );
}
