//! What a step does about each kind.

use super::*;

#[test]
fn an_upgrade_changes_what_the_bundle_set_and_keeps_what_others_did() {
    let tenant = Tenant::new();
    let version = |n: u8, data: Value, account: Value| {
        let account = object("ServiceAccount", "account", account);
        let role = object(
            "ClusterRole",
            &tenant.own("role"),
            json!({"rules": [rule(&["pods"], &[["get", "list"][usize::from(n) - 1]])]}),
        );
        let secret = object("Secret", "secret", json!({"stringData": data}));
        [csv(&format!("op.v{n}"), &[]), object("ConfigMap", "settings", json!({"data": data})), secret, account, role]
    };
    let pulls = |name: &str| json!({"imagePullSecrets": [{"name": name}], "metadata": {"annotations": {name: "1"}}});
    tenant.plan("one", &version(1, json!({"changed": "1", "dropped": "1"}), pulls("first")));
    assert_eq!(step_statuses(&tenant.await_phase("one", "Complete")), ["Created"; 5]);
    tenant.patch("ConfigMap", "settings", json!({"data": {"added": "1"}}));
    tenant.patch("ServiceAccount", "account", json!({"secrets": [{"name": "token"}]}));

    tenant.plan("two", &version(2, json!({"changed": "2"}), pulls("second")));
    assert_eq!(step_statuses(&tenant.await_phase("two", "Complete"))[1..], ["Present"; 4]);
    assert_eq!(tenant.get("ConfigMap", "settings")["data"], json!({"changed": "2", "added": "1"}));
    assert_eq!(tenant.get("Secret", "secret")["data"], json!({"changed": base64("2")}));
    let account = tenant.get("ServiceAccount", "account");
    assert_eq!(owners(&account), ["op.v1", "op.v2"]);
    assert_eq!(
        (&account["secrets"], &account["imagePullSecrets"]),
        (&json!([{"name": "token"}]), &json!([{"name": "first"}, {"name": "second"}]))
    );
    assert_eq!(account["metadata"]["annotations"], json!({"first": "1", "second": "1"}));
    let role = tenant.get("ClusterRole", &tenant.own("role"));
    assert_eq!(
        (&role["rules"][0]["verbs"], &role["metadata"]["labels"]["olm.owner"]),
        (&json!(["list"]), &json!("op.v2"))
    );

    if !lacks_controller_manager() {
        ["op.v1", "op.v2"].iter().for_each(|name| tenant.delete(CSV, name));
        eventually(|| tenant.exists("ConfigMap", "settings") || tenant.exists("Secret", "secret"), false);
    }
}

#[test]
fn an_existing_service_is_updated_in_place() {
    let tenant = Tenant::new();
    let before = tenant.create(service("web"), "someone");
    tenant.plan(
        "a",
        &[
            csv("op.v1", &[]),
            merged(
                service("web"),
                json!({"spec": {"ports": [{"port": 8080}], "selector": {"app": null, "new": "label"}}}),
            ),
        ],
    );
    tenant.await_phase("a", "Complete");
    let after = tenant.get("Service", "web");
    assert_eq!(
        (&after["spec"]["clusterIP"], &after["spec"]["ports"][0]["port"]),
        (&before["spec"]["clusterIP"], &json!(8080))
    );
    assert_eq!((owners(&after), &after["spec"]["selector"]), (vec!["op.v1".into()], &json!({"new": "label"})));
}

#[test]
fn what_is_a_strangers_or_another_operators_is_not_changed() {
    let tenant = Tenant::new();
    tenant.plan("first", &[csv("first.v1", &[]), config_map("firsts", "theirs")]);
    tenant.await_phase("first", "Complete");
    tenant.apply(config_map("strangers", "theirs"));
    for (name, mention) in [("firsts", "belongs to the operator"), ("strangers", "was not made by OLM")] {
        tenant.plan(name, &[csv("second.v1", &[]), config_map(name, "ours")]);
        tenant.await_message(name, mention);
        assert_eq!(tenant.field("ConfigMap", name, "/data/k"), "theirs");
    }
    assert!(!tenant.exists(CSV, "second.v1"));
    tenant.patch("ConfigMap", "strangers", json!({"metadata": {"labels": {"olm.managed": "true"}}}));
    tenant.await_phase("strangers", "Complete");

    tenant.plan("alike", &[csv("third.v1", &[]), config_map("firsts", "theirs")]);
    assert_eq!(step_statuses(&tenant.await_phase("alike", "Complete")), ["Created", "Present"]);
    assert_eq!(owners(&tenant.get("ConfigMap", "firsts")), ["first.v1"]);
}

