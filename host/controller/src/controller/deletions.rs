//! Adds up the deletions that wait for approval, and the objects that have yet to converge. It decides nothing: the
//! supervisor does.

use std::collections::{BTreeMap, HashSet};

use trimtab_api::Finding;
use trimtab_core::{Failure, Key, Reason};

use crate::reconcile::Claims;

const OBJECTS_SHOWN: usize = 50;

#[derive(Default)]
pub(crate) struct DeletionStats {
    /// Identifies the active revision and the selectors.
    pub change: String,
    pub has_canary: bool,
    /// Some object has yet to run under the revision that it has now.
    pub is_incomplete: bool,
    /// It is not known which unselected objects have children.
    pub is_partial: bool,
    pub children: i64,
    /// The UIDs of what waits.
    pub pending: HashSet<String>,
    /// For the first few objects.
    pub examples: Vec<Finding>,
    /// The objects that have not converged under their revision, or for which a deletion waits.
    pub unconverged: Vec<String>,
    /// Only the latter.
    pub waiting: Vec<String>,
}

/// One object's part.
pub(super) struct ObjectClaims<'a> {
    pub key: &'a Key,
    pub has_run: bool,
    pub is_left_alone: bool,
    pub claims: &'a Claims,
}

impl DeletionStats {
    /// `unseen` starts as the objects that have children.
    pub(super) fn of<'a>(all: impl Iterator<Item = ObjectClaims<'a>>, mut unseen: HashSet<Key>) -> Self {
        let (mut stats, mut waiting) = (Self::default(), BTreeMap::new());
        for ObjectClaims { key, has_run, is_left_alone, claims } in all {
            stats.is_incomplete |= !has_run;
            stats.children += claims.children as i64;
            stats.pending.extend(claims.pending.keys().cloned());
            if !claims.pending.is_empty() {
                waiting.insert(key, &claims.pending);
            }
            if !claims.pending.is_empty() || !(claims.has_converged || is_left_alone) {
                stats.unconverged.push(key.to_string());
                unseen.remove(key);
            } else if claims.has_converged {
                unseen.remove(key);
            }
        }
        let example = |(key, pending): (&Key, &BTreeMap<String, String>)| {
            let mut fates = Vec::from_iter(pending.values().map(String::as_str));
            fates.sort_unstable();
            Finding::new(key, &Failure::terminal(Reason::WouldDelete, fates.join(", ")))
        };
        stats.unconverged.extend(unseen.iter().map(Key::to_string));
        stats.unconverged.sort_unstable();
        stats.waiting = waiting.keys().map(ToString::to_string).collect();
        Self { examples: waiting.into_iter().take(OBJECTS_SHOWN).map(example).collect(), ..stats }
    }
}
