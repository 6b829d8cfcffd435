//! Whether an apply would change anything.
//!
//! Comparing values cannot tell whether a child has drifted, since the API server fills in defaults
//! and rewrites `0.5` as `500m`. Ownership can: whoever changes or removes one of our fields takes
//! it out of our entry.

use serde_json::Value;
use trimtab_core::Kind;

use super::{
    ManagedFields,
    merge::Owners,
    tree::{children, descend, entries_for, is_leaf, live_item, position},
};

impl ManagedFields {
    /// Whether `manager` still owns every field of `desired`, which is what it last applied.
    pub fn still_owns(&self, manager: &str, kind: &Kind, desired: &Value, live: &Value) -> bool {
        let Owners { ours, others } = self.owners(manager);
        ours.is_some() && owns(desired, live, ours, &others, kind.is_built_in())
    }

    /// Whether applying `desired` as `manager` would leave `live` as it is.
    pub fn already_applied(&self, manager: &str, desired: &Value, live: &Value) -> bool {
        unchanged(desired, live, self.applied_by(manager))
    }
}

/// Built-in kinds do not store zero values.
fn owns(desired: &Value, live: &Value, ours: Option<&Value>, others: &[&Value], drops_zeros: bool) -> bool {
    match (desired, ours) {
        (Value::Null, ours) => ours.is_none() || !is_stored_null(live),
        // An empty list that merges is nobody's, but one that is replaced whole can be taken.
        (Value::Array(items), None) if items.is_empty() => is_zero(live) || !others.iter().any(|node| is_leaf(node)),
        (Value::Object(fields), None) => {
            !fields.is_empty() && fields.values().all(|it| owns(it, &Value::Null, None, &[], drops_zeros))
        }
        (_, None) => false,
        // Either we own it whole, or we have lost every field in it.
        (Value::Object(fields), Some(ours)) if is_leaf(ours) => fields.iter().all(|(name, value)| {
            let is_taken = !descend(others, &format!("f:{name}")).is_empty();
            match value {
                // Here a quantity is a field of a struct, and "0" when it is not set.
                Value::Null => is_taken || live[name] != "",
                _ => !is_taken && (live.get(name).is_some() || (drops_zeros && is_zero(value))),
            }
        }),
        (Value::Object(fields), Some(ours)) => fields.iter().all(|(name, value)| {
            let field = format!("f:{name}");
            owns(value, &live[name], ours.get(&field), &descend(others, &field), drops_zeros)
        }),
        (Value::Array(items), Some(ours)) if !is_leaf(ours) => {
            // Nobody owns the order, yet that of init containers or of variables matters. A set has none.
            let mut last = None;
            children(ours).count() >= items.len()
                && items.iter().all(|item| {
                    let owned = entries_for(ours, item).filter(|(name, keys, node)| {
                        owns(item, live_item(live, keys), Some(node), &descend(others, name), drops_zeros)
                    });
                    let places = owned.map(|(_, keys, _)| position(live, &keys));
                    let next = places.filter(|at| !item.is_object() || at.is_none() || *at > last).min();
                    last = next.flatten().or(last);
                    next.is_some()
                })
        }
        (_, Some(_)) => true,
    }
}

/// What the server makes of a null in a map of strings or of quantities, if it is sent one.
fn is_stored_null(live: &Value) -> bool {
    live == "" || live == "0"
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

    fn built_in() -> Kind {
        Kind::new("v1", "Pod")
    }

    #[test]
    fn items_that_have_traded_places_have_drifted_unless_they_are_a_set() {
        let node = json!({".": {}, "f:name": {}});
        let ours =
            json!({"f:list": {r#"k:{"name":"a"}"#: node, r#"k:{"name":"b"}"#: node}, "f:set": {"v:1": {}, "v:2": {}}});
        let object = |names: &[&str], set| json!({"list": Vec::from_iter(names.iter().map(|it| json!({"name": it}))), "set": set});
        let intact =
            |live| managed(ours.clone(), json!({})).still_owns("us", &built_in(), &object(&["a", "b"], [1, 2]), &live);
        assert!(intact(object(&["a", "theirs", "b"], [2, 1])) && !intact(object(&["b", "a"], [1, 2])));
    }

    #[test]
    fn only_a_built_in_kind_may_lack_a_zero_value() {
        let intact = |kind| {
            managed(json!({"f:map": {}}), json!({})).still_owns(
                "us",
                &kind,
                &json!({"map": {"on": false}}),
                &json!({"map": {}}),
            )
        };
        assert!(intact(built_in()) && !intact(Kind::new("example.org/v1", "Chart")));
    }

    #[test]
    fn a_quantity_that_the_server_always_fills_in_has_not_drifted() {
        let fields = managed(json!({"f:ref": {}}), json!({}));
        assert!(fields.still_owns(
            "us",
            &built_in(),
            &json!({"ref": {"divisor": null}}),
            &json!({"ref": {"divisor": "0"}})
        ));
    }

    #[test]
    fn a_null_that_was_stored_as_an_empty_string_has_drifted() {
        let desired = json!({"selector": {"app": "web", "track": null}, "replicas": null});
        let fields = managed(json!({"f:selector": {}, "f:replicas": {}}), json!({}));
        assert!(fields.still_owns("us", &built_in(), &desired, &json!({"selector": {"app": "web"}, "replicas": 1})));
        assert!(!fields.still_owns("us", &built_in(), &desired, &json!({"selector": {"app": "web", "track": ""}})));
    }

    #[test]
    fn a_list_item_is_found_although_its_key_was_defaulted() {
        let desired = json!({"ports": [{"port": 80, "name": "http"}]});
        let item = r#"k:{"port":80,"protocol":"TCP"}"#;
        let owning = |fields| managed(json!({"f:ports": {item: fields}}), json!({}));
        assert!(owning(json!({".": {}, "f:port": {}, "f:name": {}})).still_owns("us", &built_in(), &desired, &desired));
        assert!(!owning(json!({".": {}, "f:port": {}})).still_owns("us", &built_in(), &desired, &desired));
    }

    #[test]
    fn a_map_owned_whole_is_told_from_one_whose_fields_were_lost() {
        let (desired, ours) = (json!({"map": {"a": 0.5}}), json!({"f:map": {}}));
        let alone = managed(ours.clone(), json!({}));
        assert!(alone.still_owns("us", &built_in(), &desired, &json!({"map": {"a": "500m"}})));
        assert!(!alone.still_owns("us", &built_in(), &desired, &json!({"map": {}})));
        assert!(!managed(ours, json!({"f:map": {"f:a": {}}})).still_owns(
            "us",
            &built_in(),
            &desired,
            &json!({"map": {"a": 1}})
        ));
    }

    #[test]
    fn an_empty_selector_that_someone_filled_in_has_drifted() {
        let fields = managed(json!({"f:other": {}}), json!({"f:selector": {}}));
        assert!(!fields.still_owns("us", &built_in(), &json!({"selector": {}}), &json!({"selector": {"a": "b"}})));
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
