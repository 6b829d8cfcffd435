//! An object as a playbook's variables, under the names that operator-sdk gives them.

use heck::ToSnakeCase;
use serde_json::Map;
use trimtab_sdk::prelude::*;

use super::Operator;
use crate::invalid;

/// The part of an object that is an input: all but its identity, metadata and status.
pub fn content(object: &Value) -> Map<String, Value> {
    let mut content = object.as_object().cloned().unwrap_or_default();
    content.retain(|field, _| !["apiVersion", "kind", "metadata", "status"].contains(&field.as_str()));
    content
}

pub fn of(object: &Value, operator: &Operator) -> Result<Map<String, Value>> {
    // A kind such as ConfigMap has no spec.
    let spec = object.get("spec").map_or_else(|| content(object), |spec| spec.as_object().cloned().unwrap_or_default());
    let mut vars = if operator.snake_case == Some(false) { spec.clone() } else { in_snake_case(&spec)? };
    // These choose the connection and the interpreter, and so would let the object run any command.
    if let Some(name) = vars.keys().find(|name| name.starts_with("ansible_")) {
        return Err(invalid(format_args!("the spec would set {name}, which is Ansible's own; rename that field")));
    }
    let mut metadata = object["metadata"].as_object().cloned().unwrap_or_default();
    metadata.retain(|field, _| ["name", "namespace", "uid", "labels", "annotations"].contains(&field.as_str()));
    // Always there, or the first record of a run would change the pod, and have a Job that is slow to start replaced.
    if let Value::Object(annotations) = metadata.entry("annotations").or_insert(json!({})) {
        annotations.retain(|name, _| !name.contains("trimtab.dev/") && !name.ends_with("/last-applied-configuration"));
    }
    let meta = json!({"name": metadata.get("name"), "namespace": metadata.get("namespace")});
    let mut whole = content(object);
    whole.extend(["apiVersion", "kind"].map(|field| (field.to_owned(), object[field].clone())));
    whole.insert("metadata".into(), metadata.into());

    let name = format!("_{}_{}", operator.target.group(), operator.target.kind.to_lowercase()).replace(['.', '-'], "_");
    vars.extend([("ansible_operator_meta".into(), meta), (format!("{name}_spec"), spec.into()), (name, whole.into())]);
    Ok(vars)
}

fn in_snake_case(fields: &Map<String, Value>) -> Result<Map<String, Value>> {
    fn convert(value: &Value) -> Result<Value> {
        match value {
            Value::Object(fields) => in_snake_case(fields).map(Value::Object),
            Value::Array(items) => items.iter().map(convert).collect(),
            other => Ok(other.clone()),
        }
    }
    let mut converted = Map::new();
    for (field, value) in fields {
        // Any other key is data, such as a label's name.
        let name = if field.chars().all(|c| c.is_ascii_alphanumeric()) { field.to_snake_case() } else { field.clone() };
        if converted.insert(name.clone(), convert(value)?).is_some() {
            return Err(invalid(format_args!("two fields of the spec would both become {name}; rename one")));
        }
    }
    Ok(converted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_record_of_a_run_changes_no_variable() {
        let config = json!({"for": {"apiVersion": "a.example/v1", "kind": "A"}, "run": {"role": "a"}});
        let operator: Operator = serde_json::from_value(config).unwrap();
        let variables = |metadata| of(&json!({"metadata": metadata, "spec": {}}), &operator).unwrap();
        assert_eq!(variables(json!({})), variables(json!({"annotations": {"last-run.jobs.trimtab.dev/a": "{}"}})));
    }
}
