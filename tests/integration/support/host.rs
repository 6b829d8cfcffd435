use std::{
    fs::File,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use super::*;

/// The `trimtab` command, which cannot see the user's own cluster.
pub fn trimtab() -> Command {
    let mut command = trimtab_after("");
    command.stdin(Stdio::null());
    command
}

/// The same, after some shell commands such as `ulimit`.
fn trimtab_after(setup: &str) -> Command {
    // The benchmark is itself a debug build, and names the release one.
    let binary = std::env::var_os("TRIMTAB").map_or(program_path("trimtab"), PathBuf::from);
    let mut command = Command::new("/bin/sh");
    command.env("DOCKER_CONFIG", "/nonexistent").env("XDG_CACHE_HOME", authors_cache());
    command.args(["-c", &format!("{setup}\nexec \"$0\" \"$@\"")]).arg(binary);
    command.env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST").env_remove("POD_NAMESPACE");
    command.env_remove("OTEL_EXPORTER_OTLP_ENDPOINT");
    command
}

/// A running `trimtab run`, with only the rights of `deploy/rbac.yaml`. Dropping it is `kill -9`.
pub struct Host(Child);

impl Host {
    pub fn start(kubeconfig: &Path, folder: &Path, arguments: &[String], setup: &str) -> Self {
        let log = File::options().create(true).append(true).open(folder.join("host.log")).unwrap();
        let mut command = trimtab_after(setup);
        command.arg("run").arg("--kubeconfig").arg(kubeconfig).args(arguments);
        if !arguments.iter().any(|it| it.starts_with("--cache-dir")) {
            command.arg("--cache-dir").arg(folder.join("cache"));
        }
        Self(command.env("RUST_LOG", "info,trimtab_controller=debug,trimtab_kube=debug").stderr(log).spawn().unwrap())
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn sockets(&self) -> usize {
        let files = std::fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap().flatten();
        files.filter(|file| file.path().read_link().is_ok_and(|it| it.to_string_lossy().starts_with("socket"))).count()
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.id() as i32).unwrap(), signal).unwrap();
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

pub fn has_loaded_a_module(host: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{host}/maps")).is_ok_and(|maps| maps.contains(".cwasm"))
}

pub trait InTurn {
    /// Runs an `install` while no other does, since several may find the same CRD missing.
    fn output_in_turn(&mut self) -> Output;
}

impl InTurn for Command {
    fn output_in_turn(&mut self) -> Output {
        static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let _turn = TURN.lock();
        self.output().unwrap()
    }
}

pub fn print_end_of_log<'a>(lines: impl Iterator<Item = &'a str>) {
    let lines = Vec::from_iter(lines);
    eprintln!("The host's log ends:\n{}", lines[lines.len().saturating_sub(25)..].join("\n"));
}
