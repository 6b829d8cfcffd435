//! Watches a cluster, and reconciles its objects with guests. It knows nothing of WebAssembly.
//!
//! Each module is a layer, and imports only from those below it. `docs/architecture.md` follows one run through them.
//!
//! ```text
//! manager      finds the Reconcilers, and starts a supervisor for each
//! supervisor   one Reconciler: its identity, status and removal
//! rollout      from candidate to active revision
//! webhook      admission and conversion, on every replica
//! controller   the queue, retries, and a canary's counts
//! loader       fetches, verifies and loads a module
//! reconcile    one run for one object; `reconcile::rules` has what it decides
//! context      what one Reconciler's runs share
//! revision     revisions as data, and their store
//! membership   which Reconcilers are this replica's
//! services     Events, metrics, logs, quotas and HTTP
//! config       settings and fixed names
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
mod webhook;

pub use config::{Settings, WebhookAddress, WebhookSettings};
pub use manager::{Monitor, NameTaken, Preview, PreviewDiff, Refusal, Reviewer, preview, run};
pub use reconcile::{rules, without_nulls};
pub use revision::{Right, declared_rights, revision_id, rights_lacking, undeclared};
pub use rollout::ShadowOutcome;
pub use services::Destination;
pub use webhook::Webhooks;
