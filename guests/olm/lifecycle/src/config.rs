//! The Reconciler's `spec.config`.
//!
//! Every field has a default, and the default selectors match every CatalogSource. An unknown field or a
//! malformed selector is refused.

use std::time::Duration;

use olm_api::{Span, workload};
use olm_certificate::Lifetime;
use serde::Deserialize;
use trimtab_sdk::{
    Metadata, Result,
    selector::{Fields, Labels},
};

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    label_selector: Labels,
    field_selector: Fields,
    pub image: String,
    pub image_pull_secrets: Vec<String>,
    pub run_as_user: u32,
    pub priority_class_name: String,
    /// `None` uses image volumes if the node of the catalog's pod supports them.
    pub image_volumes: Option<bool>,
    certificate_lifetime: Span,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            label_selector: Labels::default(),
            field_selector: Fields::default(),
            image: workload::IMAGE.into(),
            image_pull_secrets: Vec::new(),
            run_as_user: workload::USER,
            priority_class_name: "system-cluster-critical".into(),
            image_volumes: None,
            certificate_lifetime: Span(Duration::from_secs(365 * 86_400)),
        }
    }
}

impl Config {
    pub fn selects(&self, catalog: &Metadata) -> bool {
        self.label_selector.matches(&catalog.labels) && self.field_selector.matches(catalog)
    }

    pub fn lifetime(&self) -> Result<Lifetime> {
        Lifetime::new(self.certificate_lifetime.0)
    }
}
