//! Serves connections, and cuts off those that are slow, oversized or too many.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use anyhow::Result;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::routes::{MAX_HEAD, Server};

/// For the handshake, and then for each request's head.
const READ_TIME: Duration = Duration::from_secs(5);
/// After this no further request is taken on a connection.
const LIFETIME: Duration = Duration::from_secs(120);
/// What its last answer then has.
const WRITE_TIME: Duration = Duration::from_secs(30);
/// Of each listener. Further ones wait.
const MAX_CONNECTIONS: usize = 512;

#[derive(Clone)]
pub struct Connections {
    pub server: Arc<Server>,
    pub tasks: TaskTracker,
    pub stopping: CancellationToken,
}

impl Connections {
    /// With `tls` it is the API, and without it the health endpoints.
    pub async fn accept(&self, listener: TcpListener, tls: Option<TlsAcceptor>) -> Result<()> {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let place = places.clone().acquire_owned().await?;
            let Ok((stream, _)) = listener.accept().await else {
                // Most likely there are no descriptors left for now.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (this, tls, _) = (self.clone(), tls.clone(), stream.set_nodelay(true));
            self.tasks.spawn(async move {
                let _place = place;
                let Some(tls) = tls else { return this.serve(stream, false).await };
                if let Ok(Ok(stream)) = timeout(READ_TIME, tls.accept(stream)).await {
                    this.serve(stream, true).await;
                }
            });
        }
    }

    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin, is_api: bool) {
        let answer = |request: http::Request<_>| {
            // No route takes a body, so none is read.
            let (server, (head, _)) = (self.server.clone(), request.into_parts());
            async move { Ok::<_, Infallible>(if is_api { server.api(&head).await } else { server.health(&head) }) }
        };
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(READ_TIME).max_buf_size(MAX_HEAD);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service_fn(answer)));
        if !matches!(timeout(LIFETIME, self.stopping.run_until_cancelled(connection.as_mut())).await, Ok(Some(_))) {
            connection.as_mut().graceful_shutdown();
            let _ = timeout(WRITE_TIME, connection).await;
        }
    }
}
