//! The errors of a pull or a push. Converting one to a [`Failure`] decides its reason and whether it is transient.

use std::time::Duration;

use trimtab_core::{Failure, Reason};

use crate::UnpackError;

/// Why a registry gave no module.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("{0} is not an image reference; write registry/repository:tag or registry/repository@sha256:…")]
    Reference(String),
    #[error("the host does not fetch from {0}; an administrator must allow that with --allow-registry")]
    NotAllowed(String),
    #[error("the registry sent the host to {0}; if that is meant, an administrator must allow it with {1}")]
    Misled(String, &'static str),
    #[error("the registry refused access to {0}; check the name, and the pull secret or `docker login`")]
    Denied(String),
    #[error("the registry turned the push down ({0}); check its quota, and its rules for tags and artifacts")]
    Rejected(String),
    #[error("the registry does not have {0}; push it, or correct the reference")]
    NotFound(String),
    /// With `is_refusal`, the registry turned this very request down, and would do so again.
    #[error(
        "the registry is unavailable ({why}); for a private CA see --registry-ca, and for plain HTTP --insecure-registry"
    )]
    Unavailable { why: String, is_refusal: bool },
    #[error("the registry is limiting requests; the host tries again when it may")]
    Throttled(Option<Duration>),
    #[error("the registry sent something other than {0}; it or a proxy is faulty, so push the module again")]
    Corrupt(String),
    #[error("{0}; push one component with `trimtab push`")]
    Layout(String),
    #[error(transparent)]
    Unpack(#[from] UnpackError),
}

impl Error {
    pub(super) fn unavailable(why: impl Into<String>) -> Self {
        Self::Unavailable { why: why.into(), is_refusal: false }
    }

    /// Whether the content is at fault, so that the same manifest would always fail.
    pub fn is_about_content(&self) -> bool {
        matches!(self, Self::Layout(_) | Self::Unpack(_))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Reference(_) => Self::terminal(Reason::InvalidSpec, message),
            Error::NotAllowed(_) | Error::Misled(..) => Self::terminal(Reason::RegistryNotAllowed, message),
            Error::Denied(_) | Error::Rejected(_) => Self::terminal(Reason::RegistryDenied, message),
            Error::NotFound(_) => Self::terminal(Reason::ModuleNotFound, message),
            Error::Unavailable { .. } | Error::Throttled(_) => Self::transient(Reason::RegistryUnavailable, message),
            Error::Corrupt(_) => Self::transient(Reason::RegistryCorrupt, message),
            Error::Layout(_) => Self::terminal(Reason::InvalidModule, message),
            Error::Unpack(error) => error.into(),
        }
    }
}
