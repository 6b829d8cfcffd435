//! How a plan goes from phase to phase.

use super::*;

#[test]
fn a_manual_plan_makes_nothing_until_it_is_approved() {
    let tenant = Tenant::without_group();
    tenant.plan_with("a", &[csv("op.v1", &[])], json!({"spec": {"approval": "Manual", "approved": false}}));
    tenant.await_plan("a", |status| condition(status, "Installed")["reason"] == "InstallCheckFailed");
    tenant.set_group("group", json!({}));
    let status = tenant.await_plan("a", |status| condition(status, "Installed")["reason"] == "Unknown");
    assert!(status["phase"] == "RequiresApproval" && status["startTime"].is_null() && !tenant.exists(CSV, "op.v1"));

    tenant.patch(PLAN, "a", json!({"spec": {"approved": true}}));
    let status = tenant.await_phase("a", "Complete");
    assert_eq!(
        (step_statuses(&status), &condition(&status, "Installed")["status"]),
        (vec!["Created".into()], &json!("True"))
    );
    assert!(status["startTime"].is_string() && status["message"].is_null());
}

/// A plan that waits for its group has no retry, and the resync is ten minutes away.
#[test]
fn mending_the_operator_group_wakes_a_waiting_plan() {
    let tenant = Tenant::without_group();
    tenant.plan("a", &[config_map("made", "")]);
    let waits_with = |message: &str| {
        let status = tenant.await_plan("a", |status| condition(status, "Installed")["message"] == message);
        assert_eq!(
            (&status["phase"], &condition(&status, "Installed")["reason"]),
            (&json!("Installing"), &json!("InstallCheckFailed"))
        );
    };
    waits_with("no operator group found that is managing this namespace");
    tenant.set_group("group", json!({"serviceAccountName": "installer"}));
    waits_with(&format!(
        "please make sure the service account exists. sa=installer operatorgroup={}/group",
        tenant.namespace
    ));
    tenant.set_group("second", json!({}));
    waits_with("more than one operator group(s) are managing this namespace count=2");
    tenant.delete(GROUP, "group");
    tenant.await_phase("a", "Complete");
}

#[test]
fn steps_run_as_the_groups_account_and_go_on_once_it_has_the_rights() {
    let tenant = Tenant::without_group();
    scope(&tenant, &["configmaps"]);
    tenant.plan("a", &[config_map("first", ""), service("second")]);
    let status = tenant.await_message("a", r#"cannot create resource "services""#);
    assert_mentions(&text(&status["message"]), &["retrying execution due to error:", ":installer"]);
    assert_eq!(
        (step_statuses(&status), &status["attenuatedServiceAccountRef"]["name"]),
        (vec!["Unknown".into(); 2], &json!("installer"))
    );
    assert!(!tenant.exists("ConfigMap", "first"));
    scope(&tenant, &["configmaps", "services"]);
    tenant.await_phase("a", "Complete");

    tenant.plan("b", &[things(&tenant, &["v1"], json!({}))]);
    tenant.await_message("b", r#"cannot create resource "customresourcedefinitions""#);
    tenant.set_group("group", json!({}));
    assert!(tenant.await_phase("b", "Complete")["attenuatedServiceAccountRef"].is_null());
}

#[test]
fn a_step_that_stays_blocked_fails_its_plan_and_one_that_is_freed_in_time_does_not() {
    let tenant = Tenant::new();
    let owned_by = |name: &str| {
        let owner = json!({"apiVersion": api_version(CSV), "kind": CSV, "name": name, "uid": ""});
        object("ServiceAccount", name, json!({"metadata": {"ownerReferences": [owner]}}))
    };
    for name in ["stays", "freed"] {
        tenant.plan(name, &[owned_by(name)]);
        assert_eq!(tenant.await_message(name, "is not found")["phase"], "Installing");
    }
    tenant.apply(csv("freed", &[]));
    tenant.await_phase("freed", "Complete");
    assert_eq!(tenant.field("ServiceAccount", "freed", "/metadata/ownerReferences/0/uid"), tenant.uid(CSV, "freed"));
    assert_eq!(condition(&tenant.await_phase("stays", "Failed"), "Installed")["reason"], "InstallComponentFailed");
}

#[test]
fn a_hopeless_last_step_fails_the_plan_at_once_and_nothing_is_made() {
    let tenant = Tenant::new();
    let old_crd = merged(things(&tenant, &["v1"], json!({})), json!({"apiVersion": "apiextensions.k8s.io/v1beta1"}));
    let cases = [
        (deployment("d"), "the InstallPlan contains invalid data", "UnsupportedResource"),
        (
            object("Secret", "s", json!({"apiVersion": "other.example/v1"})),
            "\"other.example\" is of an unsupported kind",
            "UnsupportedResource",
        ),
        (old_crd, "has not served since 1.22", "Unknown"),
        (object("Secret", "s", json!({"data": [], "stringData": {"a": "b"}})), "cannot unmarshal", "Unknown"),
        (service("Not_A_Name"), "Not_A_Name\" is invalid", "Unknown"),
    ];
    for (n, (last, mention, step_status)) in cases.into_iter().enumerate() {
        let name = format!("plan-{n}");
        tenant.plan(&name, &[csv("op.v1", &[]), last]);
        let status = tenant.await_message(&name, mention);
        assert_eq!(
            (&status["phase"], step_statuses(&status)),
            (&json!("Failed"), vec!["Unknown".into(), step_status.into()])
        );
    }
    assert!(!tenant.exists(CSV, "op.v1") && !tenant.exists("Secret", "s"));
}

#[test]
fn a_kind_that_is_not_served_holds_the_plan_unless_its_step_is_optional() {
    let tenant = Tenant::new();
    let link = json!({"apiVersion": "console.openshift.io/v1", "kind": "ConsoleLink", "metadata": {"name": "a"}});
    tenant.plan("needed", std::slice::from_ref(&link));
    tenant.await_message("needed", "api-server resource not found installing ConsoleLink a");
    let steps = [merged(inline_step("", &link), json!({"optional": true})), inline_step("", &config_map("made", ""))];
    tenant.plan_with("optional", &[], json!({"status": {"plan": steps}}));
    assert_eq!(step_statuses(&tenant.await_phase("optional", "Complete")), ["NotCreated", "Created"]);
}
