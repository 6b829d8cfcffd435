//! Finds a manifest's cosign signatures, both under the `.sig` tag and among its referrers.
//!
//! Whoever may push can add any number, so their count and size are bounded, and malformed ones are skipped.

use std::collections::HashSet;

use oci_client::manifest::{ImageIndexEntry, OciDescriptor, OciImageIndex, OciImageManifest};
use trimtab_core::{Digest, background};

use super::{Error, Repository, Result};
use crate::signature::{PublicKey, Signature};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// What cosign's mode `oci-1-1` stores: the older payload, as a referrer.
const OLDER_REFERRER: &str = "application/vnd.dev.cosign.artifact.sig.v1+json";
const SIMPLE_SIGNING: &str = "dev.cosignproject.cosign/signature";
/// How many of each form are examined. Whoever may push can add any number.
const MAX_SIGNATURES: usize = 100;
const LAYERS_OF_REFERRER: usize = 4;
const MAX_REMEMBERED: usize = 1000;
const MAX_PAGES: usize = 10;
/// A registry that fails this many lookups is down.
const MAX_FAILURES: usize = 3;
const MAX_SIGNATURE_SIZE: i64 = 256 << 10;
/// Bounds all the kept signatures together, since each is hashed once for every key.
const MAX_TOTAL_SIZE: usize = 2 << 20;

/// Who has been found to have signed one manifest. It is kept from one search to the next for the same keys, so that no
/// signature is fetched twice: Docker Hub counts each as a pull.
#[derive(Clone, Debug, Default)]
pub struct Signatures {
    signers: HashSet<String>,
    /// The manifests and indexes that have been read whole.
    seen: HashSet<Digest>,
}

impl Signatures {
    /// Whether `key` made one of them.
    pub fn include_one_by(&self, key: &PublicKey) -> bool {
        self.signers.contains(&key.id())
    }
}

/// One search.
#[derive(Default)]
struct Search {
    found: Vec<Signature>,
    size: usize,
    read: Vec<Digest>,
    /// The lookups that failed, and may have missed a signature.
    failures: Vec<Error>,
}

impl Search {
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
    /// Adds to `known` those of `keys` that have signed `manifest`. Returns why some signature could not be fetched, in
    /// which case a missing one proves nothing.
    pub async fn find_signers(
        &mut self,
        manifest: Digest,
        keys: &[PublicKey],
        known: &mut Signatures,
    ) -> Result<Option<Error>> {
        let Search { found, read, failures, .. } = self.search(manifest, &known.seen).await?;
        let keys = keys.to_vec();
        let check =
            move || Vec::from_iter(keys.iter().filter(|key| found.iter().any(|it| key.signed(it))).map(PublicKey::id));
        known.signers.extend(background::run(check).await.map_err(|error| Error::unavailable(error.to_string()))?);
        if known.seen.len() > MAX_REMEMBERED {
            known.seen.clear();
        }
        known.seen.extend(read.into_iter().filter(|_| failures.is_empty()));
        Ok(failures.into_iter().next())
    }

    async fn search(&mut self, manifest: Digest, seen: &HashSet<Digest>) -> Result<Search> {
        let (tag, mut search) = (format!("manifests/sha256-{}", manifest.hex()), Search::default());
        let older = self.unseen(&format!("{tag}.sig"), seen, &mut search).await;
        if let Some(path) = search.tolerate(older)? {
            let lookup = async {
                let list = self.document(&path).await?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
                self.signatures_in(list, MAX_SIGNATURES, manifest, &mut search).await
            };
            let lookup = lookup.await;
            search.tolerate(lookup)?;
        }

        // A registry without the referrers API has many ways of saying so. Clients then keep the index in a tag.
        let by_api = match self.referrers(format!("referrers/{manifest}")).await {
            Err(error @ (Error::Throttled(_) | Error::Unavailable { is_refusal: false, .. })) => Err(error),
            referrers => Ok(referrers.unwrap_or_default()),
        };
        let by_api = search.tolerate(by_api)?;
        let by_tag = match self.unseen(&tag, seen, &mut search).await {
            Ok(Some(path)) => self.referrers(path).await,
            other => other.map(|_| Vec::new()),
        };
        for mut entries in [by_api, search.tolerate(by_tag)?] {
            // Entries are read from the end, so those that declare a signature come first, the latest ahead.
            entries.sort_by_key(|it| {
                it.artifact_type.as_ref().is_some_and(|it| it.starts_with(BUNDLE) || it == OLDER_REFERRER)
            });
            let digests = entries.iter().rev().take(MAX_SIGNATURES).filter_map(|entry| entry.digest.parse().ok());
            for digest in digests.filter(|digest| !seen.contains(digest)) {
                search.read.push(digest);
                let referrer = search.tolerate(skip_invalid(self.manifest(digest).await))?;
                let lookup = self.signatures_in(referrer, LAYERS_OF_REFERRER, manifest, &mut search).await;
                search.tolerate(lookup)?;
            }
        }
        Ok(search)
    }

    /// The path to read what the tag at `path` names, unless that is nothing or has been read. A HEAD counts as no pull.
    async fn unseen(&mut self, path: &str, seen: &HashSet<Digest>, search: &mut Search) -> Result<Option<String>> {
        let Some(digest) = self.head(path).await? else { return Ok(None) };
        search.read.extend(digest);
        Ok(digest.is_none_or(|digest| !seen.contains(&digest)).then(|| path.to_owned()))
    }

    /// `list` is a referrer, or what the tag `.sig` names. Only its `last` few layers are looked at.
    async fn signatures_in(
        &mut self,
        list: Option<OciImageManifest>,
        last: usize,
        manifest: Digest,
        search: &mut Search,
    ) -> Result<()> {
        for layer in list.iter().flat_map(|list| &list.layers).rev().take(last) {
            let encoded = layer.annotations.as_ref().and_then(|all| all.get(SIMPLE_SIGNING));
            if (encoded.is_some() || layer.media_type.starts_with(BUNDLE))
                && let Some(content) = self.small_blob(layer).await?
            {
                search.add(match encoded {
                    Some(encoded) => Signature::from_simple_signing(content, encoded, manifest),
                    None => Signature::from_bundle(&content, manifest),
                });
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
