//! The `catalog` guest. `node::operators` has it run a real image.

use super::*;

const STATE: &str = "/connectionState/lastObservedState";

fn set_catalog(tenant: &Tenant, spec: Value) {
    tenant.apply(object(CATALOG, "catalog", json!({"spec": merged(json!({"sourceType": "grpc"}), spec)})));
}

#[test]
fn an_address_is_ready_only_while_its_health_check_says_serving() {
    let (tenant, folder) = (Tenant::bare(), catalog_folder(&[]));
    let served = Served::folder(folder.path(), &lasting_address());
    let address = served.address.clone();
    set_catalog(&tenant, json!({"address": address}));
    let status = tenant.await_status(CATALOG, "catalog", "", &["READY", &address]);
    assert!(
        status["registryService"]["protocol"] == "grpc" && status["message"].is_null() && tenant.inventory().len() == 1
    );

    drop(served);
    tenant.await_status(CATALOG, "catalog", "", &["TRANSIENT_FAILURE", "RegistryServerError", "refused"]);
    let _back = Served::folder(folder.path(), &address);
    assert!(tenant.await_status(CATALOG, "catalog", "", &["READY"])["message"].is_null());

    for (web, mention) in
        [(Web::start(Speaks::Http2), "not serving"), (Web::start(Speaks::Http1), "health check failed")]
    {
        let address = format!("127.0.0.1:{}", web.port);
        set_catalog(&tenant, json!({"address": address}));
        tenant.await_status(CATALOG, "catalog", "", &["TRANSIENT_FAILURE", &address, mention]);
    }
    set_catalog(&tenant, json!({"address": "127.0.0.2:1"}));
    tenant.await_status(CATALOG, "catalog", "/message", &["not granted", "spec.egress"]);
}

#[test]
fn a_spec_that_cannot_be_served_says_why() {
    let tenant = Tenant::bare();
    let cases = [
        (json!({}), "spec.image or spec.address"),
        (json!({"sourceType": "configmap"}), "not supported"),
        (json!({"address": "a/b?c:1"}), "HOST:PORT"),
        (json!({"image": "i", "grpcPodConfig": {"extractContent": {"catalogDir": "/a/../.."}}}), "catalogDir"),
    ];
    for (spec, mention) in cases {
        set_catalog(&tenant, spec);
        tenant.await_status(CATALOG, "catalog", "", &["SpecInvalidError", mention]);
    }
}

#[test]
fn an_image_gets_a_workload_that_honours_its_settings_is_repaired_and_goes_with_the_image() {
    let tenant = Tenant::bare();
    tenant.patch(
        "Namespace",
        &tenant.namespace,
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    );
    let affinity =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}});
    let placing = json!({"nodeSelector": {"a": "b"}, "tolerations": [{"key": "k", "operator": "Exists"}], "affinity": affinity, "priorityClassName": "system-node-critical"});
    let spec = json!({"image": "index:1", "secrets": ["", "pull"], "grpcPodConfig": merged(placing.clone(), json!({"memoryTarget": "300Mi"}))});
    set_catalog(&tenant, merged(spec, json!({"updateStrategy": {"registryPoll": {"interval": "soon"}}})));
    let status = tenant.await_status(CATALOG, "catalog", "", &["CONNECTING", "InvalidIntervalError"]);
    assert_eq!(status["connectionState"]["address"], format!("catalog.{}.svc:50051", tenant.namespace));
    assert_eq!([&status["registryService"]["serviceName"], &status["registryService"]["port"]], ["catalog", "50051"]);

    // The namespace would refuse a pod that is not restricted.
    eventually(|| tenant.list("Pod").len(), 1);
    assert_eq!(tenant.list("Pod")[0]["metadata"]["labels"]["olm.catalogSource"], "catalog");
    let pod = tenant.field("Deployment", "catalog", "/spec/template/spec");
    placing.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(pod[field], *value));
    assert_eq!(
        [&pod["imagePullSecrets"], &pod["containers"][0]["resources"]["requests"]["memory"]],
        [&json!([{"name": "pull"}]), &json!("300Mi")]
    );

    for (kind, name) in [("Deployment", "catalog"), ("Service", "catalog"), ("NetworkPolicy", "catalog-grpc-server")] {
        tenant.delete(kind, name);
        eventually(|| tenant.exists(kind, name), true);
    }
    let _served = tenant.serve(&[]);
    tenant.await_status(CATALOG, "catalog", STATE, &["READY"]);
    eventually(|| tenant.inventory().len(), 1);
}
