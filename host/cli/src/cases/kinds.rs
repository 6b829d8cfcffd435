//! Stands in for discovery and schema validation in a test case. A kind is described by a CRD of the module or the case
//! if there is one, and otherwise by Kubernetes' conventions. Validation finds unknown fields, and values that must be
//! strings; it does not check the rest of a schema.

use serde::Deserialize;
use serde_json::Value;
use trimtab_core::{Kind, child::Nulls};

use crate::objects::guess_plural;

const CLUSTER_SCOPED: &str = "APIService CSIDriver CertificateSigningRequest ClusterRole ClusterRoleBinding CustomResourceDefinition \
    IngressClass MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass RuntimeClass StorageClass \
    SubjectAccessReview TokenReview ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration";
const METADATA: &str = "annotations creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers generateName \
    generation labels managedFields name namespace ownerReferences resourceVersion selfLink uid";

pub struct Kinds {
    pub crds: Vec<Value>,
}

impl Kinds {
    fn spec(&self, kind: &Kind) -> Option<&Value> {
        let mut specs = self.crds.iter().map(|crd| &crd["spec"]);
        specs.find(|spec| spec["group"] == kind.group() && spec["names"]["kind"] == kind.kind)
    }

    pub fn is_served(&self, kind: &Kind) -> bool {
        self.spec(kind).is_some() || kind.is_built_in()
    }

    pub fn plural(&self, kind: &Kind) -> String {
        self.spec(kind).and_then(|spec| spec["names"]["plural"].as_str()).map_or_else(|| guess_plural(kind), Into::into)
    }

    pub fn is_namespaced(&self, kind: &Kind) -> bool {
        self.spec(kind)
            .map_or(!CLUSTER_SCOPED.split_whitespace().any(|it| it == kind.kind), |spec| spec["scope"] != "Cluster")
    }

    /// A kind without a CRD is assumed to have the subresource, except for ConfigMap and Secret.
    pub fn has_status_subresource(&self, kind: &Kind) -> bool {
        self.version(kind)
            .map_or(!["ConfigMap", "Secret"].contains(&&*kind.kind), |it| it["subresources"]["status"].is_object())
    }

    pub fn nulls(&self, kind: &Kind) -> Nulls {
        let schema = self.version(kind).and_then(|it| Nulls::deserialize(&it["schema"]["openAPIV3Schema"]).ok());
        if kind.is_built_in() { Nulls::default() } else { schema.unwrap_or_else(Nulls::everywhere) }
    }

    fn version(&self, kind: &Kind) -> Option<&Value> {
        let versions = self.spec(kind)?["versions"].as_array()?;
        versions.iter().find(|version| kind.api_version.rsplit('/').next() == version["name"].as_str())
    }

    /// Fills in the CRD's defaults, and says what is wrong with each field that the API server would drop or refuse.
    pub fn admit(&self, kind: &Kind, object: &mut Value) -> Vec<String> {
        let fields = object["metadata"].as_object().into_iter().flatten().map(|(name, _)| name);
        let unknown = fields.filter(|name| !METADATA.split_whitespace().any(|it| it == *name));
        let mut unknown = Vec::from_iter(unknown.map(|name| format!("metadata.{name}")));
        if let Some(version) = self.version(kind) {
            apply_schema(&version["schema"]["openAPIV3Schema"], object, "", &mut unknown);
        }
        let mut faults = Vec::from_iter(unknown.iter().map(|field| format!("{field}, and its kind has no such field")));
        let has_data = kind.is("", "ConfigMap") || kind.is("", "Secret");
        let data: &[&str] = if has_data { &["data", "stringData"] } else { &[] };
        for at in ["metadata/labels", "metadata/annotations"].iter().chain(data) {
            let entries = object.pointer(&format!("/{at}")).and_then(Value::as_object).into_iter().flatten();
            for (key, value) in entries.filter(|(_, value)| !value.is_string() && !value.is_null()) {
                faults.push(format!("{}.{key} as {value}, which must be a string", at.replace('/', ".")));
            }
        }
        faults
    }
}

fn apply_schema(schema: &Value, value: &mut Value, path: &str, unknown: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| apply_schema(&schema["items"], item, path, unknown)),
        Value::Object(fields) if schema.is_object() => {
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = field.get("default") {
                    fields.entry(name).or_insert(default.clone());
                }
            }
            let is_resource = path.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
            for (name, field) in fields {
                match schema["properties"].get(name).or(schema.get("additionalProperties")) {
                    _ if is_resource && ["apiVersion", "kind", "metadata"].contains(&name.as_str()) => {}
                    Some(inner) => apply_schema(inner, field, &format!("{path}{name}."), unknown),
                    None if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
                    None => unknown.push(format!("{path}{name}")),
                }
            }
        }
        _ => {}
    }
}
