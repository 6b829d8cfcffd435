//! How a command exports a recording or a stored revision from the host.
//!
//! As with logs, the command puts its request in an annotation of the Reconciler, and the host answers in the status,
//! one part at a time. Others can read the status, so the answer is encrypted to a key that comes with the request.
#![expect(missing_docs, reason = "the names say it")]

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trimtab_core::{Digest, Webhook};

/// The value of [`ExportRequest::ANNOTATION`], as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExportRequest {
    /// An X25519 public key in base64, which also tells one request from the next.
    pub key: String,
    pub wanted: Wanted,
    /// For a recording: a token of the Reconciler's ServiceAccount for [`ExportRequest::audience`]. Whoever can
    /// get one may read all that the guest may.
    #[serde(default)]
    pub token: String,
    /// The part of the answer to show, from zero.
    #[serde(default)]
    pub part: usize,
}

/// What can be exported.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Wanted {
    /// The recording of a run for one object: with `failed` its last failed run, and otherwise a new one.
    /// With `webhook`, it is a call of that.
    Run {
        namespace: String,
        name: String,
        failed: bool,
        show_secrets: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        webhook: Option<Webhook>,
    },
    /// The [`StoredRevision`] with this ID.
    Revision(String),
}

impl ExportRequest {
    pub const ANNOTATION: &str = "trimtab.dev/order";

    /// The token audience that binds a token to this one request to the Reconciler with `uid`.
    pub fn audience(&self, uid: &str) -> String {
        let request = serde_json::json!([uid, self.key, self.wanted]).to_string();
        format!("trimtab.dev/order/{}", Digest::of(request.as_bytes()).hex())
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
    pub controller: Option<String>,
    pub config: Map<String, Value>,
    /// The ConfigMap's entry in base64, unless the module came from a registry.
    pub module: Option<String>,
    /// The ConfigMap's entry for the module's signature, if there is one.
    pub signature: Option<String>,
    /// The namespace and name of its pull secret, if it had one.
    pub pull_secret: Option<(String, String)>,
}
