//! `trimtab-olm install`, which runs `trimtab install` for each guest.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Connection, Kind, NAMESPACE, RECONCILER},
    log,
};

const GUESTS: [&str; 6] = ["operatorgroup", "catalog", "unpacker", "installplan", "csv", "subscription"];
const CONSUMER: &str = include_str!("../../lifecycle/consumer.yaml");

#[derive(clap::Args)]
pub struct Args {
    /// This program's image, as nodes can pull it [default: the one that is installed]
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,

    /// The namespace of the guests' ServiceAccounts and of the global catalogs. It is made if need be [default: where
    /// they are installed, or else olm]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// Install the lifecycle guest too, which runs a server for each catalog
    #[arg(long)]
    lifecycle: bool,

    /// The folder of the guests [default: `guests` beside this program]
    #[arg(long, value_name = "FOLDER")]
    guests: Option<PathBuf>,

    /// Grant the rights that each guest asks for without asking
    #[arg(short, long)]
    yes: bool,

    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let beside = |name: &str| std::env::current_exe().map(|program| program.with_file_name(name));
    let trimtab = Some(beside("trimtab")?).filter(|program| program.exists()).unwrap_or("trimtab".into());
    let folder = args.guests.clone().map_or_else(|| beside("guests"), Ok)?;
    let cluster = Cluster::connect(&args.connection, None).await?;
    let installed = cluster.get(RECONCILER, "catalog").await?["spec"].take();
    let namespace = args.namespace.as_deref().or(installed["serviceAccountNamespace"].as_str()).unwrap_or("olm");
    let image = args.image.clone().map_or(installed["config"]["image"].clone(), Value::from);
    ensure!(image.is_string(), "the guests run this program in pods; push its image, and name that with --image");

    let mut installs = Vec::new();
    // Once it is there, it is kept up to date with the rest.
    let has_lifecycle = args.lifecycle || !cluster.get(RECONCILER, "lifecycle").await?.is_null();
    for guest in GUESTS.into_iter().chain(has_lifecycle.then_some("lifecycle")) {
        let module = folder.join(format!("{guest}.wasm"));
        ensure!(module.is_file(), "there is no {}; name the folder of the guests with --guests", module.display());
        let mut config =
            cluster.get(RECONCILER, guest).await?["spec"]["config"].as_object().cloned().unwrap_or_default();
        match guest {
            "catalog" | "unpacker" | "lifecycle" => drop(config.insert("image".into(), image.clone())),
            "installplan" => drop(config.entry("secretsNamespace").or_insert(json!(namespace))),
            "subscription" => drop(config.entry("globalNamespace").or_insert(json!(namespace))),
            _ => {}
        }
        installs.push((guest, module, config));
    }
    if cluster.get(NAMESPACE, namespace).await?.is_null() {
        cluster.create(NAMESPACE, json!({"metadata": {"name": namespace}})).await?;
    }
    for (guest, module, config) in installs {
        let file = tempfile::NamedTempFile::new()?;
        serde_json::to_writer(&file, &config)?;
        let ended = command(&trimtab, &args, namespace).arg("--config").arg(file.path()).arg("--").arg(module).status();
        let ended = ended.context("cannot run trimtab; put it beside this program or on PATH")?;
        ensure!(ended.success(), "{guest} was not installed; running this again picks up from there");
    }
    for role in olm_bundle::yaml::documents(CONSUMER)?.into_iter().filter(|_| has_lifecycle) {
        cluster.apply(Kind("rbac.authorization.k8s.io/v1", "ClusterRole", false), role).await?;
    }
    log("The guests are installed. `trimtab status -A` shows when they are running.");
    Ok(())
}

fn command(trimtab: &Path, args: &Args, namespace: &str) -> Command {
    let mut command = Command::new(trimtab);
    command.args(["install", "--cluster", "--namespace", namespace]).args(args.yes.then_some("--yes"));
    command.args(args.connection.context.iter().map(|context| format!("--context={context}")));
    command.args(args.connection.kubeconfig.iter().flat_map(|file| ["--kubeconfig".as_ref(), file.as_os_str()]));
    command
}
