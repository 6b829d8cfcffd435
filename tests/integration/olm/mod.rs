//! The OLM guests, with the real Job controller and no kubelet. `node::olm` unpacks real images.
//!
//! `make conformance` runs most of these again, on OLM's own CRDs.

mod catalogs;
mod commands;
mod crds;
mod csvs;
mod faults;
mod groups;
mod plans;

mod steps;
mod subscriptions;
mod unpacking;

use crate::support::*;

fn owners(object: &Value) -> Vec<String> {
    object["metadata"]["ownerReferences"].as_array().into_iter().flatten().map(|owner| text(&owner["name"])).collect()
}

/// Has the tenant's steps run as a ServiceAccount with these rights in its namespace.
fn scope(tenant: &Tenant, resources: &[&str]) {
    tenant.apply(object("ServiceAccount", "installer", json!({})));
    tenant.apply(object("Role", "installer", json!({"rules": [rule(resources, &["create", "patch"])]})));
    let binding = json!({"subjects": [{"kind": "ServiceAccount", "name": "installer"}], "roleRef": {"kind": "Role", "name": "installer"}});
    tenant.apply(object("RoleBinding", "installer", binding));
    tenant.set_group("group", json!({"serviceAccountName": "installer"}));
}
