//! Opens connections to the API server as the kubeconfig says: through its proxy, with its CA and its client certificate.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use hyper::Uri;
use hyper_rustls::{
    DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, MaybeHttpsStream, ResolveServerName,
};
use hyper_util::{
    client::{
        legacy::connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::Matcher,
    },
    rt::TokioIo,
};
use kube::{Client, Config, client::ConfigExt};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, util::BoxCloneSyncService};

/// A connection is dropped when what it has sent is not acknowledged for this long. Probes see to it that it sends.
const UNACKNOWLEDGED: Duration = Duration::from_secs(10);
const PROBE_INTERVAL: Duration = Duration::from_secs(3);

/// To the server, or to its proxy and through that.
type Route = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;
pub type Connector = HttpsConnector<Route>;

#[derive(Clone)]
pub struct Connectors {
    pub http1: Connector,
    /// It falls back on HTTP/1.1.
    pub http2: Connector,
    valid_until: Option<SystemTime>,
}

impl Connectors {
    /// Runs the exec plugin, if there is one.
    pub fn new(config: &Config) -> Result<Self> {
        // Only kube's own client tells when a certificate expires. It is asked first, so ours lasts no less.
        let own = config.auth_info.exec.is_some().then(|| Client::try_from(config.clone())).transpose()?;
        let valid_until = own.and_then(|client| *client.valid_until()).map(SystemTime::from);
        let tls = config.rustls_client_config()?;
        let name: Arc<dyn ResolveServerName + Send + Sync> = match config.tls_server_name.clone() {
            Some(name) => Arc::new(FixedServerNameResolver::new(name.try_into()?)),
            None => Arc::new(DefaultServerNameResolver::default()),
        };
        let route = route(config, &tls)?;
        let [http1, http2] = [&["http/1.1"][..], &["h2", "http/1.1"]].map(|protocols| {
            let mut tls = tls.clone();
            tls.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
            HttpsConnector::new(route.clone(), tls, false, name.clone())
        });
        Ok(Self { http1, http2, valid_until })
    }

    /// Of the client certificate.
    pub fn time_left(&self) -> Duration {
        self.valid_until.map_or(Duration::MAX, |until| until.duration_since(SystemTime::now()).unwrap_or_default())
    }
}

fn route(config: &Config, tls: &ClientConfig) -> Result<Route> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // kube's own client leaves Nagle's algorithm on, which holds a connection's first request back for 40 ms.
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    tcp.set_keepalive(Some(PROBE_INTERVAL));
    tcp.set_keepalive_interval(Some(PROBE_INTERVAL));
    #[cfg(target_os = "linux")]
    tcp.set_tcp_user_timeout(Some(UNACKNOWLEDGED));
    let Some(url) = &config.proxy_url else {
        return Ok(Route::new(tcp.map_response(MaybeHttpsStream::Http).map_err(Into::into)));
    };
    let proxy = Matcher::builder().all(url.to_string()).build().intercept(&config.cluster_url);
    let proxy = proxy.context("the kubeconfig's proxy-url must start with http://, https:// or socks5://")?;
    if proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) {
        let login = |socks: SocksV5<_>, (user, password): (&str, &str)| socks.with_auth(user.into(), password.into());
        let socks = proxy.raw_auth().into_iter().fold(SocksV5::new(proxy.uri().clone(), tcp), login);
        return Ok(Route::new(socks.map_response(MaybeHttpsStream::Http).map_err(Into::into)));
    }
    let tunnel = Tunnel::new(proxy.uri().clone(), HttpsConnector::from((tcp, tls.clone())));
    Ok(Route::new(proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth).map_err(Into::into)))
}
