//! One attempt to turn the spec into a revision that is fit to run: load it, compare its CRDs with the cluster's, and
//! make its shadow runs. It writes nothing to the cluster, so it can be dropped at any point.

use std::sync::Arc;

use trimtab_api::{CandidateStatus, Phase, Strategy};
use trimtab_core::{Failure, Reason, limits::Bytes};

use super::{ShadowRunner, shadow_report::ShadowReport, state::is_past_shadow};
use crate::{
    context::{RunConfig, Watches},
    loader::{Resolver, Source, check_crds},
    revision::{LoadedRevision, Revision},
};

pub(super) struct Check {
    pub resolver: Resolver,
    pub generation: i64,
    pub active: Option<LoadedRevision>,
    /// The one that is being rolled out, which need not be loaded again.
    pub candidate: Option<LoadedRevision>,
    /// How far that has got, here or on another replica.
    pub progress: Option<CandidateStatus>,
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
        let cannot_compare = active.is_none() && !policy.is_manual() && policy.strategy() != Strategy::Immediate;
        if let Some(held) = progress.filter(|it| it.phase == Phase::Held && cannot_compare) {
            let objection =
                Some("it was held before, and the active revision cannot be loaded to compare it again".into());
            return Ok(ShadowReport { objection, findings: held.findings.clone(), ..ShadowReport::default() });
        }
        if active.map_or(!policy.is_manual(), |active| Arc::ptr_eq(active, &revision)) {
            return Ok(ShadowReport::default());
        }
        // Whatever the strategy, a version that cannot be watched must not replace one that can.
        let is_same_target = active.is_some_and(|active| active.has_target_of(&revision));
        let opening = Watches::open(&loader.live, revision.target(spec), Arc::default());
        let watches = if is_same_target { self.watches.clone() } else { Some(opening.await?.0) };
        let is_past_it = progress.is_some_and(|it| is_past_shadow(it, self.generation));
        if policy.strategy() == Strategy::Immediate || policy.approves(&revision.id) || is_past_it {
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
        let config = |revision: &Arc<Revision>| RunConfig::new(context, revision.clone(), spec);
        let runner = |watches, revision| ShadowRunner { watches, config: config(revision), record_limit: Bytes(0) };
        let mut baseline = self.watches.as_deref().zip(active).map(|(watches, active)| runner(watches, active));
        // Limits that are lowered along with the change must not excuse it.
        baseline.iter_mut().for_each(|it| it.config.limits = context.settings.ceilings);
        let report = ShadowReport::of(&runner(&watches, &revision), baseline, policy).await;
        watches.close_idle_watches();
        Ok(report?)
    }
}
