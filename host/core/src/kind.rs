//! A Kubernetes kind, as a manifest names it. Nothing here checks that the cluster serves it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A Kubernetes kind at one version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "the names say it")]
pub struct Kind {
    /// `v1`, or `group/version`.
    pub api_version: String,
    pub kind: String,
}

#[expect(missing_docs, reason = "the names say it")]
impl Kind {
    pub fn new(api_version: impl Into<String>, kind: impl Into<String>) -> Self {
        Self { api_version: api_version.into(), kind: kind.into() }
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Whether this is `kind` in `group`, at any version.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group() == group && self.kind == kind
    }

    /// Whether it differs from `other` in its version at most.
    pub fn is_like(&self, other: &Self) -> bool {
        self.is(other.group(), &other.kind)
    }

    /// Whether its group is Kubernetes' own. A few of those, such as the Gateway API, come as CRDs.
    pub fn is_built_in(&self) -> bool {
        !self.group().contains('.') || self.group().ends_with(".k8s.io")
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version, self.kind)
    }
}
