//! The `trimtab` command, which is both the host (`trimtab run`) and the tool of authors and operators. A subcommand's
//! arguments and its `run` function are in its own module.
//!
//! A command that fails exits with 1. For `test`, `diff` and `replay`, 1 means a difference and a failure is 2.

mod cases;
mod connect;
mod dev;
mod diff;
mod export;
mod files;
mod history;
mod inspect;
mod install;
mod logs;
mod module;
mod names;
mod objects;
mod pre_delete;
mod project;
mod promote;
mod push;
mod reconciler;
mod record;
mod registry;
mod replay;
mod rollback;
mod run;
mod sandbox;
mod script;
mod script_flags;
mod setup;
mod show;
mod spec_flags;
mod status;
mod uninstall;

use std::{
    ffi::OsString,
    io::{ErrorKind, Write},
    process::ExitCode,
};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::show::Format;

/// A Kubernetes controller runtime for sandboxed WebAssembly guests.
#[derive(Parser)]
#[command(name = "trimtab", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a new guest's project
    New(project::new::Args),
    /// Build a project, and check the result against the contract
    Build(project::Folder),
    /// Run a guest's cases, with no cluster. Exits with 1 if one fails, and 2 on an error
    Test(cases::Args),
    /// Run a project on a throwaway cluster, swap it on every save and show its log
    Dev(Box<dev::Args>),
    /// Replace a project's copy of the SDK with this program's
    UpdateSdk(project::Folder),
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
    /// Show what a module or a changed Reconciler would do to the live objects, and write nothing. Exits with 1 if there is a difference, and 2 on an error
    Diff(Box<diff::Args>),
    /// Approve the revision that is waiting to be rolled out, or the deletions that are waiting
    Promote(promote::Args),
    /// Go back to an earlier revision
    Rollback(rollback::Args),
    /// List a Reconciler's revisions
    History(history::Args),
    /// Save one run of a guest to a file
    Record(record::Args),
    /// Repeat recorded runs with no cluster. Exits with 1 if one differs, and 2 on an error
    Replay(replay::Args),
    /// Show what a module is, and the rights that it asks for
    Inspect(inspect::Args),
    /// Push a module to an OCI registry, and print its reference by digest
    Push(push::Args),
    /// Print the script that completes this command in a shell
    Completion {
        /// Which shell
        shell: clap_complete::Shell,
    },
    /// The host starts this to compile a module.
    #[command(name = sandbox::COMPILE, hide = true)]
    Compile,
    /// The chart runs this before it is uninstalled.
    #[command(hide = true)]
    PreDelete(pre_delete::Args),
}

/// What a command that compares has found, which is its exit code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Comparison {
    Same = 0,
    Different = 1,
}

impl Comparison {
    const ERROR: u8 = 2;

    fn of(differs: bool) -> Self {
        if differs { Self::Different } else { Self::Same }
    }
}

fn main() -> ExitCode {
    let compared = |result: anyhow::Result<Comparison>| {
        result.map_or_else(|error| fail(&error, Comparison::ERROR), |it| ExitCode::from(it as u8))
    };
    let result = match parse_arguments().command {
        Command::Compile => return trimtab_sandbox::compile_standard_input(),
        Command::Diff(args) => return compared(block_on(diff::run(*args))),
        Command::Replay(args) => return compared(block_on(replay::run(args))),
        Command::Test(args) => return compared(block_on(cases::run(args))),
        Command::New(args) => project::new::run(args),
        Command::Build(args) => block_on(project::build::run(args)),
        Command::Dev(args) => block_on(dev::run(*args)),
        Command::UpdateSdk(args) => project::sdk::update(args),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "trimtab", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
        Command::Crds => {
            trimtab_core::yaml::documents(&trimtab_api::crds()).map_err(Into::into).and_then(|text| print(&text))
        }
        Command::Run(args) => block_on(run::run(*args)),
        Command::Install(args) => block_on(install::run(*args)),
        Command::Uninstall(args) => block_on(uninstall::run(args)),
        Command::Status(args) => block_on(status::run(args)),
        Command::Logs(args) => block_on(logs::run(args)),
        Command::Promote(args) => block_on(promote::run(args)),
        Command::Rollback(args) => block_on(rollback::run(args)),
        Command::History(args) => block_on(history::run(args)),
        Command::Record(args) => block_on(record::run(args)),
        Command::Inspect(args) => block_on(inspect::run(args)),
        Command::PreDelete(args) => block_on(pre_delete::run(args)),
        Command::Push(args) => block_on(push::run(args)),
    };
    result.map_or_else(|error| fail(&error, 1), |()| ExitCode::SUCCESS)
}

/// As with kubectl, the flags that say where to look may come before the command.
fn parse_arguments() -> Cli {
    const GLOBAL_FLAGS: [&str; 4] = ["--context", "--kubeconfig", "--namespace", "-n"];
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let is_plugin = words.first().is_some_and(|name| name.as_encoded_bytes().ends_with(b"kubectl-trimtab"));
    let mut at = 1;
    while let Some(word) = words.get(at).and_then(|word| word.to_str()) {
        let Some(rest) = GLOBAL_FLAGS.iter().find_map(|flag| word.strip_prefix(flag)) else { break };
        at += if rest.is_empty() { 2 } else { 1 };
    }
    words.get_mut(1..=at).into_iter().for_each(|leading| leading.rotate_right(1));
    let command = Cli::command().bin_name(if is_plugin { "kubectl trimtab" } else { "trimtab" });
    Cli::from_arg_matches(&command.get_matches_from(words)).unwrap_or_else(|error| error.exit())
}

fn fail(error: &anyhow::Error, code: u8) -> ExitCode {
    print_error(error);
    code.into()
}

fn print_error(error: &anyhow::Error) {
    // Escaped, since parts of the message may come from a module or the cluster.
    for line in format!("error: {}", trimtab_core::text::chain(&**error)).lines() {
        eprintln!("{}", trimtab_core::text::printable(line, 4096));
    }
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> anyhow::Result<()> {
    print_while_read(text).map(drop)
}

/// Like [`print`], but returns whether the reader is still there.
fn print_while_read(text: &str) -> anyhow::Result<bool> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        written => Ok(written.is_ok()),
    }
}
