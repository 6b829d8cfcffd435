//! Gets a module's bytes from where the spec says they are.

use std::{sync::Arc, time::Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use trimtab_api::OciSource;
use trimtab_core::{Digest, Failure, Module, Reason, RunError, queue::Key};
use trimtab_kube::{Object, Query, Resource};
use trimtab_modules::oci::{self, Credentials, Image, Repository};

use super::permit::LoadPermit;
use crate::{controller::ReconcilerContext, services::Services};

/// Where the spec says that the module is.
#[derive(Clone)]
pub(super) enum Source {
    ConfigMap { name: Key, version: String, key: String },
    Oci(OciSource),
}

/// Where exactly a module came from: enough to get the same one again.
#[derive(Clone)]
pub(crate) enum Origin {
    /// Its bytes as they were stored: in base64, and perhaps gzipped. Empty once the revision store has them.
    ConfigMap(Arc<str>),
    Oci {
        pinned: Arc<Image>,
        module: Digest,
        pull_secret: Option<Key>,
    },
}

impl Origin {
    pub fn image(&self) -> Option<String> {
        if let Self::Oci { pinned, .. } = self { Some(pinned.to_string()) } else { None }
    }

    pub(super) fn forget_bytes(&mut self) {
        if let Self::ConfigMap(encoded) = self {
            *encoded = Arc::default();
        }
    }

    /// The module, for a Reconciler that has been given it before.
    pub(super) async fn fetch_again(&self, context: &ReconcilerContext) -> Result<(Module, LoadPermit), Failure> {
        let (pinned, digest, pull_secret) = match self {
            Self::ConfigMap(encoded) => return unpack_entry(context, encoded).await,
            Self::Oci { pinned, module, pull_secret } => (pinned, *module, pull_secret),
        };
        context.services.settings.registries.admit(pinned)?;
        if let Some(kept) = kept(context, digest).await? {
            return Ok(kept);
        }
        let mut repository = open(context, pinned, pull_secret.as_ref()).await?;
        let manifest = repository.resolve().await?;
        let (module, permit) = pull(context, &mut repository, manifest).await??;
        keep(&context.services, &permit, &module).await?;
        Ok((module, permit))
    }
}

fn file_name(module: Digest) -> String {
    format!("{}.wasm", module.hex())
}

/// A pulled module from disk, only ever for a Reconciler that has been given it before. A first
/// pull always goes to the registry, so naming a digest gets nobody a module that someone else's
/// credentials fetched.
pub(super) async fn kept(context: &ReconcilerContext, digest: Digest) -> Result<Option<(Module, LoadPermit)>, Failure> {
    let (disk_cache, permit) = (context.services.settings.pulled.clone(), LoadPermit::take(context).await);
    let is_intact = move |_: &str, bytes: &[u8]| Digest::of(bytes) == digest;
    let module = permit.work(move || Some(Module::new(disk_cache?.find(&file_name(digest), is_intact)?.1))).await?;
    Ok(module.map(|module| (module, permit)))
}

/// Puts a pulled module on disk, for a restart during an outage of its registry.
pub(super) async fn keep(services: &Services, permit: &LoadPermit, module: &Module) -> Result<(), Failure> {
    let (disk_cache, module) = (services.settings.pulled.clone(), module.clone());
    if let Some(Err(error)) =
        permit.work(move || Some(disk_cache?.put(&file_name(module.digest()), module.bytes()))).await?
    {
        tracing::warn!(%error, "cannot write to --cache-dir; a restart will need the registry");
    }
    Ok(())
}

/// The inner error is one that this manifest will always give.
pub(super) async fn pull(
    context: &ReconcilerContext,
    repository: &mut Repository<'_>,
    manifest: Digest,
) -> Result<Result<(Module, LoadPermit), Failure>, Failure> {
    let _downloading = context.quota.downloading.lock().await;
    match repository.pull(manifest, context.services.settings.max_module_size, None).await {
        Ok(stored) => Ok(unpack(context, stored).await),
        Err(error) if error.is_about_content() => Ok(Err(error.into())),
        Err(error) => Err(heed(context, error)),
    }
}

/// Notes when a registry says to come back.
pub(super) fn heed(context: &ReconcilerContext, error: oci::Error) -> Failure {
    if let oci::Error::Throttled(Some(wait)) = error {
        *context.may_pull_at.lock() = Instant::now() + wait;
    }
    error.into()
}

pub(super) async fn unpack_entry(context: &ReconcilerContext, encoded: &str) -> Result<(Module, LoadPermit), Failure> {
    unpack(context, BASE64_STANDARD.decode(encoded).map_err(|error| RunError::Host(error.to_string()))?).await
}

async fn unpack(context: &ReconcilerContext, stored: Vec<u8>) -> Result<(Module, LoadPermit), Failure> {
    let (permit, max_size) = (LoadPermit::take(context).await, context.services.settings.max_module_size);
    Ok((permit.work(move || trimtab_modules::unpack(&stored, max_size)).await??, permit))
}

pub(super) fn config_maps() -> Resource {
    Resource::known("v1", "ConfigMap", "configmaps", true)
}

pub(super) fn no_config_map(name: &Key) -> Failure {
    let message = format!("ConfigMap {name} does not exist; create it, or correct spec.module.configMap.name");
    Failure::terminal(Reason::ModuleNotFound, message)
}

/// It is too large to keep cached. A list takes no right beyond those of its watch.
pub(super) async fn config_map(context: &ReconcilerContext, name: &Key) -> Result<Object, Failure> {
    let request = Query::One(name.clone()).request(&config_maps())?;
    let page = context.cache.client.page(&config_maps(), &request).await;
    let mut page = page.map_err(|error| error.during("reading the module's ConfigMap"))?;
    page.items.pop().ok_or_else(|| no_config_map(name))
}

/// The value of `key` in base64.
pub(super) fn entry(config_map: &Object, key: &str) -> Result<String, Failure> {
    let (name, content) = (&config_map.key, config_map.read::<Value>()?);
    // kubectl stores a file as text if it happens to be UTF-8, as an empty one is.
    let as_text = || content["data"][key].as_str().map(|text| BASE64_STANDARD.encode(text));
    content["binaryData"][key].as_str().map(str::to_owned).or_else(as_text).ok_or_else(|| {
        let keys = ["binaryData", "data"].into_iter().filter_map(|part| content[part].as_object()).flatten();
        let keys: Vec<_> = keys.map(|(key, _)| key).collect();
        let message =
            format!("ConfigMap {name} has no key {key:?}; add it, or set spec.module.configMap.key to one of {keys:?}");
        Failure::terminal(Reason::ModuleNotFound, message)
    })
}

/// The repository of `image`, with the credentials in `pull_secret` as the ServiceAccount reads them.
pub(super) async fn open<'a>(
    context: &'a ReconcilerContext,
    image: &Image,
    pull_secret: Option<&Key>,
) -> Result<Repository<'a>, Failure> {
    context.services.settings.registries.admit(image)?;
    let Some(key) = pull_secret else { return Ok(context.services.registries.open(image, None)?) };
    let unusable = |why: &str| {
        let advice = "make one with `kubectl create secret docker-registry`, or correct spec.module.oci.pullSecret";
        Failure::terminal(Reason::InvalidPullSecret, format!("cannot use Secret {key}: {why}; {advice}"))
    };
    let secret = context.cache.client.get(&Resource::known("v1", "Secret", "secrets", true), key, None).await;
    let secret = secret.map_err(|error| error.during("reading the pull secret"))?;
    let secret: Value = secret.ok_or_else(|| unusable("it does not exist"))?.read()?;
    let config = secret["data"][".dockerconfigjson"].as_str().and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    let config = config.ok_or_else(|| unusable("it has no key .dockerconfigjson"))?;
    let credentials = Credentials::from_docker_config(&config, image).map_err(|why| unusable(&why))?;
    Ok(context.services.registries.open(image, Some(credentials))?)
}
