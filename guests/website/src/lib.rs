//! Serves the HTML of each `Website` from a ConfigMap, a Deployment and a Service.

use serde::Deserialize;
use trimtab_sdk::prelude::*;

const WEBSITE: Kind = Kind::new("example.trimtab.dev/v1", "Website", "websites");
const BANNER: &str = if cfg!(feature = "banner") { "<header>Served by Trimtab</header>" } else { "" };

/// `crd.yaml` gives `replicas` and `image` their defaults.
#[derive(Deserialize)]
struct Spec {
    html: String,
    replicas: u32,
    image: String,
}

trimtab_sdk::export!(module);

fn module(_: NoConfig) -> Module {
    let websites = Controller::new("website", WEBSITE, reconcile)
        .owns(Kind::CONFIG_MAP)
        .owns(Kind::DEPLOYMENT)
        .owns(Kind::SERVICE);
    Module::new("website", env!("CARGO_PKG_VERSION")).crd(include_str!("crd.yaml")).controller(websites)
}

/// Runs whenever a Website or one of its children changes. It only says what should exist: the
/// host writes what differs, repairs drift, and deletes children that are no longer ensured.
fn reconcile(cx: &Context, site: Object<Spec>) -> Result<Outcome> {
    let name = &site.metadata.name;
    let labels = json!({"example.trimtab.dev/website": name});

    cx.ensure(json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name},
        "data": {"index.html": format!("{BANNER}{}", site.spec.html)},
    }))?;

    cx.ensure(json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {
            "replicas": site.spec.replicas,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "containers": [{
                        "name": "web",
                        "image": site.spec.image,
                        "ports": [{"name": "http", "containerPort": 8080}],
                        "volumeMounts": [{"name": "html", "mountPath": "/usr/share/nginx/html"}],
                    }],
                    "volumes": [{"name": "html", "configMap": {"name": name}}],
                },
            },
        },
    }))?;

    cx.ensure(json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
        "spec": {"selector": labels, "ports": [{"port": 80, "targetPort": "http"}]},
    }))?;

    Ok(Outcome::converged().status(json!({"observedGeneration": site.metadata.generation})))
}
