//! `trimtab new`: writes a project from the starter files embedded in this program. If any of its files exists already,
//! nothing is written.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};

use super::{Language, sdk};
use crate::names::is_dns_label;

static STARTERS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../guests/starters");

#[derive(clap::Args)]
pub struct Args {
    /// Where to write it. It may exist, but none of the project's files may
    folder: PathBuf,

    /// The guest's language
    #[arg(long, value_name = "LANGUAGE")]
    lang: Language,

    /// The guest's name [default: the folder's]
    #[arg(long)]
    name: Option<String>,

    /// For Python: compile it, so that it can have packages, in place of running it as a script
    #[arg(long)]
    compiled: bool,
}

pub fn run(Args { folder, lang, name, compiled }: Args) -> Result<()> {
    let absolute = std::path::absolute(&folder).context("name a folder for the project")?;
    let name = name.or_else(|| Some(absolute.file_name()?.to_string_lossy().into())).unwrap_or_default();
    ensure!(
        is_dns_label(&name) && name.starts_with(char::is_alphabetic),
        "{name:?} cannot be a guest's name; pass a --name of lower-case letters, digits and dashes that starts with a letter"
    );
    let source = match lang {
        Language::Rust => "src/lib.rs",
        Language::Python => "app.py",
        Language::Javascript => "app.js",
        Language::Typescript => "src/main.ts",
        Language::Go => "main.go",
    };
    ensure!(!compiled || lang != Language::Javascript, "to compile JavaScript with packages, pass --lang typescript");
    let is_script = !compiled && matches!(lang, Language::Python | Language::Javascript);
    let (script, setup) = match is_script {
        true => (format!("script: {source}\n"), String::new()),
        false => (String::new(), format!("{}\n", lang.setup())),
    };
    let placeholders = [
        ("__NAME__", &*name),
        ("__LANGUAGE__", lang.word()),
        ("__SOURCE__", source),
        ("__SCRIPT__\n", &script),
        ("__SETUP__\n", &setup),
    ];
    let fill = |text: &str| placeholders.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to));
    let starters = ["common", lang.word()].into_iter().flat_map(|part| sdk::files_in(&STARTERS, part));
    let starters = starters.filter(|(path, _)| !is_script || *path != "requirements.txt");
    let files = Vec::from_iter(starters.map(|(path, text)| (folder.join(real_name(path)), fill(text))));
    for path in files.iter().map(|(path, _)| path).chain([&folder.join("sdk")]) {
        let is_free = path.symlink_metadata().is_err();
        ensure!(is_free, "{} exists, so nothing was written; name another folder", path.display());
    }
    files.iter().try_for_each(|(path, text)| crate::files::create(path, text))?;
    sdk::write(lang, &folder.join("sdk"))?;
    crate::print(&format!(
        "Wrote {name}, whose logic is in {source}. In {}, run:\n\n{}  trimtab test\n  trimtab dev\n",
        folder.display(),
        if is_script { setup } else { format!("  {setup}") }
    ))
}

/// Two starter files are stored under other names, so that git and cargo do not act on them in this repository.
fn real_name(path: &Path) -> &Path {
    match path.to_str() {
        Some("gitignore") => ".gitignore".as_ref(),
        Some("Cargo.toml.in") => "Cargo.toml".as_ref(),
        _ => path,
    }
}
