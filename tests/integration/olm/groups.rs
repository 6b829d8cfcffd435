//! The `operatorgroup` guest.

use super::*;

fn status(tenant: &Tenant, name: &str) -> Value {
    tenant.field(GROUP, name, "/status")
}

#[test]
fn the_targets_are_all_the_listed_or_the_selected_namespaces() {
    let tenant = Tenant::new();
    let await_targets = |wanted: Value| eventually(|| status(&tenant, "group")["namespaces"].clone(), wanted);
    await_targets(json!([""]));
    let expression = json!({"key": "tier", "operator": "NotIn", "values": ["a", "b"]});
    let selector = json!({"matchLabels": {"team": tenant.namespace}, "matchExpressions": [expression]});
    tenant.set_group("group", json!({"targetNamespaces": ["b", "a"], "selector": selector}));
    await_targets(json!(["b", "a"]));
    tenant.set_group("group", json!({"selector": selector}));
    await_targets(Value::Null);
    let label = |labels: Value| tenant.patch("Namespace", &tenant.namespace, json!({"metadata": {"labels": labels}}));
    label(json!({"team": tenant.namespace}));
    await_targets(json!([tenant.namespace]));

    let settled = status(&tenant, "group");
    tenant.patch(GROUP, "group", json!({"metadata": {"annotations": {"a": "b"}}}));
    label(json!({"tier": "c"}));
    assert_eq!(status(&tenant, "group"), settled);
    label(json!({"tier": "a"}));
    await_targets(Value::Null);
}

#[test]
fn each_fault_has_a_condition_that_goes_when_it_is_mended() {
    let tenant = Tenant::new();
    let await_reason =
        |name: &str, reason: Value| eventually(|| condition(&status(&tenant, "group"), name)["reason"].clone(), reason);
    tenant.set_group("second", json!({}));
    await_reason("MultipleOperatorGroup", json!("MultipleOperatorGroupsFound"));
    eventually(|| condition(&status(&tenant, "second"), "MultipleOperatorGroup")["status"].clone(), "True");
    tenant.delete(GROUP, "second");
    await_reason("MultipleOperatorGroup", Value::Null);

    tenant.set_group("group", json!({"serviceAccountName": "late"}));
    await_reason("OperatorGroupServiceAccount", json!("ServiceAccountNotFound"));
    tenant.apply(object("ServiceAccount", "late", json!({})));
    await_reason("OperatorGroupServiceAccount", Value::Null);
    assert_eq!(status(&tenant, "group")["serviceAccountRef"]["uid"], tenant.uid("ServiceAccount", "late"));
    assert_eq!(tenant.get("ServiceAccount", "late")["metadata"]["labels"]["olm.managed"], "true");

    for spec in [json!({"targetNamespaces": ["a", ""]}), json!({"selector": {"matchLabels": {"a": "b,c"}}})] {
        tenant.set_group("group", spec);
        await_reason("InvalidTargetNamespaces", json!("InvalidSpec"));
        assert!(["namespaces", "serviceAccountRef"].iter().all(|field| status(&tenant, "group")[field].is_null()));
        tenant.set_group("group", json!({}));
        await_reason("InvalidTargetNamespaces", Value::Null);
    }
}

#[test]
fn a_namespaces_admin_may_read_plans_and_groups_but_not_write_them() {
    // OLM's own CRDs get no roles from us at all.
    let (tenant, is_ours) = (Tenant::new(), data("").is_none());
    for resource in ["installplans", "operatorgroups", "catalogsources", "clusterserviceversions"] {
        let has_role =
            |level| tenant.exists("ClusterRole", &format!("trimtab:{resource}.operators.coreos.com:{level}"));
        assert_eq!(["view", "edit", "admin"].map(has_role), [is_ours, false, false]);
    }
}
