//! `trimtab install`.

mod cluster;
mod manifests;
mod rights;

use std::{
    io::{BufRead, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value};
use trimtab_core::{Failure, Guest, Limits, Loader, Module, limits::Bytes};
use trimtab_sandbox::{CompileLimits, Sandbox};

use self::{cluster::Cluster, manifests::Installation};
use crate::{connect::Connection, yaml};

const MAX_CONFIG_FILE: Bytes = Bytes::mib(1);

#[derive(clap::Args)]
pub struct Args {
    /// The module: a .wasm component, which may be gzipped
    module: PathBuf,

    /// The namespace to install in, which must exist
    #[arg(short, long, value_name = "NAME")]
    namespace: String,

    /// The name of everything that is made [default: the module's own]
    #[arg(long)]
    name: Option<String>,

    /// Make a ClusterReconciler, with rights in every namespace
    #[arg(long)]
    cluster: bool,

    /// Which controller to install, if the module has several
    #[arg(long, value_name = "NAME")]
    controller: Option<String>,

    /// A YAML or JSON file with the module's config [default: the config that is installed]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Install only the module's CRDs, or all but those
    #[arg(long, value_name = "WHICH")]
    crds: Option<Crds>,

    /// Write YAML to standard output, and leave the cluster alone
    #[arg(long)]
    print: bool,

    /// Grant the rights that the module asks for without asking
    #[arg(short, long)]
    yes: bool,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Crds {
    Only,
    Skip,
}

pub async fn run(args: Args) -> Result<()> {
    let config = args.config.as_deref().map(read_config).transpose()?;
    let (module, guest) = load(&args.module).await?;
    if args.print {
        let installation = plan(&args, &module, &*guest, config).await?;
        eprint!("{}", rights::summary(&installation));
        return crate::print(&yaml::documents(&installation.objects(args.crds)?)?);
    }

    let cluster = Cluster::connect(&args.connection).await?;
    let installation = match config {
        Some(config) => plan(&args, &module, &*guest, Some(config)).await?,
        None => plan_with_installed_config(&args, &module, &*guest, &cluster).await?,
    };
    let steps = cluster.survey(&installation, installation.objects(args.crds)?).await?;
    eprint!("{}", steps.summary(&installation));
    if steps.grants() && !args.yes && !agreed()? {
        bail!("nothing was installed; answer y, or pass --yes");
    }
    cluster.carry_out(steps).await
}

fn read_config(path: &Path) -> Result<Map<String, Value>> {
    let bytes = yaml::read_file(path, MAX_CONFIG_FILE)?;
    let parse = || match yaml::parse(&yaml::decode(&bytes)?)?.as_mut_slice() {
        [] => Ok(Map::new()),
        [Value::Object(config)] => Ok(std::mem::take(config)),
        [_] => bail!("it must be a mapping of keys to values"),
        _ => bail!("it holds several YAML documents; keep one"),
    };
    let config = parse().with_context(|| format!("cannot use {} as the config", path.display()))?;
    let limit = trimtab_core::limits::MAX_CONFIG;
    ensure!(
        serde_json::to_vec(&config)?.len() <= limit.0,
        "the config in {} is over the limit of {limit}",
        path.display()
    );
    Ok(config)
}

/// The module is a stranger's code here too, so it is asked about itself in the sandbox.
async fn load(path: &Path) -> Result<(Module, Arc<dyn Guest>)> {
    let limit = trimtab_modules::DEFAULT_MAX_SIZE;
    let unusable = || format!("cannot install {}", path.display());
    let module = trimtab_modules::unpack(&yaml::read_file(path, limit)?, limit).with_context(unusable)?;
    let compiler = crate::sandbox::compiler()?;
    let settings =
        trimtab_sandbox::Settings { instances: 1, compiler, compile_limits: CompileLimits::default(), cache: None };
    let guest = Sandbox::new(settings)?.load(&module, "").await.with_context(unusable)?;
    Ok((module, guest))
}

async fn plan(
    args: &Args,
    module: &Module,
    guest: &dyn Guest,
    config: Option<Map<String, Value>>,
) -> Result<Installation> {
    let json = serde_json::to_string(&config.clone().unwrap_or_default())?;
    let description = guest.describe(&json, &Limits::default()).await.map_err(|error| match error {
        trimtab_core::RunError::Config(why) => {
            anyhow!("the module refused its config; give a valid one with --config: {why}")
        }
        other => anyhow!("{}", Failure::from(other).message()),
    })?;
    Installation::new(args, module.clone(), description, config)
}

/// The rights may depend on the config, so an update asks the module with the one that will stay.
async fn plan_with_installed_config(
    args: &Args,
    module: &Module,
    guest: &dyn Guest,
    cluster: &Cluster,
) -> Result<Installation> {
    let bare = plan(args, module, guest, None).await;
    // A module that needs a config does not even give its name without one.
    let name = args.name.as_deref().or(bare.as_ref().ok().map(|installation| installation.name.as_str()));
    let Some(name) = name else {
        return bare.map_err(|error| anyhow!("{error}\nTo keep the config of an installation, pass its --name."));
    };
    match cluster.installed_config(args, name).await? {
        Some(config) => plan(args, module, guest, Some(config)).await,
        None => bare,
    }
}

fn agreed() -> Result<bool> {
    eprint!("Go ahead? [y/N] ");
    let mut answer = String::new();
    std::io::stdin().lock().take(64).read_line(&mut answer)?;
    if !answer.ends_with('\n') {
        eprintln!();
    }
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
