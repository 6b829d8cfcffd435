//! How a bundle is stored.
//!
//! One that fits is stored as `opm` does it: a key for each file. A larger one is a single gzipped
//! JSON object of its files, cut into further ConfigMaps, which the first only names.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Error, Files, MAX_SIZE, Result};

/// The image reference that it came from.
pub const SOURCE_IMAGE: &str = "olm.sourceImage";
/// The digest that this reference had.
pub const IMAGE_DIGEST: &str = "olm.trimtab.dev/image-digest";
/// When the plan was made that it was unpacked for.
pub const UNPACKED_FOR: &str = "olm.trimtab.dev/unpacked-for";
/// The most further ConfigMaps that a bundle may have.
pub const MAX_PARTS: usize = 8;

const ENCODING: &str = "olm.contentEncoding";
const PARTS: &str = "olm.trimtab.dev/parts";
const PARTS_DIGEST: &str = "olm.trimtab.dev/parts-digest";
const BY_FILE: &str = "gzip+base64";
const IN_PARTS: &str = "gzip+parts";
const PART_KEY: &str = "part";
const PSEUDO_REPOSITORY: &str = "catalog.invalid/inline";
const CAPACITY: usize = 1 << 20;

/// The name of the ConfigMap, Job and RBAC for an image reference.
pub fn name_for(image: &str) -> String {
    hex::encode(Sha256::digest(image))[..63].to_owned()
}

/// A reference for a bundle that has no image, under which nothing can be pulled.
pub fn pseudo_image(files: &Files) -> String {
    format!("{PSEUDO_REPOSITORY}@{}", digest(files))
}

/// Whether `image` is one of those.
pub fn is_pseudo_image(image: &str) -> bool {
    image.starts_with(PSEUDO_REPOSITORY)
}

/// The name of a further ConfigMap. They count from 1.
pub fn part_name(name: &str, part: usize) -> String {
    format!("{name}-{part}")
}

/// The contents of a bundle's ConfigMaps.
pub struct Packed {
    /// What the first one's annotations must say. Those that must be absent are null.
    pub annotations: Value,
    /// The `binaryData` of the first.
    pub data: Value,
    /// The `binaryData` of each further one.
    pub parts: Vec<Value>,
}

/// Fails only if the bundle is too large.
pub fn pack(files: &Files) -> Result<Packed> {
    let mut by_file = BTreeMap::new();
    for (key, text) in files {
        by_file.insert(key, BASE64_STANDARD.encode(gzip(text.as_bytes())?));
    }
    if by_file.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() <= CAPACITY {
        let data = by_file.into_iter().map(|(key, value)| (key, BASE64_STANDARD.encode(value))).collect();
        let annotations = json!({ENCODING: BY_FILE, PARTS: null, PARTS_DIGEST: null});
        return Ok(Packed { annotations, data, parts: Vec::new() });
    }
    let whole = gzip(json!(files).to_string().as_bytes())?;
    let chunks = whole.chunks(CAPACITY - PART_KEY.len());
    if chunks.len() > MAX_PARTS {
        return Err(Error(format!("the bundle is over the limit of {MAX_PARTS} MiB gzipped; make it smaller")));
    }
    let digest = hex::encode(Sha256::digest(&whole));
    Ok(Packed {
        annotations: json!({ENCODING: IN_PARTS, PARTS: chunks.len().to_string(), PARTS_DIGEST: digest}),
        data: json!({}),
        parts: chunks.map(|chunk| json!({PART_KEY: BASE64_STANDARD.encode(chunk)})).collect(),
    })
}

/// How many further ConfigMaps belong to this one.
pub fn count_parts(config_map: &Value) -> usize {
    let annotations = &config_map["metadata"]["annotations"];
    let count = annotations[PARTS].as_str().filter(|_| annotations[ENCODING] == IN_PARTS);
    count.and_then(|count| count.parse().ok()).unwrap_or(0).min(MAX_PARTS)
}

/// Whether anything has been written to it.
pub fn is_filled(config_map: &Value) -> bool {
    count_parts(config_map) > 0 || entries(config_map).next().is_some()
}

