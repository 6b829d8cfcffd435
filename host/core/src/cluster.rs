//! The [`Cluster`] trait, through which a guest reaches everything outside its sandbox, and the calls that it serves.
//!
//! Calls and replies are plain data, so a wrapper can count, record or replay them. Their serialized forms are part of
//! the recording format. A [`Call`] comes straight from the guest, and the implementation must validate it.
#![expect(missing_docs, reason = "the names say it, and the WIT documents the calls")]

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{ApiError, Kind, RunError};

/// JSON text, shared with the cache that holds it.
pub type Json = Arc<str>;

/// Serves a running guest's imports.
#[async_trait]
pub trait Cluster: Send {
    /// Serves one import. The sandbox always lets a call finish, even when the guest has run out
    /// of time, so that no write is left in doubt.
    async fn call(&mut self, call: Call) -> Result<Reply, CallError>;
}

/// One object, as a guest names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub kind: Kind,
    /// `None` means the namespace of the reconciled object.
    pub namespace: Option<String>,
    pub name: String,
}

/// An import of `wit/reconciler.wit`, which documents each, exactly as the guest made it.
///
/// Nothing is parsed yet: a malformed `ensure` must reach the [`Cluster`], to stop it pruning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Call {
    Get { target: Target, options: String },
    List { kind: Kind, options: String },
    Children { kind: Kind, options: String },
    Ensure { child: String, options: String },
    Keep { child: Target, options: String },
    Write { verb: WriteVerb, object: String, options: String },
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
    /// The size in bytes of what addresses the call (kind, names and options), and of its content.
    pub fn sizes(&self) -> (usize, usize) {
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

    /// The JSON that it sends, if any.
    pub fn document(&self) -> Option<&str> {
        match self {
            Self::Ensure { child: json, .. } | Self::Write { object: json, .. } | Self::Patch { patch: json, .. } => {
                Some(json)
            }
            _ => None,
        }
    }

    /// Whether its failure keeps the run from pruning.
    pub fn is_about_child(&self) -> bool {
        matches!(self, Self::Ensure { .. } | Self::Keep { .. })
    }

    /// The name of the import.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Get { .. } => "get",
            Self::List { .. } => "list",
            Self::Children { .. } => "children",
            Self::Ensure { .. } => "ensure",
            Self::Keep { .. } => "keep",
            Self::Write { verb: WriteVerb::Apply, .. } => "apply",
            Self::Write { verb: WriteVerb::Create, .. } => "create",
            Self::Write { verb: WriteVerb::Replace, .. } => "replace",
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
pub enum WriteVerb {
    Apply,
    Create,
    Replace,
}

/// Names and values, in order.
pub type Headers = Vec<(String, String)>;

/// What the `http` import is given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpRequest {
    pub method: String,
    pub url: String,
    pub headers: Headers,
    #[serde(with = "crate::forms::encoded")]
    pub body: Vec<u8>,
}

/// What the `http` import returns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HttpResponse {
    pub status: u16,
    pub headers: Headers,
    #[serde(with = "crate::forms::encoded")]
    pub body: Vec<u8>,
    pub trailers: Headers,
}

fn size_of_headers(headers: &Headers) -> usize {
    // An empty header takes memory too.
    headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum()
}

/// The severity of a log line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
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
    /// The call has no result, or the object does not exist.
    Nothing,
    /// One document.
    One(Json),
    /// One page of a list, with the continue token of the next.
    Many { items: Vec<Json>, next: Option<String> },
    /// The answer to [`Call::Http`].
    Http(HttpResponse),
}

impl Reply {
    /// The size of the payload in bytes.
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
