//! Gets a module's bytes from a registry, from disk, from another replica or from a ConfigMap's entry, and unpacks them. Every image passes
//! the host's registry policy first, even one that was pulled before. Signatures are not checked here.

use std::{path::PathBuf, time::Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::future::OptionFuture;
use serde_json::Value;
use trimtab_api::OciSource;
use trimtab_core::{Digest, Failure, Key, Module, Reason, RunError, disk_cache::DiskCache};
use trimtab_kube::Resource;
use trimtab_modules::oci::{self, Credentials, Image, Repository};

use super::{LoadPermit, RevisionLoader};
use crate::{revision::Origin, services::Services};

/// Where the spec says that the module is.
#[derive(Clone)]
pub(crate) enum Source {
    ConfigMap { name: Key, version: String, key: String },
    Oci(OciSource),
}

/// A module in memory, and the permit that allows that.
pub(crate) type Fetched = (Module, LoadPermit);

impl RevisionLoader {
    /// The module, for a Reconciler that has been given it before.
    pub async fn fetch_again(&self, origin: &Origin) -> Result<Fetched, Failure> {
        let (pinned, digest, pull_secret) = match origin {
            Origin::ConfigMap(encoded) => return self.unpack_entry(encoded).await,
            Origin::Oci { pinned, module, pull_secret } => (pinned, *module, pull_secret),
        };
        self.live.services.settings.registries.admit(pinned)?;
        if let Some(kept) = self.kept(digest).await? {
            return Ok(kept);
        }
        let turn = self.live.context.quota.downloading.lock().await;
        // Another of the namespace's Reconcilers may have fetched it meanwhile.
        if let Some(kept) = self.kept(digest).await? {
            return Ok(kept);
        }
        let (Services { peers, settings, .. }, memory) = (&*self.live.services, &self.live.context.quota.memory);
        let from_peer =
            OptionFuture::from(peers.as_ref().map(|it| it.module(digest, settings.max_module_size, memory)));
        let (module, permit) = match from_peer.await.flatten() {
            Some((plain, _memory)) => self.unpack(plain).await?,
            None => {
                drop(turn);
                let mut repository = self.open(pinned, pull_secret.as_ref()).await?;
                let manifest = repository.resolve().await?;
                self.pull(&mut repository, manifest).await??
            }
        };
        self.keep(&permit, &module).await?;
        Ok((module, permit))
    }

    /// A pulled module from disk, only ever for a Reconciler that has been given it before. A first
    /// pull always goes to the registry, so naming a digest gets nobody a module that someone else's
    /// credentials fetched.
    pub async fn kept(&self, digest: Digest) -> Result<Option<Fetched>, Failure> {
        let (disk_cache, permit) =
            (self.live.services.settings.pulled.clone(), LoadPermit::take(&self.live.context.quota).await);
        let Some((path, size)) = permit.work(move || find_kept(disk_cache.as_ref()?, digest)).await? else {
            return Ok(None);
        };
        permit.reserve(size)?;
        let module =
            permit.work(move || std::fs::read(path).ok().map(Module::new).filter(|it| it.digest() == digest)).await?;
        Ok(module.map(|module| (module, permit)))
    }

    /// Puts a pulled module on disk, for a restart during an outage of its registry.
    pub async fn keep(&self, permit: &LoadPermit, module: &Module) -> Result<(), Failure> {
        let (disk_cache, module) = (self.live.services.settings.pulled.clone(), module.clone());
        if let Some(Err(error)) =
            permit.work(move || Some(disk_cache?.put(&file_name(module.digest()), module.bytes()))).await?
        {
            tracing::warn!(%error, "cannot write to --cache-dir; a restart will need the registry");
        }
        Ok(())
    }

    /// The inner error is one that this manifest will always give.
    pub async fn pull(
        &self,
        repository: &mut Repository<'_>,
        manifest: Digest,
    ) -> Result<Result<Fetched, Failure>, Failure> {
        let _downloading = self.live.context.quota.downloading.lock().await;
        let refused =
            |error: oci::Error| if error.is_about_content() { Ok(Err(error.into())) } else { Err(self.heed(error)) };
        let layer = match repository.layer(manifest, self.live.services.settings.max_module_size).await {
            Ok(layer) => layer,
            Err(error) => return refused(error),
        };
        let _stored = self.live.context.quota.memory.reserve(layer.size())?;
        match repository.download(&layer, None).await {
            Ok(stored) => Ok(self.unpack(stored).await),
            Err(error) => refused(error),
        }
    }

    /// Notes when a registry says to come back.
    pub fn heed(&self, error: oci::Error) -> Failure {
        if let oci::Error::Throttled(Some(wait)) = error {
            *self.may_pull_at.lock() = Instant::now() + wait;
        }
        error.into()
    }

    pub async fn unpack_entry(&self, encoded: &str) -> Result<Fetched, Failure> {
        self.unpack(BASE64_STANDARD.decode(encoded).map_err(|error| RunError::Host(error.to_string()))?).await
    }

    async fn unpack(&self, stored: Vec<u8>) -> Result<Fetched, Failure> {
        let (permit, max_size) =
            (LoadPermit::take(&self.live.context.quota).await, self.live.services.settings.max_module_size);
        let (size, stored) = permit.work(move || (trimtab_modules::unpacked_size(&stored, max_size), stored)).await?;
        permit.reserve(size?)?;
        Ok((permit.work(move || trimtab_modules::unpack(&stored, max_size)).await??, permit))
    }

    /// The repository of `image`, with the credentials in `pull_secret` as the ServiceAccount reads them.
    pub async fn open(&self, image: &Image, pull_secret: Option<&Key>) -> Result<Repository<'_>, Failure> {
        self.live.services.settings.registries.admit(image)?;
        let Some(key) = pull_secret else { return Ok(self.live.services.registries.open(image, None)?) };
        let unusable = |why: &str| {
            let advice = "make one with `kubectl create secret docker-registry`, or correct spec.module.oci.pullSecret";
            Failure::terminal(Reason::InvalidPullSecret, format!("cannot use Secret {key}: {why}; {advice}"))
        };
        let secret =
            self.live.context.cache.client.get(&Resource::known("v1", "Secret", "secrets", true), key, None).await;
        let secret = secret.map_err(|error| error.during("reading the pull secret"))?;
        let secret: Value = secret.ok_or_else(|| unusable("it does not exist"))?.read()?;
        let config =
            secret["data"][".dockerconfigjson"].as_str().and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
        let config = config.ok_or_else(|| unusable("it has no key .dockerconfigjson"))?;
        let credentials = Credentials::from_docker_config(&config, image).map_err(|why| unusable(&why))?;
        Ok(self.live.services.registries.open(image, Some(credentials))?)
    }
}

/// The path and the size of a pulled module on disk.
pub(crate) fn find_kept(disk_cache: &DiskCache, module: Digest) -> Option<(PathBuf, usize)> {
    let path = disk_cache.find(&file_name(module), |_, found| found == module)?;
    Some((path.clone(), path.metadata().ok()?.len().try_into().ok()?))
}

pub(super) fn file_name(module: Digest) -> String {
    format!("{}.wasm", module.hex())
}
