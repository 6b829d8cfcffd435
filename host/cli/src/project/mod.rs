//! An author's project: a folder with a `trimtab.yaml`, the guest's source and a copy of the SDK. A command finds the
//! project from any folder inside it.

pub mod build;
pub mod new;
pub mod sdk;
mod toolchain;

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use trimtab_core::{limits::Bytes, yaml};

pub use self::build::load;
use crate::{files, names::check_names};

const MANIFEST: &str = "trimtab.yaml";

#[derive(Clone, Copy, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Rust,
    Python,
    Javascript,
    Typescript,
    Go,
}

impl Language {
    fn word(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::Javascript => "javascript",
            Self::Typescript => "typescript",
            Self::Go => "go",
        }
    }

    /// The command that installs the toolchain of a new project that is compiled.
    fn setup(self) -> &'static str {
        match self {
            Self::Rust => "rustup target add wasm32-wasip2",
            Self::Python => "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
            Self::Javascript | Self::Typescript => "npm install",
            Self::Go => "go mod download",
        }
    }
}

#[derive(clap::Args)]
pub struct Folder {
    /// A folder of the project
    #[arg(default_value = ".")]
    pub folder: PathBuf,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    #[serde(skip)]
    pub root: PathBuf,
    pub name: String,
    language: Language,
    /// The entry, if the project is not compiled.
    script: Option<PathBuf>,
}

impl Project {
    /// Finds the project that contains `folder`.
    pub fn find(folder: &Path) -> Result<Self> {
        let start = folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
        let root = start.ancestors().find(|it| it.join(MANIFEST).is_file());
        let root = root.with_context(|| {
            format!("{} is in no project, which has a {MANIFEST}; make one with `trimtab new`", start.display())
        })?;
        let path = root.join(MANIFEST);
        let read = || {
            let project = yaml::parse_one::<Self>(&files::read_text(&path, Bytes::mib(1))?)?;
            let project = project.context("it is empty; give it a name and a language")?;
            let is_script = project.script.as_deref().is_none_or(crate::script::is_script);
            ensure!(is_script, "its script must be a file that ends in .py or .js");
            check_names(Some(&project.name), "default").map(|()| Self { root: root.into(), ..project })
        };
        read().with_context(|| format!("cannot use {}", path.display()))
    }

    pub fn script(&self) -> Option<PathBuf> {
        self.script.as_ref().map(|entry| self.root.join(entry))
    }

    pub fn module(&self) -> PathBuf {
        self.root.join("dist").join(format!("{}.wasm", self.name))
    }

    /// The files that a build may read, with their modification times: all but outputs, tests and ignored files.
    pub fn sources(&self) -> Vec<(PathBuf, SystemTime)> {
        let (mut walk, skipped) = (ignore::WalkBuilder::new(&self.root), ["dist", "node_modules", "target", "tests"]);
        walk.require_git(false).parents(false).sort_by_file_name(Ord::cmp);
        walk.filter_entry(move |entry| entry.depth() != 1 || !skipped.iter().any(|name| entry.file_name() == *name));
        let stamped = |entry: ignore::DirEntry| {
            let time = entry.path().metadata().ok().filter(|it| it.is_file())?.modified().ok()?;
            Some((entry.into_path(), time))
        };
        walk.build().flatten().filter_map(stamped).collect()
    }
}
