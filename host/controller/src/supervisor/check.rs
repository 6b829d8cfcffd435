//! One attempt to turn the spec into a revision that is fit to run.

use std::sync::Arc;

use trimtab_api::{CandidateStatus, OciSource, Phase, ReconcilerSpec, Strategy};
use trimtab_core::{Digest, Failure, Limits, Module, Reason, limits::MAX_CONFIG, queue::Key};
use trimtab_modules::oci::Image;

use super::{
    Origin, Revision, crds,
    revision::Recipe,
    rights::{self, Right},
    rollout::Rollout,
    signers,
    source::{self, Source},
    turn::Turn,
    verdict::Verdict,
};
use crate::runner::{Plan, Runner, Stage, Tenant};

pub(super) struct Check {
    pub tenant: Arc<Tenant>,
    pub spec: ReconcilerSpec,
    pub limits: Limits,
    pub generation: i64,
    pub active: Option<Candidate>,
    /// The one that is being rolled out, which need not be loaded again.
    pub candidate: Option<Candidate>,
    /// How far that has got, here or on another replica.
    pub progress: Option<CandidateStatus>,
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

pub(super) type Checked = (Candidate, Verdict);

impl Check {
    /// `None` if the manifest is the one that passed last time.
    pub async fn run(&mut self, source: Source) -> Result<Option<Checked>, Failure> {
        match source {
            Source::Oci(oci) => self.pull(&oci).await,
            Source::ConfigMap { name, key, .. } => {
                self.await_rights(None).await?;
                let config_map = source::config_map(&self.tenant, &name).await?;
                let encoded = source::entry(&config_map, &key)?;
                let (module, turn) = source::unpack_entry(&self.tenant, &encoded).await?;
                let signers = signers::of_entry(&self.tenant.host, &turn, (&config_map, &key), &module).await?;
                let signature = source::entry(&config_map, &format!("{key}.sig")).ok();
                let recipe =
                    Recipe { signers, signature, ..Recipe::new(&self.spec, Origin::ConfigMap(encoded.into())) };
                self.judge((module, turn), recipe).await.map(Some)
            }
        }
    }

    async fn pull(&mut self, oci: &OciSource) -> Result<Option<Checked>, Failure> {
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
        let held = self.loaded().find_map(|(_, recipe)| match &recipe.origin {
            Origin::Oci { pinned: held, module, .. } if *held == pinned => Some(*module),
            _ => None,
        });
        let kept = if let Some(module) = held { source::kept(&tenant, module).await? } else { None };
        let (module, turn) = match kept {
            Some(kept) => kept,
            None => match source::pull(&tenant, &mut repository, manifest).await? {
                Ok(pulled) => pulled,
                Err(failure) => return self.remember(manifest, Err(failure)),
            },
        };
        let origin = Origin::Oci { pinned, module: module.digest(), pull_secret };
        let judged = self.judge((module, turn), Recipe { signers, ..Recipe::new(&self.spec, origin) }).await;
        self.remember(manifest, judged)
    }

    fn loaded(&self) -> impl Iterator<Item = &Candidate> {
        self.active.iter().chain(&self.candidate)
    }

    async fn await_rights(&self, manifest: Option<Digest>) -> Result<(), Failure> {
        match self.awaited.as_ref().filter(|awaited| awaited.manifest == manifest) {
            Some(awaited) => rights::check(&self.tenant, &awaited.rights).await,
            None => Ok(()),
        }
    }

    fn remember(&mut self, manifest: Digest, judged: Result<Checked, Failure>) -> Result<Option<Checked>, Failure> {
        if judged.as_ref().map_or_else(Failure::is_terminal, |(_, verdict)| !verdict.may_mend) {
            self.judged = Some((manifest, judged.as_ref().map(drop).map_err(Clone::clone)));
        }
        judged.map(Some)
    }

