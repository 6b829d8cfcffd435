//! Trimtab's own CustomResourceDefinitions.

use crate::support::*;

fn valid() -> Value {
    json!({"for": {"apiVersion": "apps/v1", "kind": "Deployment"}, "serviceAccountName": "a", "module": {"configMap": {"name": "m"}}})
}

#[test]
fn every_field_has_a_description_for_kubectl_explain() {
    fn check(schema: &Value, path: &str) {
        for (name, field) in
            schema["properties"].as_object().or(schema["items"]["properties"].as_object()).into_iter().flatten()
        {
            assert!(text(&field["description"]).len() > 10, "{path}.{name}");
            check(field, &format!("{path}.{name}"));
        }
    }
    let world = World::without_host(ControlPlane::shared(), "Reconciler", &[]);
    for name in ["reconcilers.trimtab.dev", "clusterreconcilers.trimtab.dev"] {
        check(&world.field("CustomResourceDefinition", name, "/spec/versions/0/schema/openAPIV3Schema"), name);
    }
    assert_mentions(
        &succeeded(world.kubectl(&["explain", "reconciler.spec.limits"])),
        &["cpuTime", "default is 128Mi"],
    );
}

#[test]
fn the_api_server_refuses_a_spec_that_cannot_work() {
    let world = World::without_host(ControlPlane::shared(), "Reconciler", &[]);
    let apply =
        |kind, change| world.try_apply(object(kind, "main", json!({"spec": merged(valid(), change)})), "", "test");
    assert_eq!(accepted(apply("Reconciler", json!({})))["status"], json!({"observedGeneration": -1}));
    accepted(apply(
        "Reconciler",
        json!({"for": {"apiVersion": "apps/v2"}, "limits": {"cpuTime": "1s500ms", "memory": "1G"}}),
    ));
    let cases = [
        (json!({"for": {"kind": "StatefulSet"}}), "the kind cannot change"),
        (json!({"for": {"apiVersion": "v1"}}), "the group cannot change"),
        (json!({"for": {"labelSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}}), "need values"),
        (json!({"for": {"namespaceSelector": {}}}), "namespaceSelector"),
        (json!({"serviceAccountName": "a:b"}), "serviceAccountName"),
        (json!({"serviceAccountNamespace": "kube-system"}), "serviceAccountNamespace"),
        (json!({"module": {"configMap": {"namespace": "kube-system"}}}), "namespace"),
        (json!({"module": {"digest": "abc"}}), "digest"),
        (json!({"module": {"oci": {"image": "a/b"}}}), "exactly one"),
        (json!({"limits": {"memory": "lots"}}), "such as 128Mi"),
        (json!({"limits": {"timeout": "0s"}}), "above zero"),
        (json!({"limits": {"cpuTime": "2"}}), "such as 500ms"),
        (json!({"limits": {"concurrency": 0}}), "concurrency"),
        (json!({"adopt": {"fieldManagers": ["old"]}}), "need policy Orphans"),
    ];
    for (change, cause) in cases {
        assert_mentions(&text(&apply("Reconciler", change).1["message"]), &[cause]);
    }
    assert_mentions(
        &text(&apply("ClusterReconciler", json!({})).1["message"]),
        &["serviceAccountNamespace", "configMap.namespace"],
    );
}

#[test]
fn kubectl_get_shows_whether_and_what_a_reconciler_runs() {
    let world = World::with_puppet(json!({}));
    let table = succeeded(world.kubectl(&["get", "reconcilers", "--no-headers"]));
    let revision = text(&world.active("revision"));
    assert_eq!(
        table.split_whitespace().take(6).collect::<Vec<_>>(),
        ["main", "Puppet", "True", "True", "Running", &revision]
    );
}
