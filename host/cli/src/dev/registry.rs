//! A minimal OCI registry on loopback that serves the latest build to the throwaway cluster's host, since not every
//! module fits a ConfigMap. It supports only a pull by digest, without authentication.

use std::{convert::Infallible, net::SocketAddr};

use anyhow::Result;
use http_body_util::Full;
use hyper::{
    Request, Response, StatusCode,
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::task::AbortOnDropHandle;
use trimtab_core::{Digest, Module};

/// The manifest and the layer, each with its URL path.
type Documents = Vec<(String, Bytes)>;

pub struct Registry {
    pub address: SocketAddr,
    documents: watch::Sender<Documents>,
    _task: AbortOnDropHandle<()>,
}

impl Registry {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (documents, shown) = watch::channel(Documents::new());
        let address = listener.local_addr()?;
        let task = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let shown = shown.clone();
                let service = service_fn(move |request| {
                    std::future::ready(Ok::<_, Infallible>(answer(&shown.borrow(), &request)))
                });
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(Self { address, documents, _task: AbortOnDropHandle::new(task) })
    }

    /// Serves `module` in place of the previous build, and returns its reference by digest.
    pub fn publish(&self, module: &Module) -> String {
        let layer = json!({"mediaType": "application/wasm", "digest": module.digest().to_string(), "size": module.bytes().len()});
        let config = json!({"mediaType": "application/vnd.oci.empty.v1+json", "digest": Digest::of(b"{}").to_string(), "size": 2});
        let manifest = json!({"schemaVersion": 2, "config": config, "layers": [layer]}).to_string();
        let digest = Digest::of(manifest.as_bytes());
        self.documents.send_replace(vec![
            (format!("/v2/dev/manifests/{digest}"), manifest.into()),
            (format!("/v2/dev/blobs/{}", module.digest()), Bytes::copy_from_slice(module.bytes())),
        ]);
        format!("{}/dev@{digest}", self.address)
    }
}

fn answer(documents: &Documents, request: &Request<Incoming>) -> Response<Full<Bytes>> {
    let found = documents.iter().find(|(path, _)| path == request.uri().path());
    let mut response = Response::new(found.map(|(_, content)| content.clone()).unwrap_or_default().into());
    *response.status_mut() = if found.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
    response
}
