use std::time::Duration;

use serde::Serialize;

use crate::{Error, bindings::exports::trimtab::reconciler::guest};

/// How a run ends.
#[derive(Clone, Debug)]
#[must_use]
pub struct Outcome(guest::Outcome);

impl Outcome {
    /// All is as it should be. Children that this run neither ensured nor kept are pruned.
    pub fn converged() -> Self {
        Self::new(guest::Verdict::Converged)
    }

    /// Waiting for something. Nothing is pruned. The object runs again when anything that this
    /// run read or ensured changes.
    pub fn progressing() -> Self {
        Self::new(guest::Verdict::Progressing)
    }

    /// The same as returning `Err(error)`, but it can carry a status.
    pub fn failed(error: Error) -> Self {
        Self::new(guest::Verdict::Failed(guest::Failure {
            reason: error.reason().to_owned(),
            message: error.message().to_owned(),
            terminal: error.is_terminal(),
        }))
    }

    fn new(verdict: guest::Verdict) -> Self {
        Self(guest::Outcome { verdict, status: None, options: String::new() })
    }

    /// Sets the status. A field that an earlier run set and this one does not is removed.
    pub fn status(self, status: impl Serialize) -> Self {
        match serde_json::to_string(&status) {
            Ok(status) => Self(guest::Outcome { status: Some(status), ..self.0 }),
            Err(error) => Self::failed(error.into()),
        }
    }

    /// Runs again after `wait`, if nothing causes a run before.
    pub fn requeue_after(self, wait: Duration) -> Self {
        let millis = u64::try_from(wait.as_millis()).unwrap_or(u64::MAX);
        Self(guest::Outcome { options: format!(r#"{{"requeueAfterMs":{millis}}}"#), ..self.0 })
    }
}

impl From<Outcome> for guest::Outcome {
    fn from(outcome: Outcome) -> Self {
        outcome.0
    }
}
