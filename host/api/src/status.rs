//! A Reconciler's status, and the conditions that kstatus reads from it.
//!
//! [`ReconcilerStatus::set_state`] derives all the conditions from one [`ServingState`], so they cannot contradict each
//! other.

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trimtab_core::{Failure, Reason};

use crate::{CandidateStatus, LastConverged, Logs, Parcel, PastRevision, PendingDeletions, RevisionStatus};

/// What is running, and what is wrong.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReconcilerStatus {
    /// The generation of the spec that this status is about.
    pub observed_generation: i64,

    /// The module and config that are running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active: Option<RevisionStatus>,

    /// The revision that is to take over, only during a rollout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidate: Option<CandidateStatus>,

    /// The active revision's webhooks, for as long as any are registered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhooks: Option<WebhooksStatus>,

    /// What a change of this Reconciler would delete, once that is approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_deletions: Option<PendingDeletions>,

    /// What lets the host tell, after a restart, that a deletion needs no approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_converged: Option<LastConverged>,

    /// The revisions that `trimtab rollback` can go back to, newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<PastRevision>,

    /// The objects whose last run failed. Each has a Warning Event too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failing: Option<FailingObjects>,

    /// The guest's recent log, only while `trimtab logs` is asking for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs: Option<Logs>,

    /// The answer to `trimtab record` or `trimtab rollback`, only while that is asking for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parcel: Option<Parcel>,

    /// Ready: what the spec asks for is what runs. Serving: some revision runs, perhaps an earlier
    /// one. While not Ready, either Reconciling (the host is waiting or retrying) or Stalled
    /// (someone must change something).
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// The admission and conversion webhooks of a Reconciler.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WebhooksStatus {
    /// Some of mutate, validate, validate-delete and convert.
    pub names: Vec<String>,
    /// The last revision that every replica has loaded for them.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub served_revision: String,
}

/// The objects whose last run failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailingObjects {
    /// How many there are.
    pub count: i64,
    /// The first ten, by name.
    pub objects: Vec<FailingObject>,
}

/// An object whose last run failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailingObject {
    /// The object's name, after its namespace and a slash if it has one.
    pub name: String,
    /// A CamelCase word for the failure.
    pub reason: String,
    /// The cause and the remedy.
    pub message: String,
}

/// How a Reconciler is doing. Its conditions follow from this alone.
#[derive(Clone, Debug, PartialEq)]
pub enum ServingState {
    /// What the spec asks for is what runs.
    Ready,
    /// Nothing runs, as the spec asks.
    Suspended,
    /// Something is wrong, but a revision runs.
    Degraded(Failure),
    /// Something is wrong, and nothing runs.
    Down(Failure),
}

impl ServingState {
    /// What is wrong, if anything is.
    pub fn failure(&self) -> Option<&Failure> {
        if let Self::Degraded(failure) | Self::Down(failure) = self { Some(failure) } else { None }
    }
}

impl ReconcilerStatus {
    /// Sets the conditions, as kstatus reads them. A transition time moves only when its condition flips.
    pub fn set_state(&mut self, state: &ServingState, generation: i64, now: Timestamp) {
        let running = (Reason::Running.as_str(), "a revision is reconciling objects");
        let suspended = (Reason::Suspended.as_str(), "spec.suspend is true");
        let mut wanted = match state {
            ServingState::Ready => vec![("Ready", true, running), ("Serving", true, running)],
            ServingState::Suspended => vec![("Ready", true, suspended), ("Serving", false, suspended)],
            ServingState::Degraded(failure) => vec![("Ready", false, explain(failure)), ("Serving", true, running)],
            ServingState::Down(failure) => {
                vec![("Ready", false, explain(failure)), ("Serving", false, explain(failure))]
            }
        };
        if let Some(failure) = state.failure() {
            wanted.push((if failure.is_terminal() { "Stalled" } else { "Reconciling" }, true, explain(failure)));
        }
        let conditions = wanted.into_iter().map(|(name, holds, (reason, message))| {
            let status = if holds { "True" } else { "False" };
            let unchanged = self.conditions.iter().find(|old| old.type_ == name && old.status == status);
            Condition {
                type_: name.to_owned(),
                status: status.to_owned(),
                reason: reason.to_owned(),
                message: message.to_owned(),
                observed_generation: Some(generation),
                last_transition_time: unchanged.map_or(Time(now), |old| old.last_transition_time.clone()),
            }
        });
        self.conditions = conditions.collect();
        self.observed_generation = generation;
    }
}

fn explain(failure: &Failure) -> (&str, &str) {
    (failure.reason(), failure.message())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(states: &[ServingState]) -> Vec<String> {
        let mut status = ReconcilerStatus::default();
        for (second, state) in (0..).zip(states) {
            status.set_state(state, 1, Timestamp::from_second(second).unwrap());
        }
        let show = |c: &Condition| format!("{}={}@{}", c.type_, c.status, c.last_transition_time.0.as_second());
        status.conditions.iter().map(show).collect()
    }

    #[test]
    fn a_bad_update_reads_not_ready_but_still_serving() {
        let bad = ServingState::Degraded(Failure::terminal(Reason::InvalidModule, ""));
        assert_eq!(after(&[ServingState::Ready, bad]), ["Ready=False@1", "Serving=True@0", "Stalled=True@1"]);
    }

    #[test]
    fn recovery_drops_the_abnormal_condition() {
        let waiting = ServingState::Down(Failure::transient(Reason::KindNotServed, ""));
        assert_eq!(after(std::slice::from_ref(&waiting)), ["Ready=False@0", "Serving=False@0", "Reconciling=True@0"]);
        assert_eq!(after(&[waiting, ServingState::Ready]), ["Ready=True@1", "Serving=True@1"]);
    }
}
