//! The three ways in which a test gets a control plane, from the cheapest to the dearest.

use std::{
    collections::HashSet,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{Arc, Condvar, LazyLock, Mutex},
};

use super::*;

/// A running `tests/cluster/control-plane`, which ends when this process does.
pub struct ControlPlane {
    pub state: PathBuf,
    pub admin: Api,
    launcher: Option<Child>,
    /// Of one that tests take in turn: the cluster-scoped objects that it began with.
    original: Option<HashSet<String>>,
}

/// The turns that no test has, each with its control plane once that has been started.
static TURNS: Mutex<Vec<Option<ControlPlane>>> = Mutex::new(Vec::new());
static TURN_ENDED: Condvar = Condvar::new();
const TURNS_AT_ONCE: usize = 2;

/// What a test may leave at cluster scope. Webhooks go first, since nothing answers them any more.
const CLUSTER_SCOPED: [&str; 7] = [
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
    CRD,
    "Namespace",
    "ClusterRoleBinding",
    "ClusterRole",
    "Node",
];

impl ControlPlane {
    /// For a test that keeps to its namespaces, and to names of its own at cluster scope.
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<ControlPlane>> = LazyLock::new(|| {
            let cluster = ControlPlane::start();
            ["ansible", "website"].iter().for_each(|guest| cluster.add_crds_of(guest));
            cluster
        });
        SHARED.clone()
    }

    /// One that is as new, and that no other test uses meanwhile. A test takes one at a time.
    pub fn in_turn() -> Arc<Self> {
        // Without it, no namespace ever goes.
        if !has("kube-controller-manager") {
            return Self::start();
        }
        static BEGUN: std::sync::Once = std::sync::Once::new();
        BEGUN.call_once(|| TURNS.lock().unwrap().resize_with(TURNS_AT_ONCE, || None));
        let used = TURN_ENDED.wait_while(TURNS.lock().unwrap(), |turns| turns.is_empty()).unwrap().pop().unwrap();
        let cluster = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| match used {
            Some(used) => used.cleared(),
            None => {
                let mut fresh = Self::launch("*");
                fresh.original = Some(fresh.cluster_scoped().collect());
                fresh
            }
        }));
        Arc::new(cluster.unwrap_or_else(|panic| {
            end_turn(None);
            std::panic::resume_unwind(panic)
        }))
    }

    /// A new one, for a test that harms it or fills it. That takes some seconds of CPU time.
    pub fn start() -> Arc<Self> {
        Self::start_with("*")
    }

    /// The same, with only these `--controllers` of the controller manager.
    pub fn start_with(controllers: &str) -> Arc<Self> {
        Arc::new(Self::launch(controllers))
    }

    fn launch(controllers: &str) -> Self {
        let mut launcher = Command::new(repository().join("tests/cluster/control-plane"));
        // Memory is to spare, and collecting it takes a quarter of the API server's time.
        launcher.env("CONTROLLERS", controllers).envs((!is_benchmark()).then_some(("GOGC", "400")));
        let mut launcher = in_the_background(|| launcher.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let mut state = String::new();
        BufReader::new(launcher.stdout.take().unwrap()).read_line(&mut state).unwrap();
        assert!(!state.is_empty(), "the control plane did not start");
        let state = PathBuf::from(state.trim_end());
        let admin = Api::connect(&state.join("kubeconfig"));
        admin.add_crd(&crd("Puppet"));
        Self { state, admin, launcher: Some(launcher), original: None }
    }

    /// The one of `tests/cluster/with-node`.
    pub fn of_the_node() -> Arc<Self> {
        let state = PathBuf::from(std::env::var_os("TRIMTAB_NODE").expect("run this with `make test-node`"));
        Arc::new(Self { admin: Api::connect(&state.join("kubeconfig")), state, launcher: None, original: None })
    }

    /// Call it before any host runs: once the API server has checked an owner reference, it refuses those
    /// to a newer kind for up to 30 s.
    pub fn add_crds_of(&self, guest: &str) {
        let mut install = trimtab();
        install.env("KUBECONFIG", self.state.join("kubeconfig"));
        exits(0, install.args(["install", &guest_path(guest), "-n=default", "--crds=only", "--yes"]));
    }

    /// Kills the API server, and returns once another is ready.
    pub fn restart_api_server(&self) {
        self.restart_after("restart");
    }

    /// The same, with `back-up` or `restore` of etcd in between.
    pub fn restart_after(&self, command: &str) {
        writeln!(self.launcher.as_ref().unwrap().stdin.as_ref().unwrap(), "{command}").unwrap();
        within(PATIENCE, || std::fs::remove_file(self.state.join("restarted")).is_ok(), true);
    }

    /// The path of each.
    fn cluster_scoped(&self) -> impl Iterator<Item = String> {
        let named = |kind| self.admin.list(kind).into_iter().map(move |it| (kind, text(&it["metadata"]["name"])));
        // Kubernetes may have yet to make its own namespaces when it says that it is ready.
        let all = CLUSTER_SCOPED.into_iter().flat_map(named).filter(|(_, name)| !name.starts_with("kube-"));
        all.map(|(kind, name)| self.admin.path(kind, &name))
    }

    fn cleared(mut self) -> Self {
        // If this fails, the control plane ends instead of being passed on.
        let original = self.original.take().unwrap();
        let delete = |path: &str| drop(self.admin.send("DELETE", path, JSON, &Value::Null));
        let added = || self.cluster_scoped().filter(|path| !original.contains(path));
        added().take_while(|path| path.contains("webhook")).for_each(|path| delete(&path));
        // No host is left to take its finalizers off.
        for path in self.admin.list(CRD).iter().flat_map(|crd| self.objects_of(crd)) {
            self.admin.send("PATCH", &path, MERGE, &json!({"metadata": {"finalizers": null}}));
            delete(&path);
        }
        for kind in ["ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"] {
            for held in
                self.admin.in_namespace("").list(kind).iter().filter(|it| it["metadata"]["finalizers"].is_array())
            {
                let (home, name) = (held["metadata"]["namespace"].as_str(), text(&held["metadata"]["name"]));
                let path = self.admin.in_namespace(home.unwrap_or_default()).path(kind, &name);
                self.admin.send("PATCH", &path, MERGE, &json!({"metadata": {"finalizers": null}}));
            }
        }
        added().for_each(|path| delete(&path));
        eventually(|| added().next(), None::<String>);
        // Those about cluster-scoped objects are in a namespace that stays.
        delete(&self.admin.path("Event", ""));
        self.original = Some(original);
        self
    }

    /// The path of each.
    fn objects_of(&self, crd: &Value) -> Vec<String> {
        let [group, version, plural] = served_as(crd);
        let listed = self.admin.send("GET", &format!("/apis/{group}/{version}/{plural}"), JSON, &Value::Null).1;
        let path = |object: &Value| {
            let (name, namespace) = (text(&object["metadata"]["name"]), object["metadata"]["namespace"].as_str());
            let namespace = namespace.map(|it| format!("/namespaces/{it}")).unwrap_or_default();
            format!("/apis/{group}/{version}{namespace}/{plural}/{name}")
        };
        listed["items"].as_array().into_iter().flatten().map(path).collect()
    }
}

fn end_turn(cluster: Option<ControlPlane>) {
    TURNS.lock().unwrap().push(cluster);
    TURN_ENDED.notify_one();
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        if let Some(original) = self.original.take() {
            // A test that has failed may have left it broken.
            let next = (!std::thread::panicking()).then(|| Self {
                state: self.state.clone(),
                admin: self.admin.clone(),
                launcher: self.launcher.take(),
                original: Some(original),
            });
            end_turn(next);
        }
        if let Some(launcher) = &mut self.launcher {
            drop(launcher.stdin.take());
            launcher.wait().unwrap();
        }
    }
}
