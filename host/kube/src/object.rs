//! A Kubernetes object as the host holds it: compact JSON, and the metadata that decisions need. It is one version and
//! never changes, so it is shared freely. Its JSON lacks `managedFields`, which are parsed only when asked for.

use std::{borrow::Cow, collections::BTreeMap, sync::OnceLock};

use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, Error, IgnoredAny},
};
use serde_json::{Value, json, value::RawValue};
use trimtab_core::{
    ApiError, Json, Key, Kind, Reason,
    marks::{ChildPolicy, Mark},
};

use crate::{Result, fields::ManagedFields};

#[derive(Debug)]
pub struct Object {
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
pub struct OwnerReference {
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
struct Head<'a> {
    api_version: Option<IgnoredAny>,
    kind: Option<IgnoredAny>,
    #[serde(borrow)]
    metadata: Option<Metadata<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    namespace: Cow<'a, str>,
    managed_fields: Option<&'a RawValue>,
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
    pub fn parse(text: &str, kind: &Kind) -> Result<Self> {
        Self::split(text, kind).map_err(unreadable)
    }

    /// Every answer and every event comes through here, so the text is parsed once and copied in pieces.
    fn split(text: &str, kind: &Kind) -> serde_json::Result<Self> {
        let members = text.trim().strip_prefix('{').ok_or_else(|| Error::custom("it is not an object"))?.trim_start();
        let head: Head<'_> = serde_json::from_str(text)?;
        let lacking = [
            head.api_version.is_none().then(|| format!(r#""apiVersion":{}"#, json!(kind.api_version))),
            head.kind.is_none().then(|| format!(r#""kind":{}"#, json!(kind.kind))),
            head.metadata.is_none().then(|| r#""metadata":{}"#.to_owned()),
        ];
        let lacking = Vec::from_iter(lacking.into_iter().flatten()).join(",");
        let comma = if lacking.is_empty() || members == "}" { "" } else { "," };
        let meta = head.metadata.unwrap_or_default();
        let (before, after) =
            meta.managed_fields.and_then(|it| around(members, r#""managedFields""#, it.get())).unwrap_or((members, ""));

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
            json: ["{", &lacking, comma, before, after].concat().into(),
            managed_fields: meta.managed_fields.map(ToOwned::to_owned),
            settled: OnceLock::new(),
        })
    }

    /// The resourceVersion as a number, by which two versions of one kind can be ordered.
    pub fn version(&self) -> Option<u64> {
        self.resource_version.parse().ok()
    }

    /// Whether a dry run has made it. That leaves the version as it was sent: none, or the one that no object has.
    pub fn is_unstored(&self) -> bool {
        matches!(self.resource_version.as_str(), "" | "1")
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.json).map_err(unreadable)
    }

    pub fn annotations(&self) -> BTreeMap<String, String> {
        let metadata = serde_json::from_str::<Head<'_>>(&self.json).ok().and_then(|head| head.metadata);
        metadata.map(|metadata| metadata.annotations).unwrap_or_default()
    }

    pub fn managed_fields(&self) -> ManagedFields {
        self.managed_fields.as_ref().and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    /// Far cheaper than [`Self::managed_fields`], and every `ensure` asks it.
    pub fn has_manager(&self, manager: &str) -> bool {
        #[derive(Deserialize)]
        struct Entry<'a> {
            #[serde(borrow, default)]
            manager: Cow<'a, str>,
        }
        let entries =
            self.managed_fields.as_ref().and_then(|raw| serde_json::from_str::<Vec<Entry<'_>>>(raw.get()).ok());
        entries.is_some_and(|entries| entries.iter().any(|entry| entry.manager == manager))
    }

    pub fn policy(&self) -> ChildPolicy {
        self.mark.as_ref().map(|mark| mark.policy).unwrap_or_default()
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owners.iter().find(|owner| owner.controller == Some(true))
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
    }

    /// A merge patch for this very version. Unlike an apply, it can never bring a deleted object back.
    pub fn finalizers_patch(&self, finalizers: &[&String]) -> Value {
        json!({"metadata": {"uid": self.uid, "resourceVersion": self.resource_version, "finalizers": finalizers}})
    }

    /// A patch for this very version that removes `finalizer`.
    pub fn without_finalizer(&self, finalizer: &str) -> Value {
        self.finalizers_patch(&Vec::from_iter(self.finalizers.iter().filter(|held| *held != finalizer)))
    }

    /// `content`, with this object's field managers.
    pub fn with_content(&self, content: &Value) -> Result<Self> {
        Ok(Self {
            managed_fields: self.managed_fields.clone(),
            ..Self::parse(&content.to_string(), &Kind::new("", ""))?
        })
    }

    pub fn is_settled(&self, hash: &str) -> bool {
        self.settled.get().is_some_and(|settled| settled == hash)
    }

    pub fn settle(&self, hash: &str) {
        self.settled.get_or_init(|| hash.to_owned());
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        // For each small string and its place in a map.
        const ENTRY: usize = 128;
        let labels: usize = self.labels.iter().map(|(key, value)| ENTRY + key.len() + value.len()).sum();
        let parsed = labels + ENTRY * (4 + self.finalizers.len() + 3 * self.owners.len());
        size_of::<Self>() + parsed + self.json.len() + self.managed_fields.as_ref().map_or(0, |raw| raw.get().len())
    }
}

/// What is left of `json` without the member `name`, whose `value` is a slice of it.
fn around<'a>(json: &'a str, name: &str, value: &str) -> Option<(&'a str, &'a str)> {
    let (before, rest) = json.split_at_checked(value.as_ptr().addr().checked_sub(json.as_ptr().addr())?)?;
    let before = before.trim_end().strip_suffix(':')?.trim_end().strip_suffix(name)?.trim_end();
    let after = rest.get(value.len()..)?.trim_start();
    Some(match before.strip_suffix(',') {
        Some(before) => (before, after),
        None => (before, after.strip_prefix(',').unwrap_or(after)),
    })
}

pub fn unreadable(error: impl std::fmt::Display) -> ApiError {
    ApiError::new(502, Reason::Unreadable, format!("cannot read the API server's answer: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(text: &str) -> Value {
        Object::parse(text, &Kind::new("v1", "Pod")).unwrap().read().unwrap()
    }

    #[test]
    fn only_the_managed_fields_are_cut_out_wherever_they_stand() {
        let decoy = json!({"managedFields": [], "text": r#""managedFields":[],"#});
        for metadata in
            [json!({}), json!({"generation": 1}), json!({"name": "a"}), json!({"generation": 1, "name": "a"})]
        {
            let wanted = json!({"apiVersion": "a/v2", "data": decoy, "kind": "B", "metadata": metadata, "spec": decoy});
            let mut sent = wanted.clone();
            sent["metadata"]["managedFields"] = json!([{"manager": "m"}]);
            for text in [format!("{sent}\n"), format!(" {sent:#}")] {
                assert_eq!(seen(&text), wanted);
                assert!(Object::parse(&text, &Kind::new("", "")).unwrap().has_manager("m"));
            }
        }
    }

    #[test]
    fn what_an_item_of_a_list_lacks_is_filled_in() {
        let bare = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {}});
        for text in ["{}", "{ }", r#"{"kind":"Pod"}"#, r#"{"metadata":{"managedFields":[]}}"#] {
            assert_eq!(seen(text), bare);
        }
        assert!(["", "[]", "null", "{"].iter().all(|text| Object::parse(text, &Kind::new("", "")).is_err()));
    }
}
