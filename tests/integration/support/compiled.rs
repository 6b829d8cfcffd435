//! Native code that is compiled once, and linked into the `--cache-dir` of every host.
//!
//! A host compiles at a low priority, which beside other tests can take longer than any deadline.

use std::{path::Path, sync::LazyLock};

use super::*;

const PUPPET_BUILDS: u8 = 20;

/// Where the `trimtab` commands of all tests keep what they compile. It outlasts the tests.
fn store() -> PathBuf {
    authors_cache().join("trimtab/modules")
}

/// The same guest under another digest. Each has a build 0, and `puppet` has more.
pub fn build_of(name: &str, number: u8) -> Vec<u8> {
    assert!(number <= last_build(name), "no host has the code of that build");
    with_section(&guest(name), &[number])
}

fn last_build(name: &str) -> u8 {
    if name == "puppet" { PUPPET_BUILDS } else { 0 }
}

/// The files that hold the native code of `module`.
pub fn native_code(module: &[u8]) -> Vec<PathBuf> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, module).unwrap();
    // It may refuse the module, but only once it has compiled it.
    let (_, said) = outcome(trimtab().arg("inspect").arg(file.path()));
    let (digest, files) = (hex_digest(module), std::fs::read_dir(store()).unwrap().map(|file| file.unwrap().path()));
    let code = Vec::from_iter(files.filter(|it| file_name(it).contains(&digest) && file_name(it).ends_with(".cwasm")));
    assert!(!code.is_empty(), "{said}");
    code
}

/// That of every build of every guest.
pub fn native_code_of_guests() -> &'static [PathBuf] {
    static ALL: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let files = std::fs::read_dir(Path::new(&guest_path("puppet")).parent().unwrap()).unwrap();
        let names = files.filter_map(|file| Some(file_name(&file.unwrap().path()).strip_suffix(".wasm")?.to_owned()));
        names.flat_map(|name| native_code_of_builds(&name)).collect()
    });
    &ALL
}

/// That of the interpreters, which every command of a test then finds too.
pub fn interpreters() -> &'static [PathBuf] {
    static ALL: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let read = |name| std::fs::read(program_path("interpreters").join(name)).unwrap();
        ["python.wasm", "javascript.wasm"].into_iter().flat_map(|name| native_code(&read(name))).collect()
    });
    &ALL
}

/// A custom section changes no code, so a build needs only another name for the same file.
fn native_code_of_builds(name: &str) -> Vec<PathBuf> {
    let (original, mut all) = (hex_digest(&guest(name)), native_code(&guest(name)));
    for (file, number) in all.clone().iter().flat_map(|file| (0..=last_build(name)).map(move |number| (file, number))) {
        let link = store().join(file_name(file).replace(&original, &hex_digest(&build_of(name, number))));
        unless_there(std::fs::hard_link(file, &link));
        all.push(link);
    }
    all
}

pub fn link_into(cache_dir: &Path, code: &[PathBuf]) {
    use std::os::unix::fs::{DirBuilderExt, symlink};
    // A host uses no folder that others can write.
    let folder = cache_dir.join("modules");
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).unwrap();
    code.iter().for_each(|file| unless_there(symlink(file, folder.join(file_name(file)))));
}

#[track_caller]
fn unless_there(linked: std::io::Result<()>) {
    assert!(linked.as_ref().err().is_none_or(|it| it.kind() == std::io::ErrorKind::AlreadyExists), "{linked:?}");
}

fn hex_digest(module: &[u8]) -> String {
    digest(module).replace("sha256:", "")
}

fn file_name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}
