//! Says what a write to a child changed, for when that happens again and again.

use std::collections::BTreeSet;

use serde_json::Value;
use trimtab_core::marks::HASH;

use super::{
    ManagedFields,
    tree::{entries_for, is_leaf},
};

const BOOKKEEPING: [&str; 3] = ["status", "metadata.generation", "metadata.resourceVersion"];

#[derive(Debug, PartialEq)]
pub struct Rewrite {
    /// As in `spec.ports[0].name`.
    pub field: String,
    /// The other manager that had the field.
    pub writer: Option<String>,
}

impl ManagedFields {
    /// The first field that `manager` changed in making `after` of `before`, whose managers these are.
    pub fn rewrite(&self, manager: &str, before: &Value, after: &Value) -> Option<Rewrite> {
        let others = Vec::from_iter(self.others(manager).map(|entry| (entry.manager.as_str(), &entry.fields_v1)));
        first_change(String::new(), before, after, &others)
    }
}

fn first_change(field: String, before: &Value, after: &Value, others: &[(&str, &Value)]) -> Option<Rewrite> {
    if before == after || BOOKKEEPING.contains(&field.as_str()) || field.ends_with(HASH) {
        return None;
    }
    let inside = |field, before, after, step: &dyn Fn(&Value) -> Option<&Value>| {
        let others =
            others.iter().filter_map(|&(name, node)| Some((name, if is_leaf(node) { node } else { step(node)? })));
        first_change(field, before, after, &Vec::from_iter(others))
    };
    match (before, after) {
        (Value::Object(one), Value::Object(other)) => {
            BTreeSet::from_iter(one.keys().chain(other.keys())).into_iter().find_map(|name| {
                let field = if field.is_empty() { name.clone() } else { format!("{field}.{name}") };
                inside(field, &before[name], &after[name], &|node| node.get(format!("f:{name}")))
            })
        }
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
            one.iter().zip(other).enumerate().find_map(|(index, (before, after))| {
                inside(format!("{field}[{index}]"), before, after, &|node| Some(entries_for(node, before).next()?.2))
            })
        }
        _ => Some(Rewrite { field, writer: others.first().map(|(name, _)| (*name).to_owned()) }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_changed_field_is_named_with_whoever_had_it() {
        let entries = json!([
            {"manager": "bystander", "fieldsV1": {"f:ports": {r#"k:{"port":1}"#: {"f:other": {}}}}},
            {"manager": "rival", "fieldsV1": {"f:ports": {r#"k:{"port":1}"#: {"f:name": {}}}}},
        ]);
        let managed: ManagedFields = serde_json::from_value(entries).unwrap();
        let object = |name, n| json!({"metadata": {"annotations": {HASH: n}, "generation": n}, "ports": [{"port": 1, "name": name}]});
        let rewrite = Rewrite { field: "ports[0].name".into(), writer: Some("rival".into()) };
        assert_eq!(managed.rewrite("us", &object("a", 1), &object("b", 2)), Some(rewrite));
        assert_eq!(managed.rewrite("us", &object("a", 1), &object("a", 2)), None);
    }
}
