//! The `lifecycle` guest. The test plays the catalog's pods.

use crate::support::*;

const SHARED: &str = "operator-lifecycle-manager-lifecycle-server";
const SERVER: &str = "catalog-lifecycle-server";

fn host(config: Value) -> Tenant {
    let world = world_for_olm();
    world.configure_olm("lifecycle", &config);
    Tenant::empty(world.into())
}

fn add_catalog(api: &Api, name: &str, more: Value) {
    api.apply(merged(
        object(CATALOG, name, json!({"metadata": {"labels": {"served": "yes"}}, "spec": {"sourceType": "grpc"}})),
        more,
    ));
}

/// Its image's ID ends in its name.
fn add_pod(api: &Api, catalog: &str, name: &str, status: Value) {
    eventually(|| api.exists("ServiceAccount", "default"), true);
    let spec = json!({"nodeName": "node", "containers": [{"name": "main", "image": "tag"}], "terminationGracePeriodSeconds": 0});
    api.apply(object("Pod", name, json!({"metadata": {"labels": {"olm.catalogSource": catalog}}, "spec": spec})));
    let container = json!({"name": "main", "image": "tag", "imageID": format!("index@sha256:{name}")});
    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [container]});
    api.patch("Pod", &format!("{name}/status"), json!({"status": merged(ready, status)}));
}

fn add_node(api: &Api, kubelet: &str, runtime: &str) {
    api.apply(object("Node", "node", json!({})));
    api.patch(
        "Node",
        "node/status",
        json!({"status": {"nodeInfo": {"kubeletVersion": kubelet, "containerRuntimeVersion": runtime}}}),
    );
}

fn pod(api: &Api, pointer: &str) -> Value {
    api.field("Deployment", SERVER, &format!("/spec/template/spec{pointer}"))
}

fn servers(tenant: &Tenant) -> Vec<String> {
    let kinds =
        ["Deployment", "Service", "NetworkPolicy", "ConfigMap", "Secret", "ServiceAccount", "ClusterRoleBinding"];
    let count =
        |kind| tenant.list(kind).iter().filter(|it| it["metadata"]["labels"]["app"] == "olm-lifecycle-server").count();
    kinds.into_iter().flat_map(|kind| vec![kind.to_owned(); count(kind)]).collect()
}

#[test]
fn a_selected_catalog_gets_a_server_of_its_newest_ready_pods_image_and_loses_all_of_it_when_deselected_or_deleted() {
    let tenant = host(json!({"labelSelector": "served in (yes)", "fieldSelector": "metadata.name!=other"}));
    add_node(&tenant, "v1.35.0", "containerd://1.7.2");
    add_catalog(&tenant, "other", json!({}));
    add_pod(&tenant, "other", "others", json!({}));
    add_catalog(&tenant, "catalog", json!({"spec": {"grpcPodConfig": {"extractContent": {"catalogDir": "fbc/"}}}}));
    add_pod(&tenant, "catalog", "unready", json!({"startTime": "2030-01-01T00:00:00Z", "conditions": []}));
    add_pod(&tenant, "catalog", "newer", json!({"startTime": "2021-01-01T00:00:00Z"}));
    add_pod(&tenant, "catalog", "older", json!({"startTime": "2020-01-01T00:00:00Z"}));
    let all = ["Deployment", "Service", "NetworkPolicy", "ConfigMap", "Secret", "ServiceAccount", "ClusterRoleBinding"];
    eventually(|| servers(&tenant), all);
    tenant.host.nudge_in(&tenant, CATALOG, "catalog");
    assert_eq!(
        [pod(&tenant, "/initContainers/1/image"), pod(&tenant, "/containers/0/args/1")],
        ["index@sha256:newer", "--fbc-path=/catalog/fbc"]
    );
    let subject = |name: &str| json!({"kind": "ServiceAccount", "name": name, "namespace": tenant.namespace});
    assert_eq!(tenant.field("ClusterRoleBinding", SHARED, "/subjects"), json!([subject(SERVER)]));
    assert_eq!(
        tenant.field("Service", SERVER, "/metadata/annotations/service.beta.openshift.io~1serving-cert-secret-name"),
        format!("{SERVER}-tls")
    );
    assert!(tenant.field(CATALOG, "catalog", "/status").is_null());

    // Neither a label nor an edit gains anyone the right to review tokens.
    tenant.apply(object(
        "ServiceAccount",
        "impostor",
        json!({"metadata": {"labels": {"app": "olm-lifecycle-server"}}}),
    ));
    tenant.patch("ClusterRoleBinding", SHARED, json!({"subjects": [subject("impostor")]}));
    eventually(|| tenant.field("ClusterRoleBinding", SHARED, "/subjects"), json!([subject(SERVER)]));
    tenant.delete("ServiceAccount", "impostor");

    add_node(&tenant, "v1.35.0", "containerd://2.1.0");
    add_pod(&tenant, "catalog", "newest", json!({"startTime": "2022-01-01T00:00:00Z"}));
    eventually(|| pod(&tenant, "/volumes/0/image/reference"), "index@sha256:newest");
    assert!(pod(&tenant, "/initContainers").is_null());

    for is_deleted in [false, true] {
        add_catalog(&tenant, "catalog", json!({}));
        eventually(|| servers(&tenant), all);
        match is_deleted {
            true => tenant.delete(CATALOG, "catalog"),
            false => add_catalog(&tenant, "catalog", json!({"metadata": {"labels": {"served": "no"}}})),
        }
        eventually(
            || (servers(&tenant).len(), tenant.exists("ClusterRole", SHARED), tenant.exists(CATALOG, "catalog")),
            (0, false, !is_deleted),
        );
    }
}

