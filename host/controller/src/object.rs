//! A Kubernetes object as the host holds it: compact JSON, and the metadata that decisions need.

use std::{collections::BTreeMap, sync::OnceLock};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};
use trimtab_core::{ApiError, Json, Kind, queue::Key};

use crate::{fields::ManagedFields, marks::Mark};

#[derive(Debug)]
pub(crate) struct Object {
    pub key: Key,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    /// In RFC 3339, which sorts as text.
    pub created: String,
    pub labels: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owners: Vec<OwnerReference>,
    pub deleting: bool,
    /// Nothing holds it any more: the write that returned it also removed it.
    pub gone: bool,
    pub mark: Option<Mark>,
    /// What guests see. It has no `managedFields`, which would double its size.
    pub json: Json,
    managed_fields: Option<Box<RawValue>>,
    /// The hash of a desired state that this very version is known to satisfy.
    settled: OnceLock<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
    resource_version: String,
    generation: i64,
    creation_timestamp: Option<String>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    finalizers: Vec<String>,
    owner_references: Vec<OwnerReference>,
    deletion_timestamp: Option<String>,
    deletion_grace_period_seconds: Option<i64>,
}

impl Object {
    /// Reads what the API server sent. Items of a list lack their kind, so `kind` fills it in.
    pub fn parse(text: &str, kind: &Kind) -> Result<Self, ApiError> {
        Self::split(text, kind).map_err(unreadable)
    }

    fn split(text: &str, kind: &Kind) -> serde_json::Result<Self> {
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
        let metadata = fields.get("metadata").map_or("{}", |raw| raw.get());
        let mut metadata: BTreeMap<String, &RawValue> = serde_json::from_str(metadata)?;
        let managed_fields = metadata.remove("managedFields").map(ToOwned::to_owned);
        let (metadata, api_version, name) =
            (to_raw_value(&metadata)?, to_raw_value(&kind.api_version)?, to_raw_value(&kind.kind)?);
        fields.insert("metadata".into(), &metadata);
        fields.entry("apiVersion".into()).or_insert(&api_version);
        fields.entry("kind".into()).or_insert(&name);

        let meta: Metadata = serde_json::from_str(metadata.get())?;
        let deleting = meta.deletion_timestamp.is_some();
        Ok(Self {
            key: Key::new(&meta.namespace, &meta.name),
            mark: Mark::read(&meta.annotations),
            gone: deleting && meta.finalizers.is_empty() && meta.deletion_grace_period_seconds == Some(0),
            deleting,
            uid: meta.uid,
            resource_version: meta.resource_version,
            generation: meta.generation,
            created: meta.creation_timestamp.unwrap_or_default(),
            labels: meta.labels,
            finalizers: meta.finalizers,
            owners: meta.owner_references,
            json: serde_json::to_string(&fields)?.into(),
            managed_fields,
            settled: OnceLock::new(),
        })
    }

    /// The resourceVersion as a number, by which two versions of one kind can be ordered.
    pub fn version(&self) -> Option<u64> {
        self.resource_version.parse().ok()
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        serde_json::from_str(&self.json).map_err(unreadable)
    }

    pub fn annotations(&self) -> BTreeMap<String, String> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        self.read::<Head>().map(|head| head.metadata.annotations).unwrap_or_default()
    }

    pub fn managed_fields(&self) -> ManagedFields {
        self.managed_fields.as_ref().and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owners.iter().find(|owner| owner.controller == Some(true))
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
    }

    pub fn is_settled(&self, hash: &str) -> bool {
        self.settled.get().is_some_and(|settled| settled == hash)
    }

    pub fn settle(&self, hash: &str) {
        self.settled.get_or_init(|| hash.to_owned());
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.json.len() + self.managed_fields.as_ref().map_or(0, |raw| raw.get().len())
    }
}

pub(crate) fn unreadable(error: impl std::fmt::Display) -> ApiError {
    ApiError::new(502, "Unreadable", format!("cannot read the API server's answer: {error}"))
}
