//! What the solver is given, and what it returns.

use std::rc::Rc;

use olm_registry::Facts;
use serde::{Deserialize, Serialize};

use crate::candidate::Source;

/// A Subscription.
pub struct Request {
    pub package: String,
    pub source: Source,
    pub channel: String,
    pub starting_csv: String,
    pub last_installed: String,
    /// Whether another's plan may install or upgrade it.
    pub is_upgradable: bool,
}

/// One that the namespace has, or is about to have.
#[derive(Clone)]
pub struct Operator {
    pub name: String,
    pub facts: Rc<Facts>,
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
    /// It has no Subscription yet.
    pub is_dependency: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resolution {
    /// That of the Subscription that made the plan.
    pub package: String,
    pub is_manual: bool,
    pub picks: Vec<Pick>,
}

impl Resolution {
    pub fn is_for(&self, package: &str) -> bool {
        self.package == package && !self.picks.is_empty()
    }
}
