//! `trimtab push`: pushes a module to an OCI registry. The module is loaded first, so one that the sandbox would refuse
//! is never published.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use trimtab_modules::oci::{Image, Registries};

use crate::{module::Loaded, registry};

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Args {
    /// The module: a script, a .wasm component, a project's folder, or oci://REFERENCE to copy one
    #[arg(default_value = ".")]
    module: PathBuf,

    /// Where to put it: [oci://]REGISTRY/REPOSITORY:TAG
    image: Image,

    #[command(flatten)]
    access: registry::Flags,
}

pub async fn run(Args { module, image, access }: Args) -> Result<()> {
    let loaded = crate::project::load(&module, &access, &[]).await?;
    eprint!("{}", crate::script::summary(&loaded.module));
    let pinned = push(&loaded, &image, &access).await?;
    // Alone on standard output, for `cosign sign` to take.
    crate::print(&format!("{pinned}\n"))
}

/// Returns the reference of the pushed image, by digest.
pub async fn push(loaded: &Loaded, image: &Image, access: &registry::Flags) -> Result<Image> {
    ensure!(image.digest().is_none(), "a digest follows from what is pushed; give {image} a tag instead");
    let registries = Registries::new(access.policy(None)?);
    let repository = registries.open(image, registry::docker_credentials(image)?)?;
    let pushing = repository.push(&loaded.module, registry::progress_bar("pushing")?);
    Ok(image.pinned_to(pushing.await.with_context(|| format!("cannot push {image}"))?))
}
