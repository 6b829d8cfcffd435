//! Public catalogs and bundles, through every OLM guest, on OLM's own CRDs. The operators' own images
//! cannot be pulled here, so none gets past Installing.

use super::{
    olm::{REFUSED, add_monitoring, manifests},
    *,
};

const RABBITMQ: [&str; 2] = ["rabbitmq-messaging-topology-operator", "rabbitmq-cluster-operator"];

fn newest(package: &str) -> (String, Value) {
    let path = format!("olm/bundles/{package}/{}", entries(&format!("olm/bundles/{package}")).pop().unwrap());
    (path.clone(), manifests(&path).into_iter().find(|it| it["kind"] == CSV).unwrap())
}

fn assert_is_started(tenant: &Tenant, csv: &Value) {
    let name = text(&csv["metadata"]["name"]);
    tenant.await_status(CSV, &name, "/message", &["waiting for deployment", "cannot pull its image"]);
    let list = |pointer: &str| csv.pointer(pointer).and_then(Value::as_array).cloned().unwrap_or_default();
    for deployment in list("/spec/install/spec/deployments") {
        let image = "/spec/template/spec/containers/0/image";
        assert_eq!(tenant.field("Deployment", &text(&deployment["name"]), image), *deployment.pointer(image).unwrap());
    }
    for webhook in list("/spec/webhookdefinitions") {
        let client = match text(&webhook["type"]).replace("AdmissionWebhook", "WebhookConfiguration").as_str() {
            "ConversionWebhook" => {
                tenant.field(CRD, &text(&webhook["conversionCRDs"][0]), "/spec/conversion/webhook/clientConfig")
            }
            kind => {
                let mut hooks = tenant.list(kind).into_iter().map(|mut it| it["webhooks"][0].take());
                let hook = hooks.find(|it| it["name"] == webhook["generateName"]).unwrap();
                assert!(includes(&hook["rules"], &webhook["rules"]));
                hook["clientConfig"].clone()
            }
        };
        let service = text(&client["service"]["name"]);
        assert_eq!(client["caBundle"], tenant.field("Secret", &format!("{service}-cert"), "/data/ca.crt"));
        assert_eq!(client["service"]["path"], webhook["webhookPath"]);
        assert!(
            tenant
                .field("Service", &service, "/spec/ports")
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["port"] == client["service"]["port"])
        );
    }
    println!(
        "{name}: {} Deployments, {} webhooks",
        list("/spec/install/spec/deployments").len(),
        list("/spec/webhookdefinitions").len()
    );
}

fn clean_up(tenant: &Tenant, package: &str) {
    succeeded(tenant.olm(&["cleanup", package, "--delete-crds", "--timeout=5m"]).output().unwrap());
    tenant.await_nothing_left();
}

fn run_bundle(package: &str) {
    let (tenant, (path, csv)) = (Tenant::bare(), newest(package));
    // The largest goes as a folder, whose manifests must then fit through the catalog.
    let source = match data(&path).unwrap() {
        folder if package == "argocd-operator" => folder.display().to_string(),
        folder => tenant.push_bundle(&folder, "latest").0,
    };
    // Its pod mounts a Secret that only OpenShift issues.
    let issued = (package == "cert-utils-operator").then_some("cert-utils-operator-certs");
    issued.into_iter().for_each(|name| drop(tenant.apply(object("Secret", name, json!({})))));
    let running = Daemon::spawn(&mut tenant.olm(&["run-bundle", &source, "--use-http", "--timeout=10m"]));
    match REFUSED.iter().find(|(refused, _)| *refused == package) {
        Some((_, mention)) => {
            running.await_said("error: ");
            assert_mentions(&running.log(), &[mention]);
        }
        None => {
            running.await_said("Waiting for ClusterServiceVersion ");
            assert_is_started(&tenant, &csv);
        }
    }
    drop(running);
    issued.into_iter().for_each(|name| tenant.delete("Secret", name));
    clean_up(&tenant, package);
}

