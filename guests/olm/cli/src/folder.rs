//! A bundle as files.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use olm_bundle::{Bundle, Error, Files, MAX_SIZE, check_object, yaml};
use serde_json::Value;

const ANNOTATIONS: &str = "annotations.yaml";
const PREFIX: &str = "operators.operatorframework.io.bundle.";
const CORE: [&str; 6] =
    ["mediatype.v1", "manifests.v1", "metadata.v1", "package.v1", "channels.v1", "channel.default.v1"];
const KEPT_METADATA: [&str; 2] = ["dependencies", "properties"];
const MAX_FILES: usize = 2000;
/// Bounds the search in an image that is no bundle.
const MAX_FOLDERS: usize = 20_000;

#[derive(Debug)]
pub struct Contents {
    pub files: Files,
    pub annotations: BTreeMap<String, String>,
}

impl Contents {
    /// Empty if it names none.
    pub fn package(&self) -> &str {
        self.annotations.get(&format!("{PREFIX}package.v1")).map_or("", String::as_str)
    }
}

/// Finds the bundle below `root`, and copies it to `target` in the usual layout.
pub fn copy(root: &Path, target: &Path) -> Result<()> {
    let metadata = find_metadata(root, target)?;
    let base = metadata.parent().unwrap_or(root);
    let named = read_annotations(&metadata)?.remove(&format!("{PREFIX}manifests.v1")).unwrap_or_default();
    let named = Some(named.trim_matches('/')).filter(|named| !named.is_empty()).unwrap_or("manifests");
    let manifests = [base.join(named), root.join(named), base.join("manifests")].into_iter().find(|it| it.is_dir());
    let manifests =
        manifests.ok_or_else(|| Error(format!("the image has no folder {named}; add it, or correct {ANNOTATIONS}")))?;
    let mut room = MAX_SIZE;
    for (from, name) in [(manifests, "manifests"), (metadata, "metadata")] {
        let to = target.join(name);
        fs::create_dir_all(&to).with_context(|| format!("cannot write {}", to.display()))?;
        for file in files_in(&from, name == "manifests")? {
            let (bytes, to) = (read_file(&file, &mut room)?, to.join(file.file_name().unwrap_or_default()));
            fs::write(&to, bytes).with_context(|| format!("cannot write {}", to.display()))?;
        }
    }
    Ok(())
}

/// The folder nearest to `root` that has a bundle's annotations.
fn find_metadata(root: &Path, target: &Path) -> Result<PathBuf, Error> {
    let passed_over = [root.join("dev"), root.join("proc"), root.join("sys"), target.to_owned()];
    let mut queue = VecDeque::from([root.join("metadata"), root.to_owned()]);
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = queue.pop_front() else { break };
        if folder.join(ANNOTATIONS).is_file() {
            return Ok(folder);
        }
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir())).map(|entry| entry.path());
        let mut inner = Vec::from_iter(inner.filter(|path| !passed_over.contains(path)));
        inner.sort();
        queue.extend(inner);
    }
    Err(Error(format!("the image has no metadata/{ANNOTATIONS} that any user may read; name a bundle image")))
}

/// Reads and checks a bundle in the usual layout. OLM reads one object from each key, so each gets one.
pub fn read(folder: &Path) -> Result<Contents> {
    let annotations = read_annotations(&folder.join("metadata"))?;
    let media_type = &annotations[&format!("{PREFIX}mediatype.v1")];
    if !["", "registry+v1"].contains(&media_type.as_str()) {
        return Err(
            Error(format!("the bundle is of the type {media_type:?}; only registry+v1 can be installed")).into()
        );
    }
    let (mut files, mut room) = (Files::new(), MAX_SIZE);
    for part in ["manifests", "metadata"] {
        for path in files_in(&folder.join(part), part == "manifests")? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if part == "metadata"
                && !KEPT_METADATA.iter().any(|kept| path.file_stem().is_some_and(|stem| stem == *kept))
            {
                continue;
            }
            let shown = format!("{part}/{name}");
            let text = decode(read_file(&path, &mut room)?).map_err(|error| error.in_file(&shown))?;
            let documents = yaml::documents(&text).map_err(|error| error.in_file(&shown))?;
            if part == "manifests" {
                documents.iter().try_for_each(check_object).map_err(|error| error.in_file(&shown))?;
            }
            // A comment before `---` is a first document to some readers.
            let is_whole = documents.len() == 1 && !text.contains("\n---");
            let texts = if is_whole { vec![text] } else { documents.iter().map(Value::to_string).collect() };
            texts.into_iter().for_each(|text| drop(files.insert(free_key(&files, &name), text)));
        }
    }
    Bundle::parse(&files)?;
    Ok(Contents { files, annotations })
}

fn read_annotations(metadata: &Path) -> Result<BTreeMap<String, String>, Error> {
    let bytes = read_file(&metadata.join(ANNOTATIONS), &mut (1 << 20))?;
    let documents = decode(bytes).and_then(|text| yaml::documents(&text));
    let document =
        documents.map_err(|error| error.in_file("metadata/annotations.yaml"))?.into_iter().next().unwrap_or_default();
    let entry = |key: &str| {
        let key = format!("{PREFIX}{key}");
        let value = match &document["annotations"][&key] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        (key, value)
    };
    Ok(CORE.map(entry).into())
}

