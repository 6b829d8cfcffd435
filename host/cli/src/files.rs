//! Reads and writes files for the commands. Every read has a size limit, and errors name the path.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use trimtab_core::limits::Bytes;

/// The contents of a file, which may be a pipe, up to `limit`.
pub fn read(path: &Path, limit: Bytes) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit.0 as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() <= limit.0, "{} is over the limit of {limit}", path.display());
    Ok(bytes)
}

/// A file of UTF-8, or of the UTF-16 with a byte order mark that Windows tools write.
pub fn read_text(path: &Path, limit: Bytes) -> Result<String> {
    let bytes = read(path, limit)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed && !text.contains('\0'), "{} is not UTF-8 text; save it as UTF-8", path.display());
    Ok(text.into_owned())
}

/// Replaces a regular file atomically. Without `keeps_mode`, only its owner may read the new one.
pub fn replace(path: &Path, content: &[u8], keeps_mode: bool) -> Result<()> {
    let write = || -> std::io::Result<()> {
        // A link or a device, such as /dev/stdout, is written through and not replaced.
        if path.metadata().is_ok_and(|it| !it.is_file()) || path.is_symlink() {
            return fs::write(path, content);
        }
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        file.write_all(content)?;
        if keeps_mode {
            file.as_file().set_permissions(path.metadata()?.permissions())?;
        }
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a file, and makes the folders that it needs.
pub fn create(path: &Path, text: &str) -> Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces each folder in `paths` with its files that have one of `endings`, at any depth and sorted by name.
pub fn expand(paths: &[PathBuf], endings: &[&str]) -> Result<Vec<PathBuf>> {
    let expand_one = |path: &PathBuf| if path.is_dir() { find_in(path, endings) } else { Ok(vec![path.clone()]) };
    Ok(paths.iter().map(expand_one).collect::<Result<Vec<_>>>()?.concat())
}

fn find_in(path: &Path, endings: &[&str]) -> Result<Vec<PathBuf>> {
    let walk = ignore::WalkBuilder::new(path).standard_filters(false).hidden(true).sort_by_file_name(Ord::cmp).build();
    let mut paths = walk.map(|entry| Ok(entry?.into_path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.is_file() && endings.iter().any(|ending| path.extension() == Some(ending.as_ref())));
    ensure!(!paths.is_empty(), "{} holds no file that ends in .{}", path.display(), endings.join(" or ."));
    Ok(paths)
}
