use std::{
    fs::File,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use super::*;

/// The `trimtab` command, which cannot see the user's own cluster.
pub fn trimtab() -> Command {
    let mut command = Command::new(target_directory().join("debug/trimtab"));
    command.env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST").env_remove("POD_NAMESPACE");
    command.stdin(Stdio::null());
    command
}

/// A running `trimtab run`, with only the rights of `deploy/rbac.yaml`. Dropping it is `kill -9`.
pub struct Host(Child);

impl Host {
    pub fn start(kubeconfig: &Path, folder: &Path, arguments: &[String]) -> Self {
        let log = File::options().create(true).append(true).open(folder.join("host.log")).unwrap();
        let mut command = trimtab();
        command
            .arg("run")
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .arg("--cache-dir")
            .arg(folder.join("cache"))
            .args(arguments);
        Self(command.env("RUST_LOG", "info,trimtab_controller=debug").stderr(log).spawn().unwrap())
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
    }

    pub fn wait(mut self) -> ExitStatus {
        eventually(|| self.0.try_wait().unwrap().is_some(), true);
        self.0.wait().unwrap()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}
