//! Reads a script from disk. Its files are the entry, and those beside it that it imports or names in quotes. Nothing
//! else in the folder is taken, since that may be anybody's to read once it is in a ConfigMap.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, ensure};
use trimtab_core::script::{Language, MAX_SIZE, Script};

use crate::files;

pub fn is_script(path: &Path) -> bool {
    Language::of(&path.to_string_lossy()).is_some()
}

pub fn read(path: &Path) -> Result<Script> {
    let entry = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let (mut found, mut wanted) = (BTreeMap::new(), vec![entry.clone()]);
    let beside = fs::read_dir(folder).with_context(|| format!("cannot read {}", path.display()))?;
    let beside = beside.flatten().filter(|it| it.path().is_file()).filter_map(|it| it.file_name().into_string().ok());
    let mut beside = Vec::from_iter(beside.filter(|name| *name != entry && !name.ends_with(".sig")));
    while let Some(name) = wanted.pop() {
        let path = folder.join(&name);
        let is_within = name == entry || path.canonicalize()?.starts_with(folder.canonicalize()?);
        ensure!(is_within, "{} is a link out of the script's folder; put a copy there", path.display());
        let content = files::read(&path, MAX_SIZE)?;
        if Language::of(&name).is_some() || name.ends_with(".mjs") {
            let source = String::from_utf8_lossy(&content);
            wanted.extend(beside.extract_if(.., |other| names(&source, other)));
        }
        found.insert(name, content);
    }
    Script::new(&entry, found).map_err(anyhow::Error::msg)
}

fn names(source: &str, file: &str) -> bool {
    let lines = source.trim_start_matches('\u{feff}').lines().map(str::trim_start);
    let mut code = lines.filter(|line| !line.starts_with('#') && !line.starts_with("//"));
    code.any(|line| {
        let is_quoted = line.split(['"', '\'', '`']).skip(1).any(|it| it.trim_start_matches("./") == file);
        is_quoted || file.strip_suffix(".py").is_some_and(|module| line.split([';', ':']).any(|it| imports(it, module)))
    })
}

fn imports(statement: &str, module: &str) -> bool {
    let is_first_word = |text: &str| text.split_whitespace().next() == Some(module);
    match statement.trim_start().split_once(char::is_whitespace) {
        Some(("from", rest)) => is_first_word(rest),
        Some(("import", rest)) => rest.split(',').any(is_first_word),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_named_by_an_import_or_in_quotes_and_not_in_a_comment() {
        for (source, file, expected) in [
            ("\u{feff}from words import WORD\r\n", "words.py", true),
            ("def f():\n    import json, words as w", "words.py", true),
            ("try: import words", "words.py", true),
            ("from other import words", "words.py", false),
            ("import wordsmith", "words.py", false),
            ("import { WORD } from './words.js';", "words.js", true),
            ("Path(__file__).with_name(\"crd.yaml\")", "crd.yaml", true),
            ("# not \"secret.yaml\"", "secret.yaml", false),
            ("print('see secret.yaml')", "secret.yaml", false),
        ] {
            assert_eq!(names(source, file), expected, "{source}");
        }
    }
}
