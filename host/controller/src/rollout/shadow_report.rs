//! Tries a candidate as a shadow of the active revision, and says what speaks against it.

use futures::StreamExt;
use serde_json::Value;
use trimtab_api::{Finding, OnUndecided, Rollout, ShadowStatus};
use trimtab_core::{ApiError, Failure, Key, Reason, limits::Bytes};

use super::{ShadowOutcome, ShadowRun};
use crate::{
    context::{RunConfig, Watches},
    reconcile::ObjectDiff,
};

const SHOWN: usize = 10;
const NO_RECORDING: Bytes = Bytes(0);

#[derive(Clone, Default)]
pub(super) struct ShadowReport {
    pub shadow: Option<ShadowStatus>,
    /// Those that hold it come first.
    pub findings: Vec<Finding>,
    /// Why it is held, if it is.
    pub objection: Option<String>,
    /// What holds it may soon pass or be mended by an administrator, and no watch tells of that.
    pub may_mend: bool,
}

/// A revision, and the watches at the version of the kind that it was written for.
pub(super) type Side<'a> = (&'a Watches, &'a RunConfig);

impl ShadowReport {
    pub fn for_want_of_crds(mut findings: Vec<Finding>) -> Self {
        findings.truncate(SHOWN);
        Self { objection: Some("the cluster's CRDs do not satisfy it".into()), findings, may_mend: true, shadow: None }
    }

    pub async fn of_shadow(candidate: Side<'_>, active: Option<Side<'_>>, rollout: &Rollout) -> Result<Self, ApiError> {
        let mut tally = ShadowTally::default();
        let mut shadow_runs = std::pin::pin!(candidate.0.try_each(
            candidate.1,
            candidate.0.sample(rollout.sample()).await?,
            NO_RECORDING
        ));
        while let Some(shadow_run) = shadow_runs.next().await.transpose()? {
            // The active revision is asked only about what might be held against the candidate.
            let is_clean = !matches!(shadow_run.result, ShadowOutcome::Failed(_))
                && shadow_run.refusals.forbidden.is_none()
                && deleted(&shadow_run).next().is_none();
            let baseline = match active.filter(|_| !is_clean) {
                Some((watches, config)) => watches.try_on(config, &shadow_run.key, NO_RECORDING).await?,
                None => None,
            };
            tally.add(&shadow_run, baseline.as_ref());
            // This is looked at again and again, so it had better be brief.
            if tally.forbidden.len() >= SHOWN {
                break;
            }
        }
        Ok(tally.verdict(rollout))
    }
}

#[derive(Default)]
struct ShadowTally {
    counts: ShadowStatus,
    failures: Vec<Finding>,
    forbidden: Vec<Finding>,
    deletions: Vec<Finding>,
    undecided: Vec<Finding>,
    has_server_error: bool,
}

fn deleted(shadow_run: &ShadowRun) -> impl Iterator<Item = &ObjectDiff> {
    // Replacing a Job that is stuck is how a guest mends it, and that takes two runs.
    let is_mended = |change: &ObjectDiff| {
        let job =
            change.before.as_ref().filter(|_| change.kind.is("batch", "Job")).and_then(|it| it.read::<Value>().ok());
        job.is_some_and(|job| job["status"]["completionTime"].is_null())
            && (change.after.is_some() || !shadow_run.has_converged)
    };
    shadow_run.changes.iter().filter(move |change| change.is_deletion() && !is_mended(change))
}

fn note(findings: &mut Vec<Finding>, key: &Key, failure: &Failure) {
    findings.extend((findings.len() < SHOWN).then(|| Finding::new(key, failure)));
}

impl ShadowTally {
    fn add(&mut self, shadow_run: &ShadowRun, active: Option<&ShadowRun>) {
        let (counts, key) = (&mut self.counts, &shadow_run.key);
        let is_also_gone = |change: &&ObjectDiff| {
            active.into_iter().flat_map(deleted).any(|it| it.kind == change.kind && it.key == change.key)
        };
        let deletes = Vec::from_iter(
            deleted(shadow_run).filter(|it| !is_also_gone(it)).map(|it| format!("{} {}", it.kind.kind, it.key.name)),
        );
        self.has_server_error |=
            shadow_run.refusals.has_server_error || active.is_some_and(|it| it.refusals.has_server_error);
        counts.tried += 1;
        counts.children += shadow_run.children as i64;
        counts.creates += shadow_run.changes.iter().filter(|it| it.before.is_none()).count() as i64;
        counts.changes +=
            shadow_run.changes.iter().filter(|it| it.before.is_some() && !it.is_deletion()).count() as i64;
        counts.deletes += deletes.len() as i64;
        if !deletes.is_empty() {
            note(&mut self.deletions, key, &Failure::terminal(Reason::WouldDelete, deletes.join(", ")));
        }
        let is_refused_too = |error: &&ApiError| active.and_then(|it| it.refusals.forbidden.as_ref()) == Some(*error);
        if let Some(error) = shadow_run.refusals.forbidden.as_ref().filter(|error| !is_refused_too(error)) {
            counts.failed += 1;
            return note(&mut self.forbidden, key, &Failure::transient(Reason::Forbidden, &error.message));
        }
        match (&shadow_run.result, active.map(|it| &it.result)) {
            (ShadowOutcome::Succeeded, _) | (ShadowOutcome::Failed(_), None | Some(ShadowOutcome::Failed(_))) => {}
            (ShadowOutcome::Failed(failure), Some(_)) => {
                counts.failed += 1;
                note(&mut self.failures, key, failure);
            }
            (ShadowOutcome::Undecided(why), _) => {
                counts.undecided += 1;
                note(&mut self.undecided, key, &Failure::terminal(Reason::Undecided, why));
            }
        }
    }

    fn verdict(self, rollout: &Rollout) -> ShadowReport {
        let (ShadowStatus { tried, failed, undecided, children, deletes, .. }, allowed) =
            (self.counts.clone(), rollout.max_deleted_percent());
        let lacks_a_right = !self.forbidden.is_empty();
        let grounds = [
            (lacks_a_right, "it needs a right that its ServiceAccount lacks".into(), self.forbidden),
            (
                !self.failures.is_empty(),
                format!("it fails on {failed} of {tried} objects where the active revision does not"),
                self.failures,
            ),
            (
                allowed < 100 && deletes * 100 > children * allowed,
                format!(
                    "it would delete {deletes} objects, where those tried have {children} children and maxDeletedPercent is {allowed}"
                ),
                self.deletions,
            ),
            (
                undecided > 0 && rollout.on_undecided == Some(OnUndecided::Hold),
                format!("dry runs cannot decide {undecided} of {tried} objects, and onUndecided is Hold"),
                self.undecided,
            ),
        ];
        let (holding, others): (Vec<_>, Vec<_>) = grounds.into_iter().partition(|(holds, ..)| *holds);
        let objection = holding.first().map(|(_, why, _)| why.clone());
        let findings = holding.into_iter().chain(others).flat_map(|(.., findings)| findings).take(SHOWN).collect();
        let may_mend = lacks_a_right || (self.has_server_error && objection.is_some());
        ShadowReport { shadow: Some(self.counts), findings, objection, may_mend }
    }
}
