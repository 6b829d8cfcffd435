//! Stands in for discovery and schema validation in a test case. A kind is described by a CRD of the module or the case
//! if there is one, and otherwise by Kubernetes' conventions. Of a kind with no CRD, only the metadata and the values that must be
//! strings are checked.

use serde::Deserialize;
use serde_json::Value;
use trimtab_core::{Kind, child::Nulls, schema};

use super::validation::violations;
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
    pub fn crd(&self, kind: &Kind) -> Option<&Value> {
        self.crds.iter().find(|crd| crd["spec"]["group"] == kind.group() && crd["spec"]["names"]["kind"] == kind.kind)
    }

    fn spec(&self, kind: &Kind) -> Option<&Value> {
        self.crd(kind).map(|crd| &crd["spec"])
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

    pub fn version(&self, kind: &Kind) -> Option<&Value> {
        let versions = self.spec(kind)?["versions"].as_array()?;
        versions.iter().find(|version| kind.api_version.rsplit('/').next() == version["name"].as_str())
    }

    /// Fills in the CRD's defaults, and says what is wrong with each field that the API server would drop or refuse.
    pub fn admit(&self, kind: &Kind, object: &mut Value) -> Vec<String> {
        let fields = object["metadata"].as_object().into_iter().flatten().map(|(name, _)| name);
        let unknown = fields.filter(|name| !METADATA.split_whitespace().any(|it| it == *name));
        let mut unknown = Vec::from_iter(unknown.map(|name| format!("metadata.{name}")));
        let schema = self.version(kind).map(schema::of);
        unknown.extend(schema.into_iter().flat_map(|it| schema::apply(it, object)));
        let mut faults = Vec::from_iter(unknown.iter().map(|field| format!("{field}, and its kind has no such field")));
        faults.extend(schema.into_iter().flat_map(|it| violations(it, object)));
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