#[test]
fn a_pull_secret_is_copied_and_a_namespace_in_a_manifest_is_ignored() {
    let tenant = Tenant::new();
    tenant.host.apply(object("Secret", "pull", json!({"type": "example.org/own", "stringData": {"k": "v"}})));
    let pull =
        merged(inline_step("", &config_map("pull", "")), json!({"resource": {"kind": "Secret", "manifest": ""}}));
    let abroad = merged(config_map("abroad", ""), json!({"metadata": {"namespace": "default"}}));
    tenant.plan_with("a", &[], json!({"status": {"plan": [pull, inline_step("", &abroad)]}}));
    tenant.await_phase("a", "Complete");
    let copy = tenant.get("Secret", "pull");
    assert_eq!((&copy["type"], &copy["data"]["k"]), (&json!("example.org/own"), &json!(base64("v"))));
    assert!(tenant.exists("ConfigMap", "abroad"));
}

#[test]
fn a_monitor_is_made_once_the_crd_of_the_same_plan_is_served_and_its_warning_is_told() {
    let tenant = Tenant::new();
    let mut crd =
        merged(crd("PodMonitor"), json!({"apiVersion": api_version(CRD), "spec": {"group": "monitoring.coreos.com"}}));
    crd["metadata"]["name"] = json!("podmonitors.monitoring.coreos.com");
    crd["spec"]["versions"][0]["deprecated"] = json!(true);
    let monitor = json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "PodMonitor", "metadata": {"name": "m"}});
    tenant.plan("a", &[csv("op.v1", &[]), monitor, crd]);
    tenant.await_phase("a", "Complete");
    let path = format!("/apis/monitoring.coreos.com/v1/namespaces/{}/podmonitors/m", tenant.namespace);
    assert_eq!(owners(&accepted(tenant.send("GET", &path, JSON, &Value::Null))), ["op.v1"]);
    let warning = || tenant.list("Event").into_iter().find(|event| event["reason"] == "AppliedWithWarnings");
    eventually(|| warning().map(|event| event["involvedObject"]["fieldPath"].clone()), Some(json!("status.plan[1]")));
}

#[test]
fn a_dependency_may_not_bring_a_crd_that_another_operator_owns() {
    let tenant = Tenant::new();
    let owned = json!([{"name": "things.example", "kind": "Thing", "version": "v1"}]);
    let owning = |name| merged(csv(name, &[]), json!({"spec": {"customresourcedefinitions": {"owned": owned}}}));
    tenant.apply(owning("first.v1"));
    tenant.plan_with("a", &[owning("second.v1")], json!({"spec": {"clusterServiceVersionNames": ["other.v1"]}}));
    tenant.await_message("a", "already owned by first.v1");
}

#[test]
fn two_operators_of_one_plan_may_share_an_object_only_if_they_agree_on_it() {
    let tenant = Tenant::new();
    for (second, phase) in [("other", "Failed"), ("same", "Complete")] {
        let steps = [("a.v1", "same"), ("b.v1", second)]
            .map(|(name, value)| [csv(name, &[]), config_map("shared", value)].map(|it| inline_step(name, &it)));
        tenant.plan_with(second, &[], json!({"status": {"plan": steps.concat()}}));
        tenant.await_phase(second, phase);
        assert_eq!(tenant.exists(CSV, "a.v1"), phase == "Complete");
    }
}

#[test]
fn an_operator_does_not_take_the_binding_of_its_twin_in_another_namespace() {
    let (first, second) = (Tenant::new(), Tenant::new());
    let install = |tenant: &Tenant| {
        let subjects = json!([{"kind": "ServiceAccount", "name": "operator", "namespace": tenant.namespace}]);
        let binding = json!({"subjects": subjects, "roleRef": {"kind": "ClusterRole", "name": "view"}});
        tenant.plan("a", &[csv("op.v1", &[]), object("ClusterRoleBinding", &first.own("binding"), binding)]);
    };
    install(&first);
    first.await_phase("a", "Complete");
    install(&second);
    second.await_message("a", &format!("belongs to the operator {}/op.v1", first.namespace));
}
