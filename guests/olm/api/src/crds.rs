//! Generates the files in `crds/`.

use serde_json::{Value, json};
use trimtab_crd::{Crd, assert_shipped, schema, undescribe};

use crate::{catalog, csv, group, plan, subscription};

fn ship(crd: Crd<'_>, needs_spec: bool) {
    let mut value = crd.to_value();
    // Whoever writes one of these can have any right granted, so tenants get to read them only.
    value["metadata"]["annotations"] = json!({"trimtab.dev/user-roles": "view"});
    if needs_spec {
        value["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["required"] = json!(["spec"]);
    }
    assert_shipped(&format!("crds/{}.yaml", crd.kind.to_lowercase()), &value);
}

fn usual(short_names: &[&str]) -> Crd<'static> {
    Crd {
        group: "operators.coreos.com",
        versions: &["v1alpha1"],
        kind: "",
        names: json!({"categories": ["olm"], "shortNames": short_names}),
        columns: &[],
        description: "",
        spec: Value::Null,
        status: Value::Null,
    }
}

#[test]
fn the_shipped_crd_is_generated_for_install_plans() {
    let crd = Crd {
        kind: "InstallPlan",
        columns: &[
            ("CSV", ".spec.clusterServiceVersionNames[0]"),
            ("Approval", ".spec.approval"),
            ("Approved", ".spec.approved"),
            ("Phase", ".status.phase"),
        ],
        description: "An InstallPlan lists the objects to make for a set of operators.",
        spec: schema::<plan::Spec>(),
        status: schema::<plan::Status>(),
        ..usual(&["ip"])
    };
    ship(crd, true);
}

#[test]
fn the_shipped_crd_is_generated_for_operator_groups() {
    let crd = Crd {
        kind: "OperatorGroup",
        versions: &["v1", "v1alpha2"],
        description: "An OperatorGroup says which namespaces the operators of its own namespace watch.",
        spec: schema::<group::Spec>(),
        status: schema::<group::Status>(),
        ..usual(&["og"])
    };
    ship(crd, false);
}

#[test]
fn the_shipped_crd_is_generated_for_catalog_sources() {
    let mut spec = schema::<catalog::Spec>();
    undescribe(&mut spec, "/properties/grpcPodConfig/properties/affinity");
    let crd = Crd {
        kind: "CatalogSource",
        columns: &[
            ("Display", ".spec.displayName"),
            ("Type", ".spec.sourceType"),
            ("Publisher", ".spec.publisher"),
            ("State", ".status.connectionState.lastObservedState"),
        ],
        description: "A CatalogSource is a catalog of operators.",
        spec,
        status: schema::<catalog::Status>(),
        ..usual(&["catsrc"])
    };
    ship(crd, true);
}

#[test]
fn the_shipped_crd_is_generated_for_cluster_service_versions() {
    let crd = Crd {
        kind: csv::NAME,
        columns: &[
            ("Display", ".spec.displayName"),
            ("Version", ".spec.version"),
            ("Replaces", ".spec.replaces"),
            ("Phase", ".status.phase"),
        ],
        description: "A ClusterServiceVersion is one version of an operator.",
        spec: schema::<csv::Spec>(),
        status: schema::<csv::Status>(),
        ..usual(&["csv", "csvs"])
    };
    ship(crd, true);
}

#[test]
fn the_shipped_crd_is_generated_for_subscriptions() {
    let crd = Crd {
        kind: "Subscription",
        columns: &[
            ("Package", ".spec.name"),
            ("Source", ".spec.source"),
            ("Channel", ".spec.channel"),
            ("Installed", ".status.installedCSV"),
            ("State", ".status.state"),
        ],
        description: "A Subscription installs an operator from a catalog, and keeps it up to date.",
        spec: schema::<subscription::Spec>(),
        status: schema::<subscription::Status>(),
        ..usual(&["sub", "subs"])
    };
    ship(crd, true);
}