/// A valid key of a ConfigMap, as near to `name` as those that are taken allow.
fn free_key(files: &Files, name: &str) -> String {
    let valid = name.chars().take(240).map(|c| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '-' });
    let key = String::from_iter(valid);
    let key = key.strip_prefix("..").map_or(key.clone(), |rest| format!("--{rest}"));
    let numbered = (2..).map(|n| format!("{key}.{n:04}"));
    [key.clone()].into_iter().chain(numbered).find(|key| !files.contains_key(key)).unwrap_or(key)
}

fn files_in(folder: &Path, must_be_flat: bool) -> Result<Vec<PathBuf>, Error> {
    let entries =
        fs::read_dir(folder).and_then(|entries| entries.take(MAX_FILES + 1).map(|it| Ok(it?.path())).collect());
    let mut paths: Vec<_> = entries.map_err(|error| unreadable(folder, &error))?;
    if paths.len() > MAX_FILES {
        return Err(Error(format!("{} has over {MAX_FILES} files; put several objects in one", folder.display())));
    }
    if let Some(odd) = paths.iter().find(|path| must_be_flat && !path.is_file()) {
        return Err(Error(format!(
            "{} is not a plain file; a bundle's manifests must all be in one folder",
            odd.display()
        )));
    }
    paths.retain(|path| path.is_file());
    paths.sort();
    Ok(paths)
}

fn read_file(path: &Path, room: &mut usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(*room as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| unreadable(path, &error))?;
    let too_large =
        || Error(format!("{} takes the bundle over {} MiB; make it smaller", path.display(), MAX_SIZE >> 20));
    *room = room.checked_sub(bytes.len()).ok_or_else(too_large)?;
    Ok(bytes)
}

fn unreadable(path: &Path, error: &std::io::Error) -> Error {
    Error(format!("cannot read {}; it must be there, for any user to read: {error}", path.display()))
}

fn decode(bytes: Vec<u8>) -> Result<String, Error> {
    let encoding = encoding_rs::Encoding::for_bom(&bytes).map_or(encoding_rs::UTF_8, |(encoding, _)| encoding);
    match encoding.decode_with_bom_removal(&bytes) {
        (text, false) => Ok(text.into_owned()),
        (_, true) => Err(Error("it is not text in UTF-8 or UTF-16; save it as UTF-8".into())),
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    const CSV: &str = "apiVersion: operators.coreos.com/v1alpha1\nkind: ClusterServiceVersion\nmetadata: {name: csv}\n";

    fn object(name: &str) -> String {
        format!(r#"{{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {{"name": "{name}"}}}}"#)
    }

    /// Goes the whole way from an image that has the bundle in a folder of its own.
    fn unpacked(manifests: &[(&str, &[u8])]) -> Result<Contents> {
        let (image, volume) = (TempDir::new()?, TempDir::new()?);
        let annotations = format!("annotations:\n  {PREFIX}manifests.v1: own/\n  {PREFIX}channels.v1: 5\n");
        let metadata = [
            ("../metadata/annotations.yaml", annotations.as_bytes()),
            ("../metadata/dependencies.yaml", b"dependencies: []"),
        ];
        fs::create_dir_all(image.path().join("opt/own"))?;
        for (name, bytes) in metadata.iter().chain(manifests) {
            let path = image.path().join("opt/own").join(name);
            fs::create_dir_all(path.parent().unwrap())?;
            fs::write(path, bytes)?;
        }
        copy(image.path(), volume.path())?;
        read(volume.path())
    }

    #[test]
    fn every_document_of_every_file_gets_a_key() {
        let crlf = format!("\u{feff}{}", CSV.replace('\n', "\r\n"));
        let several = format!("# first\n---\n{}\n---\n{}\n---\n", object("a"), object("b"));
        let wide = Vec::from_iter(format!("\u{feff}{}", object("d")).encode_utf16().flat_map(u16::to_le_bytes));
        let json = object("c");
        let manifests = [
            ("csv.yml", crlf.as_bytes()),
            ("x y", several.as_bytes()),
            ("x:y", json.as_bytes()),
            ("z", &wide),
            (".keep", b""),
        ];
        let Contents { files, annotations } = unpacked(&manifests).unwrap();
        assert_eq!(Vec::from_iter(files.keys()), ["csv.yml", "dependencies.yaml", "x-y", "x-y.0002", "x-y.0003", "z"]);
        let others = Bundle::parse(&files).unwrap().others;
        assert_eq!(Vec::from_iter(others.iter().map(|it| &it["metadata"]["name"])), ["a", "b", "c", "d"]);
        assert_eq!((annotations.len(), &*annotations[&format!("{PREFIX}channels.v1")]), (6, "5"));
    }

    #[test]
    fn a_bad_file_is_named() {
        let cases: [(&str, &[u8], &str); 6] = [
            ("bad.yaml", b"a: [", "manifests/bad.yaml: it is not valid YAML"),
            ("bad.yaml", b"kind: Role\nmetadata: {name: a}", "manifests/bad.yaml: a manifest has no apiVersion"),
            ("README", b"Some words.", "manifests/README: a manifest has no"),
            ("bad.yaml", b"\xff\x00\x01", "manifests/bad.yaml: it is not text"),
            ("inner/a.yaml", b"", "inner is not a plain file"),
            ("second.yaml", CSV.as_bytes(), "in csv.yaml and another in second.yaml"),
        ];
        for (name, bytes, message) in cases {
            let error = unpacked(&[("csv.yaml", CSV.as_bytes()), (name, bytes)]).unwrap_err();
            assert!(error.is::<Error>() && error.to_string().contains(message), "{error}");
        }
    }
}
