//! The identity of an object within its kind.

use std::{fmt, sync::Arc};

use crate::Digest;

/// An object's namespace, empty at cluster scope, and its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    /// Empty for a cluster-scoped object.
    pub namespace: Arc<str>,
    /// The object's name.
    pub name: Arc<str>,
}

impl Key {
    /// The key of `name` in `namespace`.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// Its place in an order of objects that is spread evenly, and is the same on every replica.
    pub fn rank(&self) -> u32 {
        u32::from_str_radix(&Digest::of(self.to_string().as_bytes()).hex()[..8], 16).unwrap_or_default()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}