    async fn judge(&mut self, (module, turn): (Module, Turn), recipe: Recipe) -> Result<Checked, Failure> {
        let spec = &self.spec;
        if recipe.config.len() > MAX_CONFIG.0 {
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
        let (wanted, id) = (spec.target.kind(), recipe.revision_id(digest));
        let of_this_module = Vec::from_iter(self.loaded().map(|(it, _)| it.clone()).filter(|it| it.digest == digest));
        let revision = match of_this_module.iter().find(|it| it.id == id && it.kind == wanted) {
            Some(loaded) => loaded.clone(),
            None => {
                Revision::load(&self.tenant, &recipe, &module, &self.limits, of_this_module.first().map(Arc::as_ref))
                    .await?
                    .into()
            }
        };
        if revision.kind != wanted {
            let message = format!(
                "spec.for is {wanted}, but the module reconciles {}; use a module for that kind, or correct spec.for",
                revision.kind
            );
            return Err(Failure::terminal(Reason::KindMismatch, message));
        }
        if let Origin::Oci { .. } = recipe.origin {
            source::keep(&self.tenant.host, &turn, &module).await?;
        }
        // A shadow run can take minutes, for which the namespace's other modules need not wait.
        drop((module, turn));
        if let Err(failure) = rights::check(&self.tenant, &revision.rights).await {
            let manifest = if let Origin::Oci { pinned, .. } = &recipe.origin { pinned.digest() } else { None };
            self.awaited = Some(Awaited { manifest, rights: revision.rights.clone() });
            return Err(failure);
        }
        Ok(((revision.clone(), recipe), self.weigh(revision).await?))
    }

    /// What speaks against `revision`, beside the one that it would replace.
    async fn weigh(&self, revision: Arc<Revision>) -> Result<Verdict, Failure> {
        let (tenant, spec, policy) = (&self.tenant, &self.spec, &self.spec.rollout);
        let active = self.active.as_ref().map(|(active, _)| active);
        let held = self.progress.as_ref().filter(|it| it.revision.revision == revision.id && it.phase == Phase::Held);
        if let Some(held) =
            held.filter(|_| active.is_none() && !policy.is_manual() && policy.strategy() != Strategy::Immediate)
        {
            let objection =
                Some("it was held before, and the active revision cannot be loaded to compare it again".into());
            return Ok(Verdict { objection, findings: held.findings.clone(), ..Verdict::default() });
        }
        if active.map_or(!policy.is_manual(), |active| Arc::ptr_eq(active, &revision)) {
            return Ok(Verdict::default());
        }
        // Whatever the strategy, a version that cannot be watched must not replace one that can.
        let own_watches = match active.is_some_and(|active| active.kind == revision.kind) {
            true => None,
            false => Some(Runner::prepare(tenant.clone(), revision.target(spec), Arc::default()).await?),
        };
        let is_past_it =
            |it: &CandidateStatus| it.revision.revision == revision.id && Rollout::is_past_shadow(it, self.generation);
        if policy.strategy() == Strategy::Immediate
            || policy.approves(&revision.id)
            || self.progress.as_ref().is_some_and(is_past_it)
        {
            return Ok(Verdict::default());
        }
        if let Some(active) = active {
            let findings = crds::check(tenant, &revision, active).await?;
            if !findings.is_empty() {
                return Ok(Verdict::for_want_of_crds(findings));
            }
        }
        let waiting =
            || Failure::transient(Reason::Loading, "the new revision is tried once its objects can be watched");
        let stage = own_watches.as_ref().map(|it| it.stage()).or(self.stage.clone()).ok_or_else(waiting)?;
        let mut baseline = active.map(|active| Plan::new(tenant, active.clone(), spec));
        // Limits that are lowered along with the change must not excuse it.
        baseline.iter_mut().for_each(|plan| plan.limits = tenant.host.settings.ceilings);
        let (plan, baseline) = (Plan::new(tenant, revision, spec), self.stage.as_ref().zip(baseline.as_ref()));
        let verdict = Verdict::of_shadow((&stage, &plan), baseline, policy).await;
        stage.close_idle_watches();
        Ok(verdict?)
    }
}
