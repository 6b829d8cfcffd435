//! Image references. Parsing admits only a small set of ASCII characters, since the parts of a reference go into URLs.

use std::{fmt, str::FromStr};

use oci_client::Reference;
use trimtab_core::{Digest, text};

use super::Error;

pub(super) const DOCKER_HUB: &str = "docker.io";

/// `host` in lower case. Docker Hub goes by three names.
pub(super) fn one_name(host: &str) -> String {
    match host.to_ascii_lowercase() {
        host if host == "index.docker.io" || host == "registry-1.docker.io" => DOCKER_HUB.into(),
        host => host,
    }
}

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

    /// The keys under which `docker login` or `podman login` may have stored credentials for it.
    pub fn login_keys(&self) -> Vec<&str> {
        match self.registry() {
            DOCKER_HUB => vec!["https://index.docker.io/v1/", DOCKER_HUB, "index.docker.io", "registry-1.docker.io"],
            registry => vec![registry],
        }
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
        let (first, rest) = bare.split_once('/').unwrap_or_default();
        let settled = if one_name(first) == DOCKER_HUB { format!("{DOCKER_HUB}/{rest}") } else { bare.to_owned() };
        let reference: Reference = settled.parse().map_err(|_| malformed())?;
        let digest = reference.digest().map(str::parse).transpose().map_err(|_| malformed())?;
        Ok(Self { reference, digest })
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reference.whole())
    }
}
