//! The types and traits that the sandbox and the controller share. It depends on neither kube nor wasmtime.
//!
//! The controller calls a [`Guest`], which the sandbox implements. The guest calls back into a [`Cluster`], which the
//! controller implements. Every import that reaches outside the sandbox passes through [`Cluster::call`], so
//! authorization, budgets and read tracking each live in one place.

pub mod background;
pub mod breaker;
pub mod budget;
pub mod child;
mod cluster;
mod description;
mod digest;
pub mod disk_cache;
pub mod egress;
mod error;
mod forms;
mod guest;
mod key;
mod kind;
pub mod limits;
pub mod marks;
pub mod memory;
pub mod options;
mod outcome;
pub mod queue;
pub mod rate;
mod reason;
pub mod recording;
pub mod schema;
pub mod script;
pub mod sent;
pub mod text;
mod weak_map;
pub mod webhook;
pub mod wording;
pub mod yaml;

pub use cluster::{
    Call, CallError, Cluster, Headers, HttpRequest, HttpResponse, Json, Level, Reply, Target, WriteVerb,
};
pub use description::{ControllerDescription, Description, PolicyRule, Webhook, webhook_rules};
pub use digest::{Digest, fingerprint};
pub use error::{ApiError, Cause, RunError};
pub use guest::{Guest, Hook, Invocation, LoadError, Loader, Module, Ran, Spent, WasiInputs};
pub use key::Key;
pub use kind::Kind;
pub use limits::Limits;
pub use outcome::{Failure, FinalizeCause, Outcome, Verdict};
pub use reason::Reason;
pub use weak_map::WeakMap;
