//! One attempt to turn the spec into a revision that is fit to run.

use std::sync::Arc;

use trimtab_api::{CandidateStatus, OciSource, Phase, ReconcilerSpec, Strategy};
use trimtab_core::{Digest, Failure, Limits, Module, Reason, limits::MAX_CONFIG, queue::Key};
use trimtab_modules::oci::Image;

use super::{
    Origin, Revision, crds,
    permit::LoadPermit,
    revision::RevisionSpec,
    rights::{self, Right},
    rollout::Rollout,
    signers,
    source::{self, Source},
    verdict::ShadowReport,
};
use crate::controller::{Controller, ReconcilerContext, RunConfig, Watches};

pub(super) struct Check {
    pub context: Arc<ReconcilerContext>,
    pub spec: ReconcilerSpec,
    pub limits: Limits,
    pub generation: i64,
    pub active: Option<Candidate>,
    /// The one that is being rolled out, which need not be loaded again.
    pub candidate: Option<Candidate>,
    /// How far that has got, here or on another replica.
    pub progress: Option<CandidateStatus>,
    pub watches: Option<Watches>,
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
pub(super) type Candidate = (Arc<Revision>, RevisionSpec);

pub(super) type Checked = (Candidate, ShadowReport);

impl Check {
    /// `None` if the manifest is the one that passed last time.
    pub async fn run(&mut self, source: Source) -> Result<Option<Checked>, Failure> {
        match source {
            Source::Oci(oci) => self.pull(&oci).await,
            Source::ConfigMap { name, key, .. } => {
                self.await_rights(None).await?;
                let config_map = source::config_map(&self.context, &name).await?;
                let encoded = source::entry(&config_map, &key)?;
                let (module, permit) = source::unpack_entry(&self.context, &encoded).await?;
                let signers = signers::of_entry(&self.context.services, &permit, (&config_map, &key), &module).await?;
                let signature = source::entry(&config_map, &format!("{key}.sig")).ok();
                let revision_spec = RevisionSpec {
                    signers,
                    signature,
                    ..RevisionSpec::new(&self.spec, Origin::ConfigMap(encoded.into()))
                };
                self.judge((module, permit), revision_spec).await.map(Some)
            }
        }
    }

    async fn pull(&mut self, oci: &OciSource) -> Result<Option<Checked>, Failure> {
        let context = self.context.clone();
        let image: Image = oci.image.parse()?;
        let pull_secret = oci.pull_secret.as_ref().map(|secret| {
            Key::new(context.id.namespace().or(secret.namespace.as_deref()).unwrap_or_default(), &secret.name)
        });
        let mut repository = source::open(&context, &image, pull_secret.as_ref()).await?;
        let manifest = repository.resolve().await.map_err(|error| source::heed(&context, error))?;
        if let Some((_, verdict)) = self.judged.as_ref().filter(|(judged, _)| *judged == manifest) {
            return verdict.clone().map(|()| None);
        }
        self.judged = None;
        self.await_rights(Some(manifest)).await?;
        // Before the module is fetched, so that nothing unsigned is ever parsed.
        let signers = signers::of_image(&context, oci, &mut repository, manifest).await?;

        let pinned = Arc::new(image.pinned_to(manifest));
        let held = self.loaded().find_map(|(_, revision_spec)| match &revision_spec.origin {
            Origin::Oci { pinned: held, module, .. } if *held == pinned => Some(*module),
            _ => None,
        });
        let kept = if let Some(module) = held { source::kept(&context, module).await? } else { None };
        let (module, permit) = match kept {
            Some(kept) => kept,
            None => match source::pull(&context, &mut repository, manifest).await? {
                Ok(pulled) => pulled,
                Err(failure) => return self.remember(manifest, Err(failure)),
            },
        };
        let origin = Origin::Oci { pinned, module: module.digest(), pull_secret };
        let judged =
            self.judge((module, permit), RevisionSpec { signers, ..RevisionSpec::new(&self.spec, origin) }).await;
        self.remember(manifest, judged)
    }

    fn loaded(&self) -> impl Iterator<Item = &Candidate> {
        self.active.iter().chain(&self.candidate)
    }

    async fn await_rights(&self, manifest: Option<Digest>) -> Result<(), Failure> {
        match self.awaited.as_ref().filter(|awaited| awaited.manifest == manifest) {
            Some(awaited) => rights::check(&self.context, &awaited.rights).await,
            None => Ok(()),
        }
    }

    fn remember(&mut self, manifest: Digest, judged: Result<Checked, Failure>) -> Result<Option<Checked>, Failure> {
        if judged.as_ref().map_or_else(Failure::is_terminal, |(_, verdict)| !verdict.may_mend) {
            self.judged = Some((manifest, judged.as_ref().map(drop).map_err(Clone::clone)));
        }
        judged.map(Some)
    }

