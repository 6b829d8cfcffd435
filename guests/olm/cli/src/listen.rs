//! What the two servers share.

use anyhow::{Context, Result};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

/// `:PORT` is every interface, as in Go.
pub async fn bind(address: &str) -> Result<TcpListener> {
    let addresses = match address.starts_with(':') {
        true => ["[::]", "0.0.0.0"].iter().filter_map(|host| format!("{host}{address}").parse().ok()).collect(),
        false => tokio::net::lookup_host(address).await.map(Vec::from_iter).unwrap_or_default(),
    };
    anyhow::ensure!(!addresses.is_empty(), "cannot listen on {address:?}; write HOST:PORT or :PORT");
    TcpListener::bind(addresses.as_slice()).await.with_context(|| format!("cannot listen on {address}"))
}

/// The first process of a container gets no signal that it does not ask for.
pub async fn until_stopped(work: impl Future<Output = Result<()>>) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        done = work => done,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}
