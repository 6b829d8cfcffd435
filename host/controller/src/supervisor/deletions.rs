//! Keeps the part of a Reconciler's status that is about deletions, and tells the controller what is approved.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use trimtab_api::{LastConverged, PendingDeletions, ReconcilerStatus, Rollout};
use trimtab_core::{Failure, Reason, fingerprint};

use crate::{
    controller::DeletionStats,
    reconcile::rules::{Approvals, Consent},
};

/// With more, status does not say that any object has converged.
const MAX_EXCEPTED: usize = 100;

#[derive(Default)]
pub(super) struct DeletionStatus {
    pub pending: Option<PendingDeletions>,
    pub last_converged: Option<LastConverged>,
    /// A change, and the UIDs of all that `maxDeletedPercent` has let it delete.
    within_share: (String, Arc<HashSet<String>>),
    /// When the Reconciler was made.
    created: String,
}

impl DeletionStatus {
    pub fn new(status: &ReconcilerStatus, created: &str) -> Self {
        let (pending, last_converged) = (status.pending_deletions.clone(), status.last_converged.clone());
        Self { pending, last_converged, created: created.into(), ..Self::default() }
    }

    pub fn update(&mut self, stats: DeletionStats, (generation, policy): (i64, &Rollout)) {
        let DeletionStats {
            change,
            has_canary,
            is_incomplete,
            is_partial,
            children,
            pending,
            examples,
            unconverged,
            waiting,
        } = stats;
        // Whatever has run meanwhile may have made children, so going back to a revision starts afresh too.
        self.last_converged.take_if(|it| it.change != change || has_canary);
        if self.within_share.0 != change || has_canary {
            self.within_share = (change.clone(), Arc::default());
        }
        let (count, earlier) = (pending.len() as i64, self.pending.take().filter(|it| it.change == change));
        self.pending = match earlier {
            // After a restart, what was pending still is until its objects have run.
            Some(earlier) if is_incomplete && earlier.count >= count => Some(earlier),
            _ if count == 0 => None,
            Some(earlier) => Some(PendingDeletions { count, objects: examples, ..earlier }),
            None => {
                // An approval is a new generation, so it is never taken for one of later deletions.
                let id = fingerprint(&[&change, &self.created, &generation.to_string()]);
                Some(PendingDeletions { id, change: change.clone(), count, objects: examples })
            }
        };
        // What waits now must wait after a restart too.
        if let Some(LastConverged { except, .. }) = &mut self.last_converged {
            *except = Vec::from_iter(except.drain(..).chain(waiting).collect::<BTreeSet<_>>());
        }
        self.last_converged.take_if(|it| it.except.len() > MAX_EXCEPTED);
        if is_incomplete || has_canary {
            return;
        }
        // All or none, or the first objects to run would use up the share.
        let all = &*self.within_share.1 | &pending;
        if all.len() as i64 * 100 <= (children + all.len() as i64 - count) * policy.max_deleted_percent() {
            self.within_share.1 = all.into();
        }
        match &mut self.last_converged {
            _ if is_partial => {}
            Some(converged) => converged.except.retain(|key| unconverged.binary_search(key).is_ok()),
            None if unconverged.len() > MAX_EXCEPTED => {}
            none => *none = Some(LastConverged { change, except: unconverged }),
        }
    }

    pub fn consent(&self, policy: &Rollout) -> Consent {
        let approved = self.pending.as_ref().filter(|it| policy.approved_deletions.as_ref() == Some(&it.id));
        let approvals = Approvals {
            is_standing: policy.max_deleted_percent() >= 100,
            revision: policy.approved_revision.clone(),
            change: approved.map(|it| it.change.clone()),
            children: self.within_share.1.clone(),
        };
        let (last_converged, created) = (self.last_converged.clone(), self.created.clone());
        Consent { approvals, last_converged, has_pending: self.pending.is_some(), created }
    }

