//! The webhooks that a controller may have, and the rights that they take.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

use super::PolicyRule;
use crate::Kind;

/// A function of the WIT's interface `webhooks`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "the WIT documents them")]
pub enum Webhook {
    Mutate,
    Validate,
    ValidateDelete,
    Convert,
}

impl Webhook {
    /// In the order in which a request meets them.
    pub const ALL: [Self; 4] = [Self::Mutate, Self::Validate, Self::ValidateDelete, Self::Convert];

    /// As in the WIT and in URLs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
            Self::ValidateDelete => "validate-delete",
            Self::Convert => "convert",
        }
    }
}

impl fmt::Display for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The rights with which an account could already do what `webhooks` let it.
pub fn webhook_rules(webhooks: &BTreeSet<Webhook>, kind: &Kind, plural: &str) -> Vec<PolicyRule> {
    let rule = |group: &str, resource: &str, name: Option<String>, verbs: &str| PolicyRule {
        api_groups: vec![group.into()],
        resources: vec![resource.into()],
        resource_names: name.into_iter().collect(),
        verbs: verbs.split(' ').map(String::from).collect(),
    };
    let verbs = match webhooks.contains(&Webhook::Mutate) {
        // Much of a built-in object, such as a Pod's account, can be set only by whoever creates it.
        true if kind.is_built_in() => "get list watch patch create",
        true => "get list watch patch",
        false => "get list watch",
    };
    let own = (!webhooks.is_empty()).then(|| rule(kind.group(), plural, None, verbs));
    let crd = webhooks.contains(&Webhook::Convert).then(|| {
        let name = format!("{plural}.{}", kind.group());
        rule("apiextensions.k8s.io", "customresourcedefinitions", Some(name), "get list watch patch")
    });
    own.into_iter().chain(crd).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn to_mutate_takes_the_right_to_change_and_to_convert_one_on_the_crd() {
        let verbs = |webhook, kind| {
            Vec::from_iter(webhook_rules(&[webhook].into(), kind, "as").iter().map(|it| it.verbs.join(" ")))
        };
        let (custom, built_in) = (Kind::new("example.org/v1", "A"), Kind::new("v1", "Pod"));
        assert_eq!(verbs(Webhook::Validate, &built_in), ["get list watch"]);
        assert_eq!(verbs(Webhook::Mutate, &custom), ["get list watch patch"]);
        assert_eq!(verbs(Webhook::Mutate, &built_in), ["get list watch patch create"]);
        assert_eq!(webhook_rules(&[Webhook::Convert].into(), &custom, "as")[1].resource_names, ["as.example.org"]);
    }
}
