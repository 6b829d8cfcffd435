//! `trimtab pre-delete`: fails while the host has Reconcilers. Only a host can take their finalizers off, so without
//! one their objects and namespaces could not be deleted.

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;

use crate::{
    connect::Connection,
    objects::{has_code, plainly},
    reconciler::collection,
};

#[derive(clap::Args)]
pub struct Args {
    /// As for `trimtab run`
    #[arg(long, value_name = "NAME")]
    watch_namespace: Vec<String>,

    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let (client, mut names) = (args.connection.client_in(None).await?.0, Vec::new());
    let watched = Vec::from_iter(args.watch_namespace.iter().map(|it| Some(it.as_str())));
    for namespace in if watched.is_empty() { vec![Some(""), None] } else { watched } {
        let found = match collection(&client, namespace).list_metadata(&Default::default()).await {
            // The CRD is gone, or the namespace and the host's rights in it.
            Err(error) if has_code(&error, 404) || (has_code(&error, 403) && !args.watch_namespace.is_empty()) => {
                continue;
            }
            found => found.map_err(plainly).context("cannot list Reconcilers")?,
        };
        names.extend(
            found.iter().map(|it| it.namespace().map_or(it.name_any(), |ns| format!("{ns}/{}", it.name_any()))),
        );
    }
    let remedy = "delete them first, and wait until they have gone";
    ensure!(names.is_empty(), "the host still has Reconcilers; {remedy}: {}", names.join(", "));
    Ok(())
}
