//! `tests/cluster/binaries`.

use std::{os::unix::fs::symlink, path::Path};

use crate::support::*;

#[test]
fn an_archive_that_does_not_match_the_pinned_hash_is_discarded() {
    let (machine, (url, hash)) = (BareMachine::new(), serve_archive());
    assert_mentions(&failed(machine.script("binaries", &url).output().unwrap()), &[&hash, "discarded"]);
    assert_eq!(std::fs::read_dir(machine.0.path().join(".cache/trimtab")).unwrap().count(), 0);
}

#[test]
fn kubebuilder_assets_come_first_and_then_the_path() {
    let machine = BareMachine::new();
    let (assets, bin) = (machine.0.path().join("assets"), machine.0.path().join("bin"));
    let look = || machine.script("binaries", "http://127.0.0.1:1/unused");
    std::fs::create_dir(&assets).unwrap();
    assert_mentions(
        &failed(look().env("KUBEBUILDER_ASSETS", &assets).output().unwrap()),
        &["KUBEBUILDER_ASSETS", "lacks"],
    );

    for folder in [&assets, &bin] {
        BINARIES.iter().for_each(|name| symlink(find_program(name), folder.join(name)).unwrap());
    }
    assert_eq!(Path::new(succeeded(look().env("KUBEBUILDER_ASSETS", &assets).output().unwrap()).trim()), assets);
    assert_eq!(Path::new(succeeded(look().output().unwrap()).trim()), bin);
}
