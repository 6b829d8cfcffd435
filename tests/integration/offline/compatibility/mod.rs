//! The promises of `docs/compatibility.md`, against what a release left in `tests/released`.

mod chart;
mod commands;
mod contract;
mod crds;
mod reasons;
mod recording;
mod schema;

use crate::support::*;
