//! How a run ends. A [`Failure`] is sanitized when it is made, so its reason and message can go into an Event or a
//! condition as they are, whoever wrote them.
#![expect(missing_docs, reason = "the names say it")]

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Reason, text};

/// How a guest ended a run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub verdict: Verdict,
    pub status: Option<Map<String, Value>>,
    /// The latest time for the next run.
    pub requeue_after: Option<Duration>,
    /// What `mutate` or `convert` has returned.
    pub object: Option<Value>,
    /// A webhook's, for whoever made the request.
    pub warnings: Vec<String>,
}

/// Whether an object is as it should be. A webhook that lets a request go ahead has converged.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Verdict {
    /// The object is as it should be. Only this verdict prunes children and releases a finalizer.
    Converged,
    /// The guest is waiting for something.
    #[default]
    Progressing,
    /// The guest gave up on this run.
    Failed(Failure),
}

/// Why an object is being finalized.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FinalizeCause {
    Deleted,
    /// The object remains, but the Reconciler's selectors no longer match it.
    Deselected,
}

/// A failure as an Event or a condition shows it: a stable CamelCase reason, and one line with cause and remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    reason: String,
    message: String,
    terminal: bool,
}

impl Failure {
    /// A failure in the words of a guest or of the API server, which are made safe to show.
    pub fn new(reason: &str, message: &str, terminal: bool) -> Self {
        Self { reason: text::reason(reason, "Failed"), message: text::message(message), terminal }
    }

    /// A failure that a retry may get past.
    pub fn transient(reason: Reason, message: impl AsRef<str>) -> Self {
        Self::new(reason.as_str(), message.as_ref(), false)
    }

    /// A failure that lasts until an input changes.
    pub fn terminal(reason: Reason, message: impl AsRef<str>) -> Self {
        Self::new(reason.as_str(), message.as_ref(), true)
    }

    pub fn reason(&self) -> &str {
        &self.reason
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn is_terminal(&self) -> bool {
        self.terminal
    }
}
