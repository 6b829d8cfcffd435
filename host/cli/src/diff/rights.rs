//! Compares the rights that a module asks for with those of its ServiceAccount. Only roles that are bound to the
//! account by name, in the Reconciler's own scope, are counted; a right that it has through a group is not seen.

use anyhow::{Context, Result, anyhow};
use kube::Client;
use serde::Serialize;
use serde_json::{Value, json};
use trimtab_controller::rights_lacking;
use trimtab_core::{ControllerDescription, PolicyRule};

use crate::{
    install::{INSTALLED_AS, RBAC_V1, rule_to_hold_parents},
    objects::{api_for, get, has_code, plainly, stub, text},
};

#[derive(Serialize)]
pub struct Rights {
    /// Asked for, and not held.
    added: Vec<String>,
    /// Granted by `install`, and no longer asked for. They go once no revision that is kept needs them.
    removed: Vec<String>,
}

impl Rights {
    /// `None` if the user may not read the roles or their bindings.
    pub async fn compare(client: &Client, reconciler: &Value, asked: &ControllerDescription) -> Result<Option<Self>> {
        let roles = match roles(client, reconciler).await {
            Err(error) if has_code(&error, 403) => return Ok(None),
            roles => roles.map_err(plainly)?,
        };
        let rules = |role: &Value| role["rules"].as_array().cloned().unwrap_or_default();
        let made = roles.iter().filter(|role| role["metadata"]["annotations"][INSTALLED_AS].is_string());
        let mut installed = Vec::from_iter(made.flat_map(rules).flat_map(serde_json::from_value::<PolicyRule>));
        // `install` adds a rule for the host to read the module with, which no module asks for.
        let sources =
            [name_at(reconciler, "/spec/module/configMap/name"), text(reconciler, "/spec/module/oci/pullSecret/name")];
        installed.retain(|rule| !sources.iter().any(|name| rule.resource_names == [*name]));
        let lacking = |wanted: &[PolicyRule], held: Vec<Value>| {
            rights_lacking(wanted, &held).map_err(|it| anyhow!("{}", it.message()))
        };
        let mut rights = Self {
            added: lacking(&asked.rules, roles.iter().flat_map(rules).collect())?,
            removed: lacking(
                &installed,
                asked.rules.iter().chain(&rule_to_hold_parents(asked)).map(|rule| json!(rule)).collect(),
            )?,
        };
        // Only a ClusterReconciler has egress in its spec. `install` does not change a Namespace's.
        if text(reconciler, "/metadata/namespace").is_empty() {
            let granted: Vec<String> = serde_json::from_value(reconciler["spec"]["egress"].clone()).unwrap_or_default();
            let beyond = |these: &[String], those: &[String]| {
                Vec::from_iter(these.iter().filter(|it| !those.contains(it)).map(|it| format!("HTTP to {it}")))
            };
            rights.added.extend(beyond(&asked.egress, &granted));
            rights.removed.extend(beyond(&granted, &asked.egress));
        }
        Ok(Some(rights))
    }

    pub fn lines(&self) -> Vec<String> {
        self.added.iter().map(|it| format!("+ {it}")).chain(self.removed.iter().map(|it| format!("- {it}"))).collect()
    }
}

/// The rules of the ServiceAccount's roles.
pub async fn held(client: &Client, reconciler: &Value) -> Result<Vec<PolicyRule>> {
    let advice = "the script declares no rights, and those of its ServiceAccount cannot be read; pass --for and --owns";
    let roles = roles(client, reconciler).await.map_err(plainly).context(advice)?;
    let rules = roles.iter().filter_map(|role| role["rules"].as_array()).flatten();
    Ok(rules.cloned().flat_map(serde_json::from_value).collect())
}

/// The name at `pointer`, which defaults to the Reconciler's own.
fn name_at<'a>(reconciler: &'a Value, pointer: &str) -> &'a str {
    reconciler.pointer(pointer).and_then(Value::as_str).unwrap_or(text(reconciler, "/metadata/name"))
}

/// The roles that are bound to the ServiceAccount by name, throughout the Reconciler's scope.
async fn roles(client: &Client, reconciler: &Value) -> kube::Result<Vec<Value>> {
    let namespace = text(reconciler, "/metadata/namespace");
    let (binding, home) = match namespace {
        "" => ("ClusterRoleBinding", text(reconciler, "/spec/serviceAccountNamespace")),
        own => ("RoleBinding", own),
    };
    let is_the_account = |it: &Value| {
        it["kind"] == "ServiceAccount"
            && it["name"] == name_at(reconciler, "/spec/serviceAccountName")
            && ["", home].contains(&text(it, "/namespace"))
    };
    let bindings = api_for(client, RBAC_V1, binding, namespace).list(&Default::default()).await?;
    let mut roles = Vec::new();
    for binding in bindings.into_iter().map(|it| it.data) {
        if binding["subjects"].as_array().is_some_and(|subjects| subjects.iter().any(is_the_account)) {
            let role = stub(RBAC_V1, text(&binding, "/roleRef/kind"), namespace, text(&binding, "/roleRef/name"));
            roles.extend(get(client, &role).await?.map(|role| json!(role)));
        }
    }
    Ok(roles)
}
