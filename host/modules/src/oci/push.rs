//! Pushes a module in the CNCF Wasm layout.

use bytes::Bytes;
use futures::StreamExt;
use oci_client::{
    Client, RegistryOperation,
    client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol},
    errors::OciDistributionError,
    manifest::OCI_IMAGE_MEDIA_TYPE,
    secrets::RegistryAuth,
};
use reqwest::header::HeaderValue;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};
use trimtab_core::{Digest, Module, text};
use wasmparser::{Parser, Payload};

use super::{Error, Progress, Repository, pull::LAYER};

const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const CHUNK: usize = 64 << 10;

impl Repository<'_> {
    /// Pushes `module` as `module.wasm`, and returns the digest of its manifest. That has a fixed time in
    /// it, so pushing the same module again keeps its signatures.
    pub async fn push(&self, module: &Module, progress: Progress) -> Result<Digest, Error> {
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
        self.upload(module, config, manifest, progress).await.map_err(|error| match error {
            OciDistributionError::UnauthorizedError { .. } | OciDistributionError::ServerError { code: 401, .. } => {
                Error::Denied(self.image.name())
            }
            OciDistributionError::AuthenticationFailure(why)
            | OciDistributionError::ServerError { code: 403, message: why, .. } => {
                Error::Denied(format!("{} ({})", self.image.name(), text::printable(why.trim(), 300)))
            }
            OciDistributionError::ServerError { code: 400..=499, message, .. } => {
                Error::Rejected(text::printable(message.trim(), 500))
            }
            other => Error::unavailable(text::message(&text::chain(&other))),
        })?;
        Ok(digest)
    }

    async fn upload(
        &self,
        module: &Module,
        config: String,
        manifest: String,
        progress: Progress,
    ) -> Result<(), OciDistributionError> {
        let authorities = CertificateDer::pem_slice_iter(&self.policy.authorities).flatten();
        let client = Client::try_from(ClientConfig {
            protocol: if self.policy.is_insecure(&self.image) { ClientProtocol::Http } else { ClientProtocol::Https },
            extra_root_certificates: authorities
                .map(|der| Certificate { encoding: CertificateEncoding::Der, data: der.to_vec() })
                .collect(),
            connect_timeout: Some(std::time::Duration::from_secs(30)),
            // Not every registry takes a blob in pieces.
            use_monolithic_push: true,
            ..ClientConfig::default()
        })?;
        let reference = &self.image.reference;
        let auth = self
            .credentials
            .clone()
            .map_or(RegistryAuth::Anonymous, |it| RegistryAuth::Basic(it.username, it.password));
        client.auth(reference, &auth, RegistryOperation::Push).await?;

        let bytes = Bytes::copy_from_slice(module.bytes());
        let total = bytes.len();
        let chunks = futures::stream::iter((0..total).step_by(CHUNK)).map(move |start| {
            let end = total.min(start + CHUNK);
            progress(end as u64, total as u64);
            Ok(bytes.slice(start..end))
        });
        client.push_blob_stream(reference, chunks, &module.digest().to_string(), Some(total as u64)).await?;
        client.push_blob(reference, config.clone(), &Digest::of(config.as_bytes()).to_string()).await?;
        client.push_manifest_raw(reference, manifest, HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE)).await.map(drop)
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
