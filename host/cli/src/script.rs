//! Reads a script from disk. Its files are the entry, and those beside it that it imports or reads by name. Nothing
//! else in the folder is taken, since that may be anybody's to read once it is in a ConfigMap.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use trimtab_core::{
    Module,
    script::{Language, MAX_SIZE, Script},
};

use crate::files;

/// A name in quotes counts only beside one of these. Elsewhere it may be a Secret's key, such as `tls.key`.
const READERS: [&str; 10] =
    ["import ", "from \"", "from '", "open(", "Path(", "with_name(", "__file__", "glob(", "load(", "read("];
const LISTERS: [&str; 4] = ["listdir(", "iterdir(", "scandir(", "os.walk("];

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
            let lister = LISTERS.iter().find(|it| code_in(&source).any(|line| line.contains(*it)));
            if let Some(lister) = lister {
                bail!("{name} lists its folder with {lister}), which names no files to take; use glob(\"*.yaml\")");
            }
            wanted.extend(beside.extract_if(.., |other| names(&source, other)));
        }
        found.insert(name, content);
    }
    Script::new(&entry, found).map_err(anyhow::Error::msg)
}

/// A line for people, since they may not expect a file to be taken.
pub fn summary(module: &Module) -> String {
    let script = Script::of_module(module).and_then(Result::ok);
    let names = script.map(|it| Vec::from_iter(it.files().keys().cloned()).join(", "));
    names.map(|names| format!("The script's files are: {names}\n")).unwrap_or_default()
}

fn code_in(source: &str) -> impl Iterator<Item = &str> {
    let lines = source.trim_start_matches('\u{feff}').lines().map(str::trim_start);
    lines.filter(|line| !line.starts_with('#') && !line.starts_with("//"))
}

fn names(source: &str, file: &str) -> bool {
    code_in(source).any(|line| {
        let is_it = |name: &str| match line.contains("glob(") {
            true => !file.starts_with('.') && glob::Pattern::new(name).is_ok_and(|pattern| pattern.matches(file)),
            false => name == file,
        };
        let mut quoted = line.split(['"', '\'']).skip(1).filter_map(|it| it.rsplit('/').next());
        let is_quoted = READERS.iter().any(|it| line.contains(it)) && quoted.any(is_it);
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
    fn a_file_is_named_by_an_import_or_where_it_is_read() {
        for (source, file, expected) in [
            ("\u{feff}from words import WORD\r\n", "words.py", true),
            ("def f():\n    import json, words as w", "words.py", true),
            ("try: import words", "words.py", true),
            ("from other import words", "words.py", false),
            ("import wordsmith", "words.py", false),
            ("import { WORD } from './words.js';", "words.js", true),
            ("Path(__file__).with_name(\"crd.yaml\")", "crd.yaml", true),
            ("open(f'{here}/a.yaml')", "a.yaml", true),
            ("for path in here.glob('*.yaml'):", "a.yaml", true),
            ("if 'tls.key' in secret['data']:", "tls.key", false),
            ("# not \"secret.yaml\"", "secret.yaml", false),
            ("print('see secret.yaml')", "secret.yaml", false),
        ] {
            assert_eq!(names(source, file), expected, "{source}");
        }
    }
}
