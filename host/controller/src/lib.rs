//! Watches a cluster, and reconciles its objects with guests. It knows nothing of WebAssembly.
//!
//! ```text
//! host         one for the process: finds the Reconcilers
//! replica      which of those are this process's to serve
//! supervisor   one for each Reconciler: its identity, revision and status
//! runner       one for each Reconciler that is serving: the queue, and each object's pass
//! run          one for each call of a guest: its imports
//! cache        one for each identity: watches, and the writes that go through them
//! ```

mod config;
mod context;
mod controller;
mod loader;
mod manager;
mod membership;
mod reconcile;
mod revision;
mod rollout;
mod services;
mod supervisor;

pub use config::Settings;
pub use manager::{Monitor, NameTaken, Preview, PreviewDiff, Refusal, Reviewer, preview, run};
pub use reconcile::{rules, without_nulls};
pub use revision::{Right, declared_rights, rights_lacking, undeclared};
pub use rollout::ShadowOutcome;
pub use services::Destination;
