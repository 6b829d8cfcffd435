//! Reads and edits `metadata.managedFields`.
//!
//! Comparing values cannot tell whether a child has drifted, since the API server fills in defaults
//! and rewrites `0.5` as `500m`. Ownership can: whoever changes or removes one of our fields takes
//! it out of our entry.
//!
//! An entry is a tree whose keys are `f:<field>`, `k:<keys of a list item>`, `v:<member of a set>`
//! and `.` for the node itself. A node with no children is owned whole.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const ORPHAN: &str = r#"v:"orphan""#;
/// It keeps an entry that has lost [`ORPHAN`] from being dropped as empty.
const NEVER_SET: &str = r#"v:"trimtab.dev/never-set""#;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct ManagedFields(Vec<Entry>);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    manager: String,
    operation: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    subresource: String,
    fields_v1: Value,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Entry {
    fn is_applied_by(&self, manager: &str) -> bool {
        self.manager == manager && self.operation == "Apply"
    }
}

impl ManagedFields {
    fn applied_by(&self, manager: &str) -> Option<&Value> {
        self.0.iter().find(|entry| entry.is_applied_by(manager)).map(|entry| &entry.fields_v1)
    }

    /// Whether `manager` still owns every field of `desired`, which is what it last applied.
    pub fn still_owns(&self, manager: &str, desired: &Value, live: &Value) -> bool {
        let others: Vec<_> = self.0.iter().filter(|it| !it.is_applied_by(manager)).map(|it| &it.fields_v1).collect();
        self.applied_by(manager).is_some_and(|ours| owns(desired, live, Some(ours), &others))
    }

    /// Whether applying `desired` as `manager` would leave `live` as it is.
    pub fn already_applied(&self, manager: &str, desired: &Value, live: &Value) -> bool {
        unchanged(desired, live, self.applied_by(manager))
    }

    /// Gives `heir` the fields of `predecessors`, so that its next apply removes those it does not
    /// set. Returns whether there were any.
    pub fn inherit(&mut self, predecessors: &[String], heir: &str, subresource: &str) -> bool {
        let is_predecessor = |entry: &Entry| entry.subresource == subresource && predecessors.contains(&entry.manager);
        if !self.0.iter().any(is_predecessor) {
            return false;
        }
        let merged = self.0.extract_if(.., |entry| is_predecessor(entry) || entry.is_applied_by(heir));
        let merged = merged.reduce(|mut all, entry| {
            unite(&mut all.fields_v1, entry.fields_v1);
            all
        });
        self.0.extend(merged.map(|entry| Entry { manager: heir.into(), operation: "Apply".into(), ..entry }));
        true
    }

    /// Gives `manager` a label, if there is no entry at all. The server would then record no patch.
    pub fn begin(&mut self, manager: &str, api_version: &str, label: &str) -> bool {
        let is_untracked = self.0.is_empty();
        self.0.extend(is_untracked.then(|| Entry {
            manager: manager.into(),
            operation: "Update".into(),
            fields_v1: serde_json::json!({"f:metadata": {"f:labels": {format!("f:{label}"): {}}}}),
            rest: Map::from_iter([("apiVersion".into(), api_version.into()), ("fieldsType".into(), "FieldsV1".into())]),
            ..Entry::default()
        }));
        is_untracked
    }

    /// Has `manager` own the finalizer `orphan`, which is not there, in place of whatever it owned.
    ///
    /// An orphan deletion adds that finalizer and the garbage collector removes it, which takes it
    /// out of this entry. Nothing else on the object shows afterwards how it was deleted.
    pub fn await_orphaning(&mut self, manager: &str, api_version: &str) {
        self.remove(manager);
        self.0.push(Entry {
            manager: manager.into(),
            // The server merges the entries of updates when there are many.
            operation: "Apply".into(),
            fields_v1: serde_json::json!({"f:metadata": {"f:finalizers": {ORPHAN: {}, NEVER_SET: {}}}}),
            rest: Map::from_iter([("apiVersion".into(), api_version.into()), ("fieldsType".into(), "FieldsV1".into())]),
            ..Entry::default()
        });
    }

