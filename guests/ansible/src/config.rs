//! The Reconciler's `spec.config`.

use serde::Deserialize;

use crate::{operator::Operator, runner::Runner};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default)]
    pub runner: Runner,
    /// Without it, the guest reconciles `OpenStackAnsibleEE`.
    pub operator: Option<Operator>,
}
