//! What a module's `describe` export returns: its controllers, its CRDs and the rights that it asks for.
//!
//! It is the guest's own claim. Only its shape is checked here, and asking for a right does not grant it.
#![expect(missing_docs, reason = "the names say it")]

mod webhooks;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::webhooks::{Webhook, webhook_rules};
use crate::{Kind, yaml};

/// What a module says about itself. Unknown fields are ignored, so that it can say more later.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    /// The default name of an installation.
    pub name: String,
    #[serde(default)]
    pub version: String,
    /// Each is a CustomResourceDefinition, or YAML text that holds some.
    #[serde(default)]
    pub crds: Vec<Value>,
    /// A JSON Schema of the config, for people and tools. The module itself checks its config.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_schema: Option<Value>,
    /// Never empty.
    pub controllers: Vec<ControllerDescription>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ControllerDescription {
    /// What `spec.controller` calls it.
    pub name: String,
    #[serde(rename = "for")]
    pub kind: Kind,
    /// Only the objects that match it are reconciled, whatever `spec.for` says. It is in the text form.
    #[serde(default, rename = "labelSelector", skip_serializing_if = "String::is_empty")]
    pub label_selector: String,
    /// Whether `finalize` must run before an object goes.
    #[serde(default)]
    pub finalizes: bool,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub webhooks: BTreeSet<Webhook>,
    #[serde(default)]
    pub rules: Vec<PolicyRule>,
    /// The destinations that it asks to reach.
    #[serde(default)]
    pub egress: Vec<String>,
    /// Defaults for the fields that `spec.limits` leaves out, in the same form.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<Value>,
}

/// An RBAC rule. Only these fields are kept, so that what is shown is all that is granted.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyRule {
    /// `""` is the core group.
    pub api_groups: Vec<String>,
    /// Plural names, with any subresource.
    pub resources: Vec<String>,
    /// Empty means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
    pub verbs: Vec<String>,
}

impl ControllerDescription {
    /// Whether it is a script's that leaves its kind to `spec.for`, and its rights to the ServiceAccount.
    pub fn is_kindless(&self) -> bool {
        self.kind.kind.is_empty()
    }

    pub fn converts(&self) -> bool {
        self.webhooks.contains(&Webhook::Convert)
    }

    /// That of its own kind. It is known from the right to its `finalizers`, which every SDK asks for.
    pub fn plural(&self) -> Option<&str> {
        let of_group = self.rules.iter().filter(|rule| rule.api_groups == [self.kind.group()]);
        of_group.flat_map(|rule| &rule.resources).find_map(|resource| resource.strip_suffix("/finalizers"))
    }

    /// Has it ask for the rights that its webhooks take, so that no SDK need know them.
    pub fn ask_for_webhooks(&mut self) {
        let rules = self.plural().map(|plural| webhook_rules(&self.webhooks, &self.kind, plural));
        self.rules.extend(rules.unwrap_or_default());
    }
}

impl Description {
    /// The objects in [`Self::crds`], which nothing has checked to be CRDs.
    pub fn crd_objects(&self) -> Result<Vec<Value>, yaml::Error> {
        let each = |entry: &Value| entry.as_str().map_or_else(|| Ok(vec![entry.clone()]), yaml::parse);
        Ok(yaml::flatten(self.crds.iter().map(each).collect::<Result<Vec<_>, _>>()?.concat()))
    }

    /// The controller called `name`, or the only one. The error lists the choices.
    pub fn controller(&self, name: Option<&str>) -> Result<&ControllerDescription, String> {
        let names = Vec::from_iter(self.controllers.iter().map(|controller| controller.name.as_str())).join(", ");
        match (name, self.controllers.as_slice()) {
            (None, [only]) => Ok(only),
            (None, _) => Err(format!("the module has several controllers: {names}")),
            (Some(name), all) => {
                let found = all.iter().find(|controller| controller.name == name);
                found.ok_or_else(|| format!("the module has no controller {name:?}, only: {names}"))
            }
        }
    }
}
