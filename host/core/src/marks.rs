//! The names of the label and the annotations on a child.

use std::collections::BTreeMap;

use crate::Key;

/// Lets the watch find the child.
pub const RECONCILER_LABEL: &str = "trimtab.dev/reconciler";
/// Binds the other marks to this one object.
pub const SEAL: &str = "trimtab.dev/seal";
/// Of the desired object that was last applied.
pub const HASH: &str = "trimtab.dev/hash";
/// The parent's namespace and name.
pub const PARENT: &str = "trimtab.dev/parent";
/// The parent's UID.
pub const PARENT_UID: &str = "trimtab.dev/parent-uid";
/// The option of `ensure`.
pub const RETAIN: &str = "trimtab.dev/retain";
/// The option of `ensure`.
pub const PRUNABLE: &str = "trimtab.dev/prunable";
/// All but the label.
pub const ANNOTATIONS: [&str; 6] = [SEAL, HASH, PARENT, PARENT_UID, RETAIN, PRUNABLE];
/// The annotations of a Secret that hold its values, or a hash that they can be guessed from.
pub const TELLING: [&str; 2] = ["kubectl.kubernetes.io/last-applied-configuration", HASH];

/// Those annotations, as they were found. They prove nothing until the seal is checked.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the constants are documented")]
pub struct Mark {
    pub parent: Key,
    pub parent_uid: String,
    pub seal: String,
    pub hash: Option<String>,
    pub policy: ChildPolicy,
}

/// The options of `ensure` that outlast the run.
#[expect(missing_docs, reason = "the WIT documents them")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChildPolicy {
    pub retain: bool,
    pub prunable: bool,
}

impl ChildPolicy {
    /// From a child's annotations.
    pub fn read(annotations: &BTreeMap<String, String>) -> Self {
        let is_set = |name| annotations.get(name).is_some_and(|value| value == "true");
        Self { retain: is_set(RETAIN), prunable: is_set(PRUNABLE) }
    }
}

impl Mark {
    /// `None` if they name no parent.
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
