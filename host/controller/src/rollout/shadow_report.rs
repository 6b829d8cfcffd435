//! Compares a candidate's shadow runs with the active revision's, and says what speaks against it. A failure, a refusal
//! or a deletion that both would meet with is not held against the candidate.

use futures::StreamExt;
use trimtab_api::{Finding, OnUndecided, Rollout, ShadowStatus};
use trimtab_core::{ApiError, Failure, FinalizeCause, Hook, Key, Reason};
use trimtab_kube::Result;

use super::{ShadowOutcome, ShadowRun, ShadowRunner};
use crate::{
    reconcile::{ObjectDiff, rules::is_stuck_job},
    webhook,
};

pub(super) const SHOWN: usize = 10;
const FINALIZE: Hook = Hook::Finalize(FinalizeCause::Deleted);

#[derive(Clone, Default)]
pub(super) struct ShadowReport {
    pub shadow: Option<ShadowStatus>,
    /// The findings that hold the candidate come first.
    pub findings: Vec<Finding>,
    /// Why it is held, if it is.
    pub objection: Option<String>,
    /// What holds it may soon pass or be mended by an administrator, and no watch tells of that.
    pub may_mend: bool,
}

impl ShadowReport {
    pub fn for_want_of_crds(mut findings: Vec<Finding>) -> Self {
        findings.truncate(SHOWN);
        Self { objection: Some("the cluster's CRDs do not satisfy it".into()), findings, may_mend: true, shadow: None }
    }

    /// `None` if there are no `findings`. An object may be corrected, and no watch tells of that.
    pub fn of_webhooks(objection: &str, findings: Vec<webhook::Finding>) -> Option<Self> {
        let findings = Vec::from_iter(findings.iter().map(|it| Finding::new(&it.key, &it.failure)));
        (!findings.is_empty()).then(|| Self {
            objection: Some(objection.into()),
            findings,
            may_mend: true,
            shadow: None,
        })
    }

    pub async fn of(candidate: &ShadowRunner<'_>, active: Option<ShadowRunner<'_>>, rollout: &Rollout) -> Result<Self> {
        let mut tally = ShadowTally::default();
        let sample = candidate.sample(rollout.sample()).await?;
        let finalized = active.as_ref().filter(|it| it.config.revision.finalizes);
        if finalized.is_some() && !candidate.config.revision.finalizes {
            let dropped = Failure::terminal(Reason::FinalizeDropped, "its finalizer would come off with no clean-up");
            sample.iter().for_each(|key| note(&mut tally.unfinalized, key, &dropped));
        }
        let mut runs = std::pin::pin!(candidate.try_each(sample.clone(), Hook::Reconcile));
        while let Some(run) = runs.next().await.transpose()? {
            // The active revision is asked only about what might be held against the candidate.
            let is_clean = !matches!(run.result, ShadowOutcome::Failed(_))
                && run.refusals.forbidden.is_none()
                && deleted(&run).next().is_none();
            let baseline = match active.as_ref().filter(|_| !is_clean) {
                Some(active) => active.try_on(&run.key, Hook::Reconcile).await?,
                None => None,
            };
            tally.add(&run, baseline.as_ref());
            // This is looked at again and again, so it had better be brief.
            if tally.forbidden.len() >= SHOWN {
                break;
            }
        }
        let mut runs = std::pin::pin!(candidate.try_each(sample, FINALIZE));
        while candidate.config.revision.finalizes
            && tally.forbidden.len() + tally.failures.len() + tally.crashes_in_finalize.len() < SHOWN
            && let Some(run) = runs.next().await.transpose()?
        {
            let baseline = match finalized.filter(|_| run.has_crashed || run.refusals.forbidden.is_some()) {
                Some(active) => active.try_on(&run.key, FINALIZE).await?,
                None => None,
            };
            tally.add_finalize(&run, baseline.as_ref());
        }
        Ok(tally.report(rollout))
    }
}

#[derive(Default)]
struct ShadowTally {
    counts: ShadowStatus,
    failures: Vec<Finding>,
    forbidden: Vec<Finding>,
    crashes_in_finalize: Vec<Finding>,
    unfinalized: Vec<Finding>,
    deletions: Vec<Finding>,
    undecided: Vec<Finding>,
    has_server_error: bool,
}

fn deleted(run: &ShadowRun) -> impl Iterator<Item = &ObjectDiff> {
    // Replacing a Job may take two runs.
    let is_mended = |change: &ObjectDiff| {
        change.before.as_ref().is_some_and(|it| is_stuck_job(&change.kind, it))
            && (change.after.is_some() || !run.has_converged)
    };
    run.changes.iter().filter(move |change| change.is_deletion() && !is_mended(change))
}

