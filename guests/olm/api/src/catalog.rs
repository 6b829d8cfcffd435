//! `CatalogSource`.

use std::collections::BTreeMap;

#[cfg(test)]
use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::api::resource::Quantity};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trimtab_sdk::{Kind, Metadata};

use crate::{Reference, items, text};

/// The kind.
pub const KIND: Kind = Kind::new(crate::API_VERSION, "CatalogSource", "catalogsources");
/// Its CRD.
pub const CRD: &str = include_str!("../crds/catalogsource.yaml");

/// On the pods that serve a catalog: its name, as a [label's value](crate::label_value).
pub const POD_LABEL: &str = "olm.catalogSource";
/// The init container that runs the catalog's image, where another image serves it.
pub const EXTRACT_CONTAINER: &str = "extract-content";
/// Where a registry listens.
pub const PORT: u16 = 50051;
/// The state of a connection whose health check passes.
pub const READY: &str = "READY";

/// One object.
#[derive(Default, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "every object has these")]
pub struct Catalog {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

impl Catalog {
    /// Its namespace.
    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// Where it answers, if it does.
    pub fn ready_address(&self) -> Option<&str> {
        self.status.connection_state.as_ref().filter(|it| it.last_observed_state == READY).map(|it| it.address.as_str())
    }
}

/// Where a catalog of operators is. Fields that are not listed are kept.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// It must be grpc.
    pub source_type: String,
    /// An image that serves it on port 50051.
    #[serde(default)]
    pub image: String,
    /// The HOST:PORT where it is served. It wins over an image's Service.
    #[serde(default)]
    pub address: String,
    /// The pull secrets of its images, bundles included.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// Dependencies come from the catalog with the highest, unless their dependent's own has them.
    pub priority: Option<i64>,
    /// How a moved tag is noticed.
    pub update_strategy: Option<UpdateStrategy>,
    /// Where its pods run, those that unpack bundles included.
    #[serde(default)]
    pub grpc_pod_config: PodConfig,
    /// Its name for people.
    pub display_name: Option<String>,
    /// What it holds, for people.
    pub description: Option<String>,
    /// Who makes it.
    pub publisher: Option<String>,
    #[serde(flatten)]
    _rest: Map<String, Value>,
}

/// How a moved tag is noticed.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateStrategy {
    /// Pulls the image again from time to time.
    pub registry_poll: Option<Poll>,
}

/// Pulls the image again from time to time.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Poll {
    /// Such as 45m.
    pub interval: String,
}

/// Settings for pods.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct PodConfig {
    /// Labels that their nodes must have.
    pub node_selector: BTreeMap<String, String>,
    /// Taints that they tolerate.
    #[cfg_attr(test, schemars(with = "Vec<core::Toleration>"))]
    pub tolerations: Vec<Value>,
    /// Their affinity.
    #[cfg_attr(test, schemars(with = "Option<core::Affinity>"))]
    pub affinity: Option<Value>,
    /// Their PriorityClass.
    pub priority_class_name: Option<String>,
    /// The memory that they request.
    #[cfg_attr(test, schemars(with = "Option<Quantity>"))]
    pub memory_target: Option<Value>,
    /// Whether the registry's pod meets the restricted standard. By default it does where the namespace enforces that.
    #[cfg_attr(test, schemars(extend("enum" = ["legacy", "restricted"])))]
    pub security_context_config: String,
    /// Has the image's files served by trimtab-olm, and not by the image's own program.
    pub extract_content: Option<ExtractContent>,
    #[serde(flatten)]
    _rest: Map<String, Value>,
}

/// Where an image has its catalog.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct ExtractContent {
    /// The folder of its files. The default is /configs.
    pub catalog_dir: String,
    /// It has no effect.
    pub cache_dir: String,
}

impl PodConfig {
    /// The catalog's folder in its image, as an absolute path with no step up.
    pub fn catalog_dir(&self) -> Result<String, String> {
        let given = self.extract_content.as_ref().map(|it| it.catalog_dir.as_str()).filter(|it| !it.is_empty());
        let refusal = "spec.grpcPodConfig.extractContent.catalogDir must name a folder below /, without ..";
        folder_in_image(given.unwrap_or("configs")).ok_or_else(|| refusal.into())
    }
}

/// `path` as an absolute one, unless it is the root or has a step up.
pub fn folder_in_image(path: &str) -> Option<String> {
    let parts = Vec::from_iter(path.split('/').filter(|part| !["", "."].contains(part)));
    (!parts.is_empty() && !parts.contains(&"..")).then(|| format!("/{}", parts.join("/")))
}

/// How it is served, and whether it answers.
#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// SpecInvalidError, RegistryServerError or InvalidIntervalError.
    pub reason: Option<String>,
    /// What is wrong.
    pub message: Option<String>,
    /// How it is served.
    pub registry_service: Option<RegistryService>,
    /// The result of the last health check.
    pub connection_state: Option<Connection>,
    /// When its tag was last looked at.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub latest_image_registry_poll: Option<String>,
}

/// How a catalog is served.
#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct RegistryService {
    /// It is grpc.
    pub protocol: String,
    /// The Service of an image's pods.
    pub service_name: Option<String>,
    /// The namespace of that.
    pub service_namespace: Option<String>,
    /// Its port.
    pub port: Option<String>,
    /// Since when it has been served so.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub created_at: Option<String>,
}

/// The result of a health check.
#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Connection {
    /// What was asked.
    pub address: String,
    /// CONNECTING, READY or TRANSIENT_FAILURE.
    pub last_observed_state: String,
    /// When that last changed.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub last_connect: Option<String>,
}

/// Names a catalog, whether or not it exists.
pub fn reference(namespace: &str, name: &str) -> Reference {
    let (api_version, kind) = (crate::API_VERSION.into(), "CatalogSource".into());
    Reference { api_version, kind, namespace: namespace.into(), name: name.into(), ..Reference::default() }
}

/// The status of the container that runs the catalog's image, in one of its pods.
pub fn content_status(pod: &Value) -> &Value {
    let extractor = items(&pod["status"]["initContainerStatuses"]).iter().find(|it| it["name"] == EXTRACT_CONTAINER);
    extractor.unwrap_or(&pod["status"]["containerStatuses"][0])
}

/// Exactly which image of the catalog a pod has, once it has one.
pub fn image_id(pod: &Value) -> Option<&str> {
    Some(text(&content_status(pod)["imageID"]).trim_start_matches("docker-pullable://")).filter(|id| !id.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_catalogs_folder_may_have_any_slashes_but_cannot_lead_out_of_the_image() {
        let folder = |catalog_dir: &str| {
            let extract_content = Some(ExtractContent { catalog_dir: catalog_dir.into(), ..Default::default() });
            PodConfig { extract_content, ..Default::default() }.catalog_dir().ok()
        };
        for given in ["", "configs", "/configs", "/configs/", "./configs//"] {
            assert_eq!(folder(given).as_deref(), Some("/configs"), "{given}");
        }
        assert_eq!(["..", "/a/../../etc", "/"].map(folder), [None, None, None]);
    }
}
