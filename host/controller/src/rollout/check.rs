//! One attempt to turn the spec into a revision that is fit to run: load it, compare its CRDs with the cluster's, try
//! its webhooks and make its shadow runs. It writes nothing to the cluster, so it can be dropped at any point.

use std::sync::Arc;

use trimtab_api::{CandidateStatus, Phase, Strategy};
use trimtab_core::{Failure, Reason, limits::Bytes, wording};

use super::{
    ShadowRunner,
    shadow_report::{SHOWN, ShadowReport},
    state::is_past_shadow,
};
use crate::{
    context::{RunConfig, Watches},
    loader::{Resolver, Source, check_crds},
    revision::{LoadedRevision, Revision},
    webhook::{Trial, check_webhooks},
};

pub(super) struct Check {
    pub resolver: Resolver,
    pub generation: i64,
    pub active: Option<LoadedRevision>,
    /// The one that is being rolled out, which need not be loaded again.
    pub candidate: Option<LoadedRevision>,
    /// How far that has got, here or on another replica.
    pub progress: Option<CandidateStatus>,
    /// The revisions that have been active; `None` if that is not known yet.
    pub history: Option<Vec<String>>,
    /// Those of the active revision, if it runs.
    pub watches: Option<Arc<Watches>>,
}

/// `None` if the manifest is the one that passed last time.
pub(super) type Checked = Result<Option<(LoadedRevision, ShadowReport)>, Failure>;

impl Check {
    pub async fn run(&mut self, source: &Source) -> Checked {
        let loaded = Vec::from_iter(self.active.iter().chain(&self.candidate).cloned());
        let Some(wanted) = self.resolver.resolve(source, &loaded).await? else { return Ok(None) };
        let report = self.weigh(wanted.revision.clone()).await;
        if report.as_ref().map_or_else(Failure::is_terminal, |report| !report.may_mend) {
            self.resolver.result = Some(report.as_ref().map(drop).map_err(Clone::clone));
        }
        Ok(Some((wanted, report?)))
    }

    /// What speaks against `revision`, beside the one that it would replace.
    async fn weigh(&self, revision: Arc<Revision>) -> Result<ShadowReport, Failure> {
        let Resolver { loader, spec, .. } = &self.resolver;
        let (context, policy) = (&loader.live.context, &spec.rollout);
        let active = self.active.as_ref().map(|active| &active.revision);
        let progress = self.progress.as_ref().filter(|it| it.revision.revision == revision.id);
        let limits = spec.limits.resolve(revision.usual_limits, &context.settings.ceilings).0;
        let trial = Trial { context, revision: &revision, active, limits, record_limit: Bytes(0), enough: SHOWN };
        if active.is_some_and(|active| Arc::ptr_eq(active, &revision)) {
            return Ok(ShadowReport::default());
        }
        // No approval gets past these.
        check_webhooks(context, &revision).await?;
        let has_history = self.history.as_ref().is_none_or(|all| !all.is_empty());
        trial.check_conversion(has_history).await?;
        let (tried, is_past_it) =
            (trial.stand_in().await?, progress.is_some_and(|it| is_past_shadow(it, self.generation)));
        let is_trusted = policy.strategy() == Strategy::Immediate || policy.approves(&revision.id) || is_past_it;
        if !is_trusted && let Some(report) = losses(&trial, &tried).await? {
            return Ok(report);
        }
        // A rollback approves itself, and its convert may be from before a version or a field.
        let is_rollback = active.is_some() && self.history.iter().flatten().any(|id| *id == revision.id);
        if is_trusted
            && is_rollback
            && policy.strategy() != Strategy::Immediate
            && let Some(loss) = losses(&trial, &tried).await?.and_then(|it| it.findings.into_iter().next())
        {
            let message = format!(
                "its convert loses data ({}: {}); to go back all the same, set spec.rollout.strategy to Immediate",
                loss.name, loss.message
            );
            return Err(Failure::terminal(Reason::LossyConversion, message));
        }
        let cannot_compare = active.is_none() && !policy.is_manual() && policy.strategy() != Strategy::Immediate;
        // That alone holds a first revision, and has just been tried again.
        let was_lossy =
            |it: &CandidateStatus| it.findings.iter().any(|it| it.reason == Reason::LossyConversion.as_str());
        if let Some(held) =
            progress.filter(|it| it.phase == Phase::Held && cannot_compare && (has_history || !was_lossy(it)))
        {
            let objection =
                Some("it was held before, and the active revision cannot be loaded to compare it again".into());
            return Ok(ShadowReport { objection, findings: held.findings.clone(), ..ShadowReport::default() });
        }
        if active.is_none() && !policy.is_manual() {
            return Ok(ShadowReport::default());
        }
        // Whatever the strategy, a version that cannot be watched must not replace one that can.
        let is_same_target = active.is_some_and(|active| active.has_target_of(&tried));
        let opening = Watches::open(&loader.live, tried.target(spec), Arc::default());
        let watches = if is_same_target { self.watches.clone() } else { Some(opening.await?.0) };
        if is_trusted {
            return Ok(ShadowReport::default());
        }
        if let Some(active) = active {
            let findings = check_crds(context, [&revision, active]).await?;
            if !findings.is_empty() {
                return Ok(ShadowReport::for_want_of_crds(findings));
            }
        }
        let message = "the new revision is tried once its objects can be watched";
        let watches = watches.ok_or_else(|| Failure::transient(Reason::Loading, message))?;
        if let Some(report) =
            ShadowReport::of_webhooks("it would refuse objects that exist", trial.refusals(&watches).await?)
        {
            return Ok(report);
        }
        let config = |revision: &Arc<Revision>| RunConfig::new(context, revision.clone(), spec);
        let runner = |watches, revision| ShadowRunner { watches, config: config(revision), record_limit: Bytes(0) };
        let mut baseline = self.watches.as_deref().zip(active).map(|(watches, active)| runner(watches, active));
        // Limits that are lowered along with the change must not excuse it.
        baseline.iter_mut().for_each(|it| it.config.limits = context.settings.ceilings);
        let report = ShadowReport::of(&runner(&watches, &tried), baseline, policy).await;
        watches.close_idle_watches();
        Ok(report?)
    }
}

/// Even a first revision is held for this, since it would convert the objects that exist.
async fn losses(trial: &Trial<'_>, tried: &Revision) -> Result<Option<ShadowReport>, Failure> {
    match trial.losses(&tried.kind).await {
        Ok(findings) => Ok(ShadowReport::of_webhooks("its convert loses data", findings)),
        Err(failure) if !failure.message().contains(wording::CONVERSION_FAILED) => Err(failure),
        // As after a restore from backup: nothing can be read until some revision converts.
        Err(_) if trial.active.is_none() => Ok(None),
        Err(failure) => {
            let objection = Some(format!("the objects cannot be read to try it on: {}", failure.message()));
            Ok(Some(ShadowReport { objection, may_mend: true, ..ShadowReport::default() }))
        }
    }
}
