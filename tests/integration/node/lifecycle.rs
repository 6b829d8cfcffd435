//! From a real catalog pod to a real lifecycle server.

use crate::support::*;

const SERVER: &str = "catalog-lifecycle-server";

#[test]
fn a_catalogs_support_dates_are_served_to_permitted_callers_under_the_clusters_tls_profile_until_it_is_deleted() {
    let tenant = Tenant::bare();
    tenant.patch(
        "Namespace",
        &tenant.namespace,
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    );
    let image = tenant.push_catalog(&[lifecycle_blob("a")], false);
    let spec =
        json!({"sourceType": "grpc", "image": image, "grpcPodConfig": {"extractContent": {"catalogDir": "configs/"}}});
    tenant.apply(object(CATALOG, "catalog", json!({"metadata": {"labels": {"lifecycle": "true"}}, "spec": spec})));
    tenant.await_status(CATALOG, "catalog", "", &["READY"]);
    tenant.await_status("Deployment", SERVER, "", &[r#""availableReplicas":1"#]);

    let authority =
        tenant.host.file("lifecycle-ca.crt", text(&tenant.field("ConfigMap", &format!("{SERVER}-ca"), "/data/ca.crt")));
    let name = format!("{SERVER}.{}.svc:8443", tenant.namespace);
    let resolve = format!("{name}:{}", text(&tenant.field("Service", SERVER, "/spec/clusterIP")));
    let ask = |token: &str, newest: &str| {
        curl_as(
            &format!("https://{name}/api/v1alpha1/lifecycles/a"),
            token,
            &["--cacert", &authority, "--resolve", &resolve, "--tls-max", newest],
        )
    };
    let token = tenant.host.consumer(true);
    eventually(|| ask(&token, "1.2"), (200, format!("{}\n", lifecycle_blob("a"))));
    assert_eq!([ask(&tenant.host.consumer(false), "1.3").0, ask("bad", "1.3").0], [403, 401]);

    tenant.add_crd(&api_server_crd());
    set_tls_profile(&tenant, json!({"type": "Modern"}));
    within(PATIENCE, || [ask(&token, "1.3").0, ask(&token, "1.2").0, ask(&token, "1.3").0], [200, 0, 200]);

    tenant.delete(CATALOG, "catalog");
    tenant.await_nothing_left();
}
