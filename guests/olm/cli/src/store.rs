//! Writes a bundle to its ConfigMaps.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{Patch, PatchParams, PostParams},
};
use olm_bundle::config_map::{self, IMAGE_DIGEST, Packed, SOURCE_IMAGE, UNPACKED_FOR};
use serde_json::json;

use crate::folder::Contents;

/// The unpacker may annotate the ConfigMap at any time.
const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
pub struct Target {
    /// The ConfigMap's namespace
    #[arg(short, long)]
    namespace: String,

    /// The ConfigMap's name
    #[arg(short, long, value_name = "NAME")]
    config_map: String,

    /// The image that the bundle came from
    #[arg(long, env = "CONTAINER_IMAGE")]
    image: String,

    /// When the InstallPlan was made that this is for
    #[arg(long, value_name = "TIME")]
    unpacked_for: Option<String>,
}

pub async fn write(contents: &Contents, target: &Target) -> Result<()> {
    let packed = config_map::pack(&contents.files)?;
    let client = kube::Client::try_default().await.context("cannot reach the cluster")?;
    let api = Api::<ConfigMap>::namespaced(client, &target.namespace);
    let mut attempts = 1..ATTEMPTS;
    loop {
        match write_once(&api, contents, &packed, target).await {
            Err(error) if is_conflict(&error) && attempts.next().is_some() => {}
            done => return done.with_context(|| format!("cannot write ConfigMap {}", target.config_map)),
        }
    }
}

fn is_conflict(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409)
}

/// The first ConfigMap is written last, so a reader never finds it ahead of its parts.
async fn write_once(api: &Api<ConfigMap>, contents: &Contents, packed: &Packed, target: &Target) -> Result<()> {
    let mut first = api.get(&target.config_map).await?;
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": target.config_map, "uid": first.metadata.uid});
    for (data, number) in packed.parts.iter().zip(1..) {
        let name = config_map::part_name(&target.config_map, number);
        let metadata = json!({"name": name, "labels": {olm_api::MANAGED: "true"}, "ownerReferences": [owner]});
        let part = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": data});
        // Only an apply can be allowed to create one name and no other.
        api.patch(&name, &PatchParams::apply("trimtab-olm").force(), &Patch::Apply(part)).await?;
    }
    let ours = json!({SOURCE_IMAGE: target.image, UNPACKED_FOR: target.unpacked_for, IMAGE_DIGEST: null});
    let annotations = first.metadata.annotations.get_or_insert_default();
    annotations.extend(contents.annotations.clone());
    for (name, value) in [&packed.annotations, &ours].into_iter().filter_map(|it| it.as_object()).flatten() {
        match value.as_str() {
            Some(value) => annotations.insert(name.clone(), value.to_owned()),
            None => annotations.remove(name),
        };
    }
    (first.data, first.binary_data) = (None, serde_json::from_value(packed.data.clone())?);
    api.replace(&target.config_map, &PostParams::default(), &first).await?;
    Ok(())
}
