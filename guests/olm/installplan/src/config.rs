//! The Reconciler's `spec.config`.

use std::time::Duration;

use olm_api::Span;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// Where the pull secrets that steps copy are.
    pub secrets_namespace: String,
    pub retry_timeout: Span,
    pub forbidden_timeout: Span,
    pub optional_kinds: Vec<String>,
    pub crds_bypass_service_account: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            secrets_namespace: "olm".into(),
            retry_timeout: Span(Duration::from_secs(60)),
            forbidden_timeout: Span(Duration::from_secs(900)),
            optional_kinds: Vec::new(),
            crds_bypass_service_account: false,
        }
    }
}
