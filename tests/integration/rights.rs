//! The rights that a module declares are checked when it is loaded.

use crate::support::*;

fn declaring(rules: Value) -> Value {
    json!({"config": crate::support::declaring(rules.as_array().unwrap())})
}

fn on_jobs(resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": ["batch"], "resources": [resource], "verbs": verbs})
}

fn set_up(world: &World, held: &[Value], declared: Value) {
    world.apply(object("ServiceAccount", "guest", json!({})));
    world.grant(&[&least_rules(), held].concat());
    world.set_module(&guest("puppet"));
    world.set_reconciler("main", declaring(declared));
}

#[test]
fn a_module_runs_only_once_it_has_every_right_that_it_declares() {
    let world = World::new(&[]);
    let secret = |name| merged(rule(&["secrets"], &["get"]), json!({"apiGroups": [""], "resourceNames": [name]}));
    let declared =
        [on_jobs("jobs", &["get", "delete"]), on_jobs("jobs/status", &["get", "patch"]), secret("a"), secret("b")];
    set_up(&world, &[on_jobs("jobs", &["*"]), on_jobs("*/status", &["get"]), secret("a")], json!(declared));
    world.set_puppet("parent", json!({}));
    let message = world.await_reason("MissingRights");
    assert!(message.ends_with("grant it: patch on jobs/status (batch); get on secrets named b"), "{message}");
    assert_eq!(world.runs("parent"), 0);

    world.grant(&[&least_rules()[..], &declared].concat());
    world.await_ready();
    eventually(|| world.runs("parent") > 0, true);
}

#[test]
fn an_update_that_needs_a_further_right_leaves_the_last_revision_serving() {
    let world = World::new(&[]);
    set_up(&world, &[on_jobs("jobs", &["get"])], json!([on_jobs("jobs", &["get"])]));
    world.await_ready();
    let revision = world.active("revision");
    world.set_reconciler("main", declaring(json!([on_jobs("jobs", &["get", "create", "patch"])])));
    assert_mentions(&world.await_reason("MissingRights"), &["create, patch on jobs (batch)"]);
    assert!(world.holds("Serving") && world.active("revision") == revision);
}

#[test]
fn a_cluster_reconciler_needs_its_rights_in_every_namespace() {
    let world = World::alone("ClusterReconciler", &[]);
    let subjects = json!([{"kind": "ServiceAccount", "name": "guest", "namespace": world.namespace}]);
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
    world.apply(object("RoleBinding", "local", json!({"subjects": subjects, "roleRef": role})));
    set_up(&world, &[], json!([on_jobs("jobs", &["list"])]));
    assert_mentions(&world.await_reason("MissingRights"), &["cluster-wide: list on jobs (batch)"]);
    world.grant(&[least_rules(), vec![on_jobs("jobs", &["list"])]].concat());
    world.await_ready();
}

#[test]
fn a_module_that_declares_a_flood_of_rights_is_refused() {
    let world = World::new(&[]);
    let many = Vec::from_iter((0..1000).map(|n| n.to_string()));
    set_up(&world, &[], json!([{"apiGroups": many, "resources": many, "resourceNames": many, "verbs": many}]));
    assert_mentions(&world.await_reason("InvalidOutput"), &["over 10000 rights"]);
    world.set_reconciler("main", declaring(json!([{"apiGroups": [""], "resources": many, "verbs": ["get"]}])));
    assert_mentions(&world.await_reason("MissingRights"), &["and perhaps more"]);
}
