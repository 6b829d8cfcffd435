//! A control plane with Items on it, and the contestants that reconcile those.

use std::{
    path::PathBuf,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

pub const ITEM: &str = "Item";
pub const REPEATS: usize = 3;
pub const LONGEST: Duration = Duration::from_secs(1800);

/// `QUICK=1` tries the benchmarks themselves, at a twentieth of their size.
pub fn is_quick() -> bool {
    std::env::var_os("QUICK").is_some()
}

pub fn sized(count: usize) -> usize {
    if is_quick() { count.div_ceil(20) } else { count }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contestant {
    Trimtab,
    ControllerRuntime,
    KubeRs,
    TunedKubeRs,
    Kopf,
}

pub fn peer(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("TRIMTAB_PEERS").expect("run `make bench`")).join(name)
}

/// The peers get the host's identity, so that their requests are audited and queued as its own are.
pub fn arena() -> Arc<ControlPlane> {
    let cluster = ControlPlane::start();
    cluster.admin.add_crd(&crd(ITEM));
    let host = json!({"kind": "ServiceAccount", "name": "trimtab", "namespace": "trimtab-system"});
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
    cluster.admin.apply(object("ClusterRoleBinding", "peers", json!({"subjects": [host], "roleRef": role})));
    // Until the garbage collector has found the kind, it asks the server for the owner of every new child.
    let is_watched = || {
        std::thread::sleep(Duration::from_secs(1));
        let (_, body) = cluster.admin.stream(http::Request::get("/metrics").body(Vec::new()).unwrap()).unwrap();
        let metrics = String::from_utf8(body.flatten().collect()).unwrap();
        metrics.lines().any(|it| it.starts_with("apiserver_longrunning_requests") && it.contains(r#""items""#))
    };
    within(LONGEST, is_watched, true);
    cluster
}

pub fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    const THREADS: usize = 8;
    std::thread::scope(|scope| {
        for first in 0..THREADS {
            let work = &work;
            scope.spawn(move || (first..count).step_by(THREADS).for_each(work));
        }
    });
}

pub fn item(name: &str, value: usize) -> Value {
    object(ITEM, name, json!({"spec": {"value": value}}))
}

pub fn add_items(api: &Api, count: usize) {
    in_parallel(count, |n| drop(api.create(item(&format!("item-{n}"), 0), "bench")));
}

/// A namespace, and a host for it that has yet to start. That has its default settings and log.
pub fn namespace_in(cluster: &Arc<ControlPlane>) -> World {
    let mut world = World::without_host(cluster.clone(), "Reconciler", &[LISTEN]);
    world.arguments.push(format!("--watch-namespace={}", world.namespace));
    world.shell_setup = "unset RUST_LOG";
    world
}

/// Installs the guest, and leaves it compiled as the peers are.
pub fn prepared(cluster: &Arc<ControlPlane>, contestant: Contestant) -> World {
    let mut world = namespace_in(cluster);
    if contestant == Contestant::Trimtab {
        world.start_host();
        world.install_as_main("bench", &[]);
        world.stop_host();
    }
    world
}

/// A contestant's process, which ends when this is dropped.
pub enum Running {
    Host(Host),
    Peer(Daemon),
}

impl Running {
    pub fn start(world: &mut World, contestant: Contestant, more: &[&str]) -> Self {
        let (program, mode): (_, &[&str]) = match contestant {
            Contestant::Trimtab => {
                world.start_host();
                return Self::Host(world.take_host());
            }
            Contestant::ControllerRuntime => ("controller-runtime", &[]),
            Contestant::KubeRs => ("kube-rs", &["idiomatic"]),
            Contestant::TunedKubeRs => ("kube-rs", &["tuned"]),
            Contestant::Kopf => {
                ("kopf-environment/bin/kopf", &["run", "--quiet", "--standalone", "kopf_peer.py", "--namespace"])
            }
        };
        Self::peer(world, Command::new(peer(program)).args(mode).arg(&world.namespace).args(more))
    }

    pub fn peer(world: &World, command: &mut Command) -> Self {
        command.env("KUBECONFIG", &world.kubeconfig).env("PYTHONDONTWRITEBYTECODE", "1");
        Self::Peer(Daemon::spawn(command.current_dir(repository().join("tests/bench/peers"))))
    }

    pub fn id(&self) -> u32 {
        match self {
            Self::Host(host) => host.id(),
            Self::Peer(peer) => peer.child.id(),
        }
    }

    /// Returns once it has exited in good order.
    pub fn stop(self) {
        kill_process(Pid::from_raw(self.id() as i32).unwrap(), Signal::TERM).unwrap();
        match self {
            Self::Host(host) => drop(host.wait()),
            Self::Peer(mut peer) => drop(peer.child.wait()),
        }
    }
}

/// In seconds.
pub fn cpu(process: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    fields.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// Proportional resident memory, in MiB.
pub fn pss(process: u32) -> f64 {
    let rollup = std::fs::read_to_string(format!("/proc/{process}/smaps_rollup")).unwrap();
    let line = rollup.lines().find(|line| line.starts_with("Pss:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// Returns once the process has all but stopped computing.
pub fn await_rest(process: u32) {
    let is_resting = || {
        let before = cpu(process);
        std::thread::sleep(Duration::from_millis(500));
        cpu(process) - before < 0.025
    };
    within(LONGEST, is_resting, true);
}

/// Call the result to wait until `count` Items have their status, which every contestant writes last.
pub fn convergence(api: &Api, count: usize) -> impl FnOnce() + use<> {
    let api = api.in_namespace(&api.namespace);
    let (mut seen, mut done) = (api.watch_where(ITEM, ""), std::collections::HashSet::new());
    let mut spare_watches = 3;
    move || {
        while done.len() < count {
            let asked = Instant::now();
            let Some(item) = seen.next() else {
                // The server may end a watch, and a new one repeats what exists. Silence is the contestant's fault.
                assert!(asked.elapsed() < DEADLINE && spare_watches > 0, "only {} of {count} converged", done.len());
                (seen, spare_watches) = (api.watch_where(ITEM, ""), spare_watches - 1);
                continue;
            };
            let metadata = &item["metadata"];
            if item["status"]["observedGeneration"] == metadata["generation"] {
                done.insert(text(&metadata["uid"]));
            }
        }
    }
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}
