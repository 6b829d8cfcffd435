//! The rights that a module declares, one verb on one resource each, and whether some RBAC rules cover them. It follows
//! RBAC's wildcards, and knows of no other authorizer.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use trimtab_core::{Failure, PolicyRule, Reason};

const MAX_RIGHTS: usize = 10_000;

/// One verb on one resource. An empty `name` means all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "they are as in a rule of RBAC")]
pub struct Right {
    pub group: String,
    pub resource: String,
    pub name: String,
    pub verb: String,
}

/// Each right in `rules` once. The failure is for a module that declares too many.
pub fn declared_rights(rules: &[PolicyRule]) -> Result<Vec<Right>, Failure> {
    let all_names = [String::new()];
    let each = rules.iter().flat_map(|rule| {
        let names = if rule.resource_names.is_empty() { &all_names[..] } else { &rule.resource_names };
        let resources = rule.api_groups.iter().flat_map(|group| rule.resources.iter().map(move |it| (group, it)));
        let objects = resources.flat_map(move |resource| names.iter().map(move |name| (resource, name)));
        let is_void = rule.verbs.is_empty();
        objects.take_while(move |_| !is_void).flat_map(|object| rule.verbs.iter().map(move |verb| (object, verb)))
    });
    let right = |(((group, resource), name), verb)| [group, resource, name, verb];
    let each = Vec::from_iter(each.take(MAX_RIGHTS + 1).map(right));
    if each.len() > MAX_RIGHTS || each.iter().flatten().any(|text: &&String| text.len() > 512) {
        let message =
            format!("the module declares over {MAX_RIGHTS} rights, or a name of over 512 bytes in one; fix the module");
        return Err(Failure::terminal(Reason::InvalidOutput, message));
    }
    let rights = each.into_iter().map(|parts| Right::new(parts.map(String::as_str)));
    Ok(rights.collect::<BTreeSet<_>>().into_iter().collect())
}

/// One line for each resource, as in `get, list on pods`.
pub(crate) fn in_words(rights: &[Right]) -> Vec<String> {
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
    let mut rights = declared_rights(wanted)?;
    rights.retain(|right| !held.iter().any(|rule| right.is_in(rule)));
    Ok(in_words(&rights))
}

/// Which of `verbs` on an object, or on all if `name` is empty, are not among `declared`, in words.
pub fn undeclared(declared: &[Right], object: [&str; 4], verbs: &[&str]) -> Option<String> {
    let [group, plural, subresource, name] = object;
    let resource = if subresource.is_empty() { plural.to_owned() } else { format!("{plural}/{subresource}") };
    let rules = Vec::from_iter(declared.iter().map(|Right { group, resource, name, verb }| {
        let names = Vec::from_iter((!name.is_empty()).then_some(name));
        json!({"apiGroups": [group], "resources": [resource], "resourceNames": names, "verbs": [verb]})
    }));
    let right = |name, verb| Right::new([group, &resource, name, verb]);
    let lacking = verbs.iter().filter(|verb| !rules.iter().any(|rule| right(name, verb).is_in(rule)));
    in_words(&Vec::from_iter(lacking.map(|verb| right("", verb)))).pop()
}

impl Right {
    fn new(parts: [&str; 4]) -> Self {
        let [group, resource, name, verb] = parts.map(String::from);
        Self { group, resource, name, verb }
    }

    pub(crate) fn is_in(&self, rule: &Value) -> bool {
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
