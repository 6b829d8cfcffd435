//! File-based catalogs: folders of JSON or YAML documents, called blobs.

mod blobs;
mod model;
pub mod packed;
pub mod render;

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub use self::{
    blobs::{Blob, Blobs, Fault},
    model::{Bundle, Catalog, Channel, Package},
};

/// Every file at any depth, in order, but for those that an `.indexignore` names.
pub fn files(folder: &Path) -> impl Iterator<Item = Result<PathBuf>> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false)
        .add_custom_ignore_filename(".indexignore")
        .follow_links(true)
        .sort_by_file_name(Ord::cmp);
    // A ConfigMap's volume has each file a second time, in a folder such as `..data`.
    walk.filter_entry(|entry| {
        entry.file_name() != ".indexignore" && !entry.file_name().as_encoded_bytes().starts_with(b"..")
    });
    walk.build().filter_map(|entry| match entry {
        Ok(entry) => entry.file_type().is_some_and(|it| it.is_file()).then(|| Ok(entry.into_path())),
        Err(error) => Some(Err(anyhow::anyhow!("cannot read the catalog: {error}"))),
    })
}

/// Ends at the first fault.
pub fn read(folder: &Path, mut each: impl FnMut(Blob) -> Result<()>) -> Result<()> {
    for path in files(folder) {
        let path = path?;
        let mut read = || Blobs::new(File::open(&path)?).try_for_each(|blob| each(blob?));
        read().with_context(|| format!("cannot use {}; correct it, or list it in .indexignore", path.display()))?;
    }
    Ok(())
}

pub fn copy(from: &Path, to: &Path) -> Result<()> {
    ensure!(from.is_dir(), "the image has no folder {} that any user may read; correct the catalogDir", from.display());
    fs::create_dir_all(to).with_context(|| format!("cannot write {}", to.display()))?;
    for path in files(from) {
        let path = path?;
        let target = to.join(path.strip_prefix(from)?);
        // Not `fs::copy`, whose read-only copy would stop a container that is run again.
        let copy = || {
            fs::create_dir_all(target.parent().unwrap_or(to))?;
            std::io::copy(&mut File::open(&path)?, &mut File::create(&target)?)
        };
        copy().with_context(|| format!("cannot copy {}", path.display()))?;
    }
    Ok(())
}

/// For blobs that are made here, and so are whole.
pub fn blobs(values: impl IntoIterator<Item = Value>) -> Result<Vec<Blob>> {
    Ok(values.into_iter().map(Blob::new).collect::<Result<_, _>>().map_err(Fault::Malformed)?)
}
