//! Which module may import which, as docs/architecture.md has it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use crate::support::*;

/// Of `host/controller`, from the top.
const LAYERS: [&str; 12] = [
    "manager",
    "supervisor",
    "rollout",
    "webhook",
    "controller",
    "loader",
    "reconcile",
    "context",
    "revision",
    "membership",
    "services",
    "config",
];

/// For each top-level module, the others that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first segment of each path that follows `prefix`, as `a` and `c` in `crate::{a::b, c}`.
fn named_after(prefix: &str, source: &str) -> Vec<String> {
    let mut names = Vec::new();
    for rest in source.split(prefix).skip(1) {
        let (mut depth, mut starts) = (0, vec![0]);
        for (at, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            if depth <= 0 {
                break;
            }
            starts.extend((character == ',' && depth == 1).then_some(at));
        }
        let entries = starts.into_iter().filter_map(|at| rest[at..].split('}').next());
        names.extend(entries.filter_map(|entry| words(entry).next()).map(String::from));
    }
    names
}

/// The files of a module without their comments and tests, each with how deep it lies.
fn sources(path: &Path, depth: usize) -> Vec<(usize, String)> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| sources(&entry.unwrap().path(), depth + 1)).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    let code = code.filter(|line| !line.trim_start().starts_with("//") && !path.ends_with("tests.rs"));
    vec![(depth - usize::from(path.ends_with("mod.rs")), Vec::from_iter(code).join("\n"))]
}

fn imports_of(package: &str) -> Imports {
    let mut modules = BTreeMap::from_iter(fs::read_dir(repository().join(package).join("src")).unwrap().map(|entry| {
        let path = entry.unwrap().path();
        (path.file_stem().unwrap().to_str().unwrap().to_owned(), sources(&path, 1))
    }));
    let (_, root) = modules.remove("lib").or_else(|| modules.remove("main")).unwrap().remove(0);
    // The root passes on names that belong to a module.
    let mut homes = BTreeMap::new();
    for statement in root.split("use ").skip(1).map(|rest| rest.split(';').next().unwrap()) {
        let mut home = None;
        for word in words(statement) {
            home = modules.keys().find(|it| *it == word && statement.contains(&format!("{word}::"))).or(home);
            homes.extend(home.map(|home| (word, home)));
        }
    }
    let imports = modules.iter().map(|(module, files)| {
        let named = |(depth, code): &(usize, String)| {
            [named_after("crate::", code), named_after(&"super::".repeat(*depth), code)].concat()
        };
        let home = |name: String| modules.keys().find(|it| **it == name).or(homes.get(&*name).copied()).cloned();
        (module.clone(), files.iter().flat_map(named).filter_map(home).filter(|it| it != module).collect())
    });
    imports.collect()
}

/// What is left once every module that is in no cycle has been taken out.
fn cycles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports.retain(|module, named| {
            named.retain(|it| before.contains_key(it));
            !named.is_empty() && before.values().any(|others| others.contains(module))
        });
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_modules_of_a_crate_import_each_other() {
    let hosts = fs::read_dir(repository().join("host")).unwrap();
    let hosts = hosts.map(|entry| format!("host/{}", entry.unwrap().file_name().display()));
    let guests = ["subscription", "installplan", "lifecycle"].map(|guest| format!("guests/olm/{guest}"));
    let found = hosts.chain(guests).map(|package| (cycles(imports_of(&package)), package));
    assert_eq!(Vec::from_iter(found.filter(|(cycles, _)| !cycles.is_empty())), []);
}

#[test]
fn a_layer_of_the_controller_imports_only_from_those_below_it() {
    let imports = imports_of("host/controller");
    assert_eq!(BTreeSet::from_iter(imports.keys().map(String::as_str)), LAYERS.into());
    for (at, layer) in LAYERS.iter().enumerate() {
        let above = Vec::from_iter(LAYERS[..at].iter().filter(|it| imports[*layer].contains(**it)));
        assert!(above.is_empty(), "{layer} imports {above:?}");
    }
    assert!(!imports["controller"].contains("loader") && !imports["revision"].contains("membership"));
    assert!(imports["controller"].contains("reconcile"), "the imports were not read");
}

#[test]
fn a_crate_of_the_host_depends_only_on_those_that_it_may() {
    for (package, allowed) in [
        ("core", ""),
        ("api", "core"),
        ("kube", "core"),
        ("modules", "core"),
        ("sandbox", "core"),
        ("controller", "api core kube modules"),
    ] {
        let manifest = fs::read_to_string(repository().join(format!("host/{package}/Cargo.toml"))).unwrap();
        assert_eq!(named_after("\ntrimtab-", &manifest).join(" "), allowed, "{package}");
    }
}

#[test]
fn a_cycle_is_found_however_long_and_however_its_imports_are_written() {
    let source = "use crate::{\n  a::{x, y},\n  b,\n};\nfn f() { crate::c::g(d, e) }";
    assert_eq!(named_after("crate::", source), ["a", "b", "c"]);
    let edges = [("top", "a"), ("a", "b"), ("b", "c"), ("c", "a"), ("other", "bottom")];
    let imports = edges.map(|(from, to)| (from.to_owned(), [to.to_owned()].into()));
    assert_eq!(Vec::from_iter(cycles(imports.into()).into_keys()), ["a", "b", "c"]);
}
