//! `tests/cluster/binaries`, with a local server standing in for the host of the envtest archive.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use sha2::{Digest, Sha512};
use tempfile::TempDir;

use crate::support::*;

const BINARIES: [&str; 3] = ["etcd", "kube-apiserver", "kubectl"];

fn find(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|path| path.exists()).expect(program)
}

/// A machine with the usual tools, but no Kubernetes and no conda.
struct BareMachine(TempDir);

impl BareMachine {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        std::fs::create_dir(root.path().join("bin")).unwrap();
        let tools = "bash cat curl cut dirname gzip mkdir mktemp mv openssl rm sleep tail tar uname";
        tools.split(' ').for_each(|tool| symlink(find(tool), root.path().join("bin").join(tool)).unwrap());
        Self(root)
    }

    fn script(&self, name: &str, url: &str) -> Command {
        let mut command = Command::new(repository().join("tests/cluster").join(name));
        command
            .env_clear()
            .env("PATH", self.0.path().join("bin"))
            .env("HOME", self.0.path())
            .env("TRIMTAB_ENVTEST_URL", url);
        command
    }
}

/// Serves, once, an archive that is laid out as the official one and leads to the real binaries.
fn serve_archive() -> (String, String) {
    let root = TempDir::new().unwrap();
    let folder = root.path().join("controller-tools/envtest");
    std::fs::create_dir_all(&folder).unwrap();
    BINARIES.iter().for_each(|name| symlink(find(name), folder.join(name)).unwrap());
    let archive =
        Command::new("tar").args(["-czf", "-", "controller-tools"]).current_dir(&root).output().unwrap().stdout;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let served =
        (format!("http://{}/envtest.tar.gz", listener.local_addr().unwrap()), hex::encode(Sha512::digest(&archive)));
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).for_each(drop);
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", archive.len()).unwrap();
        stream.write_all(&archive).unwrap();
    });
    served
}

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
        BINARIES.iter().for_each(|name| symlink(find(name), folder.join(name)).unwrap());
    }
    assert_eq!(Path::new(succeeded(look().env("KUBEBUILDER_ASSETS", &assets).output().unwrap()).trim()), assets);
    assert_eq!(Path::new(succeeded(look().output().unwrap()).trim()), bin);
}
