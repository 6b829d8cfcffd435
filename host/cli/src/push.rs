//! `trimtab push`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use trimtab_modules::oci::{Image, Registries};

use crate::{module::Loaded, registry};

#[derive(clap::Args)]
pub struct Args {
    /// The module: a .wasm component, or oci://REFERENCE to copy one
    module: PathBuf,

    /// Where to put it: [oci://]REGISTRY/REPOSITORY:TAG
    image: Image,

    #[command(flatten)]
    access: registry::Access,
}

pub async fn run(Args { module, image, access }: Args) -> Result<()> {
    ensure!(image.digest().is_none(), "a digest follows from what is pushed; give {image} a tag instead");
    let loaded = Loaded::from(&module, &access, &[]).await?;
    let registries = Registries::new(access.policy(None)?);
    let repository = registries.open(&image, registry::docker_credentials(&image)?)?;
    let pushing = repository.push(&loaded.module, registry::progress_bar("pushing")?);
    let manifest = pushing.await.with_context(|| format!("cannot push {image}"))?;
    // Alone on standard output, for `cosign sign` to take.
    crate::print(&format!("{}\n", image.pinned_to(manifest)))
}