/// The files in a ConfigMap and its further ones.
pub fn unpack(config_map: &Value, parts: &[Value]) -> Result<Files> {
    let (annotations, mut room) = (&config_map["metadata"]["annotations"], MAX_SIZE);
    match annotations[ENCODING].as_str() {
        None => Ok(entries(config_map).map(|(key, text)| (key.clone(), text.to_owned())).collect()),
        Some(BY_FILE) => {
            let mut read = |value: &str| gunzip(&decode(decode(value)?)?, &mut room);
            entries(config_map)
                .map(|(key, value)| Ok((key.clone(), read(value).map_err(|it| it.in_file(key))?)))
                .collect()
        }
        Some(IN_PARTS) => {
            let chunks = parts.iter().map(|part| decode(part["binaryData"][PART_KEY].as_str().unwrap_or_default()));
            let whole = chunks.collect::<Result<Vec<_>>>()?.concat();
            if annotations[PARTS_DIGEST] != hex::encode(Sha256::digest(&whole)) {
                return Err(damaged("its further ConfigMaps are missing or changed"));
            }
            // JSON's escapes add to the size.
            serde_json::from_str(&gunzip(&whole, &mut (2 * room))?).map_err(damaged)
        }
        Some(other) => Err(damaged(format_args!("its encoding {other:?} is unknown"))),
    }
}

/// It is the same however the files are stored.
pub fn digest(files: &Files) -> String {
    let mut hash = Sha256::new();
    for text in files.iter().flat_map(|(key, text)| [key, text]) {
        hash.update((text.len() as u64).to_be_bytes());
        hash.update(text);
    }
    format!("sha256:{}", hex::encode(hash.finalize()))
}

/// The annotations that tell how `config_map` is encoded, for a copy of it.
pub fn encoding_of(config_map: &Value) -> Value {
    let annotations = &config_map["metadata"]["annotations"];
    [ENCODING, PARTS, PARTS_DIGEST]
        .into_iter()
        .filter_map(|name| Some((name, annotations.get(name)?.clone())))
        .collect()
}

fn entries(config_map: &Value) -> impl Iterator<Item = (&String, &str)> {
    let field = if config_map["metadata"]["annotations"][ENCODING].is_null() { "data" } else { "binaryData" };
    config_map[field].as_object().into_iter().flatten().filter_map(|(key, value)| Some((key, value.as_str()?)))
}

fn decode(encoded: impl AsRef<[u8]>) -> Result<Vec<u8>> {
    BASE64_STANDARD.decode(encoded).map_err(damaged)
}

fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).map_err(|error| Error(error.to_string()))
}

fn gunzip(bytes: &[u8], room: &mut usize) -> Result<String> {
    let mut text = Vec::new();
    MultiGzDecoder::new(bytes).take(*room as u64 + 1).read_to_end(&mut text).map_err(damaged)?;
    let too_large = || Error(format!("the bundle is over the limit of {} MiB; make it smaller", MAX_SIZE >> 20));
    *room = room.checked_sub(text.len()).ok_or_else(too_large)?;
    String::from_utf8(text).map_err(damaged)
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error(format!("the bundle's ConfigMap is damaged; delete it and the InstallPlan, to unpack anew: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(files: &Files) -> (Value, Vec<Value>) {
        let Packed { annotations, data, parts } = pack(files).unwrap();
        let parts = parts.into_iter().map(|data| json!({"binaryData": data})).collect();
        (json!({"metadata": {"annotations": annotations}, "binaryData": data}), parts)
    }

    fn noise(size: usize) -> Files {
        let mut random = fastrand::Rng::with_seed(6);
        [("a.yaml".into(), (0..size).map(|_| random.alphanumeric()).collect())].into()
    }

    #[test]
    fn the_name_is_olms() {
        assert_eq!(name_for("bundle-path"), "195e02d9c3a64b64444ff569fbc629fb9d91628c45b5b8338300d5cd33b7a8e");
    }

    #[test]
    fn a_bundle_comes_back_whole_whatever_its_size() {
        for (size, count) in [(100, 0), (3 << 20, 3)] {
            let (first, parts) = stored(&noise(size));
            assert_eq!((count_parts(&first), is_filled(&first)), (count, true));
            assert!(unpack(&first, &parts).unwrap() == noise(size));
        }
    }

    #[test]
    fn damage_and_excess_are_errors() {
        let (first, mut parts) = stored(&noise(2 << 20));
        parts.reverse();
        assert!(unpack(&first, &parts).unwrap_err().0.contains("missing or changed"));
        assert!(pack(&noise(12 << 20)).is_err());
        let (bomb, _) = stored(&[("a".into(), " ".repeat(MAX_SIZE + 1))].into());
        assert!(unpack(&bomb, &[]).unwrap_err().0.starts_with("a: the bundle is over"));
    }
}
