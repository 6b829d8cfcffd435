//! `trimtab-olm lifecycle-server`.

mod connections;
mod index;
mod review;
mod routes;
mod tls;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::tls::crypto;
use self::{connections::Connections, index::Index, review::Reviewer, routes::Server};
use crate::{
    cluster::{Cluster, Connection},
    listen, log,
};

const SHUTDOWN: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// It means nothing, and is taken since OpenShift's server wants it
    #[arg(value_parser = ["start"], hide = true)]
    _start: Option<String>,

    /// The folder of the file-based catalog
    #[arg(long, value_name = "FOLDER", default_value = "/catalog/configs")]
    fbc_path: PathBuf,

    /// Where to serve the API, over TLS
    #[arg(long, value_name = "ADDRESS", default_value = ":8443")]
    listen: String,

    /// Where to serve /healthz, /readyz and /metrics, in plain text and to anyone
    #[arg(long, value_name = "ADDRESS", default_value = ":8081")]
    health: String,

    #[command(flatten)]
    tls: tls::Options,

    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let acceptor = args.tls.acceptor()?;
    let reviewer = Reviewer::new(Cluster::connect(&args.connection, None).await?);
    let server = Arc::new(Server { index: Default::default(), reviewer });
    let (api, health) = (listen::bind(&args.listen).await?, listen::bind(&args.health).await?);
    log(format_args!("serving health on {} and the API on {}", health.local_addr()?, api.local_addr()?));

    let connections =
        Connections { server: server.clone(), tasks: TaskTracker::new(), stopping: CancellationToken::new() };
    let load_and_serve = async {
        let index = tokio::task::spawn_blocking(move || Index::load(&args.fbc_path)).await?;
        server.index.get_or_init(|| index);
        connections.accept(api, Some(acceptor)).await
    };
    // A large catalog takes a while, in which the process must be seen to live.
    listen::until_stopped(async { tokio::try_join!(load_and_serve, connections.accept(health, None)).map(drop) })
        .await?;
    connections.stopping.cancel();
    connections.tasks.close();
    let _ = tokio::time::timeout(SHUTDOWN, connections.tasks.wait()).await;
    Ok(())
}
