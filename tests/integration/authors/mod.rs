//! What an author has: the `trimtab` binary and their language's toolchain, in a folder outside the checkout.

mod dev;
mod habits;
mod languages;
pub mod suite;
mod tutorial;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use crate::support::*;

fn edit(path: &Path, old: &str, new: &str) {
    let text = std::fs::read_to_string(path).unwrap();
    assert_mentions(&text, &[old]);
    std::fs::write(path, text.replace(old, new)).unwrap();
}

/// It finds what `build` has compiled.
fn host_for(registry: &Registry) -> World {
    registry.world(&[&format!("--cache-dir={}", authors_cache().join("trimtab").display())])
}
