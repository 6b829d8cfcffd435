//! Pushes a module in the CNCF Wasm layout.

use bytes::Bytes;
use oci_client::manifest::OCI_IMAGE_MEDIA_TYPE;
use reqwest::{Method, Response, StatusCode, Url};
use serde_json::{Value, json};
use trimtab_core::{Digest, Module, text};
use wasmparser::{Parser, Payload};

use super::{
    Error, Progress, Repository,
    clients::{Clients, Purpose},
    pull::LAYER,
    transport::{self, Ask},
};

const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const BLOB: &str = "application/octet-stream";
const MAX_COMPLAINT: u64 = 64 << 10;

impl Repository<'_> {
    /// Pushes `module` as `module.wasm`, and returns the digest of its manifest. That has a fixed time in
    /// it, so pushing the same module again keeps its signatures.
    pub async fn push(mut self, module: &Module, progress: Progress) -> Result<Digest, Error> {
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
        let url = self.url(&format!("manifests/{}", self.image.reference.tag().unwrap_or("latest")))?;
        self.send(&Ask::Send(Method::PUT, OCI_IMAGE_MEDIA_TYPE, manifest.into(), None), url).await?;
        Ok(digest)
    }

    /// In one piece, since not every registry takes several.
    async fn upload(&mut self, blob: Bytes, progress: Option<Progress>) -> Result<(), Error> {
        let begun = self.send(&Ask::Send(Method::POST, BLOB, Bytes::new(), None), self.url("blobs/uploads/")?).await?;
        let mut url =
            transport::location(&begun).ok_or_else(|| Error::unavailable("it names no place to upload to"))?;
        url.query_pairs_mut().append_pair("digest", &Digest::of(&blob).to_string());
        self.send(&Ask::Send(Method::PUT, BLOB, blob, progress), url).await.map(drop)
    }

    /// A refusal is quoted, unlike in a pull: whoever pushes chose the address, and reads it as themselves.
    async fn send(&mut self, ask: &Ask<'_>, url: Url) -> Result<Response, Error> {
        let response = self.exchange(ask, url).await?;
        let status = response.status();
        if !status.is_client_error() || [StatusCode::UNAUTHORIZED, StatusCode::TOO_MANY_REQUESTS].contains(&status) {
            return self.successful(response);
        }
        let complaint = transport::read(response, MAX_COMPLAINT, None).await?.unwrap_or_default();
        let why = text::printable(format!("{status} {}", String::from_utf8_lossy(&complaint)).trim(), 500);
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
