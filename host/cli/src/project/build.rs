//! `trimtab build`, and the implicit build of other commands that are given a project's folder. A build runs the
//! project's own code outside the sandbox, and says so. It is up to date while the paths and modification times of the
//! sources are unchanged.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use trimtab_core::{Digest, Limits, RunError, text::printable};
use trimtab_modules::signature::PublicKey;

use super::{Folder, Project};
use crate::{
    module::{CONFIG_MAP_CAPACITY, Loaded, crds_of},
    registry, script,
};

/// Holds the fingerprint of the sources at the last build.
const SOURCES: &str = "dist/.sources";

pub async fn run(Folder { folder }: Folder) -> Result<()> {
    let project = Project::find(&folder)?;
    let module = project.build().await?.module;
    let (plain, zipped) = (module.bytes().len(), trimtab_modules::gzip(module.bytes())?.len());
    let advice = match zipped <= CONFIG_MAP_CAPACITY {
        true => "It fits a ConfigMap, so `trimtab install` takes the file.",
        false => "That is too much for a ConfigMap, so `trimtab push` it and install the image.",
    };
    let [plain, zipped] = [plain, zipped].map(|size| size.div_ceil(1024));
    crate::print(&format!("Built dist/{}.wasm: {plain} KiB, and {zipped} KiB gzipped. {advice}\n", project.name))
}

/// Loads a file, an image or a project's folder, which is built first if need be.
pub async fn load(place: &Path, access: &registry::Flags, keys: &[PublicKey]) -> Result<Loaded> {
    if place.is_dir() { Project::find(place)?.load().await } else { Loaded::fetch(place, access, keys).await }
}

impl Project {
    fn fingerprint(&self) -> String {
        Digest::of(format!("{:?}", self.sources()).as_bytes()).hex()
    }

    /// The module in `dist` is replaced only by one that meets the contract.
    pub async fn build(&self) -> Result<Loaded> {
        let root = printable(&self.root.to_string_lossy(), 1024);
        if self.script.is_none() {
            eprintln!("Building {root}, which runs that folder's code on this machine, outside the sandbox.");
        }
        let (sources, folder) = (self.fingerprint(), self.root.join("dist"));
        let staging = fs::create_dir_all(&folder).and_then(|()| tempfile::tempdir_in(&folder));
        let staging = staging.with_context(|| format!("cannot write {}", folder.display()))?;
        let (project, output) = (self.clone(), staging.path().join("guest.wasm"));
        let output = tokio::task::spawn_blocking(move || project.compile(&output).map(|()| output)).await??;
        let loaded = Loaded::of_bytes(&fs::read(&output)?).await.context("the build does not meet the contract")?;
        match loaded.guest.describe("{}", &Limits::default()).await {
            Ok(description) => drop(crds_of(&description)?),
            Err(RunError::Config(why)) => {
                eprintln!("It refuses an empty config, so its description is not checked: {why}")
            }
            Err(error) => return Err(error).context("the build cannot describe itself"),
        }
        fs::rename(&output, self.module())?;
        fs::write(self.root.join(SOURCES), sources)?;
        Ok(loaded)
    }

    fn is_built(&self) -> bool {
        self.module().exists() && fs::read_to_string(self.root.join(SOURCES)).is_ok_and(|it| it == self.fingerprint())
    }

    /// Loads the module, after building it if the sources have changed.
    pub async fn load(&self) -> Result<Loaded> {
        match self.script() {
            Some(entry) => Loaded::of_bytes(script::read(&entry)?.to_module().bytes()).await,
            None if self.is_built() => Loaded::of_bytes(&fs::read(self.module())?).await,
            None => self.build().await,
        }
    }

    /// The script or the file of the last build, for a command that must run nothing from the folder.
    pub fn last_build(&self) -> Result<PathBuf> {
        if let Some(entry) = self.script() {
            return Ok(entry);
        }
        let remedy = "if you trust its code to run on this machine, run `trimtab build` there";
        ensure!(self.module().exists(), "{} has not been built; {remedy}", self.root.display());
        if !self.is_built() {
            eprintln!("This is the last build, and the sources have changed since; {remedy}.");
        }
        Ok(self.module())
    }
}