#[test]
fn every_bundle_gets_as_far_as_its_deployments_and_webhooks_and_is_removed_whole() {
    let (host, mut packages) = (Tenant::bare(), entries("olm/bundles"));
    add_monitoring(&host);
    packages.retain(|package| !RABBITMQ.contains(&package.as_str()));
    std::thread::scope(|scope| {
        for share in packages.chunks(packages.len().div_ceil(3)) {
            scope.spawn(|| share.iter().for_each(|package| run_bundle(package)));
        }
    });
}

#[test]
fn the_rabbitmq_topology_operator_is_resolved_with_its_dependency_and_both_are_started() {
    let (tenant, folder) = (Tenant::for_operators(), tempfile::tempdir().unwrap());
    let served = Served::folder(&data("olm/catalogs/rabbitmq").unwrap(), "127.0.0.1:0");
    tenant.apply(object(CATALOG, "catalog", json!({"spec": {"sourceType": "grpc", "address": served.address}})));
    tenant.subscribe(RABBITMQ[0], json!({"installPlanApproval": "Manual"}));
    let status = tenant.await_status(PLAN, "install-1", "", &["bundleLookups"]);
    let [topology, cluster] = RABBITMQ.map(|package| newest(package).1);
    let planned =
        Vec::from_iter(status["bundleLookups"].as_array().unwrap().iter().map(|lookup| &lookup["identifier"]));
    assert_eq!(planned, [&topology["metadata"]["name"], &cluster["metadata"]["name"]]);
    assert_eq!(status["plan"][0]["resource"]["name"], format!("{}-stable-catalog-{}", RABBITMQ[1], tenant.namespace));
    [(SUBSCRIPTION, RABBITMQ[0]), (CATALOG, "catalog"), (GROUP, "group")]
        .iter()
        .for_each(|(kind, name)| tenant.delete(kind, name));
    tenant.await_nothing_left();

    // The same catalog, but with the two newest bundles in a registry that is within reach.
    for (package, lookup) in RABBITMQ.iter().zip(status["bundleLookups"].as_array().unwrap()) {
        let original =
            std::fs::read_to_string(data(&format!("olm/catalogs/rabbitmq/{package}/catalog.yaml")).unwrap()).unwrap();
        let (image, _) = tenant.push_bundle(&data(&newest(package).0).unwrap(), package);
        std::fs::write(folder.path().join(package), original.replace(&text(&lookup["path"]), &image)).unwrap();
    }
    let running = Daemon::spawn(&mut tenant.olm(&[
        "run-bundle",
        folder.path().to_str().unwrap(),
        "--package",
        RABBITMQ[0],
        "--timeout=10m",
    ]));
    [topology, cluster].iter().for_each(|csv| assert_is_started(&tenant, csv));
    drop(running);
    clean_up(&tenant, RABBITMQ[0]);
}

#[test]
fn every_catalog_is_served_whole() {
    for (name, packages, bundles) in [("model-validation", 1, 5), ("nfs-provisioner", 1, 2), ("rabbitmq", 2, 38)] {
        let served = Served::folder(&data(&format!("olm/catalogs/{name}")).unwrap(), "127.0.0.1:0");
        let ask = |method: &str, request: Value| served.ask(&format!("api.Registry/{method}"), request).unwrap();
        let names = ask("ListPackages", json!({}));
        assert_eq!((names.len(), ask("ListBundles", json!({})).len()), (packages, bundles), "{name}");
        for name in names {
            let package = ask("GetPackage", name.clone()).remove(0);
            let head = ask(
                "GetBundleForChannel",
                json!({"pkgName": name["name"], "channelName": package["defaultChannelName"]}),
            )
            .remove(0);
            let csv: Value = serde_json::from_str(&text(&head["csvJson"])).unwrap();
            assert_eq!(
                [&csv["metadata"]["name"], &csv["spec"]["version"]],
                [&package["channels"][0]["csvName"], &head["version"]]
            );
        }
    }
    assert_eq!(entries("olm/catalogs").len(), 3);
}