    async fn judge(
        &mut self,
        (module, permit): (Module, LoadPermit),
        revision_spec: RevisionSpec,
    ) -> Result<Checked, Failure> {
        let spec = &self.spec;
        if revision_spec.config.len() > MAX_CONFIG.0 {
            let message = format!(
                "spec.config is over the limit of {MAX_CONFIG}; move its bulk to a ConfigMap for the guest to read"
            );
            return Err(Failure::terminal(Reason::InvalidConfig, message));
        }
        let digest = module.digest();
        if let Some(pinned) = spec.module.digest.as_ref().filter(|pinned| **pinned != digest.to_string()) {
            let message = format!(
                "the module is {digest}, but spec.module.digest pins {pinned}; \
                 restore the module, or update the pin if the change is meant"
            );
            return Err(Failure::terminal(Reason::DigestMismatch, message));
        }
        let (wanted, id) = (spec.target.kind(), revision_spec.revision_id(digest));
        let of_this_module = Vec::from_iter(self.loaded().map(|(it, _)| it.clone()).filter(|it| it.digest == digest));
        let revision = match of_this_module.iter().find(|it| it.id == id && it.kind == wanted) {
            Some(loaded) => loaded.clone(),
            None => Revision::load(
                &self.context,
                &revision_spec,
                &module,
                &self.limits,
                of_this_module.first().map(Arc::as_ref),
            )
            .await?
            .into(),
        };
        if revision.kind != wanted {
            let message = format!(
                "spec.for is {wanted}, but the module reconciles {}; use a module for that kind, or correct spec.for",
                revision.kind
            );
            return Err(Failure::terminal(Reason::KindMismatch, message));
        }
        if let Origin::Oci { .. } = revision_spec.origin {
            source::keep(&self.context.services, &permit, &module).await?;
        }
        // A shadow run can take minutes, for which the namespace's other modules need not wait.
        drop((module, permit));
        if let Err(failure) = rights::check(&self.context, &revision.rights).await {
            let manifest = if let Origin::Oci { pinned, .. } = &revision_spec.origin { pinned.digest() } else { None };
            self.awaited = Some(Awaited { manifest, rights: revision.rights.clone() });
            return Err(failure);
        }
        Ok(((revision.clone(), revision_spec), self.weigh(revision).await?))
    }

    /// What speaks against `revision`, beside the one that it would replace.
    async fn weigh(&self, revision: Arc<Revision>) -> Result<ShadowReport, Failure> {
        let (context, spec, policy) = (&self.context, &self.spec, &self.spec.rollout);
        let active = self.active.as_ref().map(|(active, _)| active);
        let held = self.progress.as_ref().filter(|it| it.revision.revision == revision.id && it.phase == Phase::Held);
        if let Some(held) =
            held.filter(|_| active.is_none() && !policy.is_manual() && policy.strategy() != Strategy::Immediate)
        {
            let objection =
                Some("it was held before, and the active revision cannot be loaded to compare it again".into());
            return Ok(ShadowReport { objection, findings: held.findings.clone(), ..ShadowReport::default() });
        }
        if active.map_or(!policy.is_manual(), |active| Arc::ptr_eq(active, &revision)) {
            return Ok(ShadowReport::default());
        }
        // Whatever the strategy, a version that cannot be watched must not replace one that can.
        let own_watches = match active.is_some_and(|active| active.kind == revision.kind) {
            true => None,
            false => Some(Controller::prepare(context.clone(), revision.target(spec), Arc::default()).await?),
        };
        let is_past_it =
            |it: &CandidateStatus| it.revision.revision == revision.id && Rollout::is_past_shadow(it, self.generation);
        if policy.strategy() == Strategy::Immediate
            || policy.approves(&revision.id)
            || self.progress.as_ref().is_some_and(is_past_it)
        {
            return Ok(ShadowReport::default());
        }
        if let Some(active) = active {
            let findings = crds::check(context, &revision, active).await?;
            if !findings.is_empty() {
                return Ok(ShadowReport::for_want_of_crds(findings));
            }
        }
        let waiting =
            || Failure::transient(Reason::Loading, "the new revision is tried once its objects can be watched");
        let watches = own_watches.as_ref().map(|it| it.watches()).or(self.watches.clone()).ok_or_else(waiting)?;
        let mut baseline = active.map(|active| RunConfig::new(context, active.clone(), spec));
        // Limits that are lowered along with the change must not excuse it.
        baseline.iter_mut().for_each(|config| config.limits = context.services.settings.ceilings);
        let (config, baseline) =
            (RunConfig::new(context, revision, spec), self.watches.as_ref().zip(baseline.as_ref()));
        let verdict = ShadowReport::of_shadow((&watches, &config), baseline, policy).await;
        watches.close_idle_watches();
        Ok(verdict?)
    }
}
