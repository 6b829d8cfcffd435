//! What the API server does to a custom object by its CRD's schema, short of validating it.

use serde_json::Value;

/// Each entry of a CRD's `spec.versions`, with its `apiVersion`.
pub fn versions(crd: &Value) -> impl Iterator<Item = (String, &Value)> {
    let group = crd["spec"]["group"].as_str().unwrap_or_default();
    let all = crd["spec"]["versions"].as_array().into_iter().flatten();
    all.map(move |version| (format!("{group}/{}", version["name"].as_str().unwrap_or_default()), version))
}

/// The schema in such an entry.
pub fn of(version: &Value) -> &Value {
    &version["schema"]["openAPIV3Schema"]
}

/// Fills in defaults, and drops the nulls and the fields that `schema` has no place for. Returns the paths of those fields.
pub fn apply(schema: &Value, object: &mut Value) -> Vec<String> {
    let mut dropped = Vec::new();
    apply_at(schema, object, "", &mut dropped);
    dropped
}

fn apply_at(schema: &Value, value: &mut Value, path: &str, dropped: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| apply_at(&schema["items"], item, path, dropped)),
        Value::Object(fields) if schema.is_object() => {
            let inner = |name: &str| schema["properties"].get(name).or(schema.get("additionalProperties"));
            fields.retain(|name, field| !field.is_null() || inner(name).is_none_or(|it| it["nullable"] == true));
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = field.get("default") {
                    fields.entry(name).or_insert(default.clone());
                }
            }
            let is_resource = path.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
            fields.retain(|name, field| {
                match inner(name) {
                    _ if is_resource && ["apiVersion", "kind", "metadata"].contains(&name.as_str()) => {}
                    Some(inner) => apply_at(inner, field, &format!("{path}{name}."), dropped),
                    None if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
                    None => {
                        dropped.push(format!("{path}{name}"));
                        return false;
                    }
                }
                true
            });
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_gets_its_defaults_and_loses_what_has_no_place() {
        let free = json!({"x-kubernetes-preserve-unknown-fields": true});
        let spec = json!({"properties": {"size": {"default": 1}, "free": free, "none": {"nullable": true}}});
        let mut object = json!({"kind": "A", "spec": {"size": null, "free": {"a": 1}, "none": null, "typo": 2}});
        assert_eq!(apply(&json!({"properties": {"spec": spec}}), &mut object), ["spec.typo"]);
        assert_eq!(object, json!({"kind": "A", "spec": {"size": 1, "free": {"a": 1}, "none": null}}));
    }
}
