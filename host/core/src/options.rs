//! The JSON options of the imports. `wit/reconciler.wit` documents each field.
//!
//! Unknown options are refused: a guest built for a newer host must not have, say, a precondition
//! silently dropped.
#![expect(missing_docs, reason = "the WIT documents the options")]

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{ApiError, Kind, text};

const MAX_CREATE_ONLY_FIELDS: usize = 256;

/// Reads options from JSON text, where the empty string stands for the defaults.
pub fn parse<T: DeserializeOwned + Default>(text: &str) -> Result<T, ApiError> {
    if text.is_empty() {
        return Ok(T::default());
    }
    serde_json::from_str(text).map_err(|error| ApiError::bad_request(format!("invalid options: {error}")))
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Empty {}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Get {
    #[serde(rename = "as")]
    pub account: Option<Account>,
    pub live: bool,
    pub subresource: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct List {
    #[serde(rename = "as")]
    pub account: Option<Account>,
    pub namespace: Option<String>,
    pub all_namespaces: bool,
    pub label_selector: String,
    pub field_selector: String,
    pub live: bool,
    pub limit: Option<u32>,
    #[serde(rename = "continue")]
    pub next: Option<String>,
}

impl List {
    /// Whether the list goes to the API server, a page at a time, instead of the cache.
    pub fn is_live(&self) -> Result<bool, ApiError> {
        let is_live = self.live || self.account.is_some();
        if !is_live && (self.limit.is_some() || self.next.is_some()) {
            return Err(ApiError::bad_request("the options limit and continue need live"));
        }
        Ok(is_live)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Ensure {
    pub update: Update,
    pub retain: bool,
    pub prunable: bool,
    pub take_from: Vec<String>,
    create_only_fields: Vec<String>,
}

impl Ensure {
    /// `createOnlyFields`, as pointers into the object that is stored.
    pub fn create_only_pointers(&self, kind: &Kind) -> Result<Vec<String>, ApiError> {
        if self.create_only_fields.len() > MAX_CREATE_ONLY_FIELDS {
            let message =
                format!("createOnlyFields is over the limit of {MAX_CREATE_ONLY_FIELDS}; name a map that holds them");
            return Err(ApiError::bad_request(message));
        }
        let stored = |pointer: &String| match Vec::from_iter(pointer.split('/'))[..] {
            ["", "stringData", ..] if kind.is("", "Secret") => Ok(pointer.replacen("stringData", "data", 1)),
            ["", "metadata", "labels" | "annotations", name] if !name.starts_with("trimtab.dev~1") => {
                Ok(pointer.clone())
            }
            ["", top, ..] if !["", "apiVersion", "kind", "metadata"].contains(&top) => Ok(pointer.clone()),
            _ => Err(ApiError::bad_request(format!(
                "createOnlyFields has {:?}; write a JSON pointer such as /spec/replicas, which in metadata must lead \
                 to one label or annotation, with ~1 for a slash in its name",
                text::printable(pointer, 200)
            ))),
        };
        self.create_only_fields.iter().map(stored).collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Update {
    #[default]
    Apply,
    Never,
    Recreate,
    ApplyOrRecreate,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Write {
    #[serde(rename = "as")]
    pub account: Option<Account>,
    pub subresource: Option<String>,
    pub dry_run: bool,
    pub field_manager: Option<String>,
    pub force: bool,
    #[serde(rename = "type")]
    pub patch_type: PatchType,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum PatchType {
    #[default]
    Merge,
    Json,
    Strategic,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Delete {
    #[serde(rename = "as")]
    pub account: Option<Account>,
    pub uid: Option<String>,
    pub resource_version: Option<String>,
    pub propagation: Propagation,
    pub dry_run: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum Propagation {
    #[default]
    Background,
    Foreground,
    Orphan,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Http {
    pub http2: bool,
    pub timeout_ms: Option<u64>,
    pub ca: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Event {
    #[serde(rename = "type")]
    pub event_type: EventType,
    pub field_path: Option<String>,
}

impl Event {
    pub const WARNING: Self = Self { event_type: EventType::Warning, field_path: None };
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum EventType {
    #[default]
    Normal,
    Warning,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Outcome {
    pub requeue_after_ms: Option<u64>,
}
