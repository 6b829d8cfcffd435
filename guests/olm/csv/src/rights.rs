//! Reads what RBAC grants a ServiceAccount. An access review would do too, but could not be watched.

use olm_api::{csv::owner_selector, items, text};
use trimtab_sdk::prelude::*;

use crate::operator::Operator;

/// In words, the first thing in `rules` that `account` may not do in the namespace `place`. An empty
/// one is the whole cluster.
pub fn first_lacking(operator: &Operator<'_>, account: &str, rules: &[Value], place: &str) -> Result<Option<String>> {
    let (cx, namespace) = (operator.cx, operator.namespace());
    let cluster_bindings = cx.api(Kind::CLUSTER_ROLE_BINDING);
    // The narrow lists come first. They usually suffice, and then no other binding's change brings a run.
    let local = (!place.is_empty()).then(|| cx.api(Kind::ROLE_BINDING).namespace(place));
    let lists = local.into_iter().chain([
        cluster_bindings.clone().label_selector(&owner_selector(namespace, &operator.metadata.name)),
        cluster_bindings,
    ]);
    let mut lacking = Vec::from_iter(rules.iter().flat_map(each_right));
    for list in lists {
        if lacking.is_empty() {
            break;
        }
        for binding in list.list::<Value>()?.iter().filter(|binding| binds(binding, namespace, account)) {
            let kind = if binding["roleRef"]["kind"] == "Role" { Kind::ROLE } else { Kind::CLUSTER_ROLE };
            let role: Value = cx.api(kind).namespace(place).get(text(&binding["roleRef"]["name"]))?.unwrap_or_default();
            lacking.retain(|right| !items(&role["rules"]).iter().any(|rule| right.is_in(rule)));
        }
    }
    let place = if place.is_empty() { " in every namespace".into() } else { format!(" in {place}") };
    Ok(lacking.first().map(|right| match right {
        Right::Url { verb, url } => format!("{verb} {url}"),
        Right::Object { verb, group: "", resource, .. } => format!("{verb} {resource}{place}"),
        Right::Object { verb, group, resource, .. } => format!("{verb} {resource}.{group}{place}"),
    }))
}

fn binds(binding: &Value, namespace: &str, account: &str) -> bool {
    items(&binding["subjects"]).iter().any(|subject| match (text(&subject["kind"]), text(&subject["name"])) {
        ("ServiceAccount", name) => {
            name == account
                && subject["namespace"].as_str().or(binding["metadata"]["namespace"].as_str()) == Some(namespace)
        }
        ("User", name) => name == format!("system:serviceaccount:{namespace}:{account}"),
        (_, "system:authenticated" | "system:serviceaccounts") => true,
        (_, name) => name.strip_prefix("system:serviceaccounts:") == Some(namespace),
    })
}

enum Right<'a> {
    Object { verb: &'a str, group: &'a str, resource: &'a str, name: Option<&'a str> },
    Url { verb: &'a str, url: &'a str },
}

fn words<'a>(rule: &'a Value, field: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    items(&rule[field]).iter().map(text)
}

fn each_right(rule: &Value) -> Vec<Right<'_>> {
    let mut names = Vec::from_iter(words(rule, "resourceNames").map(Some));
    names.extend(names.is_empty().then_some(None));
    let mut rights = Vec::new();
    for verb in words(rule, "verbs") {
        rights.extend(words(rule, "nonResourceURLs").map(|url| Right::Url { verb, url }));
        for (group, resource) in
            words(rule, "apiGroups").flat_map(|group| words(rule, "resources").map(move |it| (group, it)))
        {
            rights.extend(names.iter().map(|&name| Right::Object { verb, group, resource, name }));
        }
    }
    rights
}

impl Right<'_> {
    fn is_in(&self, rule: &Value) -> bool {
        let has = |field, wanted: &str| words(rule, field).any(|word| word == "*" || word == wanted);
        match *self {
            Self::Url { verb, url } => {
                let covers =
                    |word: &str| word == url || word.strip_suffix('*').is_some_and(|start| url.starts_with(start));
                has("verbs", verb) && words(rule, "nonResourceURLs").any(covers)
            }
            Self::Object { verb, group, resource, name } => {
                let of_any = resource
                    .split_once('/')
                    .is_some_and(|(_, subresource)| has("resources", &format!("*/{subresource}")));
                let is_named =
                    items(&rule["resourceNames"]).is_empty() || words(rule, "resourceNames").any(|it| Some(it) == name);
                has("verbs", verb) && has("apiGroups", group) && (has("resources", resource) || of_any) && is_named
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_covers_what_kubernetes_says_it_does() {
        let covers = |held: &Value, wanted: &Value| each_right(wanted).iter().all(|right| right.is_in(held));
        let rule = |resource: &str, verb: &str, names: &[&str]| json!({"apiGroups": [""], "resources": [resource], "verbs": [verb], "resourceNames": names});
        let url = |url: &str| json!({"nonResourceURLs": [url], "verbs": ["get"]});
        let wider_and_narrower = [
            (rule("*", "get", &[]), rule("pods/log", "get", &[])),
            (rule("*/scale", "get", &[]), rule("pods/scale", "get", &[])),
            (rule("pods", "*", &[]), rule("pods", "get", &[])),
            (rule("pods", "get", &[]), rule("pods", "get", &["a"])),
            (url("/metrics*"), url("/metrics/slis")),
        ];
        for (wide, narrow) in wider_and_narrower {
            assert!(covers(&wide, &narrow) && !covers(&narrow, &wide), "{wide}");
        }
        assert!(!covers(&rule("pods", "get", &[]), &rule("pods/log", "get", &[])));
    }
}
