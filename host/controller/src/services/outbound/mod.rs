//! One buffered HTTP exchange for a guest.
//!
//! Each has a connection of its own, made to an address that has been checked. Nothing is pooled,
//! no proxy is used, and a redirect is handed to the guest, whose next request is checked in turn.

mod message;
mod tls;

use std::{
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::Semaphore,
};
use tokio_util::task::AbortOnDropHandle;
use trimtab_core::{
    ApiError, HttpRequest, HttpResponse, Limits, Reason, egress::Grants, limits, memory::Account, options, text,
};
use trimtab_kube::Result;

pub use self::message::Destination;

const USUAL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADERS: u32 = 64 << 10;

type Outgoing = Request<Full<Bytes>>;

pub(crate) struct HttpSender<'a> {
    pub grants: &'a Grants,
    /// How to get a destination granted.
    pub remedy: &'a str,
    pub lookups: &'a Arc<Semaphore>,
    pub limits: Limits,
    pub memory: &'a Account,
}

impl HttpSender<'_> {
    pub async fn send(&self, request: HttpRequest, options: options::Http) -> Result<HttpResponse> {
        let (to, request) = message::read(request)?;
        let timeout = options.timeout_ms.map_or(USUAL_TIMEOUT, Duration::from_millis).min(self.limits.timeout);
        let sent = tokio::time::timeout(timeout, self.send_to(&to, request, &options)).await;
        let late = |_| Err(ApiError::new(0, Reason::Timeout, format!("no whole answer came within {timeout:?}")));
        sent.unwrap_or_else(late).map_err(|error| error.during(format_args!("calling {to}")))
    }

    async fn send_to(&self, to: &Destination, request: Outgoing, options: &options::Http) -> Result<HttpResponse> {
        let addresses = self.addresses(to).await?;
        let tls = to.is_tls.then(|| tls::connector(to, options)).transpose()?;
        let stream = TcpStream::connect(addresses.as_slice()).await.map_err(unreachable)?;
        stream.set_nodelay(true).map_err(unreachable)?;
        let Some((connector, name)) = tls else { return self.converse(stream, request, options.http2).await };
        let stream = connector.connect(name, stream).await.map_err(unreachable)?;
        let is_http2 = options.http2 || stream.get_ref().1.alpn_protocol() == Some(tls::HTTP2);
        self.converse(stream, request, is_http2).await
    }

    async fn addresses(&self, to: &Destination) -> Result<Vec<SocketAddr>> {
        let denied = |why: &str| ApiError::new(403, Reason::EgressDenied, format!("{why}; {}", self.remedy));
        match to.host.parse::<IpAddr>() {
            Ok(address) if self.grants.allow_address(None, address, to.port) => {
                return Ok(vec![(address, to.port).into()]);
            }
            Err(_) if self.grants.allow_name(&to.host, to.port) => {}
            _ => return Err(denied("that destination is not granted")),
        }
        // A lookup cannot be cancelled, so it keeps its permit for as long as it keeps its thread.
        let (permit, name) = (self.lookups.clone().acquire_owned().await, (to.host.clone(), to.port));
        let found = tokio::task::spawn_blocking(move || (name.to_socket_addrs(), permit).0).await;
        let found = Vec::from_iter(found.map_err(unreachable)?.map_err(unreachable)?);
        let is_allowed = |found: &SocketAddr| self.grants.allow_address(Some(&to.host), found.ip(), to.port);
        match (Vec::from_iter(found.iter().copied().filter(is_allowed)), found.first()) {
            (allowed, Some(first)) if allowed.is_empty() => {
                Err(denied(&format!("it resolves to {first}, which is not public and is not granted")))
            }
            (allowed, _) => Ok(allowed),
        }
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        request: Outgoing,
        is_http2: bool,
    ) -> Result<HttpResponse> {
        let stream = TokioIo::new(stream);
        let (response, _connection): (Result<Response<_>, _>, _) = if is_http2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            let (mut sender, connection) =
                builder.max_header_list_size(MAX_HEADERS).handshake(stream).await.map_err(unreachable)?;
            let connection = AbortOnDropHandle::new(tokio::spawn(connection));
            (sender.send_request(request).await, connection)
        } else {
            let mut builder = http1::Builder::new();
            let (mut sender, connection) =
                builder.max_buf_size(MAX_HEADERS as usize).handshake(stream).await.map_err(unreachable)?;
            let connection = AbortOnDropHandle::new(tokio::spawn(connection));
            (sender.send_request(message::for_http1(request)).await, connection)
        };
        // The guest needs room for the body, and for what it makes of it.
        message::collect(response.map_err(unreachable)?, limits::Bytes(self.limits.memory.0 / 2), self.memory.charge())
            .await
    }
}

fn unreachable(error: impl std::error::Error) -> ApiError {
    ApiError::new(0, Reason::Unreachable, text::message(&text::chain(&error)))
}
