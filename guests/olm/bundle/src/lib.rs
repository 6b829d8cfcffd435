//! Operator bundles of the type `registry+v1`, and the ConfigMaps that hold them.

mod bundle;
pub mod config_map;
pub mod yaml;

pub use bundle::{Bundle, Files, check_object};

/// The most that a bundle's files may come to, uncompressed.
pub const MAX_SIZE: usize = 32 << 20;
/// What `trimtab-olm` exits with when the bundle is at fault, so that its Job is not tried again.
pub const EXIT_BAD_BUNDLE: u8 = 65;

/// What is wrong with a bundle, and how to mend it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl Error {
    /// Says which file it is about.
    #[must_use]
    pub fn in_file(self, name: &str) -> Self {
        Self(format!("{name}: {self}"))
    }
}

/// Of anything here.
pub type Result<T> = std::result::Result<T, Error>;
