//! The `trimtab` command.

mod connect;
mod files;
mod inspect;
mod install;
mod logs;
mod module;
mod objects;
mod push;
mod registry;
mod run;
mod sandbox;
mod status;
mod uninstall;
mod yaml;

use std::{
    io::{ErrorKind, Write},
    process::ExitCode,
};

use clap::{Parser, Subcommand};

/// A Kubernetes controller runtime for sandboxed WebAssembly guests.
#[derive(Parser)]
#[command(name = "trimtab", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the host, which serves every Reconciler in the cluster
    Run(Box<run::Args>),
    /// Print Trimtab's own CustomResourceDefinitions
    Crds,
    /// Install or update a module, with the rights that it asks for
    Install(Box<install::Args>),
    /// Remove what `install` made, once the Reconciler has released its objects
    Uninstall(uninstall::Args),
    /// Show what each Reconciler runs, and what is failing and why
    Status(status::Args),
    /// Show the recent log of a Reconciler's guest
    Logs(logs::Args),
    /// Show what a module is, and the rights that it asks for
    Inspect(inspect::Args),
    /// Push a module to an OCI registry, and print its reference by digest
    Push(push::Args),
    /// The host starts this to compile a module.
    #[command(name = sandbox::COMPILE, hide = true)]
    Compile,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Compile => return trimtab_sandbox::compile_standard_input(),
        Command::Crds => yaml::documents(&trimtab_api::crds()).and_then(|text| print(&text)),
        Command::Run(args) => block_on(run::run(*args)),
        Command::Install(args) => block_on(install::run(*args)),
        Command::Uninstall(args) => block_on(uninstall::run(args)),
        Command::Status(args) => block_on(status::run(args)),
        Command::Logs(args) => block_on(logs::run(args)),
        Command::Inspect(args) => block_on(inspect::run(args)),
        Command::Push(args) => block_on(push::run(args)),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Parts of it may come from a module or the cluster.
            for line in format!("error: {}", trimtab_core::text::chain(&*error)).lines() {
                eprintln!("{}", trimtab_core::text::printable(line, 4096));
            }
            ExitCode::FAILURE
        }
    }
}

fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> anyhow::Result<()> {
    print_while_read(text).map(drop)
}

/// The same, and returns whether the reader is still there.
fn print_while_read(text: &str) -> anyhow::Result<bool> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        written => Ok(written.is_ok()),
    }
}
