//! Edits a desired child as JSON: fields by pointer, and nulls by schema. The controller and `trimtab test` both use
//! it, so they treat a child alike.
//!
//! A pointer addresses only the fields of maps. One that ends at an item of a list changes nothing.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::{ApiError, sent};

/// Refuses a second, different `ensure` of one child, with which a guest would undo its own write in every run.
pub fn ensured_twice() -> ApiError {
    sent::invalid("differs from what this run has already ensured under that name; ensure each child once")
}

/// Removes the field at a JSON pointer, and each map that this leaves empty.
pub fn remove_field(object: &mut Value, pointer: &str) {
    let Some((parent, name)) = pointer.rsplit_once('/') else { return };
    let Some(Value::Object(fields)) = object.pointer_mut(parent) else { return };
    if fields.remove(&unescape(name)).is_some() && fields.is_empty() {
        remove_field(object, parent);
    }
}

/// Sets or removes the field at a JSON pointer. Setting creates any missing parent maps.
pub fn set_field(object: &mut Value, pointer: &str, value: Option<Value>) {
    let Some((parent, name)) = pointer.rsplit_once('/') else { return };
    if value.is_some() && object.pointer(parent).is_none_or(Value::is_null) {
        set_field(object, parent, Some(Value::Object(Default::default())));
    }
    let Some(Value::Object(fields)) = object.pointer_mut(parent) else { return };
    match value {
        Some(value) => fields.insert(unescape(name), value),
        None => fields.remove(&unescape(name)),
    };
}

/// The name that one part of a JSON pointer stands for.
pub fn unescape(token: &str) -> String {
    token.replace("~1", "/").replace("~0", "~")
}

/// The part of an OpenAPI schema that says where a null is a real value. The default allows none.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Nulls {
    nullable: bool,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    is_free_form: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    is_resource: bool,
    properties: BTreeMap<String, Nulls>,
    additional_properties: Option<Entries>,
    items: Option<Box<Nulls>>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Entries {
    Any(bool),
    Schema(Box<Nulls>),
}

impl Nulls {
    /// Keeps every null outside `metadata`, for a kind whose schema is not known.
    pub fn everywhere() -> Self {
        Self { is_free_form: true, ..Self::default() }
    }

    /// Removes the null fields of `object` that only say "not set", as most languages write that.
    pub fn leave_out(&self, object: &mut Value) {
        self.clean(object, true);
    }

    fn clean(&self, value: &mut Value, is_resource: bool) {
        let typed = Self::default();
        match (value, &self.items) {
            (Value::Array(_), None) if self.is_free_form => {}
            (Value::Array(items), schema) => {
                let schema = schema.as_deref().unwrap_or(&typed);
                items.iter_mut().for_each(|item| schema.clean(item, schema.is_resource));
            }
            (Value::Object(fields), _) => fields.retain(|name, field| {
                let schema = match (self.properties.get(name), &self.additional_properties) {
                    _ if is_resource && name == "metadata" => &typed,
                    (Some(schema), _) => schema,
                    (None, Some(Entries::Schema(schema))) => schema,
                    (None, Some(Entries::Any(true))) => return true,
                    _ if self.is_free_form => return true,
                    _ => &typed,
                };
                schema.clean(field, schema.is_resource);
                schema.nullable || !field.is_null()
            }),
            _ => {}
        }
    }
}

/// Whether any field of `value` is null.
pub fn has_nulls(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|field| field.is_null() || has_nulls(field)),
        Value::Array(items) => items.iter().any(has_nulls),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_null_stays_only_where_the_schema_lets_it_mean_something() {
        let spec = json!({
            "size": {"type": "integer"},
            "limit": {"type": "integer", "nullable": true},
            "values": {"x-kubernetes-preserve-unknown-fields": true, "properties": {"known": {"type": "string"}}},
            "tags": {"additionalProperties": {"type": "string"}},
            "parts": {"items": {"properties": {"name": {"type": "string"}}}},
        });
        let nulls: Nulls = serde_json::from_value(json!({"properties": {"spec": {"properties": spec}}})).unwrap();
        let given = json!({"metadata": {"labels": {"a": null}}, "spec": {
            "size": null, "limit": null, "values": {"known": null, "probe": null, "deep": [{"a": null}]},
            "tags": {"a": null}, "parts": [{"name": null}],
        }});
        let cleaned = |nulls: Nulls| {
            let mut object = given.clone();
            nulls.leave_out(&mut object);
            object
        };
        let spec = json!({"limit": null, "values": {"probe": null, "deep": [{"a": null}]}, "tags": {}, "parts": [{}]});
        assert_eq!(cleaned(nulls), json!({"metadata": {"labels": {}}, "spec": spec}));
        assert_eq!(cleaned(Nulls::everywhere()), json!({"metadata": {"labels": {}}, "spec": given["spec"]}));
        assert!(has_nulls(&given) && !has_nulls(&cleaned(Nulls::default())));
    }

    #[test]
    fn a_removed_field_takes_the_maps_that_it_empties() {
        let mut object = json!({"a": {"b/c": 1}, "d": {"e": 1, "f": {}}, "list": [{"g": 1}]});
        ["/a/b~1c", "/d/e", "/d/f/absent", "/list/0/g", "/list/0"].iter().for_each(|it| remove_field(&mut object, it));
        assert_eq!(object, json!({"d": {"f": {}}, "list": [{}]}));
    }
}
