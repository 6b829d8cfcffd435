//! Finds a manifest's cosign signatures, in both of the places where cosign keeps them.

use oci_client::manifest::{ImageIndexEntry, OciDescriptor, OciImageIndex, OciImageManifest};
use trimtab_core::Digest;

use super::{Error, Repository};
use crate::signature::{PublicKey, Signature};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIMPLE_SIGNING: &str = "dev.cosignproject.cosign/signature";
/// How many of each form are looked at. Whoever may push can add any number.
const MAX_SIGNATURES: usize = 100;
const MAX_PAGES: usize = 10;
/// A registry that fails this many lookups is down.
const MAX_FAILURES: usize = 3;
const MAX_SIGNATURE_SIZE: i64 = 256 << 10;
/// Of all that are kept together, since each is hashed once for every key.
const MAX_TOTAL_SIZE: usize = 2 << 20;

/// The signatures that claim to vouch for a manifest.
#[derive(Debug, Default)]
pub struct Signatures {
    found: Vec<Signature>,
    size: usize,
    /// Why there may be more.
    failures: Vec<Error>,
}

impl Signatures {
    /// Whether `key` made one of them.
    pub fn include_one_by(&self, key: &PublicKey) -> bool {
        self.found.iter().any(|signature| key.made(signature))
    }

    /// Fails if some could not be fetched, in which case a missing one proves nothing.
    pub fn check_complete(self) -> Result<(), Error> {
        self.failures.into_iter().next().map_or(Ok(()), Err)
    }

    /// One lookup that fails must not hide the signatures that the others find.
    fn carry_on<T: Default>(&mut self, looked: Result<T, Error>) -> Result<T, Error> {
        looked.or_else(|error| {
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
    /// Whose they are is for the caller to check.
    pub async fn signatures(&mut self, manifest: Digest) -> Result<Signatures, Error> {
        let (tag, mut found) = (format!("manifests/sha256-{}", manifest.hex()), Signatures::default());
        let looked = self.simple_signatures(&format!("{tag}.sig"), manifest, &mut found).await;
        found.carry_on(looked)?;

        // A registry without the referrers API has many ways of saying so. Its clients keep a tag.
        let by_api = match self.referrers(format!("referrers/{manifest}")).await {
            Err(error @ (Error::Throttled(_) | Error::Unavailable { is_refusal: false, .. })) => Err(error),
            referrers => Ok(referrers.unwrap_or_default()),
        };
        let by_api = found.carry_on(by_api)?;
        let by_tag = found.carry_on(self.referrers(tag).await)?;
        for mut entries in [by_api, by_tag] {
            // Last are those that say what they are, and among them the latest.
            entries.sort_by_key(|entry| entry.artifact_type.as_ref().is_some_and(|it| it.starts_with(BUNDLE)));
            for digest in entries.iter().rev().take(MAX_SIGNATURES).filter_map(|entry| entry.digest.parse().ok()) {
                let bundle = found.carry_on(self.bundle(digest).await)?;
                found.add(bundle.and_then(|bundle| Signature::from_bundle(&bundle, manifest)));
            }
        }
        Ok(found)
    }

    async fn simple_signatures(&mut self, path: &str, manifest: Digest, found: &mut Signatures) -> Result<(), Error> {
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
    async fn referrers(&mut self, mut path: String) -> Result<Vec<ImageIndexEntry>, Error> {
        let mut entries = Vec::new();
        for _ in 0..MAX_PAGES {
            let Some((page, next)) = self.page(&path).await? else { break };
            entries.extend(serde_json::from_slice::<OciImageIndex>(&page).into_iter().flat_map(|it| it.manifests));
            let Some(next) = next else { break };
            path = next.into();
        }
        Ok(entries)
    }

    async fn bundle(&mut self, referrer: Digest) -> Result<Option<Vec<u8>>, Error> {
        let referrer = skip_junk(self.manifest::<OciImageManifest>(referrer).await)?;
        match referrer.iter().flat_map(|it| &it.layers).find(|it| it.media_type.starts_with(BUNDLE)) {
            Some(layer) => self.small_blob(layer).await,
            None => Ok(None),
        }
    }

    async fn small_blob(&mut self, layer: &OciDescriptor) -> Result<Option<Vec<u8>>, Error> {
        if layer.size > MAX_SIGNATURE_SIZE {
            return Ok(None);
        }
        skip_junk(self.blob(layer, None).await)
    }
}

/// One entry that is missing or malformed must not hide the good ones beside it.
fn skip_junk<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotFound(_) | Error::Layout(_) | Error::Corrupt(_)) => Ok(None),
        result => result.map(Some),
    }
}
