//! What the solver is given, and what it returns.
//!
//! A `Resolution` is stored as JSON in an annotation of its InstallPlan. Plans outlive an upgrade of this
//! guest, so the serialized names must not change.

use std::rc::Rc;

use olm_registry::Facts;
use serde::{Deserialize, Serialize};

use crate::candidate::Source;

/// What a Subscription asks for.
pub struct Request {
    pub package: String,
    pub source: Source,
    pub channel: String,
    pub starting_csv: String,
    pub last_installed: String,
    /// Whether another Subscription's plan may install or upgrade this package.
    pub is_upgradable: bool,
}

/// An operator that the namespace has, or is about to have.
#[derive(Clone)]
pub struct Operator {
    pub name: String,
    pub facts: Rc<Facts>,
    /// Set if this resolution chose it.
    pub pick: Option<Pick>,
}

/// A bundle to install.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pick {
    pub name: String,
    pub package: String,
    pub channel: String,
    pub source: Source,
    pub image: String,
    pub replaces: String,
    pub properties: String,
    /// Its package has no Subscription yet, so the plan creates one.
    pub is_dependency: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resolution {
    /// The package of the Subscription that made the plan.
    pub package: String,
    pub is_manual: bool,
    pub picks: Vec<Pick>,
}

impl Resolution {
    pub fn is_for(&self, package: &str) -> bool {
        self.package == package && !self.picks.is_empty()
    }
}
