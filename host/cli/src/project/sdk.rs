//! The SDKs, which travel in this program. `trimtab update-sdk` is here too.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};

use super::{Language, Project};

static SDKS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../guests/sdk");
pub const WIT: &str = include_str!("../../../../wit/reconciler.wit");
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Marks a folder as ours to replace.
const MARK: &str = "TRIMTAB_VERSION";

#[derive(clap::Args)]
pub struct Args {
    /// A folder of the project
    #[arg(default_value = ".")]
    folder: PathBuf,
}

pub fn update(args: &Args) -> Result<()> {
    let project = Project::find(&args.folder)?;
    let (folder, staging) = (project.root.join("sdk"), tempfile::tempdir_in(&project.root)?);
    ensure!(
        !folder.exists() || folder.join(MARK).exists(),
        "{} is not a copy of the SDK; move it away",
        folder.display()
    );
    write(project.language, &staging.path().join("new"))?;
    if folder.exists() {
        fs::rename(&folder, staging.path().join("old"))?;
    }
    fs::rename(staging.path().join("new"), &folder)?;
    crate::print(&format!("sdk/ is now that of trimtab {VERSION}.\n"))
}

pub(super) fn write(language: Language, folder: &Path) -> Result<()> {
    for (path, text) in files_in(&SDKS, language.word()) {
        match path.to_str() {
            Some("Cargo.toml") => {}
            Some("standalone.toml") => write_file(&folder.join("Cargo.toml"), &text.replace("__VERSION__", VERSION))?,
            _ => write_file(&folder.join(path), &text.replace("\"../../../wit\"", "\"wit\""))?,
        }
    }
    write_file(&folder.join("wit/reconciler.wit"), WIT)?;
    write_file(&folder.join(MARK), &format!("{VERSION}\n"))
}

/// The text files under `name`, each by its path from there.
pub(super) fn files_in(all: &'static Dir<'_>, name: &str) -> Vec<(&'static Path, &'static str)> {
    let (mut folders, mut files) = (Vec::from_iter(all.get_dir(name)), Vec::new());
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        files.extend(folder.files().filter_map(|file| file.path().strip_prefix(name).ok().zip(file.contents_utf8())));
    }
    files
}

pub fn write_file(path: &Path, text: &str) -> Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}
