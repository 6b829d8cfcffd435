//! Image references. Parsing admits only a small set of ASCII characters, since the parts of a reference go into URLs.

use std::{fmt, str::FromStr};

use oci_client::Reference;
use trimtab_core::{Digest, text};

use super::Error;

/// A reference to a module, by tag or by digest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub(super) reference: Reference,
    digest: Option<Digest>,
}

impl Image {
    /// The registry's host and port, as in the reference.
    pub fn registry(&self) -> &str {
        self.reference.registry()
    }

    /// The manifest that it names, unless it names only a tag.
    pub fn digest(&self) -> Option<Digest> {
        self.digest
    }

    /// A reference to `manifest` in the same repository.
    #[must_use]
    pub fn pinned_to(&self, manifest: Digest) -> Self {
        Self { reference: self.reference.clone_with_digest(manifest.to_string()), digest: Some(manifest) }
    }

    /// The path of the manifest that the tag names, relative to the repository.
    pub(super) fn tag_path(&self) -> String {
        format!("manifests/{}", self.reference.tag().unwrap_or("latest"))
    }

    pub(super) fn name(&self) -> String {
        format!("{}/{}", self.registry(), self.reference.repository())
    }
}

impl FromStr for Image {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let malformed = || Error::Reference(format!("{:?}", text::printable(text, 300)));
        let bare = text.strip_prefix("oci://").unwrap_or(text);
        // The parser takes any Unicode word for a tag, and would take a URL's syntax with it.
        if bare.len() > 1024 || !bare.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c)) {
            return Err(malformed());
        }
        let reference: Reference = bare.parse().map_err(|_| malformed())?;
        let digest = reference.digest().map(str::parse).transpose().map_err(|_| malformed())?;
        Ok(Self { reference, digest })
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reference.whole())
    }
}
