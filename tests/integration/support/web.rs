//! An HTTP server on loopback, for guests to call.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use http_body_util::{BodyExt, Full};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::{RootCertStore, ServerConfig, pki_types::PrivateKeyDer, server::WebPkiClientVerifier};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    runtime::Runtime,
};

pub type Identity = rcgen::CertifiedKey<rcgen::KeyPair>;

pub fn identity(name: &str) -> Identity {
    rcgen::generate_simple_self_signed([name.to_owned()]).unwrap()
}

pub enum Speaks {
    Http1,
    Http2,
    /// HTTP/2 over TLS, unless the client can only speak HTTP/1.1.
    Tls(Arc<ServerConfig>),
}

impl Speaks {
    #[allow(deprecated)]
    pub fn tls(own: &Identity, client: &Identity) -> Self {
        let (provider, mut roots) = (Arc::new(rustls::crypto::ring::default_provider()), RootCertStore::empty());
        roots.add(client.cert.der().clone()).unwrap();
        Self::tls_to(own, WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build().unwrap())
    }

    pub fn tls_to_anyone(own: &Identity) -> Self {
        Self::tls_to(own, WebPkiClientVerifier::no_client_auth())
    }

    #[allow(deprecated)]
    fn tls_to(own: &Identity, clients: Arc<dyn rustls::server::danger::ClientCertVerifier>) -> Self {
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
        let mut config =
            builder.with_client_cert_verifier(clients).with_single_cert(vec![own.cert.der().clone()], key).unwrap();
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Self::Tls(config.into())
    }
}

/// It echoes a request, but for the paths in [`answer`].
pub struct Web {
    pub port: u16,
    paths: Arc<Mutex<Vec<String>>>,
    _runtime: Runtime,
}

impl Web {
    pub fn start(speaks: Speaks) -> Self {
        let (runtime, paths) = (Runtime::new().unwrap(), Arc::<Mutex<Vec<String>>>::default());
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, seen) = (listener.local_addr().unwrap().port(), paths.clone());
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                match &speaks {
                    Speaks::Tls(config) => match tokio_rustls::TlsAcceptor::from(config.clone()).accept(stream).await {
                        Ok(stream) => {
                            let is_http2 = stream.get_ref().1.alpn_protocol() != Some(b"http/1.1");
                            tokio::spawn(serve(stream, is_http2, seen.clone()))
                        }
                        Err(_) => continue,
                    },
                    plain => tokio::spawn(serve(stream, matches!(plain, Speaks::Http2), seen.clone())),
                };
            }
        });
        Self { port, paths, _runtime: runtime }
    }

    /// Those that have been asked for.
    pub fn paths(&self) -> Vec<String> {
        self.paths.lock().unwrap().clone()
    }
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    is_http2: bool,
    seen: Arc<Mutex<Vec<String>>>,
) {
    let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
        seen.lock().unwrap().push(request.uri().path().to_owned());
        async move {
            let (response, body, trailers) = answer(request).await;
            Ok::<_, Infallible>(
                response
                    .body(Full::new(Bytes::from(body)).with_trailers(std::future::ready(trailers.map(Ok))))
                    .unwrap(),
            )
        }
    });
    let _ = match is_http2 {
        true => http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await,
        false => http1::Builder::new().serve_connection(TokioIo::new(stream), service).await,
    };
}

async fn answer(request: http::Request<Incoming>) -> (http::response::Builder, Vec<u8>, Option<http::HeaderMap>) {
    let (response, (head, body)) = (http::Response::builder(), request.into_parts());
    let trailer =
        |name: &'static str| Some(http::HeaderMap::from_iter([(http::HeaderName::from_static(name), 0.into())]));
    match head.uri.path() {
        "/redirect" => (response.status(302).header("location", "/elsewhere"), Vec::new(), None),
        "/huge" => (response, vec![b'x'; 9 << 20], None),
        "/deny" => {
            let mut review: Value = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap();
            review["response"] = json!({"uid": review["request"]["uid"], "allowed": false});
            (response.header("content-type", "application/json"), review.to_string().into(), None)
        }
        "/silent" => std::future::pending().await,
        "/grpc.health.v1.Health/Check" => {
            const NOT_SERVING: [u8; 7] = [0, 0, 0, 0, 2, 8, 2];
            (response, NOT_SERVING.into(), trailer("grpc-status"))
        }
        path => {
            let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
            let note = head.headers.get("x-note").map_or("", |note| note.to_str().unwrap());
            (response, format!("{:?} {} {path} {note} {body}", head.version, head.method).into(), trailer("x-last"))
        }
    }
}
