//! `trimtab run`: starts the host from its flags, and shuts it down. The first SIGTERM or SIGINT lets the runs under
//! way end. A second one, or the end of `--shutdown-grace`, cuts them short and exits with an error.

mod args;
mod client;
mod memory;
mod server;
mod telemetry;
mod tls;
mod webhooks;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use trimtab_controller::{Monitor, Reviewer, Webhooks};
use trimtab_sandbox::Sandbox;

pub use self::args::{Args, default_settings, duration};
use self::{server::Server, telemetry::Telemetry, tls::Tls, webhooks::WebhookServer};

pub async fn run(args: Args) -> Result<()> {
    let mut settings = args.controller()?;
    let _telemetry = Telemetry::start(args.log_format, args.otlp_endpoint.as_ref(), &settings.replica_name)?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut signalled = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };

    raise_open_file_limit();
    let mut config = args.connection.config().await?;
    // kube would put this identity in place of each Reconciler's, and guests would get its rights.
    let impersonates = config.auth_info.impersonate.is_some() || config.auth_info.impersonate_groups.is_some();
    ensure!(
        !impersonates,
        "the kubeconfig impersonates someone, which the host must be free to do itself; remove `as` and `as-groups`"
    );
    // kube would repeat a write after a 503 or 504, though the first may have been made.
    config.default_retry = false;
    let (version, replica) = (env!("CARGO_PKG_VERSION"), &settings.replica_name);
    tracing::info!(version, replica, server = %config.cluster_url, memory = %args.memory_limit(), "starting");
    let client = client::connect(config).context("cannot set up a client for the cluster")?;

    let (tls, mut listener) = (args.tls_dir.clone().map(Tls::follow).transpose()?, None);
    if let Some(address) = &args.webhook_listen {
        let bound = listener.insert(server::bind(address, "--webhook-listen").await?).local_addr()?;
        tracing::info!(%bound, "serving webhooks");
        settings.webhooks = Some(args.webhooks_at(bound)?);
    }
    let webhooks = Webhooks::start(client.clone(), &settings);
    let webhook_server = match listener {
        Some(listener) => {
            Some(WebhookServer::start(listener, webhooks.clone(), tls.clone().map_or_else(Tls::fixed, Ok)?))
        }
        None => None,
    };
    let monitor = Arc::new(Monitor::new(webhooks));
    if let Some(address) = &args.listen {
        let guard = tls.map(|tls| (tls, Reviewer::new(client.clone())));
        let bound = Server { monitor: monitor.clone(), guard }.listen(address).await?;
        settings.address = Some(args.url_of(bound));
    }

    let shutdown = CancellationToken::new();
    let sandbox = Arc::new(Sandbox::new(args.sandbox(&settings)?)?);
    let mut host = tokio::spawn(trimtab_controller::run(client, sandbox, settings, monitor, shutdown.clone()));
    tokio::select! {
        () = signalled() => tracing::info!("stopping once the runs under way have ended"),
        ended = &mut host => return Ok(ended??),
    }
    shutdown.cancel();
    let drained = async {
        if let Some(server) = webhook_server {
            server.drain().await;
        }
    };
    tokio::select! {
        (ended, ()) = async { tokio::join!(host, drained) } => Ok(ended??),
        () = signalled() => bail!("stopped by a second signal; the runs that were cut short are repeated at the next start"),
        () = tokio::time::sleep(args.shutdown_grace) => bail!("runs were still under way after --shutdown-grace; they are repeated at the next start"),
    }
}

/// Each loaded module holds a file open, and containers often start with a soft limit of 1,024.
fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}