    /// Whether `orphan` has come and gone since [`Self::await_orphaning`], if that entry is there.
    pub fn has_seen_orphaning(&self, manager: &str) -> Option<bool> {
        Some(self.applied_by(manager)?["f:metadata"]["f:finalizers"].get(ORPHAN).is_none())
    }

    /// Returns whether `manager` had an entry.
    pub fn remove(&mut self, manager: &str) -> bool {
        self.0.extract_if(.., |entry| entry.manager == manager).count() > 0
    }

    /// Takes `manager`'s fields from whoever shares `annotation` with it. Returns whether anyone did.
    ///
    /// A tool that restores a backup owns every field that it wrote, ours included. While it does,
    /// a field that the guest stops setting would stay for ever.
    pub fn take_back(&mut self, manager: &str, annotation: &str) -> bool {
        let Some(ours) = self.applied_by(manager).cloned() else { return false };
        let field = format!("f:{annotation}");
        let mut found = false;
        for entry in &mut self.0 {
            if entry.manager != manager && entry.fields_v1["f:metadata"]["f:annotations"].get(&field).is_some() {
                subtract(&mut entry.fields_v1, &ours);
                found = true;
            }
        }
        found
    }
}

fn children(node: &Value) -> impl Iterator<Item = (&String, &Value)> {
    node.as_object().into_iter().flatten().filter(|(key, _)| *key != ".")
}

fn is_leaf(node: &Value) -> bool {
    children(node).next().is_none()
}

/// The entries under a list's `node` that can stand for `item`, with the keys of each.
fn entries_for<'a>(node: &'a Value, item: &'a Value) -> impl Iterator<Item = (&'a String, Value, &'a Value)> {
    children(node).filter_map(move |(name, child)| {
        let keys: Value = serde_json::from_str(name.get(2..)?).ok()?;
        let fits = match keys.as_object() {
            // A key that the item leaves out, such as a port's protocol, was defaulted.
            Some(keys) => keys.iter().all(|(key, value)| item[key].is_null() || item[key] == *value),
            None => keys == *item,
        };
        fits.then_some((name, keys, child))
    })
}

fn live_item<'a>(live: &'a Value, keys: &Value) -> &'a Value {
    let has_keys = |item: &&Value| match keys.as_object() {
        Some(keys) => keys.iter().all(|(key, value)| item[key] == *value),
        None => *item == keys,
    };
    live.as_array().into_iter().flatten().find(has_keys).unwrap_or(&Value::Null)
}

fn descend<'a>(nodes: &[&'a Value], name: &str) -> Vec<&'a Value> {
    nodes.iter().filter_map(|node| node.get(name)).collect()
}

fn owns(desired: &Value, live: &Value, ours: Option<&Value>, others: &[&Value]) -> bool {
    match (desired, ours) {
        (Value::Null, _) => true,
        // An empty list that merges is nobody's, but one that is replaced whole can be taken.
        (Value::Array(items), None) if items.is_empty() => is_zero(live) || !others.iter().any(|node| is_leaf(node)),
        (Value::Object(fields), None) => {
            !fields.is_empty() && fields.values().all(|it| owns(it, &Value::Null, None, &[]))
        }
        (_, None) => false,
        // Either we own it whole, or we have lost every field in it.
        (Value::Object(fields), Some(ours)) if is_leaf(ours) => fields.iter().all(|(name, value)| {
            let taken = !value.is_null() && !descend(others, &format!("f:{name}")).is_empty();
            !taken && (is_zero(value) || live.get(name).is_some())
        }),
        (Value::Object(fields), Some(ours)) => fields.iter().all(|(name, value)| {
            let field = format!("f:{name}");
            owns(value, &live[name], ours.get(&field), &descend(others, &field))
        }),
        (Value::Array(items), Some(ours)) if !is_leaf(ours) => {
            children(ours).count() >= items.len()
                && items.iter().all(|item| {
                    entries_for(ours, item).any(|(name, keys, node)| {
                        owns(item, live_item(live, &keys), Some(node), &descend(others, name))
                    })
                })
        }
        (_, Some(_)) => true,
    }
}

