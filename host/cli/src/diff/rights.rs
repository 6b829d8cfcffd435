//! How the rights that a module asks for differ from those of its ServiceAccount.

use anyhow::{Result, anyhow};
use kube::Client;
use serde::Serialize;
use serde_json::{Value, json};
use trimtab_controller::rights_lacking;
use trimtab_core::{ControllerDescription, PolicyRule};

use crate::{
    install::{INSTALLED_AS, RBAC},
    objects::{api, get, has_code, plainly, text},
};

#[derive(Serialize)]
pub struct Rights {
    /// Asked for, and not held.
    added: Vec<String>,
    /// Granted by `install`, and no longer asked for.
    removed: Vec<String>,
}

impl Rights {
    /// `None` if the user may not look.
    pub async fn compare(
        client: &Client,
        reconciler: &Value,
        controller: &ControllerDescription,
    ) -> Result<Option<Self>> {
        let roles = match roles(client, reconciler).await {
            Err(error) if has_code(&error, 403) => return Ok(None),
            roles => roles.map_err(plainly)?,
        };
        let rules = |role: &Value| role["rules"].as_array().cloned().unwrap_or_default();
        let installed =
            roles.iter().filter(|role| role["metadata"]["annotations"][INSTALLED_AS].is_string()).flat_map(rules);
        let mut installed =
            Vec::from_iter(installed.filter_map(|rule| serde_json::from_value::<PolicyRule>(rule).ok()));
        // The host reads the module with this one.
        let sources =
            [name_at(reconciler, "/spec/module/configMap/name"), text(reconciler, "/spec/module/oci/pullSecret/name")];
        installed.retain(|rule| !sources.iter().any(|name| rule.resource_names == [*name]));
        let lacking = |wanted: &[PolicyRule], held: Vec<Value>| {
            rights_lacking(wanted, &held).map_err(|it| anyhow!("{}", it.message()))
        };
        let mut rights = Self {
            added: lacking(&controller.rules, roles.iter().flat_map(rules).collect())?,
            removed: lacking(&installed, controller.rules.iter().map(|rule| json!(rule)).collect())?,
        };
        // A Reconciler's are its Namespace's, which `install` leaves alone.
        if text(reconciler, "/metadata/namespace").is_empty() {
            let granted: Vec<String> = serde_json::from_value(reconciler["spec"]["egress"].clone()).unwrap_or_default();
            let beyond = |these: &[String], those: &[String]| {
                Vec::from_iter(these.iter().filter(|it| !those.contains(it)).map(|it| format!("HTTP to {it}")))
            };
            rights.added.extend(beyond(&controller.egress, &granted));
            rights.removed.extend(beyond(&granted, &controller.egress));
        }
        Ok(Some(rights))
    }

    pub fn lines(&self) -> Vec<String> {
        self.added.iter().map(|it| format!("+ {it}")).chain(self.removed.iter().map(|it| format!("- {it}"))).collect()
    }
}

/// A name that defaults to the Reconciler's own.
fn name_at<'a>(reconciler: &'a Value, pointer: &str) -> &'a str {
    reconciler.pointer(pointer).and_then(Value::as_str).unwrap_or(text(reconciler, "/metadata/name"))
}

/// Those that are bound to the ServiceAccount by its name, for all of the Reconciler's reach.
async fn roles(client: &Client, reconciler: &Value) -> kube::Result<Vec<Value>> {
    let reach = text(reconciler, "/metadata/namespace");
    let (binding, home) = match reach {
        "" => ("ClusterRoleBinding", text(reconciler, "/spec/serviceAccountNamespace")),
        own => ("RoleBinding", own),
    };
    let stub = |kind: &str, name: &str| {
        let metadata = json!({"name": name, "namespace": (!kind.starts_with("Cluster")).then_some(reach)});
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": metadata})
    };
    let is_the_account = |it: &Value| {
        it["kind"] == "ServiceAccount"
            && it["name"] == name_at(reconciler, "/spec/serviceAccountName")
            && ["", home].contains(&text(it, "/namespace"))
    };
    let mut roles = Vec::new();
    for binding in api(client, &stub(binding, "")).list(&Default::default()).await?.into_iter().map(|it| it.data) {
        if binding["subjects"].as_array().is_some_and(|subjects| subjects.iter().any(is_the_account)) {
            let role = get(client, &stub(text(&binding, "/roleRef/kind"), text(&binding, "/roleRef/name"))).await?;
            roles.extend(role.map(|role| json!(role)));
        }
    }
    Ok(roles)
}
