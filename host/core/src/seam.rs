use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Failure, Kind, RunError};

/// JSON text, shared with the cache that holds it.
pub type Json = Arc<str>;

/// The other side of a running guest.
#[async_trait]
pub trait Cluster: Send {
    /// Serves one import. The sandbox always lets a call finish, even when the guest has run out
    /// of time, so that no write is left in doubt.
    async fn call(&mut self, call: Call) -> Result<Reply, CallError>;
}

/// One object, as a guest names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// Its kind.
    pub kind: Kind,
    /// Its namespace, unless that is the reconciled object's.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

/// An import of `wit/reconciler.wit`, which documents each, exactly as the guest made it.
///
/// Nothing is parsed yet: a malformed `ensure` must reach the [`Cluster`], to stop it pruning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "the WIT documents the calls and their parameters")]
pub enum Call {
    Get { target: Target, options: String },
    List { kind: Kind, options: String },
    Children { kind: Kind, options: String },
    Ensure { child: String, options: String },
    Keep { child: Target, options: String },
    Write { verb: Write, object: String, options: String },
    Patch { target: Target, patch: String, options: String },
    Delete { target: Target, options: String },
    Discover { kind: Kind, options: String },
    ServerVersion,
    TakeWarnings,
    Http { request: HttpRequest, options: String },
    Log { level: Level, message: String, fields: String },
    Event { reason: String, message: String, options: String },
}

impl Call {
    /// The bytes of a call that say what is meant, and those of its content.
    pub(crate) fn sizes(&self) -> (usize, usize) {
        let of_kind = |kind: &Kind| kind.api_version.len() + kind.kind.len();
        let of_target = |it: &Target| of_kind(&it.kind) + it.name.len() + it.namespace.as_ref().map_or(0, String::len);
        match self {
            Self::Get { target, options }
            | Self::Delete { target, options }
            | Self::Keep { child: target, options } => (of_target(target) + options.len(), 0),
            Self::List { kind, options } | Self::Children { kind, options } | Self::Discover { kind, options } => {
                (of_kind(kind) + options.len(), 0)
            }
            Self::Ensure { child: object, options } | Self::Write { object, options, .. } => {
                (options.len(), object.len())
            }
            Self::Patch { target, patch, options } => (of_target(target) + options.len(), patch.len()),
            Self::Event { reason, message, options } => (options.len(), reason.len() + message.len()),
            Self::Log { message, fields, .. } => (0, message.len() + fields.len()),
            Self::Http { request, options } => (
                request.method.len() + request.url.len() + size_of_headers(&request.headers),
                request.body.len() + options.len(),
            ),
            Self::ServerVersion | Self::TakeWarnings => (0, 0),
        }
    }

    /// The name of the import.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Get { .. } => "get",
            Self::List { .. } => "list",
            Self::Children { .. } => "children",
            Self::Ensure { .. } => "ensure",
            Self::Keep { .. } => "keep",
            Self::Write { verb: Write::Apply, .. } => "apply",
            Self::Write { verb: Write::Create, .. } => "create",
            Self::Write { verb: Write::Replace, .. } => "replace",
            Self::Patch { .. } => "patch",
            Self::Delete { .. } => "delete",
            Self::Discover { .. } => "discover",
            Self::ServerVersion => "server-version",
            Self::TakeWarnings => "take-warnings",
            Self::Http { .. } => "http",
            Self::Log { .. } => "log",
            Self::Event { .. } => "event",
        }
    }
}

/// A write that sends a whole object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Write {
    /// Server-side apply.
    Apply,
    /// POST.
    Create,
    /// PUT.
    Replace,
}

/// Names and values, in order.
pub type Headers = Vec<(String, String)>;

/// What the `http` import is given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct HttpRequest {
    pub method: String,
    pub url: String,
    pub headers: Headers,
    #[serde(with = "crate::recording::forms::encoded")]
    pub body: Vec<u8>,
}

/// What the `http` import returns.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct HttpResponse {
    pub status: u16,
    pub headers: Headers,
    #[serde(with = "crate::recording::forms::encoded")]
    pub body: Vec<u8>,
    pub trailers: Headers,
}

fn size_of_headers(headers: &Headers) -> usize {
    // Empty ones take room too.
    headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum()
}

/// The severity of a log line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "the names say it")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// The answer to a [`Call`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reply {
    /// Done, or not there.
    Nothing,
    /// One document.
    One(Json),
    /// Several.
    Many {
        /// This page.
        items: Vec<Json>,
        /// The token of the next page.
        next: Option<String>,
    },
    /// Of [`Call::Http`].
    Http(HttpResponse),
}

impl Reply {
    /// The bytes of its documents.
    pub fn size(&self) -> usize {
        match self {
            Self::Nothing => 0,
            Self::One(json) => json.len(),
            Self::Many { items, .. } => items.iter().map(|json| json.len()).sum(),
            Self::Http(it) => size_of_headers(&it.headers) + it.body.len() + size_of_headers(&it.trailers),
        }
    }
}

/// Why a [`Call`] has no [`Reply`].
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CallError {
    /// The guest is told, and goes on.
    #[error(transparent)]
    Refused(#[from] ApiError),
    /// The run ends here.
    #[error(transparent)]
    Halt(#[from] RunError),
}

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
    /// A refusal with no details.
    pub fn new(code: u16, reason: &str, message: impl Into<String>) -> Self {
        Self { code, reason: reason.to_owned(), message: message.into(), details: None }
    }

    /// A request that makes no sense.
    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, "BadRequest", message)
    }

    /// Says what was being done.
    #[must_use]
    pub fn during(mut self, action: impl std::fmt::Display) -> Self {
        self.message = format!("{action}: {}", self.message);
        self
    }

    /// 403.
    pub fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    /// 404.
    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    /// A precondition no longer held.
    pub fn is_conflict(&self) -> bool {
        self.code == 409 && self.reason == "Conflict"
    }

    /// Whether the server found fault with the object that was sent.
    pub fn is_rejection(&self) -> bool {
        // An apply that does not fit the schema comes back as an internal error.
        matches!(self.code, 400 | 422) || (self.code == 500 && self.message.contains("typed patch"))
    }

    /// Whether a webhook or an admission policy said no, in words of its own.
    pub fn is_denial(&self) -> bool {
        self.message.contains("denied the request") || self.message.contains("denied request")
    }

    /// Whether the API server may have put values in it. Its other refusals are made of names alone.
    pub fn may_quote(&self) -> bool {
        matches!(self.code, 400 | 422 | 500) || self.is_denial()
    }

    /// Null if it has none.
    pub fn read_details(&self) -> serde_json::Value {
        self.details.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// What its details list.
    pub fn causes(&self) -> Vec<Cause> {
        Vec::deserialize(&self.read_details()["causes"]).unwrap_or_default()
    }

    /// Whether one of those has `reason`.
    pub fn has_cause(&self, reason: &str) -> bool {
        self.causes().iter().any(|cause| cause.reason == reason)
    }

    /// Whether the same request may succeed with nobody's help.
    pub fn is_passing(&self) -> bool {
        matches!(self.code, 0 | 401 | 408 | 410 | 429 | 500..) && !self.is_rejection()
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::transient(&error.reason, error.message)
    }
}