#[test]
fn every_server_follows_a_tls_profile_whose_kind_appears_later_and_what_it_cannot_offer_is_reported() {
    let tenant = host(json!({"imageVolumes": false}));
    add_node(&tenant, "v1.35.0", "cri-o://1.35.0");
    let (arguments, long) = (|| pod(&tenant, "/containers/0/args").to_string(), format!("9.{}", "x".repeat(70)));
    for (name, label) in [
        ("catalog", "catalog"),
        ("a.b", "a.b"),
        ("a-b", "a-b"),
        (&long, "x9-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"),
    ] {
        add_catalog(&tenant, name, json!({}));
        let label = if name == label { label.into() } else { format!("{label}-{}", &digest(name.as_bytes())[7..15]) };
        add_pod(&tenant, &label, name, json!({}));
    }
    eventually(|| tenant.field("ClusterRoleBinding", SHARED, "/subjects").as_array().map(Vec::len), Some(4));
    eventually(|| tenant.list("Deployment").len(), 4);
    assert_mentions(&arguments(), &["VersionTLS12", "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"]);
    tenant.delete("Pod", "catalog");

    tenant.add_crd(&api_server_crd());
    set_tls_profile(&tenant, json!({"type": "Modern"}));
    eventually(|| tenant.list("Deployment").iter().all(|it| it.to_string().contains("VersionTLS13\"]")), true);
    set_tls_profile(
        &tenant,
        json!({"type": "Custom", "custom": {"minTLSVersion": "VersionTLS11", "ciphers": ["AES128-SHA", "ECDHE-RSA-AES128-GCM-SHA256"]}}),
    );
    eventually(
        || arguments().ends_with("VersionTLS12\",\"--tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256\"]"),
        true,
    );
    assert_mentions(
        &tenant.host.await_event_in(&tenant.namespace, "catalog", "TLSProfileNarrowed"),
        &["VersionTLS11, AES128-SHA"],
    );

    add_catalog(&tenant, "catalog", json!({"spec": {"grpcPodConfig": {"extractContent": {"catalogDir": "../etc"}}}}));
    tenant.host.await_event_in(&tenant.namespace, "catalog", "InvalidCatalogDir");
    assert!(!arguments().contains("etc"));
}

#[test]
fn a_certificate_is_issued_published_and_renewed_unless_something_else_issues_it() {
    let tenant = host(json!({"certificateLifetime": "10s"}));
    add_node(&tenant, "v1.34.0", "containerd://2.1.0");
    let (secret, published) = (format!("{SERVER}-tls"), format!("{SERVER}-ca"));
    let serve = |api: &Api| {
        add_catalog(api, "catalog", json!({}));
        add_pod(api, "catalog", "pod", json!({}));
        eventually(|| api.exists("NetworkPolicy", SERVER), true);
    };
    serve(&tenant);
    let first = tenant.field("Secret", &secret, "/data");
    eventually(|| tenant.field("Secret", &secret, "/data/tls.crt") != first["tls.crt"], true);
    assert_eq!(base64(text(&tenant.field("ConfigMap", &published, "/data/ca.crt"))), first["ca.crt"]);
    assert_eq!(tenant.field("Deployment", SERVER, "/metadata/generation"), 1);
    tenant.host.assert_replays_exactly("catalogsource/catalog", &["-n", &tenant.namespace]);

    add_catalog(&tenant, "catalog", json!({"spec": {"grpcPodConfig": {"extractContent": {"catalogDir": "../etc"}}}}));
    tenant.host.await_event_in(&tenant.namespace, "catalog", "InvalidCatalogDir");
    let despite_a_fault = tenant.field("Secret", &secret, "/data/tls.crt");
    eventually(|| tenant.field("Secret", &secret, "/data/tls.crt") != despite_a_fault, true);
    tenant.host.assert_replays_exactly("catalogsource/catalog", &["-n", &tenant.namespace, "--failed"]);

    let provided = tenant.neighbour();
    let version = provided.apply(object("Secret", &secret, json!({})))["metadata"]["resourceVersion"].take();
    serve(&provided);
    assert!(
        provided.field("Secret", &secret, "/metadata/resourceVersion") == version
            && !provided.exists("ConfigMap", &published)
    );

    let mut selecting = tenant.host.install(&guest_path("lifecycle"));
    selecting.args(["--cluster", "--yes", "--config", &tenant.host.file("bad.yaml", "labelSelector: a in")]);
    assert_mentions(&failed(selecting.output().unwrap()), &["labelSelector", "is not a selector"]);
}
