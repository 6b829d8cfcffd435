//! Scripts, and their form as a [`Module`].
//!
//! That form is a component with no code and one custom section, so a script is stored, pushed, signed and recorded as
//! any module is. The section is named `trimtab-script.v1`. It has a line of JSON with the entry and the size of each
//! file, and then the files in the order of their names.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Module, limits::Bytes};

/// All of a script's files together. A ConfigMap holds less.
pub const MAX_SIZE: Bytes = Bytes::mib(4);
/// How many files a script may have.
pub const MAX_FILES: usize = 1000;

/// The header of a component, and the ID of a custom section.
const HEADER: &[u8] = b"\0asm\x0d\0\x01\0\0";
/// The section's size always takes the most bytes that it may.
const SIZE_BYTES: usize = 5;
/// After its length.
const SECTION_NAME: &[u8] = b"\x11trimtab-script.v1";

/// A language that has an interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Language {
    Python,
    JavaScript,
}

impl Language {
    /// By the ending of a file's name.
    pub fn of(file: &str) -> Option<Self> {
        match file.rsplit_once('.')?.1 {
            "py" => Some(Self::Python),
            "js" => Some(Self::JavaScript),
            _ => None,
        }
    }
}

/// Source files, of which one is the entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Script {
    language: Language,
    entry: String,
    files: BTreeMap<String, Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Index {
    entry: String,
    sizes: BTreeMap<String, usize>,
}

impl Script {
    /// The error names the cause and the remedy.
    pub fn new(entry: &str, files: BTreeMap<String, Vec<u8>>) -> Result<Self, String> {
        if let Some(name) = files.keys().find(|name| !is_file_name(name)) {
            return Err(format!("{name:?} cannot be a ConfigMap's key; use letters, digits, `-`, `_` and `.`"));
        }
        if files.len() > MAX_FILES || files.values().map(Vec::len).sum::<usize>() > MAX_SIZE.0 {
            return Err(format!("a script may have {MAX_FILES} files, and {MAX_SIZE} in all; leave some out"));
        }
        let language = Language::of(entry).filter(|_| files.contains_key(entry));
        let language = language.ok_or_else(|| format!("the script has no .py or .js file {entry:?}; add it"))?;
        Ok(Self { language, entry: entry.into(), files })
    }

    /// Every key is a file, but for signatures.
    pub fn of_config_map(config_map: &Value, entry: &str) -> Result<Self, String> {
        let mut files = BTreeMap::new();
        for (part, name, value) in entries(config_map) {
            let text = value.as_str().ok_or_else(|| format!("the value of {name:?} is not text; quote it"))?;
            let content = if part == "data" { Ok(text.into()) } else { BASE64_STANDARD.decode(text) };
            files.insert(name.clone(), content.map_err(|_| format!("{name:?} is not base64; move it to data"))?);
        }
        Self::new(entry, files)
    }

    /// `None` if the module is not a script.
    pub fn of_module(module: &Module) -> Option<Result<Self, String>> {
        let content = section(module.bytes())?;
        let read = || {
            let (index, mut rest) = content.split_at(content.iter().position(|&byte| byte == b'\n')? + 1);
            let Index { entry, sizes } = serde_json::from_slice(index).ok()?;
            let take = |(name, size)| Some((name, rest.split_off(..size)?.to_vec()));
            let files = sizes.into_iter().map(take).collect::<Option<_>>()?;
            rest.is_empty().then(|| Self::new(&entry, files))
        };
        let read = Some(read).filter(|_| content.len() <= 2 * MAX_SIZE.0).and_then(|read| read());
        Some(read.unwrap_or_else(|| Err("its list of files is damaged; push it again".into())))
    }

    /// The same files always give the same bytes.
    pub fn to_module(&self) -> Module {
        let sizes = self.files.iter().map(|(name, content)| (name.clone(), content.len())).collect();
        let mut index = serde_json::to_vec(&Index { entry: self.entry.clone(), sizes }).unwrap_or_default();
        index.push(b'\n');
        let parts = [SECTION_NAME, &index].into_iter().chain(self.files.values().map(Vec::as_slice));
        let section = Vec::from_iter(parts).concat();
        let size = (0..SIZE_BYTES)
            .map(|at| (section.len() >> (7 * at)) as u8 & 0x7f | if at + 1 < SIZE_BYTES { 0x80 } else { 0 });
        Module::new([HEADER, &Vec::from_iter(size), &section].concat())
    }

