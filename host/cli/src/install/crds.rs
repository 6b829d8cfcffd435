//! A module's CRDs, and the roles that let the users of a namespace work with their kinds.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use trimtab_core::Description;

use super::manifests::{CRD_KIND, RBAC};
use crate::names::is_dns_label;

/// On a role, the name of the CRD that it goes with.
pub const FOR_CRD: &str = "trimtab.dev/for-crd";
/// On a CRD, `view` says that tenants must not write its objects.
const USER_ROLES: &str = "trimtab.dev/user-roles";

/// These are applied with the rights of whoever installs, so nothing but a CRD gets through.
pub fn crds_of(description: &Description) -> Result<Vec<Value>> {
    let crds = description.crd_objects().context("a CRD of the module is not valid YAML")?;
    let rebuild = |crd: &Value| {
        let (group, plural) = (crd["spec"]["group"].as_str()?, crd["spec"]["names"]["plural"].as_str()?);
        let name = format!("{plural}.{group}");
        let is_crd = crd["apiVersion"] == "apiextensions.k8s.io/v1" && crd["kind"] == CRD_KIND;
        (is_crd && crd["metadata"]["name"] == name && name.split('.').all(is_dns_label)).then_some(())?;
        let map = |field: &str| crd["metadata"][field].as_object().cloned().unwrap_or_default();
        let metadata = json!({"name": name, "labels": map("labels"), "annotations": map("annotations")});
        Some(json!({"apiVersion": crd["apiVersion"], "kind": CRD_KIND, "metadata": metadata, "spec": crd["spec"]}))
    };
    let crds = crds.iter().map(rebuild).collect::<Option<_>>();
    crds.context("the module ships something that is not a well-named apiextensions.k8s.io/v1 CRD; fix the module")
}

/// Adds the kind to Kubernetes' `view`, `edit` and `admin`, each of which includes the one before.
/// An admin can only grant a guest what they hold themselves, hence the subresources.
pub fn user_roles(crd: &Value) -> Vec<Value> {
    let [group, plural] =
        [&crd["spec"]["group"], &crd["spec"]["names"]["plural"]].map(|it| it.as_str().unwrap_or_default());
    // A CRD can be named after a built-in resource, and its roles would open that to everyone.
    let is_reserved = !group.contains('.')
        || group == "trimtab.dev"
        || ["k8s.io", "kubernetes.io"].iter().any(|it| format!(".{group}").ends_with(&format!(".{it}")));
    if is_reserved || crd["spec"]["scope"] != "Namespaced" {
        return Vec::new();
    }
    let role = |level: &str, resources: Value, verbs: &[&str]| {
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "ClusterRole",
            "metadata": {
                "name": format!("trimtab:{plural}.{group}:{level}"),
                "labels": {format!("{RBAC}/aggregate-to-{level}"): "true"},
                "annotations": {FOR_CRD: crd["metadata"]["name"]},
            },
            "rules": [{"apiGroups": [group], "resources": resources, "verbs": verbs}],
        })
    };
    let mut roles = vec![
        role("view", json!([plural]), &["get", "list", "watch"]),
        role("edit", json!([plural]), &["create", "update", "patch", "delete", "deletecollection"]),
        role(
            "admin",
            json!(["status", "finalizers", "scale"].map(|it| format!("{plural}/{it}"))),
            &["get", "update", "patch"],
        ),
    ];
    if crd["metadata"]["annotations"][USER_ROLES] == "view" {
        roles.truncate(1);
    }
    roles
}
