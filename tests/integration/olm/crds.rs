//! Steps that make and upgrade CRDs.

use super::*;

fn size(schema: Value) -> Value {
    json!({"properties": {"size": merged(json!({"type": "integer"}), schema)}})
}

fn add_thing(tenant: &Tenant, name: &str, size: u8) {
    let api_version = format!("{}/v1", tenant.own("api"));
    let thing = json!({"apiVersion": api_version, "kind": "Thing", "metadata": {"name": name}, "spec": {"size": size}});
    let path = format!("/apis/{api_version}/namespaces/{}/things", tenant.namespace);
    eventually(|| tenant.send("POST", &path, JSON, &thing).0, 201);
}

#[test]
fn an_upgrade_goes_ahead_only_if_every_stored_object_and_version_survives_it() {
    let tenant = Tenant::new();
    tenant.plan("first", &[things(&tenant, &["v1", "v2"], size(json!({})))]);
    assert_eq!(step_statuses(&tenant.await_phase("first", "Complete")), ["Created"]);
    // The one that does not fit is on the second page.
    (0..110).for_each(|n| add_thing(&tenant, &format!("a-{n}"), 1));
    add_thing(&tenant, "last", 9);

    let strict = things(&tenant, &["v1", "v2"], size(json!({"maximum": 5})));
    let too_strict = [
        "error validating existing CRs against new CRD's schema",
        "updated validation is too restrictive",
        "/last: .spec.size",
    ];
    for (name, crd, mentions) in [
        ("strict", strict.clone(), &too_strict[..]),
        ("drops", things(&tenant, &["v2"], json!({})), &["risk of data loss"]),
    ] {
        tenant.plan(name, &[csv("op.v2", &[]), crd]);
        assert_mentions(&text(&tenant.await_phase(name, "Failed")["message"]), mentions);
    }
    assert!(!tenant.exists(CSV, "op.v2"));

    // Who may not change the CRD learns nothing of its objects.
    let stranger = Tenant::without_group();
    scope(&stranger, &["configmaps"]);
    stranger.plan("a", std::slice::from_ref(&strict));
    stranger.await_message("a", "cannot patch resource");

    let mut unserved = things(&tenant, &["v1", "v2"], size(json!({"maximum": 9})));
    unserved["spec"]["versions"][1] = merged(strict["spec"]["versions"][1].clone(), json!({"served": false}));
    tenant.plan("fits", &[unserved]);
    assert_eq!(step_statuses(&tenant.await_phase("fits", "Complete")), ["Present"]);
    assert_eq!(tenant.field(CRD, &tenant.own("things.api"), "/spec/versions/1/served"), false);
}

#[test]
fn a_crd_names_each_operator_that_it_was_installed_with_for_as_long_as_that_exists() {
    let tenant = Tenant::new();
    let install = |name: &str| {
        tenant.plan(name, &[csv(name, &[]), things(&tenant, &["v1"], json!({}))]);
        tenant.await_phase(name, "Complete");
        let annotations = tenant.field(CRD, &tenant.own("things.api"), "/metadata/annotations");
        let marks = annotations.as_object().unwrap().iter().filter(|(key, _)| key.contains("installed-alongside-"));
        let mut names = Vec::from_iter(marks.map(|(_, value)| text(value).replace(&tenant.namespace, "")));
        names.sort();
        names
    };
    install("a");
    assert_eq!(install("b"), ["/a", "/b"]);
    tenant.delete(CSV, "a");
    assert_eq!(install("c"), ["/b", "/c"]);
}

#[test]
fn a_plan_is_not_complete_while_its_crd_is_not_established() {
    let tenant = Tenant::new();
    let mut rival = merged(things(&tenant, &["v1"], json!({})), json!({"spec": {"names": {"plural": "rivals"}}}));
    rival["metadata"]["name"] = json!(tenant.own("rivals.api"));
    tenant.plan("rival", &[rival]);
    tenant.await_phase("rival", "Complete");
    tenant.plan("a", &[things(&tenant, &["v1"], json!({})), config_map("later", "")]);
    let status = tenant.await_message("a", "its names are not accepted");
    assert_eq!(
        (&status["phase"], step_statuses(&status)),
        (&json!("Installing"), vec!["WaitingForApi".into(), "Created".into()])
    );
    tenant.delete(CRD, &tenant.own("rivals.api"));
    tenant.await_phase("a", "Complete");
}

#[test]
fn an_object_that_a_webhook_may_convert_to_fit_is_only_warned_of() {
    let tenant = Tenant::new();
    tenant.plan("first", &[things(&tenant, &["v1"], size(json!({})))]);
    tenant.await_phase("first", "Complete");
    add_thing(&tenant, "large", 9);
    // With one version, it is never called.
    let service = json!({"namespace": tenant.namespace, "name": "absent"});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}});
    let conversion = json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}});
    tenant.plan("second", &[merged(things(&tenant, &["v1"], size(json!({"maximum": 5}))), conversion)]);
    tenant.await_phase("second", "Complete");
    assert_mentions(&tenant.host.await_event_in(&tenant.namespace, "second", "CRDValidation"), &["/large: .spec.size"]);
}