fn new_refusal(run: &ShadowRun, active: Option<&ShadowRun>) -> Option<Failure> {
    let is_new = |error: &&ApiError| active.and_then(|it| it.refusals.forbidden.as_ref()) != Some(*error);
    run.refusals.forbidden.as_ref().filter(is_new).map(|error| Failure::transient(Reason::Forbidden, &error.message))
}

fn note(findings: &mut Vec<Finding>, key: &Key, failure: &Failure) {
    findings.extend((findings.len() < SHOWN).then(|| Finding::new(key, failure)));
}

impl ShadowTally {
    fn add(&mut self, run: &ShadowRun, active: Option<&ShadowRun>) {
        let (counts, key) = (&mut self.counts, &run.key);
        let is_also_gone = |change: &&ObjectDiff| {
            active.into_iter().flat_map(deleted).any(|it| it.kind == change.kind && it.key == change.key)
        };
        let deletes = Vec::from_iter(
            deleted(run).filter(|it| !is_also_gone(it)).map(|it| format!("{} {}", it.kind.kind, it.key.name)),
        );
        self.has_server_error |= run.refusals.has_server_error || active.is_some_and(|it| it.refusals.has_server_error);
        counts.tried += 1;
        counts.children += run.children as i64;
        counts.creates += run.changes.iter().filter(|it| it.before.is_none()).count() as i64;
        counts.changes += run.changes.iter().filter(|it| it.before.is_some() && !it.is_deletion()).count() as i64;
        counts.deletes += deletes.len() as i64;
        if !deletes.is_empty() {
            note(&mut self.deletions, key, &Failure::terminal(Reason::WouldDelete, deletes.join(", ")));
        }
        if let Some(refusal) = new_refusal(run, active) {
            counts.failed += 1;
            return note(&mut self.forbidden, key, &refusal);
        }
        match (&run.result, active.map(|it| &it.result)) {
            (ShadowOutcome::Succeeded, _) => counts.passed += 1,
            (ShadowOutcome::Failed(_), None | Some(ShadowOutcome::Failed(_))) => {}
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

    /// A `finalize` may well refuse an object that is in use, so only a crash or a missing right counts.
    fn add_finalize(&mut self, run: &ShadowRun, active: Option<&ShadowRun>) {
        match (new_refusal(run, active), &run.result) {
            (Some(refusal), _) => note(&mut self.forbidden, &run.key, &refusal),
            (_, ShadowOutcome::Failed(crash)) if run.has_crashed && !active.is_some_and(|it| it.has_crashed) => {
                note(&mut self.crashes_in_finalize, &run.key, crash)
            }
            _ => {}
        }
    }

    fn report(self, rollout: &Rollout) -> ShadowReport {
        let (ShadowStatus { tried, failed, undecided, children, deletes, .. }, allowed) =
            (self.counts.clone(), rollout.max_deleted_percent());
        let lacks_a_right = !self.forbidden.is_empty();
        let deletes_too_many = allowed < 100 && deletes * 100 > children * allowed;
        let must_decide = rollout.on_undecided() == OnUndecided::Hold;
        let share = format!("those tried have {children} children and maxDeletedPercent is {allowed}");
        let fails = format!("it fails on {failed} of {tried} objects where the active revision does not");
        let unknown = format!("dry runs cannot decide {undecided} of {tried} objects, and onUndecided is Hold");
        let grounds = [
            (lacks_a_right, "it needs a right that its ServiceAccount lacks".into(), self.forbidden),
            (!self.failures.is_empty(), fails, self.failures),
            (!self.crashes_in_finalize.is_empty(), "its finalize crashes".into(), self.crashes_in_finalize),
            (!self.unfinalized.is_empty(), "it has no finalize, and the active revision has".into(), self.unfinalized),
            (undecided > 0 && must_decide, unknown, self.undecided),
            (deletes_too_many, format!("it would delete {deletes} objects, where {share}"), self.deletions),
        ];
        let (holding, others): (Vec<_>, Vec<_>) = grounds.into_iter().partition(|(holds, ..)| *holds);
        let objection = holding.first().map(|(_, why, _)| why.clone());
        let findings = holding.into_iter().chain(others).flat_map(|(.., findings)| findings).take(SHOWN).collect();
        let may_mend = lacks_a_right || (self.has_server_error && objection.is_some());
        ShadowReport { shadow: Some(self.counts), findings, objection, may_mend }
    }
}
