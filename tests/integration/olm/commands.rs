//! What `run-bundle` and its kin refuse, and how they say so. `node::operators` sees them through.

use super::*;

fn own_only(tenant: &Tenant) -> String {
    let csv =
        merged(operator("sample", 1), json!({"spec": {"installModes": [{"type": "OwnNamespace", "supported": true}]}}));
    tenant.bundle(&[("csv.json", csv.to_string())]).display().to_string()
}

#[test]
fn what_cannot_be_installed_is_refused_before_anything_is_made() {
    let tenant = Tenant::bare();
    let (bundle, two) = (
        own_only(&tenant),
        catalog_folder(&["a", "b"].map(|name| package(&[inline_bundle(&[operator(name, 1)], &[])])).concat()),
    );
    let unversioned = tenant.bundle(&[("csv.json", csv("sample.v1", &["get"]).to_string())]).display().to_string();
    let two = two.path().to_str().unwrap();
    let refuses = |arguments: &[&str], mention: &str| {
        assert_mentions(&failed(tenant.olm(arguments).output().unwrap()), &[mention])
    };
    refuses(&["run-bundle", "./nowhere"], "not a folder");
    refuses(&["run-bundle", "127.0.0.1:1/bundle:1", "--use-http"], "cannot pull");
    refuses(&["run-bundle", &unversioned], "spec.version");
    refuses(&["run-bundle", two], "--package with one of a, b");
    refuses(&["run-bundle", two, "--package=a", "--version=2.0.0"], "no bundle of that --version");
    refuses(&["run-bundle", &bundle, "--install-mode=AllNamespaces"], "does not support AllNamespaces");
    refuses(&["run-bundle", &bundle, "--install-mode=MultiNamespace=a"], "MultiNamespace=NAME,NAME");
    refuses(
        &["run-bundle", &bundle, &format!("--install-mode=SingleNamespace={}", tenant.namespace)],
        "use --install-mode OwnNamespace",
    );
    refuses(&["run-bundle-upgrade", &bundle], "is not installed");
    tenant.set_group("group", json!({}));
    refuses(&["run-bundle", &bundle], "targets all namespaces, but");
    refuses(&["run-bundle", &bundle, "--install-mode=OwnNamespace"], "leave out --install-mode");
    tenant.set_group("second", json!({}));
    refuses(&["run-bundle", &bundle], "several OperatorGroups");
    tenant.apply(object(CATALOG, "sample-catalog", json!({"spec": {"sourceType": "grpc"}})));
    refuses(&["run-bundle", &bundle], "run-bundle did not make it");
    assert!(tenant.olm(&["cleanup", "sample"]).status().unwrap().success());
    assert_eq!(tenant.inventory().len(), 3);
}

#[test]
fn a_timeout_names_the_step_and_the_cause_and_nothing_is_subscribed_to_before_the_catalog_is_ready() {
    let tenant = Tenant::bare();
    let bundle = own_only(&tenant);
    let run = |more: &[&str]| Daemon::spawn(tenant.olm(&["run-bundle", &bundle]).args(more));
    let stuck = run(&["--service-account=absent", "--timeout=10s"]);
    stuck.await_said("error: ");
    assert_mentions(
        stuck.log().lines().last().unwrap(),
        &["timed out after 10s while starting the registry", "serviceaccount \"absent\" not found"],
    );

    // Off the node, the guest is not granted the address of a Service.
    let waiting = run(&[]);
    eventually(|| (tenant.set_pods_ready(true), waiting.log().contains("spec.egress")).1, true);
    assert_mentions(&waiting.log(), &["Waiting for CatalogSource sample-catalog to be READY"]);
    let annotations = tenant.field(CATALOG, "sample-catalog", "/metadata/annotations");
    assert_eq!(
        annotations["operators.operatorframework.io/registry-pod-name"],
        tenant.list("Pod")[0]["metadata"]["name"]
    );
    assert!(tenant.list(SUBSCRIPTION).is_empty());
    drop(waiting);
    assert!(tenant.olm(&["cleanup", "sample"]).status().unwrap().success());
    tenant.await_nothing_left();
}

#[test]
fn a_missing_catalog_folder_is_an_error_unless_it_may_be_empty() {
    let folder = tempfile::tempdir().unwrap();
    let (from, to) = (folder.path().join("absent"), folder.path().join("copy"));
    let copy = |flags: &[&str]| trimtab_olm().arg("copy-catalog").args([&from, &to]).args(flags).output().unwrap();
    assert_mentions(&failed(copy(&[])), &["correct the catalogDir"]);
    succeeded(copy(&["--or-empty"]));
    assert!(to.is_dir());
}
