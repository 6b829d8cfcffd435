//! Real bundle images, on a node that is tainted with its architecture.

use crate::support::*;

/// Its namespace refuses any pod that is not `restricted`.
fn tenant() -> Tenant {
    let tenant = Tenant::new();
    let architecture =
        succeeded(tenant.host.kubectl(&["get", "node/node", "-o=jsonpath={.status.nodeInfo.architecture}"]));
    succeeded(tenant.host.kubectl(&[
        "taint",
        "--overwrite",
        "node",
        "node",
        &format!("kubernetes.io/arch={architecture}:NoSchedule"),
    ]));
    tenant.patch(
        "Namespace",
        &tenant.namespace,
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    );
    tenant
}

#[test]
fn a_large_bundle_in_several_forms_goes_from_a_scratch_image_to_a_complete_plan() {
    let tenant = tenant();
    let yaml = |object: &Value| serde_saphyr::to_string(object).unwrap();
    let bulk = [(); 3].map(|()| noise(700_000));
    let several = bulk.iter().enumerate().map(|(n, text)| format!("---\n{}\n", config_map(&format!("bulk-{n}"), text)));
    let bundle = tenant.bundle(&[
        ("csv.yml", format!("\u{feff}{}", yaml(&csv("op.v1", &["get"])).replace('\n', "\r\n"))),
        ("crd.json", things(&tenant, &["v1"], json!({})).to_string()),
        ("several.yaml", several.collect()),
    ]);
    let (image, digest) = tenant.push_bundle(&bundle, "v1");
    tenant.plan_for_image("a", "op.v1", &image, json!({}));
    let status = tenant.await_phase("a", "Complete");
    assert_eq!(step_statuses(&status), ["Created"; 10]);
    assert_mentions(&text(&status["plan"][0]["resource"]["manifest"]), &[&digest]);
    assert!(tenant.field("ConfigMap", "bulk-2", "/data/k") == bulk[2]);
    let refused = tenant.host.all_requests().into_iter().filter(|request| request.code == 403);
    assert_eq!(Vec::from_iter(refused.map(|request| request.uri)), [""; 0]);
}

#[test]
fn a_missing_image_shows_on_the_plan_which_installs_once_it_is_pushed() {
    let tenant = tenant();
    tenant.plan_for_image("a", "op.v1", &format!("{}/{}:late", node_registry(), tenant.namespace), json!({}));
    assert_mentions(
        &text(&tenant.await_message("a", "container(pull) is pending. Reason: ")["message"]),
        &["check the image's name"],
    );
    tenant.await_plan("a", |status| {
        condition(&status["bundleLookups"][0], "BundleLookupFailed")["reason"] == "ImagePullFailed"
    });
    tenant.push_bundle(&tenant.bundle(&[("csv.json", csv("op.v1", &["get"]).to_string())]), "late");
    assert!(tenant.await_phase("a", "Complete")["bundleLookups"][0]["conditions"].is_null());
}

#[test]
fn a_pod_that_cannot_be_scheduled_and_a_file_that_cannot_be_parsed_show_on_the_plan() {
    let tenant = tenant();
    let place = |labels: Value| {
        tenant.patch("CatalogSource", "catalog", json!({"spec": {"grpcPodConfig": {"nodeSelector": labels}}}))
    };
    place(json!({"no": "such"}));
    let (image, _) = tenant.push_bundle(&tenant.bundle(&[("broken.yaml", "a: [".into())]), "v1");
    tenant.plan_for_image("a", "op.v1", &image, json!({}));
    tenant.await_message("a", "Unschedulable: the pod cannot be scheduled: 0/1 nodes");
    place(Value::Null);
    tenant.await_message("a", "manifests/broken.yaml: it is not valid YAML");
}
