//! The cluster of `tests/cluster/with-node`, where pods really run.

use std::{process::Command, sync::LazyLock};

use super::*;

/// As [`DEADLINE`], for what takes pods.
pub const PATIENCE: Duration = Duration::from_secs(300);

pub fn is_on_node() -> bool {
    std::env::var_os("TRIMTAB_NODE").is_some()
}

pub fn node_registry() -> String {
    std::env::var("REGISTRY").unwrap()
}

/// Pushes the OCI layout that `variable` names, and returns the image's reference.
pub fn push_to_node(variable: &str, name: &str) -> String {
    let (image, target) = (std::env::var(variable).unwrap(), format!("{}/{name}", node_registry()));
    let push = ["cp", "--from-oci-layout", &image, "--to-plain-http", &target];
    succeeded(Command::new("oras").args(push).output().unwrap());
    target
}

pub fn runner_image() -> &'static str {
    static IMAGE: LazyLock<String> = LazyLock::new(|| push_to_node("TRIMTAB_RUNNER_IMAGE", "runner:test"));
    &IMAGE
}
