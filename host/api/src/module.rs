//! `spec.module`: where a Reconciler's module comes from. Only the CRD enforces that exactly one source is given.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{LABEL, SUBDOMAIN, duration};

/// Where the module is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.configMap) != has(self.oci)",
    "message": "give exactly one of configMap and oci",
}]))]
pub struct ModuleSpec {
    /// The ConfigMap that holds the module, as it is or gzipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map: Option<ConfigMapSource>,

    /// The image that holds the module. The host must allow its registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oci: Option<OciSource>,

    /// Run only the module with this SHA-256 digest, taken before any gzip. With it, the right to
    /// write the ConfigMap is not enough to change the code. Without it, editing the ConfigMap swaps
    /// the module.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^sha256:[0-9a-f]{64}$"))]
    pub digest: Option<String>,
}

/// A key of a ConfigMap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigMapSource {
    /// The name of the ConfigMap. The default is the Reconciler's own name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), regex(pattern = SUBDOMAIN))]
    pub name: String,

    /// The namespace of the ConfigMap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = LABEL))]
    pub namespace: Option<String>,

    /// The key that holds the module. One that ends in `.py` or `.js` is a script, whose other files are the
    /// ConfigMap's other keys.
    #[serde(default = "ConfigMapSource::default_key")]
    #[schemars(length(max = 253), regex(pattern = r"^[-._a-zA-Z0-9]+$"))]
    pub key: String,
}

impl ConfigMapSource {
    /// The key that `trimtab install` uses, and the default.
    pub fn default_key() -> String {
        "module.wasm".to_owned()
    }
}

/// An image in an OCI registry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OciSource {
    /// The image, as registry/repository:tag or registry/repository@sha256:digest.
    #[schemars(length(min = 1, max = 1024))]
    pub image: String,

    /// How often to look whether the tag has moved; the module is swapped when it has. The default
    /// is 5m, and anything under 1s counts as 1s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "duration")]
    pub interval: Option<String>,

    /// A Secret of type kubernetes.io/dockerconfigjson, which the ServiceAccount must be able to get.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_secret: Option<SecretReference>,

    /// Run the image only if cosign has signed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verify>,
}

impl OciSource {
    /// How often to poll a tag.
    pub fn interval(&self) -> Duration {
        let given = self.interval.as_deref().and_then(|text| humantime::parse_duration(text).ok());
        given.unwrap_or(Duration::from_secs(300)).max(Duration::from_secs(1))
    }
}

/// A Secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretReference {
    /// The name of the Secret.
    #[schemars(length(max = 253), regex(pattern = SUBDOMAIN))]
    pub name: String,

    /// The namespace of the Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = LABEL))]
    pub namespace: Option<String>,
}

/// Whose signature an image needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verify {
    /// The contents of cosign.pub files. A signature by any one of them will do.
    #[schemars(length(min = 1, max = 16), inner(length(max = 4096)))]
    pub public_keys: Vec<String>,
}
