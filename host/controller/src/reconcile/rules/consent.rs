//! Whether a deletion may go ahead. One that follows from a change of the Reconciler needs approval, and one that follows
//! from a change of the parent, or of something that it reads, does not.
//!
//! They are told apart by the past. If this revision has made a child, or has wanted it in a converged run, then
//! something else has changed when it no longer does. Where that is not known, the deletion waits.

use std::collections::{BTreeMap, HashSet};

use trimtab_api::{LastConverged, Rollout};
use trimtab_core::Key;

/// What a Reconciler's spec and status allow.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Consent {
    pub policy: Rollout,
    /// The ID of pending deletions that have been found to be within `maxDeletedPercent`.
    pub within_share: Option<String>,
    pub last_converged: Option<LastConverged>,
    /// When the Reconciler was made, by the API server's clock.
    pub created: String,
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
    /// `id` is that of the run's `revision` with the selectors.
    pub fn for_children(&self, id: &str, revision: &str, parent: &Key) -> Allowed {
        if self.approves(id) || self.policy.approves(revision) || self.within_share.as_deref() == Some(id) {
            Allowed::All
        } else if self.has_converged(id, parent) {
            Allowed::MadeSince(self.created.clone())
        } else {
            Allowed::None
        }
    }

    /// Whether an object that was never seen to match these selectors may be finalized. Whoever approves a revision has
    /// not been shown that.
    pub fn allows_deselection(&self, id: &str, parent: &Key) -> bool {
        self.approves(id) || self.has_converged(id, parent)
    }

    pub fn approves_like(&self, other: &Self) -> bool {
        (&self.policy, &self.within_share) == (&other.policy, &other.within_share)
    }

    fn has_converged(&self, id: &str, parent: &Key) -> bool {
        self.last_converged.as_ref().is_some_and(|it| it.id == id && !it.except.contains(&parent.to_string()))
    }

    fn approves(&self, id: &str) -> bool {
        self.policy.max_deleted_percent() >= 100 || self.policy.approved_deletions.as_deref() == Some(id)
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
    pub fn allows(&self, uid: &str, created: &str) -> bool {
        match &self.allowed {
            Allowed::All => true,
            Allowed::MadeSince(since) if created >= since.as_str() => true,
            _ => self.claimed.contains(uid),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_approval_of_this_very_change_or_an_earlier_convergence_under_it_allows_a_deletion() {
        let since = || Allowed::MadeSince("then".into());
        for (policy, converged, within_share, children, deselection) in [
            (json!({}), json!(null), None, Allowed::None, false),
            (json!({"strategy": "Immediate", "maxDeletedPercent": 99}), json!(null), None, Allowed::None, false),
            (json!({"maxDeletedPercent": 99}), json!(null), Some("id"), Allowed::All, false),
            (json!({"maxDeletedPercent": 99}), json!(null), Some("other"), Allowed::None, false),
            (json!({"maxDeletedPercent": 100}), json!(null), None, Allowed::All, true),
            (json!({"approvedRevision": "revision"}), json!(null), None, Allowed::All, false),
            (json!({"approvedDeletions": "id"}), json!(null), None, Allowed::All, true),
            (
                json!({"approvedRevision": "other", "approvedDeletions": "other"}),
                json!(null),
                None,
                Allowed::None,
                false,
            ),
            (json!({}), json!({"id": "id", "except": ["home/other"]}), None, since(), true),
            (json!({}), json!({"id": "id", "except": ["home/parent"]}), None, Allowed::None, false),
            (json!({}), json!({"id": "other"}), None, Allowed::None, false),
        ] {
            let (case, parent) = (format!("{policy} {converged} {within_share:?}"), Key::new("home", "parent"));
            let consent = Consent {
                policy: serde_json::from_value(policy).unwrap(),
                last_converged: serde_json::from_value(converged).unwrap(),
                within_share: within_share.map(String::from),
                created: "then".into(),
            };
            assert_eq!(consent.for_children("id", "revision", &parent), children, "{case}");
            assert_eq!(consent.allows_deselection("id", &parent), deselection, "{case}");
        }
    }

    #[test]
    fn a_child_that_is_older_than_the_reconciler_must_have_been_claimed() {
        let deletions = |allowed| Deletions { allowed, claimed: ["claimed".into()].into(), ..Deletions::default() };
        let asked = [("claimed", "2000"), ("other", "2000"), ("other", "2001")];
        let answers = |allowed: Allowed| asked.map(|(uid, created)| deletions(allowed.clone()).allows(uid, created));
        assert_eq!(answers(Allowed::All), [true; 3]);
        assert_eq!(answers(Allowed::MadeSince("2001".into())), [true, false, true]);
        assert_eq!(answers(Allowed::None), [true, false, false]);
    }
}
