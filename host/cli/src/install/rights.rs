//! Formats the rights and HTTP destinations that a module asks for. The user consents on the strength of this text, so
//! rules and destinations are escaped and never shortened.

use std::collections::BTreeMap;

use serde_json::Value;
use trimtab_api::{EGRESS_ANNOTATION, Scope};
use trimtab_core::{ControllerDescription, PolicyRule, text::printable};

use super::manifests::Installation;

pub fn summary(installation: &Installation<'_>) -> String {
    let Installation { description, controller, namespace, .. } = installation;
    let module = printable(format!("{} {}", description.name, description.version).trim(), 128);
    let kind = reconciled(controller) + &webhooks(controller);
    let place = match installation.scope {
        Scope::Namespaced => format!("in namespace {namespace}"),
        Scope::Cluster => "in EVERY namespace, and at cluster scope".to_owned(),
    };
    let rules: Vec<_> = installation.rules().into_iter().chain(installation.rule_to_read_module()).collect();
    let digest = installation.loaded.module.digest();
    let mut asked = table(&rules) + &destinations(&controller.egress);
    if installation.scope == Scope::Namespaced && !controller.egress.is_empty() {
        asked += &format!(
            "This does not grant them: an administrator does, in the Namespace's annotation {EGRESS_ANNOTATION}.\n"
        );
    }
    format!("{module} ({digest})\nreconciles {kind}, and asks for these rights {place}:\n\n{asked}\n")
}

/// The kind, with the module's own selector.
pub fn reconciled(controller: &ControllerDescription) -> String {
    let selector =
        Some(&controller.label_selector).filter(|it| !it.is_empty()).map(|it| format!(" with the labels {it}"));
    printable(&format!("{}{}", controller.kind, selector.unwrap_or_default()), 800)
}

/// A clause that names them, if it has any.
pub fn webhooks(controller: &ControllerDescription) -> String {
    let names = Vec::from_iter(controller.webhooks.iter().map(|it| it.as_str())).join(", ");
    if names.is_empty() { names } else { format!(", has webhooks for that kind ({names})") }
}

/// `entries` are rules and destinations.
pub fn kept(entries: &[Value]) -> String {
    if entries.is_empty() {
        return String::new();
    }
    let rules = Vec::from_iter(entries.iter().filter_map(|it| serde_json::from_value(it.clone()).ok()));
    let egress = entries.iter().filter_map(Value::as_str).map(|it| format!("  HTTP to {}\n", escaped(it)));
    let listed = table(&rules) + &egress.collect::<String>();
    format!(
        "It also keeps these, for the active revision and rollbacks, unless you pass --drop-former-rights:\n\n{listed}\n"
    )
}

pub fn destinations(egress: &[String]) -> String {
    if egress.is_empty() {
        return String::new();
    }
    format!("\nIt asks to send HTTP requests to: {}\n", escaped(&egress.join(", ")))
}

pub fn table(rules: &[PolicyRule]) -> String {
    let rows = rows(rules);
    let width = rows.keys().map(|resource| resource.chars().count()).max().unwrap_or(0).min(60);
    rows.iter().map(|(resource, verbs)| format!("  {resource:width$}  {}\n", escaped(&verbs.join(", ")))).collect()
}

/// The verbs on each resource.
fn rows(rules: &[PolicyRule]) -> BTreeMap<String, Vec<&str>> {
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for rule in rules {
        let mut resources = rule.resources.join(", ");
        if !rule.api_groups.is_empty() && rule.api_groups != [""] {
            let groups = rule.api_groups.iter().map(|group| if group.is_empty() { "core" } else { group });
            resources += &format!(" ({})", Vec::from_iter(groups).join(", "));
        }
        if !rule.resource_names.is_empty() {
            resources += &format!(" named {}", rule.resource_names.join(", "));
        }
        let verbs = rows.entry(escaped(&resources)).or_default();
        verbs.extend(rule.verbs.iter().map(String::as_str));
        verbs.sort_unstable();
        verbs.dedup();
    }
    rows
}

fn escaped(text: &str) -> String {
    printable(text, usize::MAX)
}
