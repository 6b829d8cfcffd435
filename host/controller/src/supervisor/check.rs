//! One attempt to turn the spec into a revision that is fit to run.

use std::sync::Arc;

use serde_json::Value;
use trimtab_api::{OciSource, ReconcilerSpec};
use trimtab_core::{Digest, Failure, Limits, Module, limits::MAX_CONFIG, queue::Key};
use trimtab_modules::oci::Image;

use super::{
    revision::{Recipe, Revision},
    rights::{self, Right},
    signers,
    source::{self, Origin, Source},
    turn::Turn,
};
use crate::{
    cache::Want,
    runner::{Stage, Tenant},
};

pub(super) struct Check {
    pub tenant: Arc<Tenant>,
    pub spec: ReconcilerSpec,
    pub limits: Limits,
    pub active: Option<(Arc<Revision>, Recipe)>,
    pub stage: Option<Stage>,
    /// The last manifest that was pulled for this spec, and how that ended. It is not pulled twice.
    pub judged: Option<(Digest, Result<(), Failure>)>,
    pub awaited: Option<Awaited>,
}

/// The rights that a module was refused for. It is not loaded again until they are there.
#[derive(Clone)]
pub(super) struct Awaited {
    manifest: Option<Digest>,
    rights: Arc<[Right]>,
}

/// What should be active. That may be the revision that is, from another origin.
pub(super) type Candidate = (Arc<Revision>, Recipe);

impl Check {
    /// `None` if the manifest is the one that passed last time.
    pub async fn run(&mut self, source: Source) -> Result<Option<Candidate>, Failure> {
        match source {
            Source::Oci(oci) => self.pull(&oci).await,
            Source::ConfigMap { config_map, key } => {
                self.await_rights(None).await?;
                let encoded = source::entry(&config_map, &key)?;
                let (module, turn) = source::unpack_entry(&self.tenant, &encoded).await?;
                let signers = signers::of_entry(&self.tenant.host, &turn, (&config_map, &key), &module).await?;
                self.judge((module, turn), Origin::ConfigMap(encoded.into()), signers).await.map(Some)
            }
        }
    }

    async fn pull(&mut self, oci: &OciSource) -> Result<Option<Candidate>, Failure> {
        let tenant = self.tenant.clone();
        let image: Image = oci.image.parse()?;
        let pull_secret = oci.pull_secret.as_ref().map(|secret| {
            Key::new(tenant.id.namespace().or(secret.namespace.as_deref()).unwrap_or_default(), &secret.name)
        });
        let mut repository = source::open(&tenant, &image, pull_secret.as_ref()).await?;
        let manifest = repository.resolve().await.map_err(|error| source::heed(&tenant, error))?;
        if let Some((_, verdict)) = self.judged.as_ref().filter(|(judged, _)| *judged == manifest) {
            return verdict.clone().map(|()| None);
        }
        self.judged = None;
        self.await_rights(Some(manifest)).await?;
        // Before the module is fetched, so that nothing unsigned is ever parsed.
        let signers = signers::of_image(&tenant, oci, &mut repository, manifest).await?;

        let pinned = Arc::new(image.pinned_to(manifest));
        let kept = match self.active.as_ref().map(|(_, recipe)| &recipe.origin) {
            Some(Origin::Oci { pinned: held, module, .. }) if *held == pinned => source::kept(&tenant, *module).await?,
            _ => None,
        };
        let (module, turn) = match kept {
            Some(kept) => kept,
            None => match source::pull(&tenant, &mut repository, manifest).await? {
                Ok(pulled) => pulled,
                Err(failure) => return self.remember(manifest, Err(failure)),
            },
        };
        let origin = Origin::Oci { pinned, module: module.digest(), pull_secret };
        let judged = self.judge((module, turn), origin, signers).await;
        self.remember(manifest, judged)
    }

    async fn await_rights(&self, manifest: Option<Digest>) -> Result<(), Failure> {
        match self.awaited.as_ref().filter(|awaited| awaited.manifest == manifest) {
            Some(awaited) => rights::check(&self.tenant, &awaited.rights).await,
            None => Ok(()),
        }
    }

    fn remember(&mut self, manifest: Digest, judged: Result<Candidate, Failure>) -> Result<Option<Candidate>, Failure> {
        if judged.as_ref().err().is_none_or(Failure::is_terminal) {
            self.judged = Some((manifest, judged.as_ref().map(drop).map_err(Clone::clone)));
        }
        judged.map(Some)
    }

    async fn judge(
        &mut self,
        (module, turn): (Module, Turn),
        origin: Origin,
        signers: Vec<String>,
    ) -> Result<Candidate, Failure> {
        let spec = &self.spec;
        let config = Value::Object(spec.config.clone().unwrap_or_default()).to_string();
        if config.len() > MAX_CONFIG.0 {
            let message = format!(
                "spec.config is over the limit of {MAX_CONFIG}; move its bulk to a ConfigMap for the guest to read"
            );
            return Err(Failure::terminal("InvalidConfig", message));
        }
        let digest = module.digest();
        if let Some(pinned) = spec.module.digest.as_ref().filter(|pinned| **pinned != digest.to_string()) {
            let message = format!(
                "the module is {digest}, but spec.module.digest pins {pinned}; \
                 restore the module, or update the pin if the change is meant"
            );
            return Err(Failure::terminal("DigestMismatch", message));
        }
        let recipe = Recipe { origin, signers, controller: spec.controller.clone(), config: config.into() };
        let (wanted, active) = (spec.target.kind(), self.active.as_ref().map(|(revision, _)| revision));
        let is_same = |active: &&Arc<Revision>| active.id == recipe.revision_id(digest) && active.kind == wanted;
        let revision = match active.filter(is_same) {
            Some(active) => active.clone(),
            None => Revision::load(&self.tenant, &recipe, &module, &self.limits, active.map(Arc::as_ref)).await?.into(),
        };
        if revision.kind != wanted {
            let message = format!(
                "spec.for is {wanted}, but the module reconciles {}; use a module for that kind, or correct spec.for",
                revision.kind
            );
            return Err(Failure::terminal("KindMismatch", message));
        }
        if let Origin::Oci { .. } = recipe.origin {
            source::keep(&self.tenant.host, &turn, &module).await?;
        }
        // A rehearsal can take minutes, for which the namespace's other modules need not wait.
        drop((module, turn));
        if let Err(failure) = rights::check(&self.tenant, &revision.rights).await {
            let manifest = if let Origin::Oci { pinned, .. } = &recipe.origin { pinned.digest() } else { None };
            self.awaited = Some(Awaited { manifest, rights: revision.rights.clone() });
            return Err(failure);
        }
        if let Some(active) = active.filter(|active| !Arc::ptr_eq(active, &revision)) {
            self.check_against(&revision, active).await?;
        }
        Ok((revision, recipe))
    }

    /// Whether `revision` would do no worse than the one that it replaces.
    async fn check_against(&self, revision: &Revision, active: &Revision) -> Result<(), Failure> {
        if revision.kind != active.kind {
            let client = &self.tenant.cache.client;
            let resource = client.resolve(&revision.kind).await?;
            let probe = Want::all_in(self.tenant.reach()).request(&resource)?.with("limit", 1);
            return Ok(client.page(&resource, &probe).await.map(drop)?);
        }
        let waiting = || Failure::transient("Loading", "the new revision is tried once its objects can be watched");
        let limits = revision.limits(&self.tenant, &self.spec.limits);
        self.stage.as_ref().ok_or_else(waiting)?.rehearse(revision, active, limits, &self.spec.adopt).await
    }
}
