//! Takes a candidate that has been checked through approval and the steps of a canary.
//!
//! All that must outlast the process is in `status.candidate`, which the next holder starts from.

use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use trimtab_api::{CanaryStatus, CandidateStatus, Finding, Phase, Rollout as Policy, Strategy};
use trimtab_core::{Failure, Reason};

use super::shadow_report::ShadowReport;
use crate::{
    controller::{CanaryStats, Controller, Share},
    revision::LoadedRevision,
};

/// How often a canary's objects are looked at.
const WATCH: Duration = Duration::from_millis(500);

pub(super) struct Rollout {
    pub candidate: LoadedRevision,
    pub status: CandidateStatus,
    objection: Option<String>,
    /// When it next has something to do unprompted.
    pub due: Option<Instant>,
}

impl Rollout {
    /// It goes on from `earlier`, if that is about the same revision.
    pub fn new(
        candidate: LoadedRevision,
        verdict: ShadowReport,
        generation: i64,
        earlier: Option<CandidateStatus>,
    ) -> Self {
        let ShadowReport { shadow, findings, objection, .. } = verdict;
        let revision = candidate.status();
        let mut status = CandidateStatus {
            revision,
            phase: Phase::Held,
            observed_generation: generation,
            shadow,
            canary: None,
            findings,
        };
        if let Some(earlier) = earlier.filter(|it| it.revision.revision == candidate.revision.id) {
            if Self::is_past_shadow(&earlier, generation) {
                (status.phase, status.canary, status.findings) = (earlier.phase, earlier.canary, earlier.findings);
            }
            status.shadow = status.shadow.or(earlier.shadow);
        }
        Self { candidate, status, objection, due: None }
    }

    /// A canary goes on through any edit of the spec, and a rejection stands until there is one.
    pub fn is_past_shadow(status: &CandidateStatus, generation: i64) -> bool {
        status.phase == Phase::Canary || (status.phase == Phase::Rejected && status.observed_generation == generation)
    }

    /// `Ok` once the candidate is to be active. `stage` is where the active revision runs, if it does.
    pub async fn advance(
        &mut self,
        policy: &Policy,
        may_have_canary: bool,
        controller: Option<&Controller>,
    ) -> Result<(), Failure> {
        let id = self.candidate.revision.id.clone();
        let example = |findings: &[Finding]| {
            findings.first().map(|it| format!(" ({}: {}: {})", it.name, it.reason, it.message)).unwrap_or_default()
        };
        self.due = None;
        if self.status.phase != Phase::Rejected && !policy.approves(&id) {
            if let Some(why) = &self.objection {
                let message = format!(
                    "revision {id} is held, since {why}{}; mend that, or run `trimtab promote --force`",
                    example(&self.status.findings)
                );
                return Err(Failure::terminal(Reason::RolloutHeld, message));
            }
            if policy.is_manual() {
                (self.status.phase, self.status.canary) = (Phase::AwaitingApproval, None);
                let message = format!(
                    "revision {id} awaits approval; run `trimtab promote`, or set spec.rollout.approvedRevision"
                );
                return Err(Failure::terminal(Reason::AwaitingApproval, message));
            }
        }
        if self.status.phase != Phase::Rejected {
            if !may_have_canary || policy.strategy() != Strategy::Canary {
                return Ok(());
            }
            self.status.phase = Phase::Canary;
            if let Some(controller) = controller
                && self.step(policy, controller).await
            {
                return Ok(());
            }
        }
        let percent = self.status.canary.as_ref().map_or(0, |canary| canary.percent);
        if self.status.phase == Phase::Rejected {
            let message = format!(
                "revision {id} was rolled back at {percent}% of the objects, where it did worse than the active one{}; \
                 push another, or change the spec to try it again",
                example(&self.status.findings)
            );
            return Err(Failure::terminal(Reason::RolledBack, message));
        }
        self.due = Some(Instant::now() + WATCH);
        Err(Failure::transient(Reason::Canary, format!("revision {id} has {percent}% of the objects")))
    }

    /// Rejects the candidate if its canary does badly, and else says how that does.
    pub async fn watch(&mut self, controller: &Controller) -> Option<CanaryStats> {
        let step = self.status.canary.as_ref().filter(|_| self.status.phase == Phase::Canary)?;
        let stats = controller.stats(Share::UpTo(step.bound.try_into().unwrap_or(0))).await?;
        if !is_worse(&stats, step, stats.share.failing_persistently) {
            self.due = Some(Instant::now() + WATCH);
            return Some(stats);
        }
        (self.status.phase, self.status.findings) = (Phase::Rejected, stats.failures);
        None
    }

    /// Returns whether the last step is through.
    async fn step(&mut self, policy: &Policy, controller: &Controller) -> bool {
        let reached = self.status.canary.clone();
        if let Some(step) = &reached {
            let Some(stats) = self.watch(controller).await else { return false };
            let age = step.since.parse().ok().and_then(|since| Timestamp::now().duration_since(since).try_into().ok());
            let has_paused = age.is_some_and(|age: Duration| age >= policy.pause());
            if !has_paused || stats.share.pending > 0 || is_worse(&stats, step, stats.share.failing) {
                return false;
            }
        }
        let next =
            policy.steps().iter().copied().find(|percent| reached.as_ref().is_none_or(|step| *percent > step.percent));
        let Some(percent) = next else { return true };
        // How the objects do under the active revision must be known before they are taken from it.
        let Some(stats) = controller.stats(Share::Percent(percent.unsigned_abs() as usize)).await else { return false };
        if stats.share.pending == 0 {
            self.status.canary = Some(CanaryStatus {
                percent,
                bound: i64::from(stats.bound).max(reached.map_or(0, |step| step.bound)),
                since: Timestamp::now().to_string(),
                failing_before: stats.share.failing,
                looping_before: stats.share.looping,
            });
        }
        stats.share.objects + stats.rest.objects == 0
    }
}

/// An outage that fails the active revision's objects as much is not the candidate's doing.
fn is_worse(CanaryStats { share, rest, .. }: &CanaryStats, step: &CanaryStatus, failing: i64) -> bool {
    let fails_more =
        failing > step.failing_before && (rest.objects == 0 || failing * rest.objects > rest.failing * share.objects);
    fails_more || share.looping > step.looping_before
}
