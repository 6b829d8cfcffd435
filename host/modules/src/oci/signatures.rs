//! Finds a manifest's cosign signatures, in both of the places where cosign keeps them.

use oci_client::manifest::{OciDescriptor, OciImageIndex, OciImageManifest};
use trimtab_core::Digest;

use super::{Error, Repository};
use crate::signature::{PublicKey, Signature};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIMPLE_SIGNING: &str = "dev.cosignproject.cosign/signature";
/// How many of each form are looked at. Whoever may push can add any number.
const MAX_SIGNATURES: usize = 100;
const MAX_SIGNATURE_SIZE: i64 = 256 << 10;
/// Of all that are kept together, since each is hashed once for every key.
const MAX_TOTAL_SIZE: usize = 2 << 20;

/// The signatures that claim to vouch for a manifest.
#[derive(Debug, Default)]
pub struct Signatures {
    found: Vec<Signature>,
    size: usize,
    /// Why there may be more.
    outage: Option<Error>,
}

impl Signatures {
    /// Whether `key` made one of them.
    pub fn include_one_by(&self, key: &PublicKey) -> bool {
        self.found.iter().any(|signature| key.made(signature))
    }

    /// Fails if some could not be fetched, in which case a missing one proves nothing.
    pub fn check_complete(self) -> Result<(), Error> {
        self.outage.map_or(Ok(()), Err)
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
        let tag = format!("manifests/sha256-{}", manifest.hex());
        let mut found = Signatures::default();

        let older = self.document(&format!("{tag}.sig")).await?;
        let older = older.and_then(|bytes| serde_json::from_slice::<OciImageManifest>(&bytes).ok());
        let layers = older.map(|older| older.layers).unwrap_or_default();
        for layer in layers.iter().rev().take(MAX_SIGNATURES) {
            if let Some(encoded) = layer.annotations.as_ref().and_then(|all| all.get(SIMPLE_SIGNING))
                && let Some(payload) = self.small_blob(layer).await?
            {
                found.add(Signature::from_simple_signing(payload, encoded, manifest));
            }
        }

        // A registry without the referrers API has many ways of saying so. Its clients keep a tag.
        let referrers = match self.document(&format!("referrers/{manifest}")).await {
            Err(error @ Error::Throttled(_)) => return Err(error),
            Err(error @ Error::Unavailable { is_refusal: false, .. }) => {
                found.outage = Some(error);
                None
            }
            referrers => referrers.unwrap_or_default(),
        };
        for index in referrers.into_iter().chain(self.document(&tag).await?) {
            let entries =
                serde_json::from_slice::<OciImageIndex>(&index).map(|index| index.manifests).unwrap_or_default();
            for entry in entries.iter().rev().take(MAX_SIGNATURES) {
                let Ok(digest) = entry.digest.parse() else { continue };
                let referrer = skip_junk(self.manifest::<OciImageManifest>(digest).await)?;
                let layer = referrer.iter().flat_map(|it| &it.layers).find(|it| it.media_type.starts_with(BUNDLE));
                if let Some(layer) = layer
                    && let Some(bundle) = self.small_blob(layer).await?
                {
                    found.add(Signature::from_bundle(&bundle, manifest));
                }
            }
        }
        Ok(found)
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
