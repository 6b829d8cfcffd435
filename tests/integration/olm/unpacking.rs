//! The `unpacker` guest. The test plays the kubelet, and runs `trimtab-olm` with the Job's rights.

use std::path::Path;

use super::*;

const IMAGE: &str = "bundle-path";
const NAME: &str = "195e02d9c3a64b64444ff569fbc629fb9d91628c45b5b8338300d5cd33b7a8e";

fn manual() -> Value {
    json!({"spec": {"approval": "Manual", "approved": false}})
}

#[track_caller]
fn await_lookup(tenant: &Tenant, plan: &str, name: &str, mention: &str) -> Value {
    let find = |status: &Value| condition(&status["bundleLookups"][0], name);
    find(&tenant.await_plan(plan, |status| find(status).to_string().contains(mention)))
}

fn await_job(tenant: &Tenant, other_than: &Value) -> Value {
    let find = || tenant.list("Job").into_iter().find(|job| job["metadata"]["uid"] != other_than["metadata"]["uid"]);
    eventually(|| find().is_some(), true);
    find().unwrap()
}

/// Runs the last container of `job` on `bundle`, and ends its pod as that ended.
pub fn run_job(tenant: &Tenant, job: &Value, bundle: &Path) {
    let command: Vec<String> =
        serde_json::from_value(job["spec"]["template"]["spec"]["containers"][0]["command"].clone()).unwrap();
    let account = text(&job["spec"]["template"]["spec"]["serviceAccountName"]);
    let user = format!("system:serviceaccount:{}:{account}", tenant.namespace);
    eventually(|| tenant.send_as(&user, "GET", &tenant.path("ConfigMap", &account), JSON, &Value::Null).0, 200);
    let admin = std::fs::read_to_string(tenant.host.cluster.state.join("kubeconfig")).unwrap();
    let kubeconfig =
        tenant.host.file(&tenant.namespace, admin.replace("user: {token", &format!("user: {{as: \"{user}\", token")));
    let mut extract = std::process::Command::new(program_path(&command[0]));
    extract
        .arg(&command[1])
        .arg(bundle)
        .args(&command[3..])
        .env("KUBECONFIG", kubeconfig)
        .env("CONTAINER_IMAGE", IMAGE);
    let output = extract.output().unwrap();
    tenant.end_pod(
        &text(&job["metadata"]["name"]),
        output.status.code().unwrap() as u8,
        &String::from_utf8_lossy(&output.stderr),
    );
}

pub fn sample(tenant: &Tenant, value: &str) -> std::path::PathBuf {
    tenant.bundle(&[
        ("csv.json", csv("op.v1", &["get"]).to_string()),
        ("a.json", config_map("settings", value).to_string()),
    ])
}

#[test]
fn a_lookup_gets_its_config_map_rights_and_job_once_its_catalog_exists() {
    let tenant = Tenant::without_group();
    tenant.delete("CatalogSource", "catalog");
    let timeout = json!({"annotations": {"operatorframework.io/bundle-unpack-timeout": "1m30s"}});
    tenant.apply(object(GROUP, "group", json!({"metadata": timeout})));
    tenant.plan_for_image("a", "op.v1", IMAGE, json!({}));
    assert_eq!(
        await_lookup(&tenant, "a", "BundleLookupPending", "CatalogSourceMissing")["message"],
        "referenced catalogsource not found"
    );
    assert!(!tenant.exists("ConfigMap", NAME));

    let pods = json!({"nodeSelector": {"disk": "fast"}, "tolerations": [{"key": "own", "operator": "Exists"}], "memoryTarget": "80Mi"});
    let spec = json!({"sourceType": "grpc", "secrets": ["", "pull"], "grpcPodConfig": pods});
    tenant.apply(object("CatalogSource", "catalog", json!({"spec": spec})));
    await_lookup(&tenant, "a", "BundleLookupPending", "JobIncomplete");
    for (kind, owner) in
        [("ConfigMap", "catalog"), ("Role", NAME), ("ServiceAccount", NAME), ("RoleBinding", NAME), ("Job", NAME)]
    {
        let object = tenant.get(kind, NAME);
        assert_eq!(
            (owners(&object), &object["metadata"]["labels"]["olm.managed"]),
            (vec![owner.into()], &json!("true")),
            "{kind}"
        );
    }
    let rules = tenant.field("Role", NAME, "/rules");
    assert_eq!((&rules[0]["verbs"], &rules[0]["resourceNames"]), (&json!(["create", "get", "update"]), &json!([NAME])));
    let job = tenant.field("Job", NAME, "/spec");
    assert_eq!(
        ["backoffLimit", "ttlSecondsAfterFinished", "activeDeadlineSeconds"].map(|it| job[it].as_u64()),
        [3, 300, 90].map(Some)
    );
    let pod = &job["template"]["spec"];
    assert_eq!(
        (&pod["imagePullSecrets"], &pod["nodeSelector"]),
        (&json!([{"name": "pull"}]), &json!({"disk": "fast", "kubernetes.io/os": "linux"}))
    );
    assert_eq!(pod["containers"][0]["resources"]["requests"], json!({"cpu": "10m", "memory": "80Mi"}));
    assert_mentions(
        &pod["tolerations"].to_string(),
        &["amd64", "arm64", "ppc64le", "s390x", "/master", "/control-plane", "\"own\""],
    );
}

