//! `run-bundle`, `run-bundle-upgrade` and `cleanup`.

mod cleanup;
mod follow;
mod group;
mod installed;
mod pull;
mod registry;
mod source;
mod steps;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use olm_api::{name, text};
use serde_json::{Value, json};
use trimtab_sdk::names;

pub use self::cleanup::{Args as CleanupArgs, cleanup};
use self::{
    group::InstallMode,
    installed::Installed,
    registry::Registry,
    source::{Choice, Source},
    steps::Steps,
};
use crate::cluster::{Cluster, Connection, NAMESPACE, SUBSCRIPTION};

#[derive(clap::Args)]
struct Target {
    /// The operator's namespace, which must exist [default: the kubeconfig's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// How long all the steps together may take
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = humantime::parse_duration)]
    timeout: Duration,

    #[command(flatten)]
    connection: Connection,
}

impl Target {
    async fn connect(&self) -> Result<Cluster> {
        Cluster::connect(&self.connection, self.namespace.as_deref()).await
    }
}

#[derive(clap::Args)]
pub struct UpgradeArgs {
    /// A bundle image, a bundle's folder, or the folder of a file-based catalog
    #[arg(value_name = "SOURCE")]
    source: PathBuf,

    #[command(flatten)]
    choice: Choice,

    #[command(flatten)]
    registry: registry::Options,

    #[command(flatten)]
    access: pull::Access,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct InstallArgs {
    #[command(flatten)]
    common: UpgradeArgs,

    /// AllNamespaces, OwnNamespace, SingleNamespace=NAME or MultiNamespace=NAME,NAME [default: that of the
    /// namespace's OperatorGroup, or else AllNamespaces, or OwnNamespace if the operator does not support that]
    #[arg(long, value_name = "MODE")]
    install_mode: Option<InstallMode>,

    /// For a catalog: the version to install [default: the channel's head]
    #[arg(long, value_name = "VERSION")]
    version: Option<semver::Version>,
}

pub async fn install(InstallArgs { common: args, install_mode, version }: InstallArgs) -> Result<()> {
    let steps = Steps::default();
    let work = async {
        let (source, cluster, installed, registry) = survey(&steps, &args, version.as_ref()).await?;
        let (package, csv) = (&source.bundle.package, &source.bundle.name);
        let new_group = group::plan(&cluster, install_mode.as_ref(), source.install_modes.as_deref()).await?;
        let advice = format!("use run-bundle-upgrade, or run `trimtab-olm cleanup {package}` first");
        if !installed.subscription.is_null() && !registry.is_source_of(&installed.subscription) {
            bail!("Subscription {} has this package from another catalog; {advice}", name(&installed.subscription));
        }
        if let Some(other) = installed.csvs.iter().find(|it| name(it) != csv) {
            bail!("{} is installed; {advice}", name(other));
        }
        let spoilt = installed.spoilt(&source, &registry)?;

        installed.discard(&steps, &spoilt).await?;
        registry.publish(&steps, &args, &source, source.catalog("")?, true).await?;
        Installed::discard_plans(&cluster, package).await?;
        group::create(&steps, &cluster, new_group).await?;
        let subscription =
            installed.subscription["metadata"]["name"].as_str().map_or_else(|| subscription_name(csv), String::from);
        steps.begin(format!("Creating Subscription {subscription}"));
        let mut spec = subscription_spec(&source, &registry, &cluster);
        spec["installPlanApproval"] = json!("Manual");
        cluster.apply(SUBSCRIPTION, json!({"metadata": {"name": subscription}, "spec": spec})).await?;
        follow::until_running(&steps, &cluster, &subscription, csv, false).await
    };
    steps.within(args.target.timeout, work).await
}

pub async fn upgrade(args: UpgradeArgs) -> Result<()> {
    let steps = Steps::default();
    let work = async {
        let (source, cluster, installed, registry) = survey(&steps, &args, None).await?;
        let source = source.following(&args.choice, text(&installed.subscription["spec"]["channel"]))?;
        let (package, csv) = (&source.bundle.package, &source.bundle.name);
        let base = installed.base().filter(|_| !installed.subscription.is_null());
        let base = base
            .with_context(|| format!("package {package} is not installed in {}; use run-bundle", cluster.namespace))?;
        let spoilt = installed.spoilt(&source, &registry)?;
        let is_there = name(base) == csv;
        if !is_there || !spoilt.is_empty() || !registry.is_source_of(&installed.subscription) {
            let mut blobs = source.catalog(if is_there { text(&base["spec"]["replaces"]) } else { name(base) })?;
            // The dependencies that a catalog's folder brought must stay within reach.
            blobs.extend(registry.stored.iter().filter(|blob| source.is_bundle() && blob.package != *package).cloned());
            installed.discard(&steps, &spoilt).await?;
            registry.publish(&steps, &args, &source, blobs, false).await?;
            let spec = subscription_spec(&source, &registry, &cluster);
            cluster.patch(SUBSCRIPTION, &installed.subscription, json!({"spec": spec})).await?;
            Installed::discard_plans(&cluster, package).await?;
        }
        follow::until_running(&steps, &cluster, name(&installed.subscription), csv, true).await
    };
    steps.within(args.target.timeout, work).await
}

/// All that is read before anything is written.
async fn survey(
    steps: &Steps,
    args: &UpgradeArgs,
    version: Option<&semver::Version>,
) -> Result<(Source, Cluster, Installed, Registry)> {
    steps.begin(format!("Reading {}", args.source.display()));
    let source = Source::read(&args.source, &args.choice, version, &args.access).await?;
    let cluster = args.target.connect().await?;
    steps.begin(format!("Checking namespace {} for {}", cluster.namespace, source.bundle.name));
    // Not everyone who may install there may read the Namespace.
    let is_missing = cluster.get(NAMESPACE, &cluster.namespace).await.is_ok_and(|namespace| namespace.is_null());
    ensure!(!is_missing, "it does not exist; create it first");
    let installed = Installed::read(&cluster, &source.bundle.package).await?;
    let registry = Registry::read(&cluster, &source.bundle.package).await?;
    Ok((source, cluster, installed, registry))
}

fn subscription_name(csv: &str) -> String {
    let words = Vec::from_iter(csv.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()));
    names::child(&words.join("-").to_lowercase(), "sub")
}

fn subscription_spec(source: &Source, registry: &Registry, cluster: &Cluster) -> Value {
    json!({
        "name": source.bundle.package, "channel": source.channel, "startingCSV": source.bundle.name,
        "source": registry.name, "sourceNamespace": cluster.namespace,
    })
}
