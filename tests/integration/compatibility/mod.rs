//! The promises of `docs/compatibility.md` that take a cluster, against what a release left in `tests/released`.

mod metrics;
mod stored;

use crate::support::*;
