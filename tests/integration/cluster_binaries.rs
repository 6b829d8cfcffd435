//! `tests/cluster/control-plane`, on a machine that has only the envtest archive.

use std::{path::Path, process::Stdio};

use crate::support::*;

#[test]
fn the_envtest_archive_is_fetched_once_and_is_enough_for_a_control_plane() {
    let (machine, (url, hash)) = (BareMachine::new(), serve_archive());
    let output = machine.script("binaries", &url).env("TRIMTAB_ENVTEST_SHA512", hash).output().unwrap();
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["no kube-controller-manager"]);
    assert!(Path::new(succeeded(output).trim()).starts_with(machine.0.path().join(".cache/trimtab")));

    // The server is gone by now. With no input, the control plane stops as soon as it is ready.
    let state = succeeded(machine.script("control-plane", &url).stdin(Stdio::null()).output().unwrap());
    assert!(state.contains("trimtab-cluster") && !Path::new(state.trim()).exists(), "it cleans up: {state}");
}
