//! Checks that a ServiceAccount has every right that its module declares.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use trimtab_core::{ApiError, Failure, PolicyRule, Reason};

use crate::controller::ReconcilerContext;

const MAX_RIGHTS: usize = 10_000;
/// Each right that RBAC does not list takes a request, so the search ends at this many missing ones.
const MAX_LISTED: usize = 20;
const AT_ONCE: usize = 4;
/// No namespace has this name, so only cluster-wide rules apply in it.
const NO_NAMESPACE: &str = "-";

/// One verb on one resource. An empty `name` means all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Right {
    group: String,
    resource: String,
    name: String,
    verb: String,
}

pub(super) fn declared(rules: &[PolicyRule]) -> Result<Vec<Right>, Failure> {
    let all_names = [String::new()];
    let each = rules.iter().flat_map(|rule| {
        let names = if rule.resource_names.is_empty() { &all_names[..] } else { &rule.resource_names };
        let resources = rule.api_groups.iter().flat_map(|group| rule.resources.iter().map(move |it| (group, it)));
        let objects = resources.flat_map(move |resource| names.iter().map(move |name| (resource, name)));
        let is_void = rule.verbs.is_empty();
        objects.take_while(move |_| !is_void).flat_map(|object| rule.verbs.iter().map(move |verb| (object, verb)))
    });
    let each: Vec<_> = each.take(MAX_RIGHTS + 1).collect();
    let is_long = |(((group, resource), name), verb): &(((&String, &String), &String), &String)| {
        [group, resource, name, verb].iter().any(|text| text.len() > 512)
    };
    if each.len() > MAX_RIGHTS || each.iter().any(is_long) {
        let message =
            format!("the module declares over {MAX_RIGHTS} rights, or a name of over 512 bytes in one; fix the module");
        return Err(Failure::terminal(Reason::InvalidOutput, message));
    }
    let rights = each.into_iter().map(|(((group, resource), name), verb)| Right {
        group: group.clone(),
        resource: resource.clone(),
        name: name.clone(),
        verb: verb.clone(),
    });
    Ok(rights.collect::<BTreeSet<_>>().into_iter().collect())
}

/// Nothing tells when a right is granted, so the failure is one to retry.
pub(super) async fn check(context: &ReconcilerContext, rights: &[Right]) -> Result<(), Failure> {
    let missing = missing(context, rights).await.map_err(|error| error.during("checking the module's rights"))?;
    if missing.is_empty() {
        return Ok(());
    }
    let list = in_words(&missing);
    let more = if missing.len() == MAX_LISTED { "; and perhaps more" } else { "" };
    let place = if context.reach().is_empty() { " cluster-wide" } else { "" };
    let message =
        format!("the module declares rights that its ServiceAccount lacks; grant it{place}: {}{more}", list.join("; "));
    Err(Failure::transient(Reason::MissingRights, message))
}

/// One line for each resource, as in `get, list on pods`.
fn in_words(rights: &[Right]) -> Vec<String> {
    let mut verbs = BTreeMap::<_, Vec<_>>::new();
    for Right { group, resource, name, verb } in rights {
        let group = if group.is_empty() { String::new() } else { format!(" ({group})") };
        let name = if name.is_empty() { String::new() } else { format!(" named {name}") };
        verbs.entry(format!("{resource}{group}{name}")).or_default().push(verb.as_str());
    }
    verbs.iter().map(|(resource, verbs)| format!("{} on {resource}", verbs.join(", "))).collect()
}

/// What `wanted` has and the RBAC rules `held` do not, in words.
pub fn rights_lacking(wanted: &[PolicyRule], held: &[Value]) -> Result<Vec<String>, Failure> {
    let mut rights = declared(wanted)?;
    rights.retain(|right| !held.iter().any(|rule| right.is_in(rule)));
    Ok(in_words(&rights))
}

/// Which of `verbs` on an object, or on all if `name` is empty, are not among `declared`, in words.
pub(super) fn undeclared(declared: &[Right], [group, resource, name]: [&str; 3], verbs: &[&str]) -> Option<String> {
    let rules = Vec::from_iter(declared.iter().map(|Right { group, resource, name, verb }| {
        let names = Vec::from_iter((!name.is_empty()).then_some(name));
        json!({"apiGroups": [group], "resources": [resource], "resourceNames": names, "verbs": [verb]})
    }));
    let right = |name: &str, verb: &str| Right {
        group: group.into(),
        resource: resource.into(),
        name: name.into(),
        verb: verb.into(),
    };
    let lacking = verbs.iter().filter(|verb| !rules.iter().any(|rule| right(name, verb).is_in(rule)));
    in_words(&Vec::from_iter(lacking.map(|verb| right("", verb)))).pop()
}

async fn missing(context: &ReconcilerContext, rights: &[Right]) -> Result<Vec<Right>, ApiError> {
    if rights.is_empty() {
        return Ok(Vec::new());
    }
    let (client, namespace) = (&context.cache.client, context.reach());
    let question = json!({"namespace": if namespace.is_empty() { NO_NAMESPACE } else { namespace }});
    let held = client.review("authorization", "SelfSubjectRulesReview", question).await?;
    let held = held["resourceRules"].as_array().map_or(&[][..], Vec::as_slice);
    // That list is short of what other authorizers allow, so it can only say yes.
    let doubtful = Vec::from_iter(rights.iter().filter(|right| !held.iter().any(|rule| right.is_in(rule))).cloned());
    let refused = stream::iter(doubtful).map(|right| async move {
        let (resource, subresource) = right.resource.split_once('/').unwrap_or((&right.resource, ""));
        let attributes = json!({
            "namespace": namespace, "group": right.group, "resource": resource, "subresource": subresource,
            "name": right.name, "verb": right.verb,
        });
        Ok((!client.may(attributes).await?).then_some(right))
    });
    refused.buffered(AT_ONCE).try_filter_map(|right| std::future::ready(Ok(right))).take(MAX_LISTED).try_collect().await
}

impl Right {
    fn is_in(&self, rule: &Value) -> bool {
        let entries = |field: &str| rule[field].as_array().map_or(&[][..], Vec::as_slice);
        let has = |field, wanted: &str| entries(field).iter().any(|entry| entry == "*" || entry == wanted);
        let names = entries("resourceNames");
        let of_any = self.resource.split_once('/').map(|(_, subresource)| format!("*/{subresource}"));
        has("apiGroups", &self.group)
            && (has("resources", &self.resource) || of_any.is_some_and(|it| has("resources", &it)))
            && has("verbs", &self.verb)
            && (names.is_empty() || (!self.name.is_empty() && names.iter().any(|name| *name == self.name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_for_one_subresource_of_everything_covers_that_alone() {
        let rule = |resources| json!({"apiGroups": ["apps"], "resources": resources, "verbs": ["get"]});
        let wanted = serde_json::from_value(rule(json!(["deployments", "deployments/scale"]))).unwrap();
        assert_eq!(rights_lacking(&[wanted], &[rule(json!(["*/scale"]))]).unwrap(), ["get on deployments (apps)"]);
    }
}
