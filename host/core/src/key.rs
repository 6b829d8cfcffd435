//! The identity of an object within its kind. Its parts are shared, so a key is cheap to clone.

use std::{fmt, sync::Arc};

use crate::Digest;

/// An object's namespace, empty at cluster scope, and its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Key {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

#[expect(missing_docs, reason = "the names say it")]
impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// A hash of the key, which spreads objects evenly and is the same on every replica.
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
