//! Which hook is due for an object, and what follows from how it ends.

use std::time::Duration;

use trimtab_core::{ApiError, Failure, FinalizeCause, Hook, Outcome, Verdict};

use super::PruneScope;

/// An object of the kind that is reconciled.
pub(crate) struct Parent {
    pub is_deleting: bool,
    pub is_selected: bool,
    pub has_finalizer: bool,
    /// One that `spec.adopt` names.
    pub has_predecessors_finalizer: bool,
}

pub(crate) fn due_hook(parent: &Parent) -> Option<Hook> {
    let is_held = parent.has_finalizer || (parent.is_selected && parent.has_predecessors_finalizer);
    match (parent.is_deleting, parent.is_selected) {
        (false, true) => Some(Hook::Reconcile),
        (false, false) => is_held.then_some(Hook::Finalize(FinalizeCause::Deselected)),
        (true, _) => is_held.then_some(Hook::Finalize(FinalizeCause::Deleted)),
    }
}

/// What the host does once a hook has returned and its status is written.
#[derive(Debug, PartialEq)]
pub enum AfterHook {
    /// Nothing more.
    Fail(Failure),
    /// It leaves the children and the finalizer as they are.
    Wait,
    /// The object has converged, so it prunes. After `finalize`, it then lets the object go.
    Prune(PruneScope),
}

/// Returns with that when the guest is to run again. `outcome` is `None` for a guest that has no `finalize`, and
/// `failed_child` is the first `ensure` or `keep` that failed.
pub fn after_hook(
    hook: Hook,
    outcome: Option<&Outcome>,
    failed_child: Option<ApiError>,
) -> (AfterHook, Option<Duration>) {
    let next = match (outcome.map(|outcome| &outcome.verdict), hook, failed_child) {
        (Some(Verdict::Failed(failure)), ..) => AfterHook::Fail(failure.clone()),
        // The finalizer is there only for the children that the garbage collector cannot reach.
        (None, ..) | (Some(Verdict::Converged), Hook::Finalize(FinalizeCause::Deleted), _) => {
            AfterHook::Prune(PruneScope::Remote)
        }
        // Even if the guest ignored the error, a child is not as it should be.
        (.., Some(error)) => return (AfterHook::Fail(error.into()), None),
        (Some(Verdict::Progressing), ..) => AfterHook::Wait,
        (_, Hook::Reconcile, _) => AfterHook::Prune(PruneScope::Unwanted),
        (_, Hook::Finalize(_), _) => AfterHook::Prune(PruneScope::Deselected),
        (_, Hook::Webhook(_), _) => AfterHook::Wait,
    };
    (next, outcome.and_then(|outcome| outcome.requeue_after))
}

#[cfg(test)]
mod tests {
    use trimtab_core::Reason;

    use super::{AfterHook::*, PruneScope::*, *};

    const DELETED: Hook = Hook::Finalize(FinalizeCause::Deleted);
    const DESELECTED: Hook = Hook::Finalize(FinalizeCause::Deselected);

    #[test]
    fn a_selected_object_is_reconciled_and_a_held_one_that_leaves_is_finalized() {
        for (facts, hook) in [
            ("selected", Some(Hook::Reconcile)),
            ("selected held", Some(Hook::Reconcile)),
            ("", None),
            ("held", Some(DESELECTED)),
            ("inherited", None),
            ("deleting selected", None),
            ("deleting selected held", Some(DELETED)),
            ("deleting held", Some(DELETED)),
            ("deleting selected inherited", Some(DELETED)),
            ("deleting inherited", None),
        ] {
            let [is_deleting, is_selected, has_finalizer, has_predecessors_finalizer] =
                ["deleting", "selected", "held", "inherited"].map(|fact| facts.contains(fact));
            let parent = Parent { is_deleting, is_selected, has_finalizer, has_predecessors_finalizer };
            assert_eq!(due_hook(&parent), hook, "{facts}");
        }
    }

    #[test]
    fn only_a_run_that_converges_with_every_child_in_order_prunes() {
        let (own, refusal) = (Failure::new("Own", "", false), ApiError::new(409, Reason::NotOwned, ""));
        let (asked, failed) = (Some(Duration::from_secs(7)), Verdict::Failed(own.clone()));
        let for_child = || (Fail(refusal.clone().into()), None);
        for (hook, verdict, has_failed_child, expected) in [
            (Hook::Reconcile, Some(Verdict::Converged), false, (Prune(Unwanted), asked)),
            (Hook::Reconcile, Some(Verdict::Converged), true, for_child()),
            (Hook::Reconcile, Some(Verdict::Progressing), false, (Wait, asked)),
            (Hook::Reconcile, Some(Verdict::Progressing), true, for_child()),
            (Hook::Reconcile, Some(failed.clone()), true, (Fail(own.clone()), asked)),
            (DESELECTED, Some(Verdict::Converged), false, (Prune(Deselected), asked)),
            (DESELECTED, Some(Verdict::Converged), true, for_child()),
            (DESELECTED, None, false, (Prune(Remote), None)),
            (DELETED, Some(Verdict::Converged), true, (Prune(Remote), asked)),
            (DELETED, Some(Verdict::Progressing), false, (Wait, asked)),
            (DELETED, Some(failed), false, (Fail(own.clone()), asked)),
            (DELETED, None, false, (Prune(Remote), None)),
        ] {
            let outcome = verdict.map(|verdict| Outcome { verdict, requeue_after: asked, ..Outcome::default() });
            let next = after_hook(hook, outcome.as_ref(), has_failed_child.then(|| refusal.clone()));
            assert_eq!(next, expected, "{hook:?} {outcome:?} {has_failed_child}");
        }
    }
}
