//! A catalog as `run-bundle` stores it: gzipped JSON, cut into parts that each fit a ConfigMap.

use std::{
    io::{Read, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};

use super::{Blob, Blobs};

const PART: usize = 1_000_000;
const MAX_PARTS: usize = 32;
pub const MAX_SIZE: usize = 256 << 20;

pub fn pack(blobs: &[Blob]) -> Result<Vec<Vec<u8>>> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    blobs.iter().try_for_each(|blob| packer.write_all(blob.value.to_string().as_bytes()))?;
    let parts = Vec::from_iter(packer.finish()?.chunks(PART).map(Vec::from));
    ensure!(
        parts.len() <= MAX_PARTS,
        "the catalog is over {MAX_PARTS} MB gzipped; build an image of it, and pass that as --index-image"
    );
    Ok(parts)
}

pub fn unpack(parts: &[Vec<u8>]) -> Result<Vec<Blob>> {
    let whole = parts.concat();
    Blobs::new(GzDecoder::new(whole.as_slice()).take(MAX_SIZE as u64))
        .collect::<Result<_, _>>()
        .context("the stored catalog is damaged")
}

/// The parts are the folder's files, in the order of their names.
pub fn read(folder: &Path) -> Result<Vec<Blob>> {
    unpack(&super::files(folder).map(|path| Ok(std::fs::read(path?)?)).collect::<Result<Vec<_>>>()?)
}
