//! A throwaway control plane on loopback, with a host and a registry, started by the scripts that Trimtab's own tests
//! use. The control plane and the host stop when their standard input closes, so they end even if this process is
//! killed. The scripts need bash.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, process::Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::registry::Registry;
use crate::files;

macro_rules! embedded {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../../../../", $path)))),*] };
}

const FILES: [(&str, &str); 7] = embedded![
    "tests/cluster/binaries",
    "tests/cluster/control-plane",
    "deploy/namespace.yaml",
    "deploy/crds.yaml",
    "deploy/rbac.yaml",
    "deploy/janitor.yaml",
    "deploy/user-roles.yaml"
];

pub struct LocalCluster {
    pub kubeconfig: PathBuf,
    pub kubectl: PathBuf,
    pub host_log: PathBuf,
    pub registry: Registry,
    host: Child,
    launcher: Child,
    _scripts: TempDir,
}

impl LocalCluster {
    pub async fn start() -> Result<Self> {
        let scripts = tempfile::tempdir()?;
        for (path, text) in FILES.map(|(path, text)| (scripts.path().join(path), text)) {
            files::create(&path, text)?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o700))?;
        }
        let script = |name: &str| Command::new(scripts.path().join("tests/cluster").join(name));
        let found = script("binaries").stderr(Stdio::inherit()).output().await;
        let found = found.context("cannot run bash, which the local cluster needs")?;
        ensure!(
            found.status.success(),
            "cannot get Kubernetes' programs, as it says above; or pass --context to use a cluster of yours"
        );
        // In a group of its own, so that Ctrl-C ends things in order.
        let mut launcher =
            script("control-plane").process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let state = BufReader::new(launcher.stdout.take().context("it has no output")?).lines().next_line().await?;
        let state = PathBuf::from(state.context("the local cluster did not start, as it says above")?);

        let (host_log, mut host) = (state.join("host.log"), Command::new("bash"));
        // The shell kills the host once its standard input closes.
        host.args(["-c", r#""$@" & read -r _; kill -9 $!; wait"#, "host"]).arg(std::env::current_exe()?);
        host.process_group(0).stdin(Stdio::piped());
        host.args(["run", "--namespace=trimtab-system", "--webhook-listen=127.0.0.1:0", "--kubeconfig"])
            .arg(state.join("host.kubeconfig"));
        let registry = Registry::start().await?;
        host.args(["allow", "insecure"].map(|how| format!("--{how}-registry={}", registry.address)));
        let host = host.stderr(fs::File::create(&host_log)?).spawn()?;
        let kubectl = PathBuf::from(String::from_utf8_lossy(&found.stdout).trim_end()).join("kubectl");
        let kubectl = if kubectl.exists() { kubectl } else { "kubectl".into() };
        let kubeconfig = state.join("kubeconfig");
        Ok(Self { kubeconfig, kubectl, host_log, registry, host, launcher, _scripts: scripts })
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> Result<()> {
        let mut command = Command::new(&self.kubectl);
        command.env("KUBECONFIG", &self.kubeconfig);
        command.env("KUBECACHEDIR", self.kubeconfig.with_file_name("kubectl-cache"));
        ensure!(command.args(arguments).status().await?.success(), "kubectl has failed, as it says above");
        Ok(())
    }

    pub async fn stop(mut self) {
        let _ = self.host.wait().await;
        let _ = self.launcher.wait().await;
    }
}
