//! What is remembered of a run. The parent keeps the last one's record, and each Job its own.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub(super) const ON_JOB: &str = "jobs.trimtab.dev/run";

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum End {
    /// The Job completed.
    Succeeded,
    /// The Job failed for good.
    Failed,
    /// The Job went before its end was seen.
    Lost,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    /// Counts from 1. An inherited run is 0.
    pub number: u64,
    /// Their hash. Empty once the run is given up, so that no inputs count as run.
    pub inputs: String,
    /// The hash of the pod template.
    pub pod: String,
    /// The hash of the last [`RERUN`](super::RERUN) that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rerun: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub ended_at: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub output: String,
}

impl Record {
    pub fn on_job(job: &Value) -> Option<Self> {
        serde_json::from_str(job["metadata"]["annotations"][ON_JOB].as_str()?).ok()
    }

    pub fn is_same_run(&self, other: &Self) -> bool {
        self.number == other.number && self.inputs == other.inputs
    }

    pub fn ended(self, end: End, reason: &str) -> Self {
        let ended_at = crate::time::now();
        Self { end: Some(end), ended_at, reason: reason.to_owned(), ..self }
    }
}

/// A hash of `value`. Stored ones are compared with it, so it will never change.
pub fn hash(value: &Value) -> String {
    // Another crate of the guest may have told serde_json to keep keys in the order of insertion.
    let mut value = value.clone();
    value.sort_all_objects();
    Sha256::digest(value.to_string()).iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}
