//! Fetches manifests and blobs.
//!
//! Whatever is fetched by digest is checked against it, so the registry is trusted only to say what a tag names. Every
//! read has a size limit.

use oci_client::manifest::{OciDescriptor, OciImageManifest};
use reqwest::{Method, Url};
use trimtab_core::{Digest, limits::Bytes};

use super::{Error, Progress, Repository, Result, transport::read};
use crate::UnpackError;

pub(super) const LAYER: &str = "application/wasm";
const OLDER_LAYER: &str = "application/vnd.wasm.content.layer.v1+wasm";
const MANIFESTS: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json";
/// What the distribution specification has registries accept.
const MAX_MANIFEST: u64 = 4 << 20;

/// The layer of an image that holds its module. Its size is within the limit.
pub struct Layer(OciDescriptor);

impl Layer {
    /// No more than this is downloaded.
    pub fn size(&self) -> usize {
        self.0.size.try_into().unwrap_or(0)
    }
}

impl Repository<'_> {
    /// The digest of the manifest that the image names now. It fetches no blob.
    pub async fn resolve(&mut self) -> Result<Digest> {
        if let Some(digest) = self.image.digest() {
            return Ok(digest);
        }
        let (path, name) = (self.image.tag_path(), self.image.to_string());
        // The header is only a claim, but whatever is then fetched by that digest has to match it.
        match self.head(&path).await?.ok_or_else(|| Error::NotFound(name.clone()))? {
            Some(digest) => Ok(digest),
            None => Ok(Digest::of(&self.document(&path).await?.ok_or(Error::NotFound(name))?)),
        }
    }

    /// Whether there is a manifest at `path`, and its digest if the registry says.
    pub(super) async fn head(&mut self, path: &str) -> Result<Option<Option<Digest>>> {
        let head = self.fetch(Method::HEAD, path, MANIFESTS).await?;
        Ok(head
            .map(|it| it.headers().get("Docker-Content-Digest").and_then(|digest| digest.to_str().ok()?.parse().ok())))
    }

    /// Finds the layer of `manifest` that holds its module.
    pub async fn layer(&mut self, manifest: Digest, max_size: Bytes) -> Result<Layer> {
        let OciImageManifest { layers, .. } = self.manifest(manifest).await?;
        let wasm: Vec<_> = layers.iter().filter(|layer| [LAYER, OLDER_LAYER].contains(&&*layer.media_type)).collect();
        let layer = match (wasm.as_slice(), layers.as_slice()) {
            ([layer], _) => *layer,
            // `oras push` calls a file a tar archive unless it is told otherwise.
            ([], [only]) => only,
            _ => {
                let why = format!("the image has {} layers, {} of them WebAssembly", layers.len(), wasm.len());
                return Err(Error::Layout(why));
            }
        };
        if usize::try_from(layer.size).is_ok_and(|size| size > max_size.0) {
            return Err(UnpackError::TooLarge(max_size).into());
        }
        Ok(Layer(layer.clone()))
    }

    /// The module, yet to be [unpacked](crate::unpack).
    pub async fn download(&mut self, layer: &Layer, progress: Option<&Progress>) -> Result<Vec<u8>> {
        self.blob(&layer.0, progress).await
    }

    pub(super) async fn manifest(&mut self, digest: Digest) -> Result<OciImageManifest> {
        let name = self.image.pinned_to(digest).to_string();
        let bytes = self.document(&format!("manifests/{digest}")).await?;
        let bytes = bytes.ok_or_else(|| Error::NotFound(name.clone()))?;
        if Digest::of(&bytes) != digest {
            return Err(Error::Corrupt(name));
        }
        serde_json::from_slice(&bytes)
            .map_err(|_| Error::Layout(format!("{name} is an index, or no image manifest at all")))
    }

    pub(super) async fn document(&mut self, path: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.page(path).await?.map(|(document, _)| document))
    }

    /// A document, and the URL of its next page.
    pub(super) async fn page(&mut self, path: &str) -> Result<Option<(Vec<u8>, Option<Url>)>> {
        let Some(response) = self.fetch(Method::GET, path, MANIFESTS).await? else { return Ok(None) };
        let next = self.next_page(&response);
        let too_long = || Error::Layout("the manifest is over the limit of 4Mi".into());
        Ok(Some((read(response, MAX_MANIFEST, None).await?.ok_or_else(too_long)?, next)))
    }

    /// The caller has checked the size. Any `urls` are ignored, as they could lead anywhere.
    pub(super) async fn blob(&mut self, blob: &OciDescriptor, progress: Option<&Progress>) -> Result<Vec<u8>> {
        let digest: Digest = blob.digest.parse().map_err(Error::Layout)?;
        let name = format!("the layer {digest} of {}", self.image.name());
        let response = self.fetch(Method::GET, &format!("blobs/{digest}"), "*/*").await?;
        let response = response.ok_or_else(|| Error::NotFound(name.clone()))?;
        let bytes = read(response, blob.size.try_into().unwrap_or(0), progress).await?;
        bytes.filter(|bytes| Digest::of(bytes) == digest).ok_or(Error::Corrupt(name))
    }
}
