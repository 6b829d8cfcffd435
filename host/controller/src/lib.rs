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

mod allowance;
mod cache;
mod client;
mod events;
mod fields;
mod host;
mod journal;
mod ledger;
mod marks;
mod monitor;
mod object;
mod outbound;
mod preview;
mod replica;
mod run;
mod runner;
mod selector;
mod settings;
mod supervisor;
mod takes;

pub use cache::CacheLimits;
pub use client::yaml_safe_json;
pub use host::{NameTaken, run};
pub use monitor::{Monitor, Refusal, Reviewer};
pub use outbound::Destination;
pub use preview::{Foreseen, Preview, preview};
pub use runner::{Tried, without_nulls};
pub use selector::selects;
pub use settings::Settings;
pub use supervisor::rights_lacking;
