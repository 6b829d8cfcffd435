//! The `csv` guest, with the real Deployment controller. The test plays the kubelet.

use super::*;

const VALIDATING: &str = "ValidatingWebhookConfiguration";

fn with(csv: Value, spec: Value) -> Value {
    merged(csv, json!({"spec": spec}))
}

fn owning(tenant: &Tenant, csv: Value) -> Value {
    with(
        csv,
        json!({"customresourcedefinitions": {"owned": [{"name": tenant.own("things.api"), "version": "v1", "kind": "Thing"}]}}),
    )
}

fn with_rights(csv: Value) -> Value {
    let permissions =
        |resource: &str| json!([{"serviceAccountName": "operator", "rules": [rule(&[resource], &["list"])]}]);
    with(
        csv,
        json!({"install": {"spec": {"permissions": permissions("secrets"), "clusterPermissions": permissions("nodes")}}}),
    )
}

fn webhook(tenant: &Tenant, sort: &str) -> Value {
    let rules = json!([{"apiGroups": [tenant.own("api")], "apiVersions": ["*"], "resources": ["things"], "operations": ["CREATE"]}]);
    json!({
        "type": sort, "generateName": "check.things.example", "deploymentName": "a", "targetPort": 9443, "webhookPath": "/hook",
        "sideEffects": "None", "admissionReviewVersions": ["v1"], "rules": rules, "conversionCRDs": [tenant.own("things.api")],
    })
}

fn webhooks(tenant: &Tenant, kind: &str) -> Vec<Value> {
    tenant
        .list(kind)
        .into_iter()
        .filter(|it| it["metadata"]["labels"]["olm.owner.namespace"] == tenant.namespace)
        .collect()
}

/// Through a real plan, which makes its ServiceAccount and roles.
fn install(tenant: &Tenant, objects: &[Value], replaces: &str) {
    let name = text(&objects[0]["metadata"]["name"]);
    let bundle = merged(inline_bundle(objects, &[]), json!({"entry": {"replaces": replaces}}));
    let _served = tenant.serve(&package(&[bundle]));
    tenant.subscribe(name.split('.').next().unwrap(), json!({}));
    tenant.await_csv(&name, "Installing", "InstallWaiting");
}

fn may_list_secrets(tenant: &Tenant, namespace: &str) -> bool {
    let user = format!("system:serviceaccount:{}:operator", tenant.namespace);
    tenant.send_as(&user, "GET", &tenant.in_namespace(namespace).path("Secret", ""), JSON, &Value::Null).0 == 200
}

