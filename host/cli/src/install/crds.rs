//! The aggregated roles that let the users of a namespace work with the kinds of a module's CRDs. A module is not
//! trusted, so a CRD in a reserved API group gets none. Nor does a cluster-scoped one.

use serde_json::{Value, json};

use crate::{module::CRD_KIND, objects::text};

pub const RBAC: &str = "rbac.authorization.k8s.io";
pub const RBAC_V1: &str = "rbac.authorization.k8s.io/v1";
/// On a role, the name of the CRD that it goes with.
pub const FOR_CRD: &str = "trimtab.dev/for-crd";
/// On a CRD, `view` says that a namespace's users must not write its objects.
const USER_ROLES: &str = "trimtab.dev/user-roles";

/// Has Helm, Argo CD and Flux leave a CRD, and so all its objects, when the manifests that it came in are removed.
pub fn keep_on_removal(object: &mut Value) {
    if object["kind"] == CRD_KIND || object["metadata"]["annotations"][FOR_CRD].is_string() {
        let annotations = &mut object["metadata"]["annotations"];
        annotations["helm.sh/resource-policy"] = json!("keep");
        annotations["argocd.argoproj.io/sync-options"] = json!("Prune=false,Delete=false");
        annotations["kustomize.toolkit.fluxcd.io/prune"] = json!("disabled");
    }
}

/// Adds the kind to Kubernetes' `view`, `edit` and `admin`, each of which includes the one before.
/// An admin can only grant a guest what they hold themselves, hence the subresources.
pub fn user_roles(crd: &Value) -> Vec<Value> {
    let (group, plural) = (text(crd, "/spec/group"), text(crd, "/spec/names/plural"));
    // A CRD can be named after a built-in resource, and its roles would open that to everyone.
    let is_reserved = !group.contains('.')
        || group == "trimtab.dev"
        || ["k8s.io", "kubernetes.io"].iter().any(|it| format!(".{group}").ends_with(&format!(".{it}")));
    if is_reserved || crd["spec"]["scope"] != "Namespaced" {
        return Vec::new();
    }
    let role = |level: &str, resources: Value, verbs: &[&str]| {
        json!({
            "apiVersion": RBAC_V1,
            "kind": "ClusterRole",
            "metadata": {
                "name": format!("trimtab:{plural}.{group}:{level}"),
                "labels": {format!("{RBAC}/aggregate-to-{level}"): "true"},
                "annotations": {FOR_CRD: crd["metadata"]["name"]},
            },
            "rules": [{"apiGroups": [group], "resources": resources, "verbs": verbs}],
        })
    };
    let subresources = ["status", "finalizers", "scale"].map(|it| format!("{plural}/{it}"));
    let mut roles = vec![
        role("view", json!([plural]), &["get", "list", "watch"]),
        role("edit", json!([plural]), &["create", "update", "patch", "delete", "deletecollection"]),
        role("admin", json!(subresources), &["get", "update", "patch"]),
    ];
    if crd["metadata"]["annotations"][USER_ROLES] == "view" {
        roles.truncate(1);
    }
    roles
}
