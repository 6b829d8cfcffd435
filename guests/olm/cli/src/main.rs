//! `trimtab-olm`: what the OLM guests run in pods. It is static, so it runs in any image.

mod folder;
mod store;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::Parser;

/// The bundle is at fault, so trying again is pointless. The unpacker's Job knows this code.
const EXIT_BAD_BUNDLE: u8 = 65;

/// The steps of unpacking an operator bundle
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Copy this program into a folder, for another container to run
    CopySelf {
        /// Where it goes
        folder: PathBuf,
    },
    /// Copy the manifests and metadata of the bundle image that this runs in
    CopyBundle {
        /// Where they go
        folder: PathBuf,
        /// Where to look for them
        #[arg(long, value_name = "FOLDER", default_value = "/")]
        root: PathBuf,
    },
    /// Check a bundle, and store it in a ConfigMap that exists
    Extract {
        /// It holds the folders `manifests` and `metadata`
        folder: PathBuf,
        #[command(flatten)]
        target: store::Target,
    },
}

fn main() -> ExitCode {
    let done = match Command::parse() {
        Command::CopySelf { folder } => copy_self(&folder),
        Command::CopyBundle { folder, root } => folder::copy(&root, &folder),
        Command::Extract { folder, target } => {
            folder::read(&folder).and_then(|contents| store::write(&contents, &target))
        }
    };
    let Err(error) = done else { return ExitCode::SUCCESS };
    // It reaches the InstallPlan as the container's termination message.
    eprintln!("{}", format!("{error:#}").replace(char::is_control, " "));
    if error.is::<olm_bundle::Error>() { EXIT_BAD_BUNDLE.into() } else { ExitCode::FAILURE }
}

fn copy_self(folder: &Path) -> Result<()> {
    let target = folder.join("trimtab-olm");
    fs::copy(std::env::current_exe()?, &target).with_context(|| format!("cannot write {}", target.display()))?;
    Ok(())
}
