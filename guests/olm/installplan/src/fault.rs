//! Why a plan cannot go on.
//!
//! Each fault has a kind, which decides how long the plan is retried before it fails. An API error with an
//! unrecognised status code counts as `Unavailable`, which is retried without limit.

use std::fmt::Display;

use trimtab_sdk::Error;

pub type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    /// Only another plan can get past it.
    Permanent,
    /// Something in the cluster is missing or in the way, which someone may soon fix.
    Blocked,
    /// An RBAC permission is missing.
    Forbidden,
    /// The API server or a webhook has trouble, which says nothing about the plan.
    Unavailable,
}

#[derive(Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
}

impl Fault {
    pub fn permanent(message: impl Display) -> Self {
        Self { kind: FaultKind::Permanent, message: message.to_string() }
    }

    pub fn blocked(message: impl Display) -> Self {
        Self { kind: FaultKind::Blocked, message: message.to_string() }
    }

    pub fn about(self, what: impl Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let is_policy = ["denied request", "denied the request"].iter().any(|it| error.message().contains(it));
        let kind = match error.code() {
            Some(400..=499) if is_policy => FaultKind::Blocked,
            Some(403) => FaultKind::Forbidden,
            Some(404) => FaultKind::Blocked,
            None | Some(400 | 405 | 413 | 415 | 422) => FaultKind::Permanent,
            _ => FaultKind::Unavailable,
        };
        Self { kind, message: error.to_string() }
    }
}

impl From<olm_bundle::Error> for Fault {
    fn from(error: olm_bundle::Error) -> Self {
        Self::permanent(error)
    }
}
