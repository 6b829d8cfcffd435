//! Keeps the part of a Reconciler's status that is about deletions, and tells the controller what is approved.

use trimtab_api::{LastConverged, PendingDeletions, Rollout};
use trimtab_core::{Failure, Reason};

use crate::{controller::DeletionStats, reconcile::rules::Consent};

/// With more, status does not say that any object has converged.
const MAX_EXCEPTED: usize = 100;

#[derive(Debug, Default, PartialEq)]
pub(super) struct DeletionStatus {
    pub pending: Option<PendingDeletions>,
    pub last_converged: Option<LastConverged>,
    /// The ID of pending deletions that `maxDeletedPercent` allows.
    pub within_share: Option<String>,
}

impl DeletionStatus {
    pub fn update(&mut self, stats: DeletionStats, policy: &Rollout) {
        let DeletionStats { id, has_canary, is_incomplete, children, pending: count, examples, unconverged } = stats;
        // Whatever has run meanwhile may have made children, so going back to a revision starts afresh too.
        self.last_converged.take_if(|it| it.id != id || has_canary);
        self.within_share.take_if(|it| *it != id || has_canary);
        // After a restart, what was pending still is until its objects have run.
        if !(is_incomplete && self.pending.as_ref().is_some_and(|it| it.id == id && it.count >= count)) {
            self.pending = (count > 0).then(|| PendingDeletions { id: id.clone(), count, objects: examples });
        }
        if is_incomplete || has_canary {
            return;
        }
        // All or none, or the first objects to run would use up the share.
        self.within_share = (count > 0 && count * 100 <= children * policy.max_deleted_percent()).then(|| id.clone());
        match &mut self.last_converged {
            Some(converged) => converged.except.retain(|key| unconverged.binary_search(key).is_ok()),
            none => *none = (unconverged.len() <= MAX_EXCEPTED).then_some(LastConverged { id, except: unconverged }),
        }
    }

    /// `created` is when the Reconciler was made.
    pub fn consent(&self, policy: &Rollout, created: &str) -> Consent {
        let (within_share, last_converged) = (self.within_share.clone(), self.last_converged.clone());
        Consent { policy: policy.clone(), within_share, last_converged, created: created.into() }
    }

    /// Why the Reconciler is not ready, if it is for this.
    pub fn explain(&self) -> Option<Failure> {
        let PendingDeletions { id, count, objects } = self.pending.as_ref()?;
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
    fn stats(id: &str, pending: i64, unconverged: &[&str]) -> DeletionStats {
        let unconverged = unconverged.iter().map(|key| key.to_string()).collect();
        DeletionStats { id: id.into(), children: 100, pending, unconverged, ..DeletionStats::default() }
    }

    fn after(all: impl IntoIterator<Item = DeletionStats>) -> DeletionStatus {
        let (mut status, policy) =
            (DeletionStatus::default(), Rollout { max_deleted_percent: Some(10), ..Rollout::default() });
        all.into_iter().for_each(|stats| status.update(stats, &policy));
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
        assert_eq!(except(vec![stats("a", 0, &["p", "q"])]).unwrap(), "p q");
        assert_eq!(except(vec![stats("a", 0, &["p", "q"]), stats("a", 0, &["q", "r"])]).unwrap(), "q");
        assert_eq!(except(vec![stats("a", 0, &[]), incomplete(stats("a", 0, &["p"]))]).unwrap(), "");
        assert_eq!(
            except(vec![stats("a", 0, &[]), incomplete(stats("b", 0, &[])), incomplete(stats("a", 0, &[]))]),
            None
        );
        assert_eq!(except(vec![stats("a", 0, &[]), DeletionStats { has_canary: true, ..stats("a", 0, &[]) }]), None);
    }

    #[test]
    fn the_share_allows_all_deletions_or_none_and_only_once_every_object_has_run() {
        let allowed = |all: Vec<_>| after(all).within_share;
        assert_eq!(allowed(vec![stats("a", 10, &[])]).unwrap(), "a");
        assert_eq!(allowed(vec![stats("a", 11, &[])]), None);
        assert_eq!(allowed(vec![incomplete(stats("a", 1, &[]))]), None);
        assert_eq!(allowed(vec![stats("a", 10, &[]), stats("a", 0, &[])]), None);
        assert_eq!(allowed(vec![stats("a", 10, &[]), incomplete(stats("b", 1, &[]))]), None);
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
