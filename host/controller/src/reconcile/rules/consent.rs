//! Whether a deletion may go ahead. One that follows from a change of the Reconciler needs approval, and one that
//! follows from a change of the parent, or of something that it reads, does not.
//!
//! They are told apart by the past. If this revision has made a child, or has wanted it in a converged run, then
//! something else has changed when it no longer does. Where that is not known, the deletion waits.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use serde_json::Value;
use trimtab_api::LastConverged;
use trimtab_core::{Key, Kind};
use trimtab_kube::Object;

/// What a Reconciler's spec and status allow. A change is a revision with its selectors.
#[derive(Clone, Default)]
pub(crate) struct Consent {
    pub approvals: Approvals,
    pub last_converged: Option<LastConverged>,
    /// Status says that some deletion waits.
    pub has_pending: bool,
    /// When the Reconciler was made, by the API server's clock.
    pub created: String,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Approvals {
    pub is_standing: bool,
    pub revision: Option<String>,
    pub change: Option<String>,
    /// The UIDs of the children that have been found to be within `maxDeletedPercent`.
    pub children: Arc<HashSet<String>>,
}

/// What one run may delete, besides the children that its revision has claimed.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Allowed {
    #[default]
    All,
    /// The children made at this time or later. An older one may be of a kind that no run has looked at, since a
    /// Reconciler that is made again starts with an empty inventory.
    MadeSince(String),
    None,
}

impl Consent {
    pub fn for_children(&self, change: &str, revision: &str, parent: &Key) -> Allowed {
        if self.approves(change) || self.approvals.revision.as_deref() == Some(revision) {
            Allowed::All
        } else if self.has_converged(change, parent) {
            Allowed::MadeSince(self.created.clone())
        } else {
            Allowed::None
        }
    }

    /// Whether an object that was never seen to match these selectors may be finalized. Whoever approves a revision has
    /// not been shown that.
    pub fn allows_deselection(&self, change: &str, parent: &Key) -> bool {
        self.approves(change) || self.has_converged(change, parent)
    }

    fn has_converged(&self, change: &str, parent: &Key) -> bool {
        self.last_converged.as_ref().is_some_and(|it| it.change == change && !it.except.contains(&parent.to_string()))
    }

    fn approves(&self, change: &str) -> bool {
        self.approvals.is_standing || self.approvals.change.as_deref() == Some(change)
    }
}

/// What one run may delete, and what it has come across. Children go by their UIDs. The default allows everything.
#[derive(Default)]
pub(crate) struct Deletions {
    pub allowed: Allowed,
    /// Those that this revision has made, or has wanted in a converged run.
    pub claimed: HashSet<String>,
    /// Those that pruning has found and left, and whether the run wanted each.
    pub remaining: BTreeMap<String, bool>,
    /// Some kind could not be looked at.
    pub is_partial: bool,
    /// Those that wait for approval, and what would become of each, in words.
    pub pending: BTreeMap<String, String>,
}

impl Deletions {
    /// Times are in whole seconds, so a tie settles nothing if the Reconciler `has_inherited` any children.
    pub fn allows(&self, uid: &str, created: &str, has_inherited: bool) -> bool {
        match &self.allowed {
            Allowed::All => true,
            Allowed::MadeSince(since) if created > since.as_str() || (created == since && !has_inherited) => true,
            _ => self.claimed.contains(uid),
        }
    }
}

/// Replacing such a Job is how a guest mends it, so that needs no approval.
pub(crate) fn is_stuck_job(kind: &Kind, child: &Object) -> bool {
    kind.is("batch", "Job") && child.read::<Value>().is_ok_and(|job| job["status"]["completionTime"].is_null())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_approval_of_this_very_change_or_an_earlier_convergence_under_it_allows_a_deletion() {
        let since = |time: &str| Allowed::MadeSince(time.into());
        for (facts, children, deselection) in [
            ("", Allowed::None, false),
            ("standing", Allowed::All, true),
            ("revision", Allowed::All, false),
            ("change", Allowed::All, true),
            ("revision change converged other", Allowed::None, false),
            ("converged", since("2000"), true),
            ("converged excepted", Allowed::None, false),
        ] {
            let (has, parent) = (|fact| facts.contains(fact), Key::new("home", "parent"));
            let named = |fact, id: &str| has(fact).then(|| if has("other") { "other" } else { id }.to_owned());
            let except = Vec::from_iter(has("excepted").then(|| parent.to_string()));
            let consent = Consent {
                approvals: Approvals {
                    is_standing: has("standing"),
                    revision: named("revision", "r"),
                    change: named("change", "c"),
                    ..Approvals::default()
                },
                last_converged: named("converged", "c").map(|change| LastConverged { change, except }),
                created: "2000".into(),
                has_pending: false,
            };
            assert_eq!(consent.for_children("c", "r", &parent), children, "{facts}");
            assert_eq!(consent.allows_deselection("c", &parent), deselection, "{facts}");
        }
    }

    #[test]
    fn a_child_that_is_older_than_the_reconciler_must_have_been_claimed() {
        let deletions = |allowed| Deletions { allowed, claimed: ["claimed".into()].into(), ..Deletions::default() };
        let asked = [("claimed", "2000"), ("other", "2000"), ("other", "2001")];
        let answers =
            |allowed: Allowed| asked.map(|(uid, created)| deletions(allowed.clone()).allows(uid, created, false));
        assert_eq!(answers(Allowed::All), [true; 3]);
        assert_eq!(answers(Allowed::MadeSince("2001".into())), [true, false, true]);
        let inheriting = deletions(Allowed::MadeSince("2001".into()));
        assert_eq!(["2001", "2002"].map(|created| inheriting.allows("other", created, true)), [false, true]);
        assert_eq!(answers(Allowed::None), [true, false, false]);
    }
}