fn unchanged(desired: &Value, live: &Value, ours: Option<&Value>) -> bool {
    let whole = ours.is_some_and(is_leaf);
    match desired {
        Value::Object(fields) if !whole => {
            let mut owned = ours.into_iter().flat_map(children).filter_map(|(name, _)| name.strip_prefix("f:"));
            owned.all(|name| fields.contains_key(name))
                && fields.iter().all(|(name, value)| {
                    let node = ours.and_then(|ours| ours.get(format!("f:{name}")));
                    unchanged(value, &live[name], node)
                })
        }
        Value::Array(items) if ours.is_some() && !whole => ours.is_some_and(|ours| {
            children(ours).count() == items.len()
                && items.iter().all(|item| {
                    entries_for(ours, item).any(|(_, keys, node)| unchanged(item, live_item(live, &keys), Some(node)))
                })
        }),
        // We applied it and it is not there: built-in kinds do not store zero values.
        _ if live.is_null() && whole && is_zero(desired) => true,
        Value::Array(items) if items.is_empty() && live.is_null() => true,
        _ => same(desired, live),
    }
}

/// Equality, where a null field is an absent one and `1.0` is `1`.
fn same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(a), Value::Object(b)) => a.keys().chain(b.keys()).all(|name| same(&one[name], &other[name])),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => one == other,
    }
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_zero),
    }
}

fn unite(node: &mut Value, other: Value) {
    let (Value::Object(node), Value::Object(other)) = (node, other) else { return };
    for (name, child) in other {
        unite(node.entry(name).or_insert_with(|| Map::new().into()), child);
    }
}

fn subtract(node: &mut Value, other: &Value) {
    let Value::Object(node) = node else { return };
    node.retain(|name, child| {
        let Some(theirs) = other.get(name) else { return true };
        subtract(child, theirs);
        // A list item goes whole, or the defaults in it would keep it alive.
        !name.starts_with("k:") && !is_leaf(child)
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn managed(ours: Value, theirs: Value) -> ManagedFields {
        serde_json::from_value(json!([
            {"manager": "us", "operation": "Apply", "fieldsV1": ours},
            {"manager": "them", "operation": "Update", "fieldsV1": theirs},
        ]))
        .unwrap()
    }

    #[test]
    fn a_list_item_is_found_although_its_key_was_defaulted() {
        let desired = json!({"ports": [{"port": 80, "name": "http"}]});
        let item = r#"k:{"port":80,"protocol":"TCP"}"#;
        let owning = |fields| managed(json!({"f:ports": {item: fields}}), json!({}));
        assert!(owning(json!({".": {}, "f:port": {}, "f:name": {}})).still_owns("us", &desired, &desired));
        assert!(!owning(json!({".": {}, "f:port": {}})).still_owns("us", &desired, &desired));
    }

    #[test]
    fn a_map_owned_whole_is_told_from_one_whose_fields_were_lost() {
        let (desired, ours) = (json!({"map": {"a": 0.5}}), json!({"f:map": {}}));
        let alone = managed(ours.clone(), json!({}));
        assert!(alone.still_owns("us", &desired, &json!({"map": {"a": "500m"}})));
        assert!(!alone.still_owns("us", &desired, &json!({"map": {}})));
        assert!(!managed(ours, json!({"f:map": {"f:a": {}}})).still_owns("us", &desired, &json!({"map": {"a": 1}})));
    }

    #[test]
    fn an_empty_selector_that_someone_filled_in_has_drifted() {
        let fields = managed(json!({"f:other": {}}), json!({"f:selector": {}}));
        assert!(!fields.still_owns("us", &json!({"selector": {}}), &json!({"selector": {"a": "b"}})));
    }

    #[test]
    fn a_status_differs_when_it_changes_or_drops_a_field_of_ours() {
        let fields = managed(json!({"f:a": {}, "f:list": {}}), json!({"f:theirs": {}}));
        let live = json!({"a": 1, "list": [{"x": 1, "y": 2}], "theirs": true});
        let applied = |desired| fields.already_applied("us", &desired, &live);
        assert!(applied(json!({"a": 1.0, "list": [{"x": 1, "y": 2}], "unset": null})));
        assert!(!applied(json!({"a": 0, "list": [{"x": 1, "y": 2}]})));
        assert!(!applied(json!({"a": 1, "list": [{"x": 1}]})));
        assert!(!applied(json!({"a": 1})));
        assert!(!applied(json!({"a": 1, "list": [{"x": 1, "y": 2}], "new": 0})));
    }
}
