//! `trimtab-olm`: installs operators from bundles, and is what the OLM guests run in pods. It is static,
//! so it runs in any image.

mod cluster;
mod fbc;
mod folder;
mod install;
mod lifecycle;
mod listen;
mod run;
mod serve;
mod store;

use std::{
    fmt::Display,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::Parser;

/// Installs operators from bundles and catalogs, with Trimtab's OLM guests
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Install or update all the OLM guests, each under its own ServiceAccount
    Install(install::Args),
    /// Install an operator from a bundle image, a bundle folder or a catalog folder
    RunBundle(Box<run::InstallArgs>),
    /// Upgrade an operator that is installed, from any of the same
    RunBundleUpgrade(Box<run::UpgradeArgs>),
    /// Remove an operator and what run-bundle made for it
    Cleanup(run::CleanupArgs),
    /// Serve file-based catalogs over OLM's registry API
    Serve(serve::Args),
    /// Serve a catalog's support dates over authenticated HTTPS
    LifecycleServer(lifecycle::Args),
    /// In a pod: copy this program into a folder, for another container to run
    CopySelf {
        /// Where it goes
        folder: PathBuf,
    },
    /// In a pod: copy the manifests and metadata of the bundle image that this runs in
    CopyBundle {
        /// Where they go
        folder: PathBuf,
        /// Where to look for them
        #[arg(long, value_name = "FOLDER", default_value = "/")]
        root: PathBuf,
    },
    /// In a pod: copy the files of a catalog
    CopyCatalog {
        /// The catalog's folder
        from: PathBuf,
        /// Where they go
        to: PathBuf,
        /// Take a folder that is not there for an empty one
        #[arg(long)]
        or_empty: bool,
    },
    /// In a pod: check a bundle, and store it in a ConfigMap that exists
    Extract {
        /// It holds the folders `manifests` and `metadata`
        folder: PathBuf,
        #[command(flatten)]
        target: store::Target,
    },
}

fn main() -> ExitCode {
    let command = Command::parse();
    let is_unpacking = matches!(command, Command::CopyBundle { .. } | Command::Extract { .. });
    // Two TLS providers must not be linked, so the libraries are built without one.
    let _ = lifecycle::crypto().install_default();
    let done = match command {
        Command::Install(args) => block_on(install::run(args)),
        Command::RunBundle(args) => block_on(run::install(*args)),
        Command::RunBundleUpgrade(args) => block_on(run::upgrade(*args)),
        Command::Cleanup(args) => block_on(run::cleanup(args)),
        Command::Serve(args) => block_on(listen::until_stopped(serve::run(args))),
        Command::LifecycleServer(args) => block_on(lifecycle::run(args)),
        Command::CopySelf { folder } => copy_self(&folder),
        Command::CopyBundle { folder, root } => folder::copy(&root, &folder),
        Command::CopyCatalog { from, to, or_empty: true } if !from.exists() => {
            fs::create_dir_all(to).map_err(Into::into)
        }
        Command::CopyCatalog { from, to, .. } => fbc::copy(&from, &to),
        Command::Extract { folder, target } => {
            folder::read(&folder).and_then(|contents| block_on(store::write(&contents, &target)))
        }
    };
    let Err(error) = done else { return ExitCode::SUCCESS };
    // In a pod it reaches some status as the container's termination message.
    log(format_args!("{}{error:#}", if is_unpacking { "" } else { "error: " }));
    if is_unpacking && error.is::<olm_bundle::Error>() { olm_bundle::EXIT_BAD_BUNDLE.into() } else { ExitCode::FAILURE }
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let done = runtime.block_on(work);
    runtime.shutdown_background();
    done
}

/// One line on standard error. Parts of it may come from a bundle or the cluster.
fn log(line: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", line.to_string().replace(char::is_control, " "));
}

fn copy_self(folder: &Path) -> Result<()> {
    let target = folder.join("trimtab-olm");
    fs::copy(std::env::current_exe()?, &target).with_context(|| format!("cannot write {}", target.display()))?;
    Ok(())
}
