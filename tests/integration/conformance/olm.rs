//! Public operators' bundles, from an image to a plan's end, on OLM's own CRDs.

use super::*;

/// Those that cannot be installed, and what their plans must say.
pub const REFUSED: [(&str, &str); 2] = [
    ("apicurito", "has not served since 1.22"),
    ("ecr-secret-operator", "\"ecr.mobb.redhat.com\" is of an unsupported kind"),
];

/// The manifests of a bundle, read by another parser than ours.
pub fn manifests(path: &str) -> Vec<Value> {
    let read = |file: String| std::fs::read(data(&format!("{path}/manifests/{file}")).unwrap()).unwrap();
    entries(&format!("{path}/manifests"))
        .into_iter()
        .map(|file| serde_norway::from_slice(&read(file)).unwrap())
        .collect()
}

/// Takes each version in turn, as an upgrade of the one before.
fn install(package: &str) {
    let (tenant, mut replaces) = (Tenant::new(), String::new());
    for version in entries(&format!("olm/bundles/{package}")) {
        let path = format!("olm/bundles/{package}/{version}");
        let manifests = manifests(&path);
        let name = text(&manifests.iter().find(|it| it["kind"] == CSV).unwrap()["metadata"]["name"]);
        let (image, _) = tenant.push_bundle(&data(&path).unwrap(), &version);
        tenant.plan_for_image(&name, &name, &image, json!({"lookup": {"replaces": replaces}}));
        if let Some((_, mention)) = REFUSED.iter().find(|(refused, _)| *refused == package) {
            assert_mentions(&text(&tenant.await_phase(&name, "Failed")["message"]), &[mention]);
            assert!(!tenant.exists(CSV, &name));
            continue;
        }
        if manifests.iter().any(|it| it["kind"] == "ServiceMonitor") {
            tenant.await_message(&name, "api-server resource not found installing");
            add_monitoring(&tenant);
        }
        let steps = tenant.await_phase(&name, "Complete")["plan"].as_array().unwrap().len();
        assert_eq!(text(&tenant.field(CSV, &name, "/spec/replaces")), replaces);
        manifests.iter().for_each(|manifest| assert_is_installed(&tenant, manifest));
        println!("{package} {version}: Complete, {steps} steps");
        replaces = name;
    }
}

pub fn add_monitoring(tenant: &Tenant) {
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        let name = format!("{}s.monitoring.coreos.com", kind.to_lowercase());
        tenant
            .apply(merged(crd(kind), json!({"metadata": {"name": name}, "spec": {"group": "monitoring.coreos.com"}})));
    }
}

fn assert_is_installed(tenant: &Tenant, manifest: &Value) {
    let (api_version, name) = (text(&manifest["apiVersion"]), text(&manifest["metadata"]["name"]));
    let group = api_version.split_once('/').map(|(group, _)| format!(".{group}")).unwrap_or_default();
    let object = format!("{}{group}/{name}", text(&manifest["kind"]));
    let live = succeeded(tenant.host.kubectl(&["get", &object, "-n", &tenant.namespace, "-o=json"]));
    let live: Value = serde_json::from_str(&live).unwrap();
    assert_eq!(live["metadata"]["labels"]["olm.managed"], "true", "{object}");
    for field in [
        "/data",
        "/rules",
        "/roleRef",
        "/spec/ports/0/port",
        "/spec/versions/0/schema",
        "/spec/install/spec/permissions",
    ] {
        let wanted = manifest.pointer(field);
        assert!(
            wanted.is_none_or(|wanted| includes(live.pointer(field).unwrap_or(&Value::Null), wanted)),
            "{object}: {field}"
        );
    }
}

#[test]
fn every_bundle_is_installed_and_upgraded_or_refused_with_its_cause() {
    let (_host, packages) = (Tenant::new(), entries("olm/bundles"));
    std::thread::scope(|scope| {
        for share in packages.chunks(packages.len().div_ceil(3)) {
            scope.spawn(|| share.iter().for_each(|package| install(package)));
        }
    });
}