#[test]
fn an_edit_of_the_config_replaces_a_waiting_job() {
    let tenant = Tenant::of(olm_host(json!({})).into());
    tenant.plan_for_image("a", "op.v1", IMAGE, json!({}));
    let first = await_job(&tenant, &Value::Null);
    let config = json!({"image": "own", "tolerations": [{"key": "riscv64", "operator": "Exists"}], "resources": {"limits": {"memory": "1Gi"}}});
    let term = json!({"matchExpressions": [{"key": "disk", "operator": "Exists"}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let config = merged(config, json!({"affinity": affinity}));
    tenant.host.patch("ClusterReconciler", "unpacker", json!({"spec": {"config": config}}));
    let pod = await_job(&tenant, &first)["spec"]["template"]["spec"].take();
    assert_mentions(&pod["tolerations"].to_string(), &["riscv64", "arm64"]);
    assert_eq!(pod["affinity"], affinity);
    assert_eq!(
        (&pod["containers"][0]["image"], &pod["initContainers"][1]["resources"]),
        (&json!("own"), &config["resources"])
    );
}

#[test]
fn a_bundle_becomes_steps_by_reference_with_rights_that_follow_its_upgrades() {
    if lacks_controller_manager() {
        return;
    }
    let tenant = Tenant::new();
    let may = |verb| {
        let user = format!("--as=system:serviceaccount:{}:operator", tenant.namespace);
        tenant.host.kubectl(&["auth", "can-i", verb, "pods", "-n", &tenant.namespace, &user]).status.success()
    };
    let (mut job, properties) = (Value::Null, r#"{"properties":[]}"#);
    for (name, replaces, verb) in [("op.v1", "", "get"), ("op.v2", "op.v1", "list")] {
        tenant.plan_for_image(name, name, name, json!({"lookup": {"replaces": replaces, "properties": properties}}));
        job = await_job(&tenant, &job);
        run_job(
            &tenant,
            &job,
            &tenant.bundle(&[("z.json", csv(name, &[verb]).to_string()), ("a.json", service("web").to_string())]),
        );
        let status = tenant.await_phase(name, "Complete");
        let resources = Vec::from_iter(status["plan"].as_array().unwrap().iter().map(|step| &step["resource"]));
        let kinds = [CSV, "Service", "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"];
        assert_eq!(Vec::from_iter(resources.iter().map(|it| &it["kind"])), kinds);
        let pointer: Value = serde_json::from_str(&text(&resources[6]["manifest"])).unwrap();
        assert_eq!((&pointer["kind"], &pointer["name"]), (&json!("ConfigMap"), &job["metadata"]["name"]));
        assert!(status["bundleLookups"][0]["conditions"].is_null());
        let csv = tenant.get(CSV, name);
        assert_eq!(
            (text(&csv["spec"]["replaces"]), &csv["metadata"]["annotations"]["operatorframework.io/properties"]),
            (replaces.into(), &json!(properties))
        );
        assert_eq!(owners(&tenant.get("Role", &text(&resources[3]["name"]))), [name]);
        eventually(|| may(verb), true);
    }
    assert_eq!(owners(&tenant.get("ServiceAccount", "operator")), ["op.v1", "op.v2"]);
    tenant.delete(CSV, "op.v1");
    eventually(
        || Vec::from_iter(tenant.list("Role").iter().flat_map(owners).filter(|it| it.starts_with("op."))),
        ["op.v2"],
    );
    // The plans' copies of their bundles.
    eventually(|| tenant.list("ConfigMap").iter().any(|it| text(&it["metadata"]["name"]).contains("-bundle-")), false);
}

#[test]
fn an_approved_plan_installs_what_it_showed_though_the_tag_has_moved_and_the_catalog_gone() {
    if lacks_controller_manager() {
        return;
    }
    let tenant = Tenant::new();
    let mut job = Value::Null;
    for name in ["older", "newer"] {
        tenant.plan_for_image(name, "op.v1", IMAGE, manual());
        job = await_job(&tenant, &job);
        run_job(&tenant, &job, &sample(&tenant, name));
        tenant.await_plan(name, |status| status["plan"].is_array());
        // Plans are dated to the second.
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    for name in ["older", "newer"] {
        tenant.patch(PLAN, name, json!({"spec": {"approved": true}}));
        tenant.await_phase(name, "Complete");
        assert_eq!(tenant.field("ConfigMap", "settings", "/data/k"), name);
        drop(tenant.send("DELETE", &tenant.path("CatalogSource", "catalog"), JSON, &Value::Null));
        eventually(|| tenant.exists("ConfigMap", NAME), false);
    }
}

#[test]
fn a_bundle_that_olm_has_unpacked_needs_no_job() {
    let tenant = Tenant::new();
    let csv = merged(csv("op.v1", &["get"]), json!({"spec": {"displayName": null, "relatedImages": [{"image": "a"}]}}));
    let data = json!({"csv.yaml": base64(base64(gzip(csv.to_string().as_bytes())))});
    let metadata = json!({"annotations": {"olm.contentEncoding": "gzip+base64"}});
    tenant.apply(object("ConfigMap", NAME, json!({"metadata": metadata, "binaryData": data})));
    let account = inline_step("op.v1", &object("ServiceAccount", "inline", json!({})));
    tenant.plan_for_image("a", "op.v1", IMAGE, json!({"status": {"plan": [account]}}));
    tenant.await_phase("a", "Complete");
    assert_eq!(tenant.field(CSV, "op.v1", "/spec/relatedImages"), json!([{"image": "a", "name": ""}]));
    tenant.plan_for_image("b", "other.v1", IMAGE, json!({}));
    assert_mentions(&text(&tenant.await_phase("b", "Failed")["message"]), &["holds op.v1, not other.v1"]);
    assert!(tenant.list("Job").is_empty());
}

#[test]
fn a_bad_bundle_is_named_at_once_and_tried_again_after_the_interval() {
    if lacks_controller_manager() {
        return;
    }
    let tenant = Tenant::new();
    tenant.plan_for_image("a", "op.v1", IMAGE, json!({}));
    let first = await_job(&tenant, &Value::Null);
    run_job(
        &tenant,
        &first,
        &tenant.bundle(&[("csv.yaml", "kind: ClusterServiceVersion\nmetadata: {name: op.v1}".into())]),
    );
    let failure = await_lookup(&tenant, "a", "BundleLookupFailed", "manifests/csv.yaml: a manifest has no apiVersion");
    assert_eq!((&failure["reason"], tenant.list("Job").len()), (&json!("PodFailurePolicy"), 1));
    tenant.await_message("a", "has no apiVersion");

    let annotations = json!({"operatorframework.io/bundle-unpack-min-retry-interval": "2s"});
    tenant.patch(GROUP, "group", json!({"metadata": {"annotations": annotations}}));
    let second = await_job(&tenant, &first);
    assert_eq!((&text(&second["metadata"]["name"])[..58], text(&second["metadata"]["name"]).len()), (&NAME[..58], 63));
    run_job(&tenant, &second, &sample(&tenant, ""));
    assert!(tenant.await_phase("a", "Complete")["bundleLookups"][0]["conditions"].is_null());
    assert_eq!(tenant.list("Job").len(), 2);
}

#[test]
fn plans_that_want_different_jobs_for_one_image_share_the_first() {
    if lacks_controller_manager() {
        return;
    }
    let (tenant, other) = (Tenant::new(), Tenant::new());
    other.patch(
        GROUP,
        "group",
        json!({"metadata": {"annotations": {"operatorframework.io/bundle-unpack-timeout": "0"}}}),
    );
    let image = format!("{IMAGE}@{}", digest(b""));
    tenant.plan_for_image("a", "op.v1", &image, json!({}));
    let job = await_job(&tenant, &Value::Null);
    other.plan_for_image(
        "a",
        "op.v1",
        &image,
        json!({"lookup": {"catalogSourceRef": {"namespace": tenant.namespace}}}),
    );
    await_lookup(&other, "a", "BundleLookupPending", "JobIncomplete");
    run_job(&tenant, &job, &sample(&tenant, ""));
    for tenant in [&tenant, &other] {
        assert_mentions(&tenant.await_phase("a", "Complete")["plan"][0].to_string(), &[&digest(b"")]);
    }
    assert_eq!(Vec::from_iter(tenant.list("Job").iter().map(|it| &it["metadata"]["uid"])), [&job["metadata"]["uid"]]);
}

#[test]
fn a_timeout_that_cannot_be_read_is_told_of_and_a_short_one_fails_the_lookup() {
    if lacks_controller_manager() {
        return;
    }
    let tenant = Tenant::new();
    let set = |time| {
        tenant.patch(
            GROUP,
            "group",
            json!({"metadata": {"annotations": {"operatorframework.io/bundle-unpack-timeout": time}}}),
        )
    };
    set("soon");
    tenant.plan_for_image("a", "op.v1", IMAGE, json!({}));
    await_lookup(&tenant, "a", "BundleLookupPending", "is not a time");
    set("1s");
    await_lookup(&tenant, "a", "BundleLookupFailed", "DeadlineExceeded");
}

#[test]
fn the_time_for_a_pull_counts_from_when_its_pod_reached_a_node() {
    if lacks_controller_manager() {
        return;
    }
    let tenant = Tenant::of(olm_host(json!({})).into());
    tenant.host.configure_olm("unpacker", &json!({"pullTimeout": "1h"}));
    tenant.plan_for_image("a", "op.v1", IMAGE, json!({}));
    eventually(|| tenant.pods_of(NAME).len(), 1);
    tenant.set_pod(NAME, "Pending", json!({"waiting": {"reason": "ErrImagePull"}}));
    await_lookup(&tenant, "a", "BundleLookupPending", "ImagePullFailed");
    assert_eq!(condition(&tenant.field(PLAN, "a", "/status/bundleLookups/0"), "BundleLookupFailed"), Value::Null);

    let status = format!("{}/status", text(&tenant.pods_of(NAME)[0]["metadata"]["name"]));
    tenant.patch("Pod", &status, json!({"status": {"startTime": "2020-01-01T00:00:00Z"}}));
    await_lookup(&tenant, "a", "BundleLookupFailed", "ImagePullFailed");
}

#[test]
fn a_bundles_property_or_the_config_makes_a_step_optional() {
    let tenant = Tenant::of(olm_host(json!({"optionalKinds": ["ConsoleQuickStart"]})).into());
    tenant.set_group("group", json!({}));
    let console =
        |kind: &str| json!({"apiVersion": "console.openshift.io/v1", "kind": kind, "metadata": {"name": "a"}});
    let files = [csv("op.v1", &["get"]), console("ConsoleLink"), console("ConsoleQuickStart")];
    let data: Value = files.iter().enumerate().map(|(n, object)| (n.to_string(), object.to_string())).collect();
    tenant.apply(object("ConfigMap", NAME, json!({"data": data})));
    tenant.plan_for_image("needed", "op.v1", IMAGE, json!({}));
    tenant.await_message("needed", "resource not found installing ConsoleLink a");

    let manifests = [json!({"group": "console.openshift.io", "kind": "ConsoleLink", "name": "a"})];
    let properties = json!({"properties": [{"type": "olm.manifests.optional", "value": {"manifests": manifests}}]});
    tenant.plan_for_image("optional", "op.v1", IMAGE, json!({"lookup": {"properties": properties.to_string()}}));
    assert_eq!(
        step_statuses(&tenant.await_phase("optional", "Complete"))[..3],
        ["Created", "NotCreated", "NotCreated"]
    );
}