    /// Why the Reconciler is not ready, if it is for this.
    pub fn explain(&self) -> Option<Failure> {
        let PendingDeletions { id, count, objects, .. } = self.pending.as_ref()?;
        let example = objects.first().map(|it| format!(" ({}: {})", it.name, it.message)).unwrap_or_default();
        let remedy = format!("run `trimtab promote`, or set spec.rollout.approvedDeletions to \"{id}\"");
        let message = format!(
            "a change of the Reconciler would delete {count} objects, which stay for now; undo it, or {remedy}{example}"
        );
        Some(Failure::terminal(Reason::DeletionPending, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 100 children.
    fn stats(change: &str, pending: i64, unconverged: &[&str]) -> DeletionStats {
        let (pending, unconverged) =
            ((0..pending).map(|n| n.to_string()).collect(), unconverged.iter().map(|key| key.to_string()).collect());
        DeletionStats { change: change.into(), children: 100, pending, unconverged, ..DeletionStats::default() }
    }

    /// Each comes with a new generation.
    fn after(all: impl IntoIterator<Item = DeletionStats>) -> DeletionStatus {
        let (mut status, policy) =
            (DeletionStatus::default(), Rollout { max_deleted_percent: Some(10), ..Rollout::default() });
        (1..).zip(all).for_each(|(generation, stats)| status.update(stats, (generation, &policy)));
        status
    }

    fn incomplete(stats: DeletionStats) -> DeletionStats {
        DeletionStats { is_incomplete: true, ..stats }
    }

    #[test]
    fn an_object_counts_as_converged_from_its_first_convergence_until_anything_else_runs() {
        let except = |all: Vec<_>| after(all).last_converged.map(|it| it.except.join(" "));
        assert_eq!(except(vec![incomplete(stats("a", 0, &[]))]), None);
        assert_eq!(except(vec![stats("a", 0, &["p"; 101])]), None);
        assert_eq!(except(vec![DeletionStats { is_partial: true, ..stats("a", 0, &[]) }]), None);
        assert_eq!(except(vec![stats("a", 0, &["p", "q"])]).unwrap(), "p q");
        assert_eq!(except(vec![stats("a", 0, &["p", "q"]), stats("a", 0, &["q", "r"])]).unwrap(), "q");
        let waiting = DeletionStats { waiting: vec!["p".into()], ..stats("a", 1, &["p"]) };
        assert_eq!(except(vec![stats("a", 0, &[]), waiting]).unwrap(), "p");
        assert_eq!(except(vec![stats("a", 0, &[]), incomplete(stats("a", 0, &["p"]))]).unwrap(), "");
        assert_eq!(
            except(vec![stats("a", 0, &[]), incomplete(stats("b", 0, &[])), incomplete(stats("a", 0, &[]))]),
            None
        );
        assert_eq!(except(vec![stats("a", 0, &[]), DeletionStats { has_canary: true, ..stats("a", 0, &[]) }]), None);
    }

    #[test]
    fn the_share_allows_all_deletions_or_none_and_only_once_every_object_has_run() {
        let allowed = |all: Vec<_>| after(all).consent(&Rollout::default()).approvals.children.len();
        assert_eq!(allowed(vec![stats("a", 10, &[])]), 10);
        assert_eq!(allowed(vec![stats("a", 11, &[])]), 0);
        assert_eq!(allowed(vec![incomplete(stats("a", 1, &[]))]), 0);
        assert_eq!(allowed(vec![stats("a", 10, &[]), incomplete(stats("b", 1, &[]))]), 0);
        let later = DeletionStats { children: 90, pending: ["late".into()].into(), ..stats("a", 0, &[]) };
        assert_eq!(allowed(vec![stats("a", 10, &[]), stats("a", 0, &[]), later]), 10);
    }

    #[test]
    fn an_approval_lasts_until_its_deletions_are_done_and_never_comes_back() {
        let policy =
            Rollout { approved_deletions: after([stats("a", 20, &[])]).pending.map(|it| it.id), ..Rollout::default() };
        let approved =
            |more: Vec<_>| after([stats("a", 20, &[])].into_iter().chain(more)).consent(&policy).approvals.change;
        assert_eq!(approved(vec![stats("a", 30, &[]), stats("a", 15, &[])]).unwrap(), "a");
        assert_eq!(approved(vec![stats("a", 0, &[]), stats("a", 20, &[])]), None);
        assert_eq!(approved(vec![stats("b", 20, &[]), stats("a", 20, &[])]), None);
    }

    #[test]
    fn what_was_pending_stays_in_status_until_every_object_has_run_again() {
        let count = |next| after([stats("a", 20, &[]), next]).pending.map(|it| it.count);
        assert_eq!(count(incomplete(stats("a", 0, &[]))), Some(20));
        assert_eq!(count(incomplete(stats("a", 30, &[]))), Some(30));
        assert_eq!(count(incomplete(stats("b", 0, &[]))), None);
        assert_eq!(count(stats("a", 0, &[])), None);
    }
}
