//! An author's project, in a folder outside the checkout.

use std::process::Command;

use super::*;

pub struct Project {
    pub folder: PathBuf,
    _parent: tempfile::TempDir,
}

/// Compiled modules outlast a test, as they do an author's command.
pub fn authors_cache() -> PathBuf {
    program_path("authors")
}

pub fn as_author(command: &mut Command) -> &mut Command {
    command.env("XDG_CACHE_HOME", authors_cache())
}

impl Project {
    pub fn new(language: &str, name: &str) -> (Self, String) {
        let parent = tempfile::Builder::new().prefix("an author's ").tempdir().unwrap();
        let folder = parent.path().join(name);
        let said = exits(0, trimtab().arg("new").arg(&folder).args(["--lang", language]));
        (Self { folder, _parent: parent }, said)
    }

    /// The command that `new` says to run first.
    pub fn setup_in(said: &str) -> &str {
        let setup = said.lines().find(|line| line.starts_with("  ")).unwrap().trim();
        // Its target is there already, and rustup may be another user's.
        if setup.starts_with("rustup") { "true" } else { setup }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = trimtab();
        as_author(&mut command).current_dir(&self.folder).args(arguments);
        command
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        exits(0, as_author(&mut Command::new("bash")).args(["-euc", script]).current_dir(&self.folder))
    }
}
