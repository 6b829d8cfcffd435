//! `trimtab install`: installs or updates a module, with the rights that it asks for. No right is granted until the
//! user has been shown them and has agreed, or has passed `--yes`. With `--print` it writes the manifests and does not
//! contact the cluster.

mod cluster;
mod conversion;
mod crds;
mod former_rights;
mod manifests;
pub mod rights;
mod versions;

use std::{
    io::{BufRead, Read},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trimtab_api::API_VERSION;
use trimtab_core::{child::set_field, limits::Bytes, yaml};

use self::{
    cluster::Installer,
    manifests::{Choices, Installation},
};
pub use self::{
    crds::RBAC_V1,
    manifests::{INSTALLED_AS, default_name, is_installed_as, rule_to_hold_parents},
};
use crate::{connect::Connection, files, names::check_names, project, registry, setup::Setup, spec_flags::SpecFlags};

#[derive(clap::Args)]
pub struct Args {
    /// The module: a .py or .js script, a .wasm component, which may be gzipped, a project's folder, or oci://REFERENCE
    module: PathBuf,

    #[command(flatten)]
    setup: Setup,

    /// Resolved by `run` from `--namespace` or the kubeconfig.
    #[arg(skip)]
    namespace: String,

    /// The name of everything that is made [default: the module's own]
    #[arg(long)]
    name: Option<String>,

    /// For an image: the Secret that the host pulls it with
    #[arg(long, value_name = "NAME")]
    pull_secret: Option<String>,

    /// For an image: a cosign.pub whose signature it must have, now and whenever its tag moves
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,

    /// For a file: its bundle from `cosign sign-blob`, for a host that requires signatures
    #[arg(long, value_name = "FILE")]
    signature: Option<PathBuf>,

    /// Install only the module's CRDs, or all but those [default: all, but skip for --print without --cluster]
    #[arg(long, value_name = "WHICH")]
    crds: Option<Crds>,

    /// Install a CRD even if its versions differ in their fields and have no conversion, which loses data
    #[arg(long)]
    allow_unconverted: bool,

    /// Take away at once the rights that only earlier revisions ask for, though the active one or a rollback may then fail
    #[arg(long)]
    drop_former_rights: bool,

    /// Write YAML to standard output, and leave the cluster alone
    #[arg(long)]
    print: bool,

    /// Grant the rights that the module asks for without asking
    #[arg(short, long)]
    yes: bool,

    #[command(flatten)]
    connection: Connection,

    #[command(flatten)]
    access: registry::Flags,

    #[command(flatten)]
    spec: SpecFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Crds {
    Only,
    Skip,
}

pub async fn run(mut args: Args) -> Result<()> {
    args.namespace = args.connection.namespace(args.setup.namespace.as_deref()).await;
    check_names(args.name.as_deref(), &args.namespace)?;
    let (pem, keys) = args.key.as_deref().map(registry::read_keys).transpose()?.unzip();
    let given = Choices {
        config: args.setup.read_config()?,
        fields: args.spec.fields()?,
        former_revisions: Vec::new(),
        pull_secret: args.pull_secret.clone(),
        verify: pem.map(|pem| json!({"publicKeys": [pem]})),
        signature: args.signature.as_deref().map(|path| files::read_text(path, Bytes(64 << 10))).transpose()?,
    };
    let loaded = project::load(&args.module, &args.access, &keys.unwrap_or_default()).await?;
    match loaded.image {
        Some(_) => ensure!(given.signature.is_none(), "--signature is for a file; an image's is in its registry"),
        None => ensure!(
            given.pull_secret.is_none() && given.verify.is_none(),
            "--pull-secret and --key are for an oci:// image"
        ),
    }
    eprint!("{}", crate::script::summary(&loaded.module));
    if args.print {
        return print(&args, &Installation::plan(&args, &loaded, given).await?);
    }

    let cluster = Installer::connect(&args.connection).await?;
    args.setup.script.discover(&cluster.client).await?;
    let installation = cluster.plan(&args, &loaded, given).await?;
    let steps = cluster.steps_for(&installation, installation.objects(args.crds)?).await?;
    check_versions(&args, &installation, steps.crds_to_write())?;
    eprint!("{}", steps.summary(&installation));
    ensure!(!steps.grants() || args.yes || agreed()?, "nothing was installed; answer y, or pass --yes");
    cluster.install(steps, &installation).await
}

fn print(args: &Args, installation: &Installation<'_>) -> Result<()> {
    // Deleting one tenant's manifests must not delete a CRD, with every other tenant's objects.
    let is_tenants = args.crds.is_none() && !args.setup.cluster;
    let mut objects = installation.objects(if is_tenants { Some(Crds::Skip) } else { args.crds })?;
    let checked = if is_tenants { &installation.objects(None)? } else { &objects };
    check_versions(args, installation, checked.iter())?;
    eprint!("{}", rights::summary(installation));
    if checked.len() > objects.len() {
        eprintln!("Its CRDs are left out, since all namespaces share them. Print those once, with --crds only.");
    }
    // Ahead of the CRD, so that it is in force by the time that is.
    let converted = objects.iter().find(|it| conversion::is_converted(it, &installation.controller));
    objects.splice(..0, converted.map(conversion::guard).into_iter().flatten());
    for object in &mut objects {
        crds::keep_on_removal(object);
        // kustomize would rename the objects but not these references, which default to the Reconciler's name.
        if object["apiVersion"] == API_VERSION {
            set_field(object, "/spec/serviceAccountName", None);
            set_field(object, "/spec/module/configMap/name", None);
        }
    }
    crate::print(&yaml::documents(&objects)?)
}

fn check_versions<'a>(
    args: &Args,
    installation: &Installation<'_>,
    crds: impl Iterator<Item = &'a Value>,
) -> Result<()> {
    let mut unconverted =
        crds.filter(|it| !args.allow_unconverted && !conversion::is_converted(it, &installation.controller));
    unconverted.try_for_each(versions::check)
}

pub fn agreed() -> Result<bool> {
    eprint!("Go ahead? [y/N] ");
    let mut answer = String::new();
    std::io::stdin().lock().take(64).read_line(&mut answer)?;
    if !answer.ends_with('\n') {
        eprintln!();
    }
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
