//! Generates the CustomResourceDefinitions of both kinds from the Rust types.
//!
//! Schemas are inlined, since a CRD cannot hold a `$ref`. The chart has a copy of the output, which must be regenerated
//! when a type changes.

use schemars::{JsonSchema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use crate::{ReconcilerSpec, ReconcilerStatus};

/// Which of the two kinds is meant: Reconciler or ClusterReconciler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Scope {
    Namespaced,
    Cluster,
}

#[expect(missing_docs, reason = "the names say it")]
impl Scope {
    /// The scope of an object with this namespace.
    pub fn of(namespace: Option<&str>) -> Self {
        namespace.map_or(Self::Cluster, |_| Self::Namespaced)
    }

    pub fn kind(self) -> &'static str {
        match self {
            Self::Namespaced => "Reconciler",
            Self::Cluster => "ClusterReconciler",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Namespaced => "reconcilers",
            Self::Cluster => "clusterreconcilers",
        }
    }
}

/// The CustomResourceDefinitions of both kinds.
pub fn crds() -> [Value; 2] {
    [Scope::Namespaced, Scope::Cluster].map(crd)
}

fn crd(scope: Scope) -> Value {
    let (scope_name, reach) = match scope {
        Scope::Namespaced => ("Namespaced", "in its own namespace"),
        Scope::Cluster => ("Cluster", "anywhere in the cluster"),
    };
    let mut status = schema::<ReconcilerStatus>();
    // Without a generation to compare, kstatus would read an untouched Reconciler as current.
    status["default"] = json!({"observedGeneration": -1});
    let condition = |name: &str, field: &str| format!(".status.conditions[?(@.type==\"{name}\")].{field}");
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.trimtab.dev", scope.plural())},
        "spec": {
            "group": "trimtab.dev",
            "scope": scope_name,
            "names": {
                "kind": scope.kind(),
                "singular": scope.kind().to_lowercase(),
                "plural": scope.plural(),
                "categories": ["trimtab"],
            },
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    {"name": "For", "type": "string", "jsonPath": ".spec.for.kind"},
                    {"name": "Ready", "type": "string", "jsonPath": condition("Ready", "status")},
                    {"name": "Serving", "type": "string", "jsonPath": condition("Serving", "status")},
                    {"name": "Reason", "type": "string", "jsonPath": condition("Ready", "reason")},
                    {"name": "Revision", "type": "string", "jsonPath": ".status.active.revision"},
                    {"name": "Candidate", "type": "string", "jsonPath": ".status.candidate.revision"},
                    {"name": "Failing", "type": "integer", "jsonPath": ".status.failing.count"},
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                    {"name": "Module", "type": "string", "jsonPath": ".status.active.module", "priority": 1},
                    {"name": "Message", "type": "string", "jsonPath": condition("Ready", "message"), "priority": 1},
                ],
                "schema": {"openAPIV3Schema": {
                    "description": format!(
                        "A {} runs a sandboxed WebAssembly module as the controller of one kind of object, \
                         {reach}, with the rights of one ServiceAccount.",
                        scope.kind()
                    ),
                    "type": "object",
                    "required": ["spec"],
                    "properties": {"spec": spec_schema(scope), "status": status},
                }},
            }],
        },
    })
}

/// The two kinds share one spec. They differ only in whether its references carry a namespace.
fn spec_schema(scope: Scope) -> Value {
    let mut spec = schema::<ReconcilerSpec>();
    let cluster_only = [
        ("", "serviceAccountNamespace", true),
        ("/properties/module/properties/configMap", "namespace", true),
        ("/properties/module/properties/oci/properties/pullSecret", "namespace", true),
        ("", "egress", false),
        ("/properties/for", "namespaceSelector", false),
    ];
    for (parent, field, required) in cluster_only {
        let Some(parent) = spec.pointer_mut(parent) else { continue };
        match (scope, required) {
            (Scope::Namespaced, _) => drop(parent["properties"].as_object_mut().map(|all| all.remove(field))),
            (Scope::Cluster, true) => {
                let others = parent["required"].as_array().into_iter().flatten().cloned();
                parent["required"] = others.chain([field.into()]).collect();
            }
            (Scope::Cluster, false) => {}
        }
    }
    for selector in ["labelSelector", "annotationSelector", "namespaceSelector"] {
        let path = format!("/properties/for/properties/{selector}/properties/matchExpressions");
        let Some(expressions) = spec.pointer_mut(&path) else { continue };
        expressions["maxItems"] = json!(64);
        expressions["items"]["properties"]["operator"]["enum"] = json!(["In", "NotIn", "Exists", "DoesNotExist"]);
        expressions["items"]["x-kubernetes-validations"] = json!([{
            "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            "message": "In and NotIn need values; Exists and DoesNotExist take none",
        }]);
    }
    spec
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let tidy = RecursiveTransform(|schema: &mut schemars::Schema| {
        schema.remove("title");
        // Not nullable: the API server then drops a null, as it does for built-in kinds.
        schema.remove("nullable");
        // `kubectl explain` wraps lines by itself.
        if let Some(Value::String(text)) = schema.get_mut("description") {
            *text = text.replace('\n', " ");
        }
    });
    settings.with_transform(tidy).into_generator().into_root_schema_for::<T>().to_value()
}
