//! The tree of one entry of `managedFields`.
//!
//! Its keys are `f:<field>`, `k:<keys of a list item>`, `v:<member of a set>` and `.` for the node
//! itself. A node with no children is owned whole.

use serde_json::{Map, Value};

pub(super) fn children(node: &Value) -> impl Iterator<Item = (&String, &Value)> {
    node.as_object().into_iter().flatten().filter(|(key, _)| *key != ".")
}

pub(super) fn is_leaf(node: &Value) -> bool {
    children(node).next().is_none()
}

/// What the name of a list item's node says of it.
pub(super) fn keys_in(name: &str) -> Option<Value> {
    serde_json::from_str(name.strip_prefix("k:").or(name.strip_prefix("v:"))?).ok()
}

/// Whether `item` can be the one with `keys`. A key that it leaves out, such as a port's protocol, is defaulted.
pub(super) fn fits(item: &Value, keys: &Value) -> bool {
    match keys.as_object() {
        Some(keys) => keys.iter().all(|(key, value)| item[key].is_null() || item[key] == *value),
        None => keys == item,
    }
}

/// The entries under a list's `node` that can stand for `item`, with the keys of each.
pub(super) fn entries_for<'a>(node: &'a Value, item: &Value) -> impl Iterator<Item = (&'a String, Value, &'a Value)> {
    children(node).filter_map(move |(name, child)| Some((name, keys_in(name).filter(|keys| fits(item, keys))?, child)))
}

pub(super) fn position(live: &Value, keys: &Value) -> Option<usize> {
    live.as_array()?.iter().position(|item| match keys.as_object() {
        Some(keys) => keys.iter().all(|(key, value)| item[key] == *value),
        None => item == keys,
    })
}

pub(super) fn live_item<'a>(live: &'a Value, keys: &Value) -> &'a Value {
    position(live, keys).map_or(&Value::Null, |at| &live[at])
}

/// The part of `value` that the node `name` stands for.
fn part<'a>(value: &'a Value, name: &str) -> &'a Value {
    match name.strip_prefix("f:") {
        Some(field) => &value[field],
        None => keys_in(name).map_or(&Value::Null, |keys| live_item(value, &keys)),
    }
}

pub(super) fn descend<'a>(nodes: &[&'a Value], name: &str) -> Vec<&'a Value> {
    nodes.iter().filter_map(|node| node.get(name)).collect()
}

/// The fields of `live` that `node` lists.
pub(super) fn extract(live: &Value, node: &Value) -> Value {
    match live {
        Value::Object(fields) if !is_leaf(node) => fields
            .iter()
            .filter_map(|(name, field)| Some((name, extract(field, node.get(format!("f:{name}"))?))))
            .collect(),
        Value::Array(items) if !is_leaf(node) => {
            items.iter().filter_map(|item| Some(extract(item, entries_for(node, item).next()?.2))).collect()
        }
        whole => whole.clone(),
    }
}

pub(super) fn unite(node: &mut Value, other: Value) {
    let (Value::Object(node), Value::Object(other)) = (node, other) else { return };
    for (name, child) in other {
        unite(node.entry(name).or_insert_with(|| Map::new().into()), child);
    }
}

pub(super) fn subtract(node: &mut Value, other: &Value) {
    let Value::Object(node) = node else { return };
    node.retain(|name, child| {
        let Some(theirs) = other.get(name) else { return true };
        subtract(child, theirs);
        !is_leaf(child)
    });
}

/// Takes out each field that `goes` by its values in some objects.
pub(super) fn remove_where<const N: usize>(node: &mut Value, objects: [&Value; N], goes: fn([&Value; N]) -> bool) {
    let Value::Object(node) = node else { return };
    node.retain(|name, child| {
        let values = objects.map(|value| part(value, name));
        if name == "." || is_leaf(child) {
            return name == "." || !goes(values);
        }
        remove_where(child, values, goes);
        !is_leaf(child)
    });
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Field(String),
    /// Of a list, by its keys.
    Item(Value),
}

/// Where a field is, in any version of an object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Path(pub(super) Vec<Step>);

impl Path {
    /// Null if it is not there.
    pub fn find<'a>(&self, object: &'a Value) -> &'a Value {
        self.0.iter().fold(object, |value, step| match step {
            Step::Field(name) => &value[name],
            Step::Item(keys) => live_item(value, keys),
        })
    }

    /// Without the steps to list items.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|step| match step {
            Step::Field(name) => Some(name.as_str()),
            Step::Item(_) => None,
        })
    }

    /// Whether it can bear on a fault that the API server finds at `field`, as in `spec.ports[1].name`.
    pub fn is_near(&self, field: &str) -> bool {
        let mut above = self.clone();
        above.0.pop();
        let outside_brackets = field.split('[').map(|part| part.split_once(']').map_or(part, |(_, rest)| rest));
        let faulty = Vec::from_iter(outside_brackets.flat_map(|part| part.split('.')).filter(|name| !name.is_empty()));
        !faulty.is_empty() && above.names().zip(faulty).all(|(ours, theirs)| ours == theirs)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_is_near_the_faults_beside_above_and_under_it() {
        let field = |name: &str| Step::Field(name.into());
        let port = Path(vec![field("spec"), field("ports"), Step::Item(json!({"port": 80}))]);
        assert!(["spec", "spec.ports", "spec.ports[1].name"].iter().all(|fault| port.is_near(fault)));
        assert!(["", "[]", "spec.selector", "metadata.labels[spec]"].iter().all(|fault| !port.is_near(fault)));
    }
}
