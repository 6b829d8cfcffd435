//! Reads and writes the files that users name.

use std::{
    fs::File,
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

/// What was there stays whole until the new content is. Unless it `keeps_mode`, only its owner may read it.
pub fn replace(path: &Path, content: &[u8], keeps_mode: bool) -> Result<()> {
    let write = || -> std::io::Result<()> {
        // Such as /dev/stdout, which must not be replaced.
        if path.metadata().is_ok_and(|it| !it.is_file()) || path.is_symlink() {
            return std::fs::write(path, content);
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

/// The files in a folder that have one of `endings`, at any depth and in order. Any other path is itself.
pub fn with_endings(path: &Path, endings: &[&str]) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let walk = ignore::WalkBuilder::new(path).standard_filters(false).hidden(true).sort_by_file_name(Ord::cmp).build();
    let mut paths = walk.map(|entry| Ok(entry?.into_path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.is_file() && endings.iter().any(|ending| path.extension() == Some(ending.as_ref())));
    ensure!(!paths.is_empty(), "{} holds no file that ends in .{}", path.display(), endings.join(" or ."));
    Ok(paths)
}
