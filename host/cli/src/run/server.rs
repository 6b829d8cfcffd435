//! Serves `/healthz`, `/readyz` and `/metrics`, and sealed modules and recordings to other replicas. With TLS, `/metrics` needs a bearer token that the API server
//! authorizes; the probes are always open. Connections are limited in number and duration, since any pod may be able to
//! reach this port.

use std::{collections::VecDeque, convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{self, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
};
use tokio_util::task::AbortOnDropHandle;
use trimtab_controller::{Monitor, Refusal, Reviewer};

use super::tls::Tls;

const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD: usize = 64 << 10;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Server {
    pub monitor: Arc<Monitor>,
    /// TLS and authorization come together, as a token must never be asked for in the clear.
    pub guard: Option<(Tls, Reviewer)>,
}

/// `flag` is where `address` comes from.
pub async fn bind(address: &str, flag: &str) -> Result<TcpListener> {
    let bound = match address.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()) {
        // `::` takes IPv4 too, but a system may have no IPv6.
        Some(port) => match TcpListener::bind(("::", port)).await {
            Err(_) => TcpListener::bind(("0.0.0.0", port)).await,
            bound => bound,
        },
        None => TcpListener::bind(address).await,
    };
    bound.with_context(|| format!("cannot listen on {address}; give {flag} a free HOST:PORT"))
}

/// Waits out a lack of files or memory.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => tracing::warn!(%error, "cannot accept a connection"),
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

impl Server {
    /// Serves in the background, for as long as the process runs. Returns where.
    pub async fn listen(self, address: &str) -> Result<SocketAddr> {
        let listener = bind(address, "--listen").await?;
        let address = listener.local_addr()?;
        tracing::info!(%address, "listening");
        tokio::spawn(Arc::new(self).accept(listener));
        Ok(address)
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut open = VecDeque::<AbortOnDropHandle<_>>::new();
        loop {
            let stream = accept(&listener).await;
            let serving = tokio::time::timeout(CONNECTION_TIMEOUT, self.clone().serve_tcp(stream));
            open.retain(|connection| !connection.is_finished());
            // The oldest makes room, so that idle connections cannot shut the probes out.
            if open.len() == MAX_CONNECTIONS {
                open.pop_front();
            }
            open.push_back(AbortOnDropHandle::new(tokio::spawn(serving)));
        }
    }

    async fn serve_tcp(self: Arc<Self>, stream: TcpStream) -> Result<()> {
        match &self.guard {
            Some((tls, _)) => self.serve(tls.acceptor().accept(stream).await?).await,
            None => self.serve(stream).await,
        }
    }

    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> Result<()> {
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.respond(request).await) });
        // One request each, so that new TLS settings hold for every caller.
        let mut connection = http1::Builder::new();
        Ok(connection.keep_alive(false).max_buf_size(MAX_HEAD).serve_connection(TokioIo::new(stream), service).await?)
    }

    async fn respond(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let answer = match request.uri().path() {
            _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
                Err((StatusCode::METHOD_NOT_ALLOWED, "use GET".into()))
            }
            "/healthz" => Ok("ok\n".into()),
            "/readyz" => match self.monitor.readiness() {
                Ok(()) => Ok("ok\n".into()),
                Err(why) => Err((StatusCode::SERVICE_UNAVAILABLE, why.into())),
            },
            "/metrics" => self.metrics(request.headers()).await,
            path if let Some(sealed) = self.monitor.answer_peer(path).await => return Response::new(sealed.into()),
            _ => Err((StatusCode::NOT_FOUND, "there are /healthz, /readyz and /metrics".into())),
        };
        let (status, body) = answer.map_or_else(|(status, why)| (status, why + "\n"), |body| (StatusCode::OK, body));
        let mut response = Response::new(body.into());
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
        match status {
            StatusCode::UNAUTHORIZED => headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            StatusCode::METHOD_NOT_ALLOWED => headers.insert(header::ALLOW, HeaderValue::from_static("GET, HEAD")),
            _ => None,
        };
        response
    }

    async fn metrics(&self, headers: &HeaderMap) -> Result<String, (StatusCode, String)> {
        if let Some((_, reviewer)) = &self.guard {
            let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
            let allowed = match credentials {
                Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
                    reviewer.allow(token.trim(), "/metrics").await
                }
                _ => Err(Refusal::Unknown),
            };
            allowed.map_err(|refusal| (status_of(&refusal), refusal.to_string()))?;
        }
        self.monitor.metrics().map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    }
}

fn status_of(refusal: &Refusal) -> StatusCode {
    match refusal {
        Refusal::Unknown => StatusCode::UNAUTHORIZED,
        Refusal::Forbidden => StatusCode::FORBIDDEN,
        Refusal::Unchecked(error) => {
            tracing::warn!(%error, "cannot check who asks for metrics");
            StatusCode::SERVICE_UNAVAILABLE
        }
    }
}
