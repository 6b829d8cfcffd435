//! Talks to the Kubernetes API server. It knows nothing of Reconcilers or of guests.
//!
//! A [`Client`] sends requests under one identity. A [`Cache`] keeps what that identity has read up to date, and
//! takes in the answers to its writes, so that a read never misses an earlier write. Both deal in [`Object`]s.
//!
//! kube provides the connection. Its `Api` and `watcher` are not used, since they neither impersonate for each
//! request nor show the versions that the cache orders objects by.
#![expect(missing_docs, reason = "only the host uses this crate, so only what a name does not say is documented")]

mod cache;
mod client;
pub mod fields;
mod object;
mod selector;

pub use cache::{
    Allowance, Cache, CacheLimits, Change, Listener, Query, Subscription, Throttle, Verb, View, Write, Written,
};
pub use client::{Client, Deadline, Fence, Heartbeat, PAGE, Request, Resource, no_answer, yaml_safe_json};
pub use object::{Object, OwnerReference};
pub use selector::Selector;

/// Most of what can go wrong here is a refusal by the API server.
pub type Result<T, E = trimtab_core::ApiError> = std::result::Result<T, E>;
