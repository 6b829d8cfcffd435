//! Finds a manifest's cosign signatures, both under the `.sig` tag and among its referrers.
//!
//! Whoever may push can add any number, so their count and size are bounded, and malformed ones are skipped. Nothing is
//! verified until [`Signatures::include_one_by`] is asked about a key.

use oci_client::manifest::{ImageIndexEntry, OciDescriptor, OciImageIndex, OciImageManifest};
use trimtab_core::Digest;

use super::{Error, Repository, Result};
use crate::signature::{PublicKey, Signature};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIMPLE_SIGNING: &str = "dev.cosignproject.cosign/signature";
/// How many of each form are examined. Whoever may push can add any number.
const MAX_SIGNATURES: usize = 100;
const MAX_PAGES: usize = 10;
/// A registry that fails this many lookups is down.
const MAX_FAILURES: usize = 3;
const MAX_SIGNATURE_SIZE: i64 = 256 << 10;
/// Bounds all the kept signatures together, since each is hashed once for every key.
const MAX_TOTAL_SIZE: usize = 2 << 20;

/// The signatures that claim to vouch for a manifest.
#[derive(Debug, Default)]
pub struct Signatures {
    found: Vec<Signature>,
    size: usize,
    /// The lookups that failed, and may have missed a signature.
    failures: Vec<Error>,
}

impl Signatures {
    /// Whether `key` made one of them.
    pub fn include_one_by(&self, key: &PublicKey) -> bool {
        self.found.iter().any(|signature| key.signed(signature))
    }

    /// Fails if some could not be fetched, in which case a missing one proves nothing.
    pub fn check_complete(self) -> Result<()> {
        self.failures.into_iter().next().map_or(Ok(()), Err)
    }

    /// One lookup that fails must not hide the signatures that the others find.
    fn tolerate<T: Default>(&mut self, lookup: Result<T>) -> Result<T> {
        lookup.or_else(|error| {
            if matches!(error, Error::Throttled(_)) || self.failures.len() == MAX_FAILURES {
                return Err(error);
            }
            self.failures.push(error);
            Ok(T::default())
        })
    }

    fn add(&mut self, signature: Option<Signature>) {
        if let Some(signature) = signature.filter(|signature| self.size + signature.size() <= MAX_TOTAL_SIZE) {
            self.size += signature.size();
            self.found.push(signature);
        }
    }
}

impl Repository<'_> {
    /// Fetches the signatures of `manifest`. The caller must check who made them.
    pub async fn signatures(&mut self, manifest: Digest) -> Result<Signatures> {
        let (tag, mut found) = (format!("manifests/sha256-{}", manifest.hex()), Signatures::default());
        let lookup = self.simple_signatures(&format!("{tag}.sig"), manifest, &mut found).await;
        found.tolerate(lookup)?;

        // A registry without the referrers API has many ways of saying so. Clients then keep the index in a tag.
        let by_api = match self.referrers(format!("referrers/{manifest}")).await {
            Err(error @ (Error::Throttled(_) | Error::Unavailable { is_refusal: false, .. })) => Err(error),
            referrers => Ok(referrers.unwrap_or_default()),
        };
        let by_api = found.tolerate(by_api)?;
        let by_tag = found.tolerate(self.referrers(tag).await)?;
        for mut entries in [by_api, by_tag] {
            // Entries are read from the end, so those that declare a bundle come first, the latest ahead.
            entries.sort_by_key(|entry| entry.artifact_type.as_ref().is_some_and(|it| it.starts_with(BUNDLE)));
            for digest in entries.iter().rev().take(MAX_SIGNATURES).filter_map(|entry| entry.digest.parse().ok()) {
                let bundle = found.tolerate(self.bundle(digest).await)?;
                found.add(bundle.and_then(|bundle| Signature::from_bundle(&bundle, manifest)));
            }
        }
        Ok(found)
    }

    async fn simple_signatures(&mut self, path: &str, manifest: Digest, found: &mut Signatures) -> Result<()> {
        let list = self.document(path).await?.and_then(|bytes| serde_json::from_slice::<OciImageManifest>(&bytes).ok());
        for layer in list.iter().flat_map(|list| &list.layers).rev().take(MAX_SIGNATURES) {
            if let Some(encoded) = layer.annotations.as_ref().and_then(|all| all.get(SIMPLE_SIGNING))
                && let Some(payload) = self.small_blob(layer).await?
            {
                found.add(Signature::from_simple_signing(payload, encoded, manifest));
            }
        }
        Ok(())
    }

    /// The entries of the index at `path`, and of its further pages.
    async fn referrers(&mut self, mut path: String) -> Result<Vec<ImageIndexEntry>> {
        let mut entries = Vec::new();
        for _ in 0..MAX_PAGES {
            let Some((page, next)) = self.page(&path).await? else { break };
            entries.extend(serde_json::from_slice::<OciImageIndex>(&page).into_iter().flat_map(|it| it.manifests));
            let Some(next) = next else { break };
            path = next.into();
        }
        Ok(entries)
    }

    async fn bundle(&mut self, referrer: Digest) -> Result<Option<Vec<u8>>> {
        let referrer = skip_invalid(self.manifest(referrer).await)?;
        match referrer.iter().flat_map(|it| &it.layers).find(|it| it.media_type.starts_with(BUNDLE)) {
            Some(layer) => self.small_blob(layer).await,
            None => Ok(None),
        }
    }

    async fn small_blob(&mut self, layer: &OciDescriptor) -> Result<Option<Vec<u8>>> {
        if layer.size > MAX_SIGNATURE_SIZE {
            return Ok(None);
        }
        skip_invalid(self.blob(layer, None).await)
    }
}

/// One entry that is missing or malformed must not hide the good ones beside it.
fn skip_invalid<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::NotFound(_) | Error::Layout(_) | Error::Corrupt(_)) => Ok(None),
        result => result.map(Some),
    }
}
