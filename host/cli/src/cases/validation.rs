//! Validates an object against its CRD's schema, as JSON Schema. The rules in `x-kubernetes-validations` are not run.

use boon::{Compiler, Draft, Schemas, ValidationError};
use serde_json::{Value, json};

const NAME: &str = "urn:crd";

/// What the API server would refuse `object` for, each as in `spec.size with …`.
pub fn violations(schema: &Value, object: &Value) -> Vec<String> {
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.set_default_draft(Draft::V4);
    let compiled = match compiler.add_resource(NAME, as_json_schema(schema)) {
        Ok(()) => compiler.compile(NAME, &mut schemas),
        Err(error) => Err(error),
    };
    match compiled {
        Ok(root) => schemas.validate(object, root).err().map(|error| causes(&error)).unwrap_or_default(),
        Err(error) => vec![format!("a CRD whose schema is not valid ({error:#})")],
    }
}

fn causes(error: &ValidationError<'_, '_>) -> Vec<String> {
    if !error.causes.is_empty() {
        return error.causes.iter().flat_map(causes).collect();
    }
    let field = error.instance_location.to_string().trim_start_matches('/').replace('/', ".");
    vec![format!("{} against its schema ({})", if field.is_empty() { "a top level" } else { &field }, error.kind)]
}

/// OpenAPI's dialect differs in how it allows a null, and Kubernetes' in how it allows an integer or a string.
fn as_json_schema(schema: &Value) -> Value {
    let Some(keywords) = schema.as_object() else { return schema.clone() };
    let mut converted = Value::from_iter(keywords.iter().filter_map(|(keyword, value)| {
        let value = match (keyword.as_str(), value) {
            ("properties", Value::Object(all)) => all.iter().map(|(name, it)| (name, as_json_schema(it))).collect(),
            ("allOf" | "anyOf" | "oneOf", Value::Array(all)) => all.iter().map(as_json_schema).collect(),
            ("items" | "additionalProperties" | "not", _) => as_json_schema(value),
            // The API server takes an empty list, and knows other formats than JSON Schema does.
            ("required" | "enum", Value::Array(all)) if all.is_empty() => return None,
            ("format", _) => return None,
            _ => value.clone(),
        };
        Some((keyword, value))
    }));
    if schema["x-kubernetes-int-or-string"] == true {
        converted["type"] = json!(["integer", "string"]);
    }
    if schema["nullable"] == true { json!({"anyOf": [converted, {"type": "null"}]}) } else { converted }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_violation_names_its_field() {
        let fields = json!({
            "size": {"type": "integer", "minimum": 1, "format": "int32"},
            "port": {"x-kubernetes-int-or-string": true},
            "note": {"type": "string", "nullable": true, "pattern": "^[a-z]+$"},
        });
        let schema = json!({"properties": {"spec": {"type": "object", "required": ["size"], "properties": fields}}});
        let found = |spec: Value| {
            Vec::from_iter(
                violations(&schema, &json!({"spec": spec})).iter().map(|it| it.split(' ').next().unwrap().to_owned()),
            )
        };
        assert_eq!(found(json!({"size": 1, "port": "http", "note": null})), [""; 0]);
        assert_eq!(found(json!({"size": 0})), ["spec.size"]);
        assert_eq!(found(json!({"size": 1, "port": true})), ["spec.port"]);
        assert_eq!(found(json!({})), ["spec"]);
        assert_eq!(found(json!({"size": 1, "note": "A"}))[0], "spec.note");
    }
}
