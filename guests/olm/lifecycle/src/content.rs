//! Finds which image a catalog's pod runs, and how the lifecycle server is to mount its files.
//!
//! The newest ready pod decides. While there is none, the last answer is read back from the server's
//! Deployment.

use olm_api::{
    catalog::{self, Catalog, POD_LABEL},
    label_value, text,
};
use serde::{Deserialize, Serialize};
use trimtab_sdk::prelude::*;

use crate::config::Config;

pub const NODE: Kind = Kind::new("v1", "Node", "nodes");
/// Holds the `Content` on a server's Deployment, so that it can be reconciled while the catalog has no pod.
pub const CONTENT_ANNOTATION: &str = "olm.trimtab.dev/catalog-content";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    pub image: String,
    /// The catalog's directory in the image.
    pub folder: String,
    /// The node that has the image already, or empty.
    pub node: String,
    pub as_volume: bool,
}

impl Content {
    pub fn find(cx: &Context, config: &Config, catalog: &Catalog, deployment_name: &str) -> Result<Option<Self>> {
        let folder =
            catalog.spec.grpc_pod_config.catalog_dir().map_err(|why| Error::terminal("InvalidCatalogDir", why))?;
        let pods: Vec<Value> =
            cx.api(Kind::POD).label_selector(&format!("{POD_LABEL}={}", label_value(&catalog.metadata.name))).list()?;
        let is_serving = |pod: &&Value| {
            pod["status"]["phase"] == "Running"
                && olm_api::condition(pod, "Ready")["status"] == "True"
                && catalog::image_id(pod).is_some()
        };
        let started = |pod: &&Value| {
            pod["status"]["startTime"].as_str().unwrap_or(text(&pod["metadata"]["creationTimestamp"])).to_owned()
        };
        let Some(pod) = pods.iter().filter(is_serving).max_by_key(started) else {
            let deployments: Vec<Value> = cx.api(Kind::DEPLOYMENT).children()?;
            let own = deployments.iter().find(|it| it["metadata"]["name"] == deployment_name);
            return Ok(own
                .and_then(|own| serde_json::from_str(text(&own["metadata"]["annotations"][CONTENT_ANNOTATION])).ok()));
        };
        // An image that was loaded on the node has an ID that nothing can be pulled by.
        let image = catalog::image_id(pod)
            .filter(|id| id.contains('@'))
            .unwrap_or(text(&catalog::content_status(pod)["image"]));
        let node = text(&pod["spec"]["nodeName"]);
        let as_volume = match config.image_volumes {
            // Not watched: a Node changes often, but its versions rarely do.
            None if !node.is_empty() => {
                cx.api(NODE).live().get(node)?.is_some_and(|node: Value| has_image_volumes(&node["status"]["nodeInfo"]))
            }
            chosen => chosen.unwrap_or(false),
        };
        Ok(Some(Self { image: image.into(), folder, node: node.into(), as_volume }))
    }
}

/// Image volumes are on by default from Kubernetes 1.35, and the container runtime must support them too.
fn has_image_volumes(node: &Value) -> bool {
    let version = |text: &str| {
        let mut numbers = text.trim_start_matches('v').split('.').map(|number| number.parse::<u32>().unwrap_or(0));
        (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
    };
    let is_able = match text(&node["containerRuntimeVersion"]).split_once("://") {
        Some(("containerd", own)) => version(own) >= (2, 1),
        Some(("cri-o", own)) => version(own) >= (1, 31),
        _ => false,
    };
    is_able && version(text(&node["kubeletVersion"])) >= (1, 35)
}
