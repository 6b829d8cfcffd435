//! The status of deletions that follow from a change of the Reconciler, and so wait for approval.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use trimtab_core::fingerprint;

use crate::{Finding, For};

/// The deletions that wait for approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PendingDeletions {
    /// To approve them, set spec.rollout.approvedDeletions to this. Later deletions get another.
    pub id: String,
    /// Identifies the revision and the selectors that they follow from.
    pub change: String,
    /// How many there are.
    pub count: i64,
    /// What would go, for the first fifty objects by name.
    pub objects: Vec<Finding>,
}

/// The objects have converged under this revision and these selectors, and no deletion waits. So what is
/// deleted from now on follows from a change of an object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastConverged {
    /// Identifies the revision and the selectors together.
    pub change: String,
    /// Up to a hundred objects of which that is not true yet, selected or not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<String>,
}

impl For {
    /// Identifies `revision` with these selectors, for [`PendingDeletions`] and [`LastConverged`].
    pub fn id_with(&self, revision: &str) -> String {
        let selectors = json!([self.label_selector, self.annotation_selector, self.namespace_selector]);
        fingerprint(&[revision, &selectors.to_string()])
    }
}