    /// The `data` and `binaryData` of a ConfigMap.
    pub fn to_config_map(&self) -> Value {
        let (mut text, mut binary) = (Map::new(), Map::new());
        for (name, content) in &self.files {
            match str::from_utf8(content) {
                Ok(content) => text.insert(name.clone(), json!(content)),
                Err(_) => binary.insert(name.clone(), json!(BASE64_STANDARD.encode(content))),
            };
        }
        Value::from_iter([("data", text), ("binaryData", binary)].into_iter().filter(|(_, part)| !part.is_empty()))
    }

    /// That of the entry.
    pub fn language(&self) -> Language {
        self.language
    }

    /// The name of the file that defines the hooks.
    pub fn entry(&self) -> &str {
        &self.entry
    }

    /// By name, the entry among them.
    pub fn files(&self) -> &BTreeMap<String, Vec<u8>> {
        &self.files
    }
}

impl Module {
    /// Whether it needs an interpreter.
    pub fn is_script(&self) -> bool {
        section(self.bytes()).is_some()
    }

    /// What a signature or a digest may be of: the module, or the text of a script that has one file.
    pub fn forms(&self) -> Vec<Self> {
        let script = Script::of_module(self).and_then(Result::ok).filter(|it| it.files.len() == 1);
        let text = script.into_iter().flat_map(|it| it.files.into_values()).map(Self::new);
        text.chain([self.clone()]).collect()
    }

    /// Whether `spec.module.digest` with that value allows it.
    pub fn is_pinned_by(&self, digest: &str) -> bool {
        self.forms().iter().any(|it| it.digest().to_string() == digest)
    }
}

/// The part, the key and the value of each of a ConfigMap's entries that a script would have as a file.
pub fn entries(config_map: &Value) -> impl Iterator<Item = (&'static str, &String, &Value)> {
    let of = |part| config_map[part].as_object().into_iter().flatten().map(move |(name, value)| (part, name, value));
    of("data").chain(of("binaryData")).filter(|(_, name, _)| !name.ends_with(".sig"))
}

fn is_file_name(name: &str) -> bool {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
    (1..=253).contains(&name.len()) && name.chars().all(is_allowed) && name != "." && !name.starts_with("..")
}

fn section(module: &[u8]) -> Option<&[u8]> {
    module.strip_prefix(HEADER)?.get(SIZE_BYTES..)?.strip_prefix(SECTION_NAME)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Digest;

    fn example() -> Script {
        let config_map =
            json!({"data": {"app.py": "a\n", "app.py.sig": "x", "empty": ""}, "binaryData": {"b": "/wA="}});
        Script::of_config_map(&config_map, "app.py").unwrap()
    }

    /// Digests, signatures and stored revisions all rest on these bytes.
    #[test]
    fn a_script_has_one_form_as_a_module() {
        let index = br#"{"entry":"app.py","sizes":{"app.py":2,"b":2,"empty":0}}"#;
        let expected = [b"\0asm\x0d\0\x01\0\0\xce\x80\x80\x80\0\x11trimtab-script.v1", &index[..], b"\na\n\xff\0"];
        assert_eq!(example().to_module().bytes(), expected.concat());
        assert_eq!(Script::of_module(&example().to_module()), Some(Ok(example())));
        assert_eq!(Script::of_config_map(&example().to_config_map(), "app.py"), Ok(example()));
    }

    #[test]
    fn a_script_that_is_cut_short_or_padded_is_refused() {
        let whole = example().to_module().bytes().to_vec();
        for damaged in (0..whole.len()).map(|size| whole[..size].to_vec()).chain([[&whole[..], b"x"].concat()]) {
            assert!(!matches!(Script::of_module(&Module::new(damaged)), Some(Ok(_))));
        }
    }

    #[test]
    fn the_digest_of_a_file_pins_a_script_only_if_it_has_no_other() {
        let pin = Digest::of(b"a\n").to_string();
        let alone = Script::of_config_map(&json!({"data": {"app.py": "a\n"}}), "app.py").unwrap();
        assert_eq!([alone, example()].map(|it| it.to_module().is_pinned_by(&pin)), [true, false]);
    }

    #[test]
    fn names_and_sizes_have_limits() {
        let with = |name: &str, size| {
            Script::new("a.js", [("a.js".into(), vec![]), (name.into(), vec![0; size])].into()).is_ok()
        };
        assert_eq!([with("b", MAX_SIZE.0), with("b", MAX_SIZE.0 + 1), with("../b", 0)], [true, false, false]);
    }
}
