//! The host's connections to the API server.
//!
//! Watches are many and mostly silent, so they share HTTP/2 connections, which are pinged. Any other request has an
//! HTTP/1.1 connection to itself: no tenant's list can delay another's write, and dropping a write ends it. Those cannot
//! be pinged, so the renewals of the Lease stand in. When one gets no answer and the next does, on a new connection,
//! something on the way has forgotten the old ones, and they are all given up.

mod connector;

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::{Request, Response, StatusCode, body::Incoming};
use hyper_util::{
    client::legacy,
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tower::{BoxError, ServiceBuilder};
use trimtab_kube::Heartbeat;

use self::connector::{Connector, Connectors};

/// The API server allows at least 100 streams unless it is told otherwise, and hyper would queue the rest.
const WATCHES_PER_CONNECTION: usize = 64;
/// A shared connection that has been silent this long is pinged, and is dropped if no answer comes in time.
const PING_INTERVAL: Duration = Duration::from_secs(4);
const PING_TIMEOUT: Duration = Duration::from_secs(7);
const IDLE_CONNECTIONS: usize = 64;
/// Well before the API server or a load balancer would close one.
const IDLE_TIME: Duration = Duration::from_secs(45);
/// An exec plugin is not run more often.
const RENEWAL_PAUSE: Duration = Duration::from_secs(2);

type HttpClient = legacy::Client<Connector, Body>;

pub fn connect(config: Config) -> Result<Client> {
    let pools = Mutex::new(Pools::new(Connectors::new(&config)?));
    let connections = Arc::new(Connections { pools, has_missed_a_beat: false.into(), refused: Arc::default() });
    tokio::spawn(renew_credentials(config.clone(), Arc::downgrade(&connections), connections.refused.clone()));
    let send = move |request: Request<Body>| {
        let connections = connections.clone();
        async move {
            let (response, permit) = connections.send(request).await?;
            if response.status() == StatusCode::UNAUTHORIZED {
                connections.refused.notify_one();
            }
            let hold_permit = move |frame| (&permit, frame).1;
            Ok::<_, BoxError>(response.map(|body| body.map_frame(hold_permit)))
        }
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service_fn(send);
    Ok(Client::new(service, config.default_namespace))
}

struct Connections {
    pools: Mutex<Pools>,
    has_missed_a_beat: AtomicBool,
    /// Notified of each 401.
    refused: Arc<Notify>,
}

impl Connections {
    async fn send(
        &self,
        request: Request<Body>,
    ) -> Result<(Response<Incoming>, Option<OwnedSemaphorePermit>), BoxError> {
        if request.uri().query().is_some_and(|query| query.split('&').any(|it| it == "watch=true")) {
            let (pool, permit) = self.pools.lock().for_watch();
            return Ok((pool.request(request).await?, Some(permit)));
        }
        if request.extensions().get::<Heartbeat>().is_some() {
            // It stays set if this is dropped for taking too long.
            let (was_missed, pool) =
                (self.has_missed_a_beat.swap(true, Ordering::Relaxed), self.pools.lock().heartbeats.clone());
            let answer = pool.request(request).await;
            self.has_missed_a_beat.store(was_missed && answer.is_err(), Ordering::Relaxed);
            if was_missed && answer.is_ok() {
                tracing::warn!("a connection to the API server has gone silent, so the others are replaced too");
                self.pools.lock().replace_requests();
            }
            return Ok((answer?, None));
        }
        let (pool, given_up) = self.pools.lock().requests.clone();
        let answer = given_up.run_until_cancelled(pool.request(request)).await;
        Ok((answer.ok_or("its connection has gone silent")??, None))
    }
}

struct Pools {
    connectors: Connectors,
    /// With what ends the requests that still wait for an answer.
    requests: (HttpClient, CancellationToken),
    heartbeats: HttpClient,
    /// A pool that speaks HTTP/2 has one connection, so there are as many pools as the watches need.
    watches: Vec<(HttpClient, Arc<Semaphore>)>,
}

impl Pools {
    fn new(connectors: Connectors) -> Self {
        let (requests, heartbeats) = ((pool(&connectors.http1), CancellationToken::new()), pool(&connectors.http1));
        Self { connectors, requests, heartbeats, watches: Vec::new() }
    }

    fn replace_requests(&mut self) {
        std::mem::replace(&mut self.requests, (pool(&self.connectors.http1), CancellationToken::new())).1.cancel();
    }

    fn for_watch(&mut self) -> (HttpClient, OwnedSemaphorePermit) {
        loop {
            for (pool, permits) in &self.watches {
                if let Ok(permit) = permits.clone().try_acquire_owned() {
                    return (pool.clone(), permit);
                }
            }
            self.watches.push((pool(&self.connectors.http2), Semaphore::new(WATCHES_PER_CONNECTION).into()));
        }
    }
}

fn pool(connector: &Connector) -> HttpClient {
    legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .pool_max_idle_per_host(IDLE_CONNECTIONS)
        .pool_idle_timeout(IDLE_TIME)
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .build(connector.clone())
}

/// A client certificate is part of each connection, so a new one takes new pools. It is fetched when half of its time is
/// left, and after a 401.
async fn renew_credentials(config: Config, connections: Weak<Connections>, refused: Arc<Notify>) {
    while let Some(left) = connections.upgrade().map(|it| it.pools.lock().connectors.time_left()) {
        tokio::time::sleep(RENEWAL_PAUSE).await;
        let _ = tokio::time::timeout((left / 2).saturating_sub(RENEWAL_PAUSE), refused.notified()).await;
        let config = config.clone();
        match tokio::task::spawn_blocking(move || Connectors::new(&config))
            .await
            .unwrap_or_else(|error| Err(error.into()))
        {
            Ok(connectors) => {
                connections.upgrade().into_iter().for_each(|it| *it.pools.lock() = Pools::new(connectors.clone()))
            }
            Err(error) => tracing::warn!("cannot renew the credentials for the API server: {error:#}"),
        }
    }
}
