//! A guest's admission and conversion webhooks: what they are, and the rules that hold wherever they are called.

mod confined;
mod convert;

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{
    confined::{Confined, NoCluster},
    convert::Converter,
};
use crate::{Kind, PolicyRule, RunError};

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
pub fn rules(webhooks: &BTreeSet<Webhook>, kind: &Kind, plural: &str) -> Vec<PolicyRule> {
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

/// Checks what `mutate` or `convert` has returned for `given`. Neither may make it another object.
pub fn check_returned(given: &Value, returned: &mut Value) -> Result<(), RunError> {
    let identity = ["/kind", "/metadata/name", "/metadata/namespace", "/metadata/uid"];
    if let Some(field) = identity.into_iter().find(|at| given.pointer(at) != returned.pointer(at)) {
        let field = field[1..].replace('/', ".");
        return Err(RunError::Output(format!("its webhook must return the whole object, with the same {field}")));
    }
    restore_numbers(given, returned);
    Ok(())
}

/// JavaScript rounds an integer above 2^53 just by reading it.
fn restore_numbers(given: &Value, returned: &mut Value) {
    match (given, returned) {
        (Value::Number(exact), Value::Number(rounded)) if exact.as_f64() == rounded.as_f64() => {
            // One that has been changed on purpose is no float's own value.
            let is_rounded = rounded.as_f64().is_some_and(|float| float.to_string() == rounded.to_string());
            if is_rounded {
                rounded.clone_from(exact);
            }
        }
        (Value::Array(given), Value::Array(returned)) => {
            given.iter().zip(returned).for_each(|(given, returned)| restore_numbers(given, returned))
        }
        (given @ Value::Object(_), Value::Object(returned)) => {
            returned.iter_mut().for_each(|(name, field)| restore_numbers(&given[name], field))
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_webhook_cannot_return_another_object_or_a_part_of_its_own() {
        let given = json!({"kind": "A", "metadata": {"name": "one"}});
        for mut other in [json!({"kind": "A", "metadata": {"name": "two"}}), json!({"spec": {}}), json!([])] {
            assert!(check_returned(&given, &mut other).is_err(), "{other}");
        }
    }

    #[test]
    fn a_large_integer_that_was_only_rounded_is_put_back() {
        let given = json!({"spec": [9_007_199_254_740_993_u64, 1, 1_152_921_504_606_846_976_u64]});
        let mut returned = json!({"spec": [9_007_199_254_740_992_u64, 2, 1_152_921_504_606_846_977_u64]});
        check_returned(&given, &mut returned).unwrap();
        assert_eq!(returned, json!({"spec": [9_007_199_254_740_993_u64, 2, 1_152_921_504_606_846_977_u64]}));
    }

    #[test]
    fn to_mutate_takes_the_right_to_change_and_to_convert_one_on_the_crd() {
        let verbs =
            |webhook, kind| Vec::from_iter(rules(&[webhook].into(), kind, "as").iter().map(|it| it.verbs.join(" ")));
        let (custom, built_in) = (Kind::new("example.org/v1", "A"), Kind::new("v1", "Pod"));
        assert_eq!(verbs(Webhook::Validate, &built_in), ["get list watch"]);
        assert_eq!(verbs(Webhook::Mutate, &custom), ["get list watch patch"]);
        assert_eq!(verbs(Webhook::Mutate, &built_in), ["get list watch patch create"]);
        assert_eq!(rules(&[Webhook::Convert].into(), &custom, "as")[1].resource_names, ["as.example.org"]);
    }
}
