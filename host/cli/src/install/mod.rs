//! `trimtab install`.

mod cluster;
mod crds;
mod manifests;
pub mod rights;

use std::{
    io::{BufRead, Read},
    path::PathBuf,
};

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use trimtab_api::API_VERSION;
use trimtab_core::{child::set_field, limits::Bytes, yaml};

use self::{
    cluster::Installer,
    manifests::{Choices, Installation},
};
pub use self::{
    crds::RBAC,
    manifests::{INSTALLED_AS, usual_name},
};
use crate::{connect::Connection, files, module::Loaded, names::check_names, project, registry, setup::Setup};

#[derive(clap::Args)]
pub struct Args {
    /// The module: a .wasm component, which may be gzipped, a project's folder, or oci://REFERENCE
    module: PathBuf,

    #[command(flatten)]
    setup: Setup,

    /// That of `setup`, or else the kubeconfig's.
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

    #[command(flatten)]
    access: registry::Access,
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
    if args.print {
        let installation = Installation::plan(&args, &loaded, given).await?;
        eprint!("{}", rights::summary(&installation));
        let mut objects = installation.objects(args.crds)?;
        // kustomize renames all the objects alike, and knows of no reference in a Reconciler.
        for reconciler in objects.iter_mut().filter(|object| object["apiVersion"] == API_VERSION) {
            ["/spec/serviceAccountName", "/spec/module/configMap/name"]
                .iter()
                .for_each(|name| set_field(reconciler, name, None));
        }
        return crate::print(&yaml::documents(&objects)?);
    }

    let cluster = Installer::connect(&args.connection).await?;
    let installation = plan_update(&args, &loaded, given, &cluster).await?;
    let steps = cluster.survey(&installation, installation.objects(args.crds)?).await?;
    eprint!("{}", steps.summary(&installation));
    if steps.grants() && !args.yes && !agreed()? {
        bail!("nothing was installed; answer y, or pass --yes");
    }
    cluster.carry_out(steps).await
}

/// What is not given anew stays as it is installed. The rights may depend on that, so the module
/// is asked with the config that it will really have.
async fn plan_update<'a>(
    args: &Args,
    loaded: &'a Loaded,
    given: Choices,
    cluster: &Installer,
) -> Result<Installation<'a>> {
    let fresh = Installation::plan(args, loaded, given.clone()).await;
    // A module that needs a config does not even give its name without one.
    let name = args.name.as_deref().or(fresh.as_ref().ok().map(|installation| installation.name.as_str()));
    let Some(name) = name else {
        return fresh.map_err(|error| anyhow!("{error}\nTo keep the config of an installation, pass its --name."));
    };
    let spec = if args.crds == Some(Crds::Only) { Value::Null } else { cluster.installed_spec(args, name).await? };
    if spec.is_null() {
        return fresh;
    }
    let oci = &spec["module"]["oci"];
    let choices = Choices {
        config: given.config.or(spec["config"].as_object().cloned()),
        pull_secret: given.pull_secret.or(oci["pullSecret"]["name"].as_str().map(str::to_owned)),
        verify: given.verify.or(oci.get("verify").cloned()),
        signature: given.signature,
    };
    Installation::plan(args, loaded, choices).await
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
