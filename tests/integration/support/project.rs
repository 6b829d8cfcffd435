//! An author's project, in a folder outside the checkout.

use std::{
    process::Command,
    sync::{Mutex, MutexGuard},
};

use super::*;

pub struct Project {
    pub folder: PathBuf,
    /// The name and digest of each file that `new` has written.
    pub first_files: String,
    _parent: tempfile::TempDir,
    _target: Option<CargoTarget>,
}

/// Compiled modules outlast a test, as they do an author's command.
pub fn authors_cache() -> PathBuf {
    program_path("authors")
}

pub fn as_author(command: &mut Command) -> &mut Command {
    // `make test TIMES=1` sets the second, under which cargo would build everything again.
    command.env("XDG_CACHE_HOME", authors_cache()).env_remove("RUSTC_BOOTSTRAP")
}

/// A turn on the one folder in which the SDK's dependencies stay built. Take it before the project
/// is made: cargo then finds all of the project newer than whatever is there.
pub struct CargoTarget {
    pub folder: PathBuf,
    _turn: MutexGuard<'static, ()>,
}

impl CargoTarget {
    pub fn in_turn() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let (_turn, folder) = (TURN.lock().unwrap_or_else(|it| it.into_inner()), authors_cache().join("cargo"));
        std::fs::create_dir_all(&folder).unwrap();
        Self { folder, _turn }
    }
}

impl Project {
    /// `language` may be followed by flags.
    pub fn new(language: &str, name: &str) -> (Self, String) {
        let target = (language == "rust").then(CargoTarget::in_turn);
        let parent = tempfile::Builder::new().prefix("an author's ").tempdir().unwrap();
        let folder = parent.path().join(name);
        let said = exits(0, trimtab().arg("new").arg(&folder).arg("--lang").args(language.split(' ')));
        let mut listing = Command::new("sh");
        let first_files =
            exits(0, listing.args(["-c", "find . -type f -exec sha256sum {} + | sort"]).current_dir(&folder));
        target.iter().for_each(|target| std::os::unix::fs::symlink(&target.folder, folder.join("target")).unwrap());
        (Self { folder, first_files, _parent: parent, _target: target }, said)
    }

    /// The command that `new` says to run first.
    pub fn setup_in(said: &str) -> &str {
        let setup = said.lines().find(|line| line.starts_with("  ")).unwrap().trim();
        // A script needs none. Rust's target is there already, and rustup may be another user's.
        if setup.starts_with("rustup") || setup.starts_with("trimtab") { "true" } else { setup }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = trimtab();
        as_author(&mut command).current_dir(&self.folder).args(arguments);
        command
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let mut command = Command::new("bash");
        as_author(&mut command).args(["-euc", script]).current_dir(&self.folder);
        in_the_background(|| exits(0, &mut command))
    }

    pub fn build(&self) -> String {
        let mut command = self.command(&["build"]);
        in_the_background(|| exits(0, &mut command))
    }
}
