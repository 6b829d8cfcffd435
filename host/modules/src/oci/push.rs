//! Pushes a module in the CNCF Wasm layout.
//!
//! The same module always gives the same manifest. The blobs go first, so the tag never names an incomplete image.

use bytes::Bytes;
use oci_client::manifest::OCI_IMAGE_MEDIA_TYPE;
use reqwest::{Method, Response, StatusCode, Url};
use serde_json::{Value, json};
use trimtab_core::{Digest, Module, text};
use wasmparser::{Parser, Payload};

use super::{
    Error, Progress, Repository, Result,
    clients::{Clients, Purpose},
    pull::LAYER,
    transport::{Request, location, read},
};

const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const BLOB: &str = "application/octet-stream";
const MAX_ERROR_BODY: u64 = 64 << 10;

impl Repository<'_> {
    /// Pushes `module` as `module.wasm`, and returns the digest of its manifest. The creation time is fixed, so
    /// pushing the same module again keeps its signatures.
    pub async fn push(mut self, module: &Module, progress: Progress) -> Result<Digest> {
        let (exports, imports) = interfaces(module.bytes()).map_err(|error| Error::Layout(error.to_string()))?;
        let config = json!({
            "created": "1970-01-01T00:00:00Z",
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [module.digest().to_string()],
            "component": {"exports": exports, "imports": imports, "target": "trimtab:reconciler/reconciler@0.1.0"},
        });
        let config = config.to_string();
        let mut layer = descriptor(LAYER, module.bytes());
        layer["annotations"] = json!({"org.opencontainers.image.title": "module.wasm"});
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": OCI_IMAGE_MEDIA_TYPE,
            "config": descriptor(CONFIG, config.as_bytes()),
            "layers": [layer],
        });
        let manifest = manifest.to_string();
        let digest = Digest::of(manifest.as_bytes());

        self.clients = Clients::new(self.policy, Purpose::Push).map_err(Error::unavailable)?;
        self.upload(Bytes::copy_from_slice(module.bytes()), Some(progress)).await?;
        self.upload(config.into(), None).await?;
        let url = self.url(&self.image.tag_path())?;
        self.send(&Request::Send(Method::PUT, OCI_IMAGE_MEDIA_TYPE, manifest.into(), None), url).await?;
        Ok(digest)
    }

    /// Uploads in one request, since not every registry takes chunked uploads.
    async fn upload(&mut self, blob: Bytes, progress: Option<Progress>) -> Result<()> {
        let start = Request::Send(Method::POST, BLOB, Bytes::new(), None);
        let session = self.send(&start, self.url("blobs/uploads/")?).await?;
        let mut url = location(&session).ok_or_else(|| Error::unavailable("it names no place to upload to"))?;
        url.query_pairs_mut().append_pair("digest", &Digest::of(&blob).to_string());
        self.send(&Request::Send(Method::PUT, BLOB, blob, progress), url).await.map(drop)
    }

    /// A refusal is quoted, unlike in a pull: whoever pushes chose the address, and reads it as themselves.
    async fn send(&mut self, request: &Request<'_>, url: Url) -> Result<Response> {
        let response = self.exchange(request, url).await?;
        let status = response.status();
        if !status.is_client_error() || [StatusCode::UNAUTHORIZED, StatusCode::TOO_MANY_REQUESTS].contains(&status) {
            return self.successful(response);
        }
        let body = read(response, MAX_ERROR_BODY, None).await?.unwrap_or_default();
        let why = text::printable(format!("{status} {}", String::from_utf8_lossy(&body)).trim(), 500);
        Err(match status {
            StatusCode::FORBIDDEN => Error::Denied(format!("{} ({why})", self.image.name())),
            _ => Error::Rejected(why),
        })
    }
}

fn descriptor(media_type: &str, content: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": Digest::of(content).to_string(), "size": content.len()})
}

/// The names that the outermost component exports and imports.
fn interfaces(component: &[u8]) -> wasmparser::Result<(Vec<&str>, Vec<&str>)> {
    let (mut exports, mut imports, mut depth) = (Vec::new(), Vec::new(), 0);
    for payload in Parser::new(0).parse_all(component) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentExportSection(section) if depth == 1 => {
                section.into_iter().try_for_each(|export| export.map(|export| exports.push(export.name.name)))?;
            }
            Payload::ComponentImportSection(section) if depth == 1 => {
                section.into_iter().try_for_each(|import| import.map(|import| imports.push(import.name.name)))?;
            }
            _ => {}
        }
    }
    Ok((exports, imports))
}
