//! A machine that has to fetch Kubernetes, and a local server standing in for the host of the envtest archive.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::symlink,
    process::Command,
};

use sha2::{Digest, Sha512};
use tempfile::TempDir;

use super::*;

pub const BINARIES: [&str; 3] = ["etcd", "kube-apiserver", "kubectl"];

pub fn find_program(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|path| path.exists()).expect(program)
}

/// A machine with the usual tools, but no Kubernetes and no conda.
pub struct BareMachine(pub TempDir);

impl BareMachine {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        std::fs::create_dir(root.path().join("bin")).unwrap();
        let tools = "bash cat curl cut dirname gzip mkdir mktemp mv openssl rm sleep tail tar uname";
        tools.split(' ').for_each(|tool| symlink(find_program(tool), root.path().join("bin").join(tool)).unwrap());
        Self(root)
    }

    pub fn script(&self, name: &str, url: &str) -> Command {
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
pub fn serve_archive() -> (String, String) {
    let root = TempDir::new().unwrap();
    let folder = root.path().join("controller-tools/envtest");
    std::fs::create_dir_all(&folder).unwrap();
    BINARIES.iter().for_each(|name| symlink(find_program(name), folder.join(name)).unwrap());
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
