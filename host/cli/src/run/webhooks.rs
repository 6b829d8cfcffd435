//! The listener that the API server calls for admission and conversion.
//!
//! Any pod may be able to reach it. A connection counts as the API server's once it has asked for a path that the host
//! has signed, and only the others are closed to make room. The API server does not repeat a request, so the host never
//! closes a connection of its that may be about to carry one.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use http_body_util::Full;
use hyper::{
    Request,
    body::Incoming,
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_util::task::TaskTracker;
use trimtab_controller::Webhooks;

use super::{server::accept, tls::Tls};

/// Of those that have yet to ask for a signed path, and of the others.
const MAX_STRANGERS: usize = 256;
const MAX_KNOWN: usize = 4096;
const MAX_HEAD: usize = 16 << 10;
const HANDSHAKE: Duration = Duration::from_secs(10);
/// Longer than the 90 s after which the API server closes an idle connection itself.
const IDLE: Duration = Duration::from_secs(120);
/// For a Service to stop leading to a pod that is being deleted.
const DRAIN: Duration = Duration::from_secs(5);

pub struct WebhookServer {
    webhooks: Arc<Webhooks>,
    tls: Tls,
    /// It is closed once the host is stopping.
    requests: TaskTracker,
}

impl WebhookServer {
    /// Serves in the background, for as long as the process runs.
    pub fn start(listener: TcpListener, webhooks: Arc<Webhooks>, tls: Tls) -> Arc<Self> {
        let server = Arc::new(Self { webhooks, tls, requests: TaskTracker::new() });
        tokio::spawn(server.clone().accept(listener));
        server
    }

    /// Goes on answering while the API server turns to other replicas, and returns once no request is under way.
    pub async fn drain(&self) {
        self.requests.close();
        if self.webhooks.is_in_use() {
            sleep(DRAIN).await;
            self.requests.wait().await;
        }
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut open = VecDeque::<(Arc<AtomicBool>, JoinHandle<_>)>::new();
        loop {
            let (stream, is_known) = (accept(&listener).await, Arc::<AtomicBool>::default());
            open.retain(|(_, connection)| !connection.is_finished());
            let strangers = Vec::from_iter(open.iter().filter(|(is_known, _)| !is_known.load(Ordering::Relaxed)));
            if strangers.len() >= MAX_STRANGERS {
                strangers[..=strangers.len() - MAX_STRANGERS].iter().for_each(|(_, oldest)| oldest.abort());
            } else if open.len() - strangers.len() >= MAX_KNOWN {
                open.pop_front().into_iter().for_each(|(_, oldest)| oldest.abort());
            }
            open.push_back((is_known.clone(), tokio::spawn(self.clone().serve(stream, is_known))));
        }
    }

    async fn serve(self: Arc<Self>, stream: TcpStream, is_known: Arc<AtomicBool>) -> Result<()> {
        stream.set_nodelay(true)?;
        let stream = timeout(HANDSHAKE, self.tls.acceptor_with(self.webhooks.clone()).accept(stream)).await??;
        let service = service_fn(|request: Request<Incoming>| async {
            if !is_known.load(Ordering::Relaxed) {
                is_known.store(self.webhooks.has_signed(request.uri().path()), Ordering::Relaxed);
            }
            let mut response = self.requests.track_future(self.webhooks.respond(request)).await.map(Full::new);
            if self.requests.is_closed() || !is_known.load(Ordering::Relaxed) {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        });
        let mut connection = http1::Builder::new();
        connection.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(MAX_HEAD);
        Ok(connection.serve_connection(TokioIo::new(stream), service).await?)
    }
}
