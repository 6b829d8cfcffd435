//! The objects of a case, as an API server would hold them.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trimtab_core::{Key, Kind, Target, fingerprint};

use super::kinds::Kinds;
use crate::objects::text;

/// What the server sets, which is left out of whatever is compared.
const STAMPS: [&str; 4] = ["creationTimestamp", "generation", "resourceVersion", "uid"];

/// The same for every version of one object.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub group: String,
    pub kind: String,
    pub key: Key,
}

impl Id {
    pub fn kind_of(&self, object: &Value) -> Kind {
        Kind::new(text(object, "/apiVersion"), &self.kind)
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

pub struct Store {
    pub kinds: Kinds,
    pub objects: BTreeMap<Id, Value>,
    /// That of the object being reconciled.
    pub namespace: String,
    now: String,
    writes: u64,
}

impl Store {
    pub fn new(kinds: Kinds, namespace: &str, now: String) -> Self {
        Self { kinds, objects: BTreeMap::new(), namespace: namespace.into(), now, writes: 0 }
    }

    pub fn id(&self, Target { kind, namespace, name }: &Target) -> Id {
        let namespace = namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(&self.namespace);
        let key = Key::new(if self.kinds.is_namespaced(kind) { namespace } else { "" }, name);
        Id { group: kind.group().into(), kind: kind.kind.clone(), key }
    }

    /// Stores `object` as it is given. Returns what a cluster would object to.
    pub fn put(&mut self, id: &Id, mut object: Value) -> Vec<String> {
        let kind = id.kind_of(&object);
        let unknown = self.kinds.admit(&kind, &mut object);
        if kind.is("", "Secret") {
            fold_string_data(&mut object);
        }
        if kind.is("", "Namespace") {
            json_patch::merge(
                &mut object,
                &json!({"metadata": {"labels": {"kubernetes.io/metadata.name": &*id.key.name}}}),
            );
        }
        self.writes += 1;
        let uid = fingerprint(&[&id.to_string(), &self.writes.to_string()]);
        let mut stamped = json!({"metadata": {"uid": uid, "generation": 1, "creationTimestamp": self.now}});
        json_patch::merge(&mut stamped, &object);
        stamped["metadata"]["name"] = json!(&*id.key.name);
        if !id.key.namespace.is_empty() {
            stamped["metadata"]["namespace"] = json!(&*id.key.namespace);
        }
        stamped["metadata"]["resourceVersion"] = json!(self.writes.to_string());
        if let Some(old) = self.objects.get(id) {
            if content(old) == content(&stamped) {
                return unknown;
            }
            let generation = old["metadata"]["generation"]
                .as_i64()
                .unwrap_or(1)
                .saturating_add((old["spec"] != stamped["spec"]).into());
            let kept = json!({"uid": old["metadata"]["uid"], "creationTimestamp": old["metadata"]["creationTimestamp"], "generation": generation});
            json_patch::merge(&mut stamped["metadata"], &kept);
        }
        self.objects.insert(id.clone(), stamped);
        unknown
    }

    pub fn contents(&self) -> BTreeMap<Id, Value> {
        self.objects.iter().map(|(id, object)| (id.clone(), content(object))).collect()
    }
}

fn content(object: &Value) -> Value {
    let mut object = object.clone();
    object["metadata"].as_object_mut().into_iter().for_each(|it| it.retain(|name, _| !STAMPS.contains(&name.as_str())));
    object
}

pub fn fold_string_data(secret: &mut Value) {
    let Some(Value::Object(plain)) = secret.as_object_mut().and_then(|it| it.remove("stringData")) else { return };
    let encoded =
        plain.into_iter().map(|(key, value)| (key, BASE64_STANDARD.encode(value.as_str().unwrap_or_default())));
    json_patch::merge(secret, &json!({"data": Value::from_iter(encoded)}));
}
