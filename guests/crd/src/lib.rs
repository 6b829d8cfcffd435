//! Generates a guest's CRD from its types. It is done in a test, so that the guest need not carry
//! Kubernetes' types.

use schemars::{
    JsonSchema, Schema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Value, json};

/// A namespaced kind with a status subresource.
pub struct Crd<'a> {
    /// Such as `example.org`.
    pub group: &'a str,
    /// The first is stored. All have the same schema.
    pub versions: &'a [&'a str],
    /// Its plural is this with an `s`.
    pub kind: &'a str,
    /// Further entries of `spec.names`.
    pub names: Value,
    /// The heading and the JSON path of each.
    pub columns: &'a [(&'a str, &'a str)],
    /// For `kubectl explain`.
    pub description: &'a str,
    /// The schema of the spec.
    pub spec: Value,
    /// The schema of the status.
    pub status: Value,
}

impl Crd<'_> {
    /// The CustomResourceDefinition.
    pub fn to_value(&self) -> Value {
        let Self { group, kind, description, spec, status, .. } = self;
        let (singular, mut names) = (kind.to_lowercase(), self.names.clone());
        (names["kind"], names["plural"], names["singular"]) =
            (json!(kind), json!(format!("{singular}s")), json!(singular));
        let columns = self.columns.iter().map(|(name, path)| json!({"name": name, "type": "string", "jsonPath": path}));
        let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
        let columns = Vec::from_iter(columns.chain([age]));
        let versions = self.versions.iter().enumerate().map(|(at, version)| {
            json!({
                "name": version, "served": true, "storage": at == 0, "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": {
                    "description": description, "type": "object", "properties": {"spec": spec, "status": status},
                }},
            })
        });
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{singular}s.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": Vec::from_iter(versions)},
        })
    }
}

/// The schema of `T`, in the form that a CRD takes.
pub fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    edit(&mut schema, |schema| {
        schema.remove("title");
        schema.remove("nullable");
        let empty = [json!(null), json!(""), json!([]), json!({}), json!(false)];
        if schema.get("default").is_some_and(|default| empty.contains(default)) {
            schema.remove("default");
        }
        if schema.get("additionalProperties") == Some(&json!(true)) {
            schema.remove("additionalProperties");
            schema.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
        }
    });
    schema
}

/// Drops the descriptions below `pointer`. Kubernetes' own would make a CRD too large for a
/// client-side apply.
pub fn undescribe(schema: &mut Value, pointer: &str) {
    edit(schema.pointer_mut(pointer).expect(pointer), |schema| drop(schema.remove("description")));
}

fn edit(schema: &mut Value, change: fn(&mut Schema)) {
    RecursiveTransform(change).transform(schema.try_into().expect("a schema is an object"));
}

/// Fails unless the file, in the crate under test, holds `crd`. With `GENERATE` set, writes it first.
pub fn assert_shipped(file: &str, crd: &Value) {
    let path = std::path::Path::new(&std::env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it")).join(file);
    let generated = format!("# Written by `make generate`.\n{}", serde_saphyr::to_string(crd).expect("it is JSON"));
    if std::env::var_os("GENERATE").is_some() {
        std::fs::write(&path, &generated).expect(file);
    }
    assert!(std::fs::read_to_string(path).expect(file) == generated, "{file} is out of date; run `make generate`");
}
