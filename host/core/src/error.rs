//! The two sorts of error that cross between host and guest. An [`ApiError`] is handed to the guest, which may go
//! on. A [`RunError`] ends its run. Either becomes a [`Failure`] where people are to see it.
#![expect(missing_docs, reason = "the names and the messages say it")]

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::limits::OVERRUN_PAUSE;
use crate::{Failure, Reason, limits::Bytes, wording};

/// A refusal by the API server or the host.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, or 0 when no answer came.
    pub code: u16,
    /// A stable CamelCase word.
    pub reason: String,
    /// The cause and, where one is known, the remedy.
    pub message: String,
    /// The `details` of the API server's Status, as JSON.
    pub details: Option<String>,
}

/// One entry of a refusal's `details.causes`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Cause {
    /// Such as `FieldValueInvalid`.
    pub reason: String,
    /// Such as `spec.ports[0].name`.
    pub field: String,
}

impl ApiError {
    pub fn new(code: u16, reason: Reason, message: impl Into<String>) -> Self {
        Self { code, reason: reason.as_str().into(), message: message.into(), details: None }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, Reason::BadRequest, message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(403, Reason::Forbidden, message)
    }

    /// Prefixes the message with what was being done.
    #[must_use]
    pub fn during(mut self, action: impl std::fmt::Display) -> Self {
        self.message = format!("{action}: {}", self.message);
        self
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    /// Whether a precondition, such as the resourceVersion, no longer held.
    pub fn is_conflict(&self) -> bool {
        self.code == 409 && self.is(Reason::Conflict)
    }

    pub fn is(&self, reason: Reason) -> bool {
        self.reason == reason.as_str()
    }

    /// Whether the server found fault with the object that was sent.
    pub fn is_rejection(&self) -> bool {
        matches!(self.code, 400 | 422) || (self.code == 500 && self.message.contains(wording::UNFIT_APPLY))
    }

    /// Whether a webhook or an admission policy said no, in words of its own.
    pub fn is_denial(&self) -> bool {
        self.message.contains(wording::WEBHOOK_DENIAL) || self.message.contains(wording::POLICY_DENIAL)
    }

    /// Whether the message may quote an object's values. The API server's other refusals hold only names.
    pub fn may_quote(&self) -> bool {
        matches!(self.code, 400 | 422 | 500) || self.is_denial()
    }

    /// The parsed `details`, or null.
    pub fn read_details(&self) -> serde_json::Value {
        self.details.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// The entries of `details.causes`.
    pub fn causes(&self) -> Vec<Cause> {
        Vec::deserialize(&self.read_details()["causes"]).unwrap_or_default()
    }

    pub fn has_cause(&self, reason: &str) -> bool {
        self.causes().iter().any(|cause| cause.reason == reason)
    }

    /// Whether the same request may succeed with nobody's help.
    pub fn is_transient(&self) -> bool {
        matches!(self.code, 0 | 401 | 408 | 410 | 429 | 500..) && !self.is_rejection()
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::new(&error.reason, &error.message, false)
    }
}

/// Why a call to a guest ended with no result.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RunError {
    /// The guest called `abort`.
    #[error("the guest panicked; fix the module: {0}")]
    Panic(String),
    #[error("the guest crashed; fix the module: {0}")]
    Trap(String),
    #[error("the guest needed more than its {0} of memory; raise spec.limits.memory or fix the module")]
    Memory(Bytes),
    #[error("the guest used more than its {0:?} of CPU time; raise spec.limits.cpuTime or fix the module")]
    CpuTime(#[serde(with = "crate::forms::duration")] Duration),
    #[error("the run took longer than {0:?}; raise spec.limits.timeout, or requeue instead of waiting")]
    Timeout(#[serde(with = "crate::forms::duration")] Duration),
    #[error("the run went over the budget of {0}; have the guest do less at a time")]
    Budget(String),
    #[error("the runs under way together went over the memory budget of {0}; lower spec.limits.concurrency")]
    Crowded(String),
    #[error(
        "the module kept a thread for {0:?} without a break, past its CPU limit, so it is not run for {pause} times as long; \
         fix the module",
        pause = OVERRUN_PAUSE
    )]
    Overran(Duration),
    #[error("the guest's output is invalid; fix the module: {0}")]
    Output(String),
    #[error("the module refused its config; correct spec.config: {0}")]
    Config(String),
    /// The host ended the run, through no fault of the guest.
    #[error("the host ended the run: {0}")]
    Host(String),
}

impl RunError {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Panic(_) => Reason::GuestPanicked,
            Self::Trap(_) => Reason::GuestTrapped,
            Self::Memory(_) => Reason::MemoryLimitExceeded,
            Self::CpuTime(_) | Self::Overran(_) => Reason::CpuLimitExceeded,
            Self::Timeout(_) => Reason::TimeoutExceeded,
            Self::Budget(_) | Self::Crowded(_) => Reason::BudgetExceeded,
            Self::Output(_) => Reason::InvalidOutput,
            Self::Config(_) => Reason::InvalidConfig,
            Self::Host(_) => Reason::HostFault,
        }
    }

    /// Whether the guest is to blame for certain. A slow API server can cause a timeout.
    pub fn blames_guest(&self) -> bool {
        !matches!(self, Self::Timeout(_) | Self::Crowded(_) | Self::Host(_))
    }
}

impl From<RunError> for Failure {
    fn from(error: RunError) -> Self {
        Self::transient(error.reason(), error.to_string())
    }
}