#[test]
fn a_csv_waits_for_each_requirement_then_follows_its_deployment() {
    let tenant = Tenant::for_operators();
    let needs = json!({"minKubeVersion": "99.0.0", "nativeAPIs": [{"group": tenant.own("api"), "version": "v1", "kind": "Thing"}]});
    let csv = with_rights(owning(&tenant, operator("a", 1)));
    tenant.apply(with(csv.clone(), needs));
    let lacks =
        ["needs Kubernetes 99.0.0", "is not present", "does not serve", "ServiceAccount operator does not exist"];
    assert_mentions(&tenant.await_csv("a.v1", "Pending", "RequirementsNotMet"), &lacks);
    tenant.apply(with(csv, json!({"minKubeVersion": "1.19.0-0"})));
    tenant.apply(things(&tenant, &["v1"], json!({})));
    tenant.apply(object("ServiceAccount", "operator", json!({})));
    tenant.await_status(CSV, "a.v1", "/message", &["ServiceAccount operator may not list secrets"]);
    assert!(!tenant.exists("Deployment", "a"));
    let subjects = json!([{"kind": "Group", "name": format!("system:serviceaccounts:{}", tenant.namespace)}]);
    let binding = tenant.own("admin");
    tenant.apply(object(
        "ClusterRoleBinding",
        &binding,
        json!({"subjects": subjects, "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}}),
    ));

    tenant.bring_up(&["a.v1"]);
    let template = tenant.field("Deployment", "a", "/spec/template");
    assert_eq!(
        [
            &template["metadata"]["annotations"]["olm.targetNamespaces"],
            &template["spec"]["containers"][0]["env"][0]["value"]
        ],
        [&tenant.namespace, "a.v1"]
    );
    let history = Vec::from_iter(
        tenant.field(CSV, "a.v1", "/status/conditions").as_array().unwrap().iter().map(|it| text(&it["phase"])),
    );
    assert_eq!(history, ["Pending", "Pending", "InstallReady", "Installing", "Succeeded"]);

    tenant.set_pods_ready(false);
    tenant.await_csv("a.v1", "Failed", "ComponentUnhealthy");
    tenant.delete("Deployment", "a");
    tenant.bring_up(&["a.v1"]);
    tenant.delete("ClusterRoleBinding", &binding);
    tenant.await_csv("a.v1", "Pending", "RequirementsNotMet");
}

#[test]
fn a_csv_that_its_group_or_its_own_spec_rules_out_fails_with_the_reason_and_recovers() {
    let tenant = Tenant::bare();
    tenant.apply(with(operator("a", 1), json!({"installModes": [{"type": "OwnNamespace", "supported": true}]})));
    tenant.await_csv("a.v1", "Failed", "NoOperatorGroup");
    tenant.set_group("group", json!({}));
    assert_mentions(
        &tenant.await_csv("a.v1", "Failed", "UnsupportedOperatorGroup"),
        &["AllNamespaces", "[OwnNamespace]"],
    );
    tenant.set_group("second", json!({}));
    tenant.await_csv("a.v1", "Failed", "TooManyOperatorGroups");
    tenant.delete(GROUP, "second");
    tenant.set_group("group", json!({"targetNamespaces": [tenant.namespace]}));

    let mode = json!({"type": "OwnNamespace", "supported": true});
    let greedy = merged(webhook(&tenant, "MutatingAdmissionWebhook"), json!({"rules": [{"apiGroups": ["*"]}]}));
    let api = json!({"name": "a", "group": "g.example", "version": "v1", "kind": "A"});
    let mut refused = operator("a", 1);
    refused["spec"]["install"]["spec"]["deployments"][0]["spec"]["replicas"] = json!(-1);
    let cases = [
        (json!({"installModes": [mode, mode]}), "InvalidInstallModes", "twice"),
        (json!({"install": {"strategy": "other"}}), "InvalidInstallStrategy", "must be deployment"),
        (json!({"webhookdefinitions": [greedy]}), "InvalidWebhookDescription", "no operator may intercept"),
        (json!({"apiservicedefinitions": {"owned": [api]}}), "UnsupportedAPIService", "not supported"),
        (
            json!({"webhookdefinitions": [webhook(&tenant, "ConversionWebhook")]}),
            "InvalidWebhookDescription",
            "all namespaces",
        ),
        (refused["spec"].take(), "InstallComponentFailed", "spec.replicas"),
    ];
    for (spec, reason, mention) in cases {
        tenant.apply(with(operator("a", 1), spec));
        assert_mentions(&tenant.await_csv("a.v1", "Failed", reason), &[mention]);
    }
    assert!(!tenant.exists("Deployment", "a"));
    tenant.apply(operator("a", 1));
    tenant.bring_up(&["a.v1"]);
}

#[test]
fn an_operators_rights_follow_its_target_namespaces_and_nothing_outlives_it() {
    let tenant = Tenant::bare();
    let [one, two] = [(); 2].map(|()| tenant.neighbour().namespace.clone());
    let reach = || [&one, &two].map(|namespace| may_list_secrets(&tenant, namespace));
    tenant.set_group("group", json!({"targetNamespaces": [one, "yet-to-come"]}));
    install(&tenant, &[with_rights(operator("lone", 1)), object("ClusterRole", &tenant.own("reader"), json!({}))], "");
    tenant.bring_up(&["lone.v1"]);
    assert_mentions(&tenant.await_csv("lone.v1", "Succeeded", "InstallSucceeded"), &["not copied"]);
    eventually(reach, [true, false]);
    for (spec, targets, expected) in
        [(json!({}), "", [true, true]), (json!({"targetNamespaces": [two]}), &two, [false, true])]
    {
        tenant.set_group("group", spec);
        eventually(reach, expected);
        eventually(
            || tenant.field("Deployment", "lone", "/spec/template/metadata/annotations/olm.targetNamespaces"),
            targets,
        );
    }
    tenant.delete(GROUP, "group");
    eventually(reach, [false, false]);
    assert!(tenant.exists("Deployment", "lone"));

    tenant.set_group("group", json!({}));
    eventually(reach, [true, true]);
    [(SUBSCRIPTION, "lone"), (CSV, "lone.v1"), (CATALOG, "catalog"), (GROUP, "group")]
        .iter()
        .for_each(|(kind, name)| tenant.delete(kind, name));
    tenant.await_nothing_left();
}

#[test]
fn a_successor_takes_over_in_place_and_a_predecessor_comes_back_if_that_is_deleted() {
    let (tenant, shared) =
        (Tenant::for_operators(), |tenant: &Tenant| object("ClusterRole", &tenant.own("reader"), json!({})));
    let version = |number| {
        with(
            with_rights(operator("a", number)),
            json!({"webhookdefinitions": [webhook(&tenant, "ValidatingAdmissionWebhook")]}),
        )
    };
    let image = || tenant.field("Deployment", "a", "/spec/template/spec/containers/0/image");
    let identities = || {
        (
            ["a", "a-service"]
                .iter()
                .zip(["Deployment", "Service"])
                .map(|(name, kind)| tenant.uid(kind, name))
                .collect::<Vec<_>>(),
            webhooks(&tenant, VALIDATING)[0]["webhooks"].clone(),
        )
    };
    install(&tenant, &[version(1), shared(&tenant)], "");
    tenant.bring_up(&["a.v1"]);
    let before = identities();
    install(&tenant, &[version(2), shared(&tenant)], "a.v1");
    tenant.await_csv("a.v1", "Replacing", "BeingReplaced");
    tenant.bring_up(&["a.v2"]);
    assert_eq!((identities(), image()), (before, json!("a:2")));
    assert!(
        !json!(
            tenant
                .inventory()
                .iter()
                .filter(|it| text(&it["kind"]).contains("Cluster") && it["kind"] != CSV)
                .collect::<Vec<_>>()
        )
        .to_string()
        .contains("a.v1")
    );

    install(&tenant, &[version(3), shared(&tenant)], "a.v2");
    tenant.delete(SUBSCRIPTION, "a");
    tenant.delete(CSV, "a.v3");
    tenant.bring_up(&["a.v2"]);
    assert_eq!(
        [image(), tenant.field("ClusterRole", &tenant.own("reader"), "/metadata/labels/olm.owner")],
        ["a:2", "a.v2"]
    );
    assert_eq!(webhooks(&tenant, VALIDATING).len(), 1);
}

#[test]
fn two_operators_cannot_own_one_api_in_the_same_namespace_and_the_one_at_work_stays() {
    let first = Tenant::for_operators();
    let second = first.neighbour();
    first.apply(things(&first, &["v1"], json!({})));
    first.apply(owning(&first, operator("a", 1)));
    first.bring_up(&["a.v1"]);
    second.set_group("group", json!({}));
    second.apply(owning(&first, operator("a", 1)));
    assert_mentions(&second.await_csv("a.v1", "Failed", "InterOperatorGroupOwnerConflict"), &[&first.namespace]);
    assert!(!second.exists("Deployment", "a"));
    second.set_group("group", json!({"targetNamespaces": [second.namespace]}));
    second.bring_up(&["a.v1"]);
    first.apply(owning(&first, operator("b", 1)));
    first.await_csv("b.v1", "Failed", "OwnerConflict");
    first.await_csv("a.v1", "Succeeded", "InstallSucceeded");
}

#[test]
fn a_groups_service_account_bounds_what_a_csv_may_start() {
    let tenant = Tenant::bare();
    scope(&tenant, &["services"]);
    tenant.apply(operator("a", 1));
    assert_mentions(
        &tenant.await_csv("a.v1", "Pending", "RequirementsNotMet"),
        &["installer may not create deployments.apps"],
    );
    scope(&tenant, &["deployments"]);
    tenant.bring_up(&["a.v1"]);
    tenant
        .apply(with(operator("a", 1), json!({"webhookdefinitions": [webhook(&tenant, "ValidatingAdmissionWebhook")]})));
    assert_mentions(
        &tenant.await_csv("a.v1", "Pending", "RequirementsNotMet"),
        &["may not create validatingwebhookconfigurations"],
    );
    assert!(webhooks(&tenant, VALIDATING).is_empty());

    let permissions = json!([{"serviceAccountName": "installer", "rules": [rule(&["deployments"], &["patch"])]}]);
    tenant.apply(with(operator("a", 1), json!({"install": {"spec": {"permissions": permissions}}})));
    tenant.await_status(CSV, "a.v1", "/message", &["installer may not patch deployments.* in every namespace"]);
}

#[test]
fn webhooks_get_a_certificate_that_is_renewed_under_the_same_authority_and_an_install_has_a_time_limit() {
    let world = world_for_olm();
    world.configure_olm("operatorgroup", &json!({}));
    world.configure_olm("csv", &json!({"certificateLifetime": "12s", "installTimeout": "2s"}));
    let (tenant, sorts) =
        (Tenant::empty(world.into()), ["ValidatingAdmissionWebhook", "MutatingAdmissionWebhook", "ConversionWebhook"]);
    tenant.set_group("group", json!({}));
    tenant.apply(things(&tenant, &["v1", "v2"], json!({})));
    let mut csv = with(
        owning(&tenant, operator("a", 1)),
        json!({"webhookdefinitions": sorts.map(|sort| webhook(&tenant, sort))}),
    );
    let pod = &mut csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"];
    pod["volumes"] = json!([{"name": "cert", "secret": {"secretName": "from-cert-manager"}}]);
    pod["containers"][0]["volumeMounts"] =
        json!([{"name": "cert", "mountPath": "/tmp/k8s-webhook-server/serving-certs/"}]);
    tenant.apply(csv.clone());
    tenant.await_csv("a.v1", "Failed", "InstallCheckFailed");
    tenant.bring_up(&["a.v1"]);

    let conversion = || tenant.field(CRD, &tenant.own("things.api"), "/spec/conversion");
    let (secret, template) =
        (tenant.field("Secret", "a-service-cert", "/data"), tenant.field("Deployment", "a", "/spec/template"));
    let client = json!({"caBundle": secret["ca.crt"], "service": {"namespace": tenant.namespace, "name": "a-service", "port": 443, "path": "/hook"}});
    let clients = || {
        let admission = [VALIDATING, "MutatingWebhookConfiguration"]
            .map(|kind| webhooks(&tenant, kind)[0]["webhooks"][0]["clientConfig"].take());
        [&admission[..], &[conversion()["webhook"]["clientConfig"].take()]].concat()
    };
    assert_eq!(clients(), vec![client.clone(); 3]);
    assert_eq!(tenant.field("Service", "a-service", "/spec/ports/0/targetPort"), 9443);
    assert!(!template.to_string().contains("from-cert-manager") && !template.to_string().contains("ca.key"));

    eventually(|| tenant.field("Secret", "a-service-cert", "/data/tls.crt") != secret["tls.crt"], true);
    eventually(|| tenant.field("Deployment", "a", "/spec/template") != template, true);
    assert_eq!(clients(), vec![client; 3]);
    assert!(tenant.field(CSV, "a.v1", "/status/certsRotateAt").is_string());

    tenant.set_group("group", json!({"targetNamespaces": [tenant.namespace]}));
    tenant.apply(with(csv, json!({"webhookdefinitions": [webhook(&tenant, sorts[0])]})));
    eventually(
        || {
            webhooks(&tenant, VALIDATING)[0]["webhooks"][0]["namespaceSelector"]["matchExpressions"][0]["values"]
                .clone()
        },
        json!([tenant.namespace]),
    );
    eventually(conversion, json!({"strategy": "None"}));
    tenant.delete(CSV, "a.v1");
    eventually(|| webhooks(&tenant, VALIDATING).len(), 0);
}

#[test]
fn an_upgrade_that_is_stuck_keeps_conversion_working_and_still_loses_a_dropped_target() {
    let (tenant, hooks) = (Tenant::bare(), ["ValidatingAdmissionWebhook", "ConversionWebhook"]);
    let other = tenant.neighbour().namespace.clone();
    let placeholder = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": {"namespace": "system", "name": "webhook-service"}}});
    let crd = merged(
        things(&tenant, &["v1", "v2"], json!({})),
        json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": placeholder}}}),
    );
    let version = |number| {
        with(
            with_rights(owning(&tenant, operator("stuck", number))),
            json!({"webhookdefinitions": hooks.map(|sort| merged(webhook(&tenant, sort), json!({"deploymentName": "stuck"})))}),
        )
    };
    tenant.set_group("group", json!({}));
    install(&tenant, &[version(1), crd.clone(), service("stuck-service")], "");
    tenant.bring_up(&["stuck.v1"]);
    let next = inline_bundle(&[with(version(2), json!({"minKubeVersion": "99.0.0"})), crd], &[]);
    let _served = tenant.serve(&package(&[merged(next, json!({"entry": {"replaces": "stuck.v1"}}))]));
    tenant.await_phase("install-2", "Complete");
    tenant.await_csv("stuck.v1", "Replacing", "BeingReplaced");
    assert_eq!(
        tenant.field(CRD, &tenant.own("things.api"), "/spec/conversion/webhook/clientConfig/service/name"),
        "stuck-olm-service"
    );

    eventually(|| may_list_secrets(&tenant, &other), true);
    tenant.set_group("group", json!({"targetNamespaces": [tenant.namespace]}));
    eventually(|| may_list_secrets(&tenant, &other), false);
    eventually(
        || webhooks(&tenant, VALIDATING)[0]["webhooks"][0]["namespaceSelector"].to_string().contains(&tenant.namespace),
        true,
    );
}
