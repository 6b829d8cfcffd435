//! How a command gets a recording or a stored revision from the host.
//!
//! As with logs, it asks in an annotation of the Reconciler and is answered in its status. Others can
//! read that, so the answer is encrypted to a key of the one who asks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trimtab_core::Digest;

/// The annotation's value, as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExportRequest {
    /// An X25519 public key in base64, which also tells one order from the next.
    pub key: String,
    /// What is asked for.
    pub wanted: Wanted,
    /// For a recording: a token of the Reconciler's ServiceAccount for [`ExportRequest::audience`]. Whoever can
    /// get one may read all that the guest may.
    #[serde(default)]
    pub token: String,
    /// The part of the answer to show, from zero.
    #[serde(default)]
    pub part: usize,
}

/// What can be ordered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Wanted {
    /// The recording of a run.
    Run {
        /// Of the object.
        namespace: String,
        /// Of the object.
        name: String,
        /// Its last run that failed, and not a new one.
        failed: bool,
        /// Without masking.
        show_secrets: bool,
    },
    /// The [`StoredRevision`] with this ID.
    Revision(String),
}

impl ExportRequest {
    /// The annotation's name.
    pub const ANNOTATION: &str = "trimtab.dev/order";

    /// A token for this is good for this one order to the Reconciler with `uid`, and for nothing else.
    pub fn audience(&self, uid: &str) -> String {
        format!(
            "trimtab.dev/order/{}",
            Digest::of(serde_json::json!([uid, self.key, self.wanted]).to_string().as_bytes()).hex()
        )
    }
}

/// One part of the answer to an order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Parcel {
    /// The key of the order.
    pub order: String,
    /// Why there is nothing to give.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub refusal: String,
    /// Which part this is, from zero.
    pub part: i64,
    /// How many there are.
    pub parts: i64,
    /// Encrypted, and in base64.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub data: String,
}

/// What it takes to write an earlier revision back into a spec.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredRevision {
    /// `spec.for.apiVersion`.
    pub api_version: String,
    /// `spec.controller`.
    pub controller: Option<String>,
    /// `spec.config`.
    pub config: Map<String, Value>,
    /// The ConfigMap's entry in base64, unless the module came from a registry.
    pub module: Option<String>,
    /// The entry of its signature, likewise.
    pub signature: Option<String>,
    /// The namespace and name of its pull secret, if it had one.
    pub pull_secret: Option<(String, String)>,
}
