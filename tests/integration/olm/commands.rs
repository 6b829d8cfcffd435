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
fn a_private_image_is_pulled_over_tls_with_a_docker_or_podman_login_and_the_flags_reach_the_pod() {
    let Some(registry) = Registry::private() else { return };
    let (tenant, image) = (Tenant::bare(), registry.image("bundle:1"));
    registry.run("tar", &format!("--create --file layer.tar --directory {} manifests metadata", own_only(&tenant)));
    std::fs::write(registry.path("image.json"), r#"{"architecture":"amd64","os":"linux"}"#).unwrap();
    let parts =
        "--config image.json:application/vnd.oci.image.config.v1+json layer.tar:application/vnd.oci.image.layer.v1.tar";
    registry.oras(&format!("push {image} {parts}"));

    let (ca, docker) = (("SSL_CERT_FILE", registry.path("ca.crt")), ("DOCKER_CONFIG", registry.path("")));
    let run = |variables: &[&(&str, String)], flags: &[&str]| {
        let mut command = tenant.olm(&["run-bundle", &image]);
        command.args(flags).envs(variables.iter().map(|(name, value)| (name, value)));
        command
    };
    // It takes the bundle's content to refuse this.
    let unsuited = "--install-mode=AllNamespaces";
    for (variables, flags, mention) in [
        (&[&docker][..], &[unsuited][..], "UnknownIssuer"),
        (&[&ca], &[unsuited], "cannot pull"),
        (
            &[&("REGISTRY_AUTH_FILE", registry.path("config.json"))],
            &[unsuited, "--skip-tls-verify"],
            "does not support",
        ),
    ] {
        assert_mentions(&failed(run(variables, flags).output().unwrap()), &[mention]);
    }

    let flags =
        "--pull-secret-name=pull --security-context-config=legacy --image-pull-policy=Never --registry-image=own";
    let _waiting = Daemon::spawn(&mut run(&[&ca, &docker], &Vec::from_iter(flags.split(' '))));
    eventually(|| tenant.exists("Deployment", "sample-catalog"), true);
    let pod = tenant.field("Deployment", "sample-catalog", "/spec/template/spec");
    let container = &pod["containers"][0];
    assert_eq!(
        json!([pod["imagePullSecrets"], pod["securityContext"], container["imagePullPolicy"], container["image"]]),
        json!([[{"name": "pull"}], {}, "Never", "own"])
    );
    assert_eq!(tenant.field(CATALOG, "sample-catalog", "/spec/secrets"), json!(["pull"]));
}

#[test]
fn cleanup_keeps_the_crds_unless_it_is_told_otherwise_and_a_dependency_while_any_operator_is_left() {
    let tenant = Tenant::for_operators();
    let (crd, needs) = (tenant.own("things.api"), json!({"packageName": "helper", "versionRange": ">0.0.0"}));
    let sample = [operator("sample", 1), things(&tenant, &["v1"], json!({}))];
    let sample = package(&[inline_bundle(&sample, &[("olm.package.required", needs)])]);
    let served = Served::blobs(&[sample, subscriptions::versions("helper", [1])].concat());
    // As run-bundle makes it, but at an address that can be reached off the node.
    let catalog = json!({
        "metadata": {"labels": {"olm.trimtab.dev/run-bundle": "sample-catalog"}},
        "spec": {"sourceType": "grpc", "address": served.address},
    });
    tenant.apply(object(CATALOG, "sample-catalog", catalog));
    tenant.apply(operator("by-hand", 1));
    for (flags, has_crd) in
        [(&[][..], true), (&["--delete-all", "--delete-crds=false"], true), (&["--delete-all"], false)]
    {
        tenant.subscribe("sample", json!({"source": "sample-catalog"}));
        tenant.bring_up(&["by-hand.v1", "helper.v1", "sample.v1"]);
        succeeded(tenant.olm(&["cleanup", "sample"]).args(flags).output().unwrap());
        let left = [(CSV, "sample.v1"), (CSV, "helper.v1"), (CRD, &crd)].map(|(kind, name)| tenant.exists(kind, name));
        assert_eq!(left, [false, true, has_crd], "{flags:?}");
    }
    tenant.delete(CSV, "by-hand.v1");
    eventually(|| tenant.exists(CSV, "by-hand.v1"), false);
    succeeded(tenant.olm(&["cleanup", "sample"]).output().unwrap());
    assert_eq!([CSV, SUBSCRIPTION, CATALOG].map(|kind| tenant.list(kind).len()), [0; 3]);
}
