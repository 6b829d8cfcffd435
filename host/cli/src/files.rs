//! Reads the files that users name.

use std::{fs::File, io::Read, path::Path};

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
