//! Finds the revision that a spec asks for: fetch, verify, load, and check its rights, in that order. It is called
//! again and again while it fails or follows a tag, so a manifest whose result is final is not pulled twice.

use std::sync::Arc;

use trimtab_api::{OciSource, ReconcilerSpec};
use trimtab_core::{Digest, Failure, Limits, Reason, limits::MAX_CONFIG};
use trimtab_modules::oci::{Image, Signatures};

use super::{
    RevisionLoader, Source,
    config_map::{entry, module_in, read_config_map},
    fetch::Fetched,
    rights::check_rights,
    signers,
};
use crate::revision::{LoadedRevision, Origin, RevisionSpec, Right};

/// Serves one version of the spec, and remembers from one attempt to the next what need not be done again.
#[derive(Clone)]
pub(crate) struct Resolver {
    pub loader: Arc<RevisionLoader>,
    pub spec: ReconcilerSpec,
    /// What the image was last resolved to. The fields below start afresh when it changes.
    pub manifest: Option<Digest>,
    /// The revision's ID, once its module has been fetched.
    pub id: Option<String>,
    /// How the attempts ended, once that cannot change. The manifest is then not pulled again.
    pub result: Option<Result<(), Failure>>,
    /// The rights that the module was refused for. It is not loaded again until they are there.
    awaited: Arc<[Right]>,
    signatures: Signatures,
}

impl Resolver {
    pub fn new(loader: Arc<RevisionLoader>, spec: ReconcilerSpec) -> Self {
        Self {
            loader,
            spec,
            manifest: None,
            id: None,
            result: None,
            awaited: Arc::default(),
            signatures: Signatures::default(),
        }
    }

    /// `None` if the manifest is the one that passed last time. What is among `loaded` is not loaded again.
    pub async fn resolve(&mut self, source: &Source, loaded: &[LoadedRevision]) -> Resolved {
        let (loader, name, key) = match source {
            Source::Oci(oci) => return self.pull(oci, loaded).await,
            Source::ConfigMap { name, key, .. } => (self.loader.clone(), name, key),
        };
        check_rights(&loader.live.context, &self.awaited).await?;
        let config_map = read_config_map(&loader.live.context, name).await?;
        let encoded = module_in(&loader.live.context, &config_map, key).await?;
        let (module, permit) = loader.unpack_entry(&encoded).await?;
        let signers = signers::of_entry(&loader.live.services, &permit, (&config_map, key), &module).await?;
        let signature = entry(&config_map, &format!("{key}.sig")).ok();
        let wanted = RevisionSpec::new(&self.spec, Origin::ConfigMap(encoded.into()));
        self.load((module, permit), RevisionSpec { signers, signature, ..wanted }, loaded).await
    }

    async fn pull(&mut self, oci: &OciSource, loaded: &[LoadedRevision]) -> Resolved {
        let (loader, image) = (self.loader.clone(), oci.image.parse::<Image>()?);
        let pull_secret = oci.pull_secret.as_ref().map(|it| loader.live.context.id.locate(&it.namespace, &it.name));
        let mut repository = loader.open(&image, pull_secret.as_ref()).await?;
        let manifest = repository.resolve().await.map_err(|error| loader.heed(error))?;
        if self.manifest.replace(manifest) != Some(manifest) {
            (self.id, self.result, self.awaited, self.signatures) = Default::default();
        }
        if let Some(result) = self.result.clone() {
            return result.map(|()| None);
        }
        check_rights(&loader.live.context, &self.awaited).await?;
        // Before the module is fetched, so that nothing unsigned is ever parsed.
        let signers = signers::of_image(&loader, oci, &mut repository, manifest, &mut self.signatures).await?;

        let pinned = Arc::new(image.pinned_to(manifest));
        let held = loaded.iter().find_map(|it| match &it.spec.origin {
            Origin::Oci { pinned: held, module, .. } if *held == pinned => Some(*module),
            _ => None,
        });
        let kept = if let Some(module) = held { loader.kept(module).await? } else { None };
        let fetched = if let Some(kept) = kept { Ok(kept) } else { loader.pull(&mut repository, manifest).await? };
        let load = async {
            let (module, permit) = fetched?;
            let wanted = RevisionSpec::new(&self.spec, Origin::Oci { pinned, module: module.digest(), pull_secret });
            self.load((module, permit), RevisionSpec { signers, ..wanted }, loaded).await
        };
        let resolved = load.await;
        self.result = resolved.as_ref().err().filter(|failure| failure.is_terminal()).cloned().map(Err);
        resolved
    }

    async fn load(&mut self, (module, permit): Fetched, wanted: RevisionSpec, loaded: &[LoadedRevision]) -> Resolved {
        let (loader, spec, id) = (&self.loader, &self.spec, self.id.insert(wanted.revision_id(&module)));
        if wanted.config.len() > MAX_CONFIG.0 {
            let message = format!(
                "spec.config is over the limit of {MAX_CONFIG}; move its bulk to a ConfigMap for the guest to read"
            );
            return Err(Failure::terminal(Reason::InvalidConfig, message));
        }
        let digest = module.digest();
        if let Some(pinned) = spec.module.digest.as_ref().filter(|pinned| !module.is_pinned_by(pinned)) {
            let message = format!(
                "the module is {digest}, but spec.module.digest pins {pinned}; \
                 restore the module, or update the pin if the change is meant"
            );
            return Err(Failure::terminal(Reason::DigestMismatch, message));
        }
        let kind = spec.target.kind();
        let (limits, _) = spec.limits.resolve(Limits::default(), &loader.live.services.settings.ceilings);
        let mut of_this_module = loaded.iter().map(|it| &it.revision).filter(|it| it.digest == digest);
        let revision = match of_this_module.clone().find(|it| it.id == *id && it.kind == kind) {
            Some(same) => same.clone(),
            None => loader.load(&wanted, &module, &limits, of_this_module.next().map(Arc::as_ref)).await?.into(),
        };
        let own = &revision.kind;
        if *own != kind {
            let message = format!(
                "spec.for is {kind}, but the module reconciles {own}; use a module for that kind, or correct spec.for"
            );
            return Err(Failure::terminal(Reason::KindMismatch, message));
        }
        if let Origin::Oci { .. } = wanted.origin {
            loader.keep(&permit, &module).await?;
        }
        // The namespace's other modules need not wait for the reviews.
        drop((module, permit));
        let checked = check_rights(&loader.live.context, &revision.rights).await;
        checked.inspect_err(|_| self.awaited = revision.rights.clone())?;
        Ok(Some(LoadedRevision { revision, spec: wanted }))
    }
}

type Resolved = Result<Option<LoadedRevision>, Failure>;
