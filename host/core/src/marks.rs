//! The label and the annotations with which the host marks a child.
//!
//! They are stored on live objects, so their names cannot change. Anyone who can edit an object can write them, so they
//! prove nothing until the seal is checked.
#![expect(missing_docs, reason = "the names say it")]

use std::collections::BTreeMap;

use crate::Key;

/// Lets the watch find the child.
pub const RECONCILER_LABEL: &str = "trimtab.dev/reconciler";
/// Binds the other marks to this one object.
pub const SEAL: &str = "trimtab.dev/seal";
/// The hash of the desired object that was last applied.
pub const HASH: &str = "trimtab.dev/hash";
/// The parent's namespace and name.
pub const PARENT: &str = "trimtab.dev/parent";
pub const PARENT_UID: &str = "trimtab.dev/parent-uid";
pub const RETAIN: &str = "trimtab.dev/retain";
pub const PRUNABLE: &str = "trimtab.dev/prunable";
/// Every mark that is an annotation.
pub const ANNOTATIONS: [&str; 6] = [SEAL, HASH, PARENT, PARENT_UID, RETAIN, PRUNABLE];
/// The annotations of a Secret that hold its values, or a hash that they can be guessed from.
pub const TELLING: [&str; 2] = ["kubectl.kubernetes.io/last-applied-configuration", HASH];

/// A child's marks as they were found, not yet verified.
#[derive(Clone, Debug)]
pub struct Mark {
    pub parent: Key,
    pub parent_uid: String,
    pub seal: String,
    pub hash: Option<String>,
    pub policy: ChildPolicy,
}

/// The options of `ensure` that outlast the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChildPolicy {
    pub retain: bool,
    pub prunable: bool,
}

impl ChildPolicy {
    pub fn read(annotations: &BTreeMap<String, String>) -> Self {
        let is_set = |name| annotations.get(name).is_some_and(|value| value == "true");
        Self { retain: is_set(RETAIN), prunable: is_set(PRUNABLE) }
    }
}

impl Mark {
    /// `None` if the annotations name no parent.
    pub fn read(annotations: &BTreeMap<String, String>) -> Option<Self> {
        let parent = annotations.get(PARENT)?;
        let (namespace, name) = parent.split_once('/').unwrap_or(("", parent));
        Some(Self {
            parent: Key::new(namespace, name),
            parent_uid: annotations.get(PARENT_UID).cloned().unwrap_or_default(),
            seal: annotations.get(SEAL).cloned().unwrap_or_default(),
            hash: annotations.get(HASH).cloned(),
            policy: ChildPolicy::read(annotations),
        })
    }
}
