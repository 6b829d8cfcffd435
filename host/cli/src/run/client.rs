//! The host's connections to the API server.
//!
//! Watches are many and mostly silent, so they share HTTP/2 connections. Any other request has an HTTP/1.1 connection
//! to itself: no tenant's list can delay a Lease, and dropping a write ends it. Behind a proxy, kube's own client is
//! used instead.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::Request;
use hyper_rustls::{DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, ResolveServerName};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tower::{BoxError, ServiceBuilder};

/// The API server allows at least 100 streams unless it is told otherwise, and hyper would queue the rest.
const WATCHES_PER_CONNECTION: usize = 64;
/// A shared connection that has been silent this long is pinged, and is dropped after as long again.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
const IDLE_CONNECTIONS: usize = 64;
/// The API server closes an idle connection after 90 s, and a request sent just then would be lost.
const IDLE_TIME: Duration = Duration::from_secs(80);

type Connector = HttpsConnector<HttpConnector>;
type HttpClient = legacy::Client<Connector, Body>;

pub fn connect(config: Config) -> Result<Client> {
    if config.proxy_url.is_some() {
        return Ok(config.try_into()?);
    }
    let unshared = pool(connector(&config, &["http/1.1"])?);
    let shared = Arc::new(WatchPools { connector: connector(&config, &["h2", "http/1.1"])?, pools: Mutex::default() });
    let send = move |request: Request<Body>| {
        let is_watch = request.uri().query().is_some_and(|query| query.split('&').any(|it| it == "watch=true"));
        let (pool, permit) = is_watch.then(|| shared.acquire()).unzip();
        let response = pool.as_ref().unwrap_or(&unshared).request(request);
        async move {
            let hold_permit = move |frame| (&permit, frame).1;
            response.await.map(|response| response.map(|body| body.map_frame(hold_permit)))
        }
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service_fn(send);
    Ok(Client::new(service, config.default_namespace))
}

/// A pool that speaks HTTP/2 has one connection, so there are as many pools as the watches need.
struct WatchPools {
    connector: Connector,
    pools: Mutex<Vec<(HttpClient, Arc<Semaphore>)>>,
}

impl WatchPools {
    fn acquire(&self) -> (HttpClient, OwnedSemaphorePermit) {
        let mut pools = self.pools.lock();
        loop {
            for (pool, permits) in pools.iter() {
                if let Ok(permit) = permits.clone().try_acquire_owned() {
                    return (pool.clone(), permit);
                }
            }
            pools.push((pool(self.connector.clone()), Semaphore::new(WATCHES_PER_CONNECTION).into()));
        }
    }
}

fn pool(connector: Connector) -> HttpClient {
    legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .pool_max_idle_per_host(IDLE_CONNECTIONS)
        .pool_idle_timeout(IDLE_TIME)
        .http2_keep_alive_interval(KEEP_ALIVE)
        .http2_keep_alive_timeout(KEEP_ALIVE)
        .build(connector)
}

fn connector(config: &Config, protocols: &[&str]) -> Result<Connector> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // kube's own client leaves Nagle's algorithm on, which holds a connection's first request back for 40 ms.
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let mut tls = config.rustls_client_config()?;
    tls.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
    let name: Arc<dyn ResolveServerName + Send + Sync> = match config.tls_server_name.clone() {
        Some(name) => Arc::new(FixedServerNameResolver::new(name.try_into()?)),
        None => Arc::new(DefaultServerNameResolver::default()),
    };
    Ok(HttpsConnector::new(tcp, tls, false, name))
}
