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

mod captures;
mod config;
mod controller;
mod loader;
mod manager;
mod marks;
mod membership;
mod revision;
mod run;
mod services;
mod supervisor;

pub use config::Settings;
pub use controller::{ShadowOutcome, without_nulls};
pub use manager::{Monitor, NameTaken, Preview, PreviewDiff, Refusal, Reviewer, preview, run};
pub use revision::rights_lacking;
pub use services::Destination;
