//! The SDKs and the WIT, which are embedded in this program and copied into a project's `sdk/`. `trimtab update-sdk`
//! replaces that folder, edits included, but only if it is marked as such a copy.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use include_dir::{Dir, include_dir};

use super::{Folder, Language, Project};
use crate::files;

static SDKS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../guests/sdk");
const WIT: [(&str, &str); 2] = [
    ("wit/guest.wit", include_str!("../../../../guests/sdk/guest.wit")),
    ("wit/deps/reconciler.wit", include_str!("../../../../wit/reconciler.wit")),
];
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The file that marks a folder as a copy of the SDK.
const MARK: &str = "TRIMTAB_VERSION";

pub fn update(Folder { folder }: Folder) -> Result<()> {
    let project = Project::find(&folder)?;
    let (folder, staging) = (project.root.join("sdk"), tempfile::tempdir_in(&project.root)?);
    let may_replace = !folder.exists() || folder.join(MARK).exists();
    ensure!(may_replace, "{} is not a copy of the SDK; move it away", folder.display());
    write(project.language, &staging.path().join("new"))?;
    if folder.exists() {
        fs::rename(&folder, staging.path().join("old"))?;
    }
    fs::rename(staging.path().join("new"), &folder)?;
    crate::print(&format!("sdk/ is now that of trimtab {VERSION}.\n"))
}

pub(super) fn write(language: Language, folder: &Path) -> Result<()> {
    // A script imports the interpreter's own SDK, so there the copy is for editors.
    let language = if language == Language::Javascript { Language::Typescript } else { language };
    for (path, text) in files_in(&SDKS, language.word()) {
        let (path, text) = match path.to_str() {
            Some("Cargo.toml") => continue,
            Some("gitignore") => (Path::new(".gitignore"), text.into()),
            Some("standalone.toml") => (Path::new("Cargo.toml"), text.replace("__VERSION__", VERSION)),
            _ => (path, text.replace(r#"["../../../wit", "../guest.wit"]"#, r#""wit""#)),
        };
        files::create(&folder.join(path), &text)?;
    }
    WIT.iter().try_for_each(|(path, text)| files::create(&folder.join(path), text))?;
    files::create(&folder.join(MARK), &format!("{VERSION}\n"))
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
