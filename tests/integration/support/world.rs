use std::{
    ops::Deref,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use tempfile::TempDir;

use super::*;

/// One test's namespace and host. Its Reconciler is called `main`, and its ServiceAccount `guest`.
pub struct World {
    host: Option<Host>,
    /// For the next start of the host.
    pub arguments: Vec<String>,
    pub kubeconfig: PathBuf,
    pub replica_name: String,
    /// The host's own namespace. Hosts that share one remove each other's Leases when they are late.
    pub home: String,
    /// The host finds no native code, and so compiles.
    pub is_cold: bool,
    pub shell_setup: &'static str,
    api: Api,
    /// `Reconciler` or `ClusterReconciler`.
    pub kind: &'static str,
    /// The requests that mention the namespace.
    audit: Arc<Audit>,
    whole_audit: Audit,
    pub folder: TempDir,
    pub cluster: Arc<ControlPlane>,
}

impl Deref for World {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl World {
    /// A namespace on the shared control plane, and a host that serves only that.
    pub fn new(arguments: &[&str]) -> Self {
        let mut world = Self::without_host(ControlPlane::shared(), "Reconciler", arguments);
        world.arguments.extend(["--watch-namespace".into(), world.namespace.clone()]);
        world.start_host();
        world
    }

    /// Several namespaces that one host serves. It is the first world's, and so is its log.
    pub fn sharing_a_host<const N: usize>(arguments: &[&str]) -> [Self; N] {
        let mut worlds = [(); N].map(|()| Self::without_host(ControlPlane::shared(), "Reconciler", arguments));
        let watched = worlds.each_ref().map(|world| format!("--watch-namespace={}", world.namespace));
        worlds[0].arguments.extend(watched);
        worlds[0].start_host();
        worlds
    }

    /// As [`World::new`], with a proxy between the host and the API server.
    pub fn behind_a_proxy(rule: impl FnMut(&Proxied) -> Fault + Send + 'static) -> (Self, Proxy) {
        let mut world = Self::without_host(ControlPlane::shared(), "Reconciler", &[]);
        let proxy = Proxy::new(&world, rule);
        world.kubeconfig = proxy.kubeconfig.clone();
        world.arguments.push(format!("--watch-namespace={}", world.namespace));
        world.start_host();
        (world, proxy)
    }

    /// As [`World::new`], with a host that has to compile.
    pub fn cold(arguments: &[&str]) -> Self {
        let mut world = Self::without_host(ControlPlane::shared(), "Reconciler", arguments);
        world.arguments.push(format!("--watch-namespace={}", world.namespace));
        world.is_cold = true;
        world.start_host();
        world
    }

    /// A turn on a control plane, and a host that serves all of it.
    pub fn alone(kind: &'static str, arguments: &[&str]) -> Self {
        Self::serving_all(ControlPlane::in_turn(), kind, arguments)
    }

    pub fn serving_all(cluster: Arc<ControlPlane>, kind: &'static str, arguments: &[&str]) -> Self {
        let mut world = Self::without_host(cluster, kind, arguments);
        world.start_host();
        world
    }

    pub fn without_host(cluster: Arc<ControlPlane>, kind: &'static str, arguments: &[&str]) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let api = cluster.admin.new_namespace(&format!("world-{:04}", COUNT.fetch_add(1, Ordering::Relaxed)));
        Self::in_namespace_of(api, cluster, kind, arguments.iter().map(|&argument| argument.into()).collect())
    }

    /// Goes to a new namespace of this name.
    pub fn move_to(&mut self, namespace: &str) {
        self.api = self.api.new_namespace(namespace);
        self.audit = Audit::follow(&self.cluster, namespace).into();
    }

    /// The same namespace and arguments, for a second host that has yet to start.
    pub fn for_replica(&self, name: &str) -> Self {
        let mut other =
            Self::in_namespace_of(self.api.clone(), self.cluster.clone(), self.kind, self.arguments.clone());
        other.replica_name = format!("{}-{name}", self.namespace);
        (other.home, other.shell_setup, other.audit) = (self.home.clone(), self.shell_setup, self.audit.clone());
        other
    }

    fn in_namespace_of(api: Api, cluster: Arc<ControlPlane>, kind: &'static str, arguments: Vec<String>) -> Self {
        Self {
            host: None,
            arguments,
            replica_name: api.namespace.clone(),
            home: api.namespace.replace("world", "host"),
            is_cold: is_benchmark(),
            audit: Audit::follow(&cluster, &api.namespace).into(),
            whole_audit: Audit::follow(&cluster, ""),
            kubeconfig: cluster.state.join("host.kubeconfig"),
            shell_setup: "",
            api,
            kind,
            folder: TempDir::new().unwrap(),
            cluster,
        }
    }

    /// A world where the puppet guest is ready, with `spec` merged into its Reconciler's.
    pub fn with_puppet(spec: Value) -> Self {
        let world = Self::new(&[]);
        world.run_puppet(spec);
        world
    }

    pub fn run_puppet(&self, spec: Value) {
        self.set_up_puppet(spec);
        self.await_ready();
    }

    pub fn set_up_puppet(&self, spec: Value) {
        self.apply(object("ServiceAccount", "guest", json!({})));
        self.grant(&[rule(&["*"], &["*"])]);
        // A large ConfigMap is most of what a test costs the API server.
        static ZIPPED: LazyLock<Vec<u8>> = LazyLock::new(|| gzip(&guest("puppet")));
        self.set_module(&ZIPPED);
        self.set_reconciler("main", spec);
    }

    /// Replaces the rights of the ServiceAccount, and returns once the API server knows.
    pub fn grant(&self, rules: &[Value]) {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let role = if self.kind == "Reconciler" { "Role" } else { "ClusterRole" };
        let marker = format!("marker{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let rules = [rules, &[json!({"apiGroups": ["marker"], "resources": [marker], "verbs": ["get"]})]].concat();
        self.apply(object(role, "guest", json!({"rules": rules})));
        let subjects = json!([{"kind": "ServiceAccount", "name": "guest", "namespace": self.namespace}]);
        let role_ref = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": role, "name": "guest"});
        self.apply(object(&format!("{role}Binding"), "guest", json!({"subjects": subjects, "roleRef": role_ref})));
        self.await_right(&format!("system:serviceaccount:{}:guest", self.namespace), &format!("\"{marker}\""));
    }

    pub fn set_module(&self, bytes: &[u8]) {
        self.apply(object("ConfigMap", "module", json!({"binaryData": {"module.wasm": base64(bytes)}})));
    }

    pub fn set_reconciler(&self, name: &str, spec: Value) {
        let mut usual = json!({
            "for": {"apiVersion": "test.trimtab.dev/v1", "kind": "Puppet"},
            "serviceAccountName": "guest",
            "module": {"configMap": {"name": "module"}},
        });
        if self.kind == "ClusterReconciler" {
            usual["serviceAccountNamespace"] = json!(self.namespace);
            usual["module"]["configMap"]["namespace"] = json!(self.namespace);
        }
        if spec["module"].get("oci").is_some() {
            usual["module"] = json!({});
        }
        self.apply(object(self.kind, name, json!({"spec": merged(usual, spec)})));
    }

    /// A condition of the Reconciler `name`, if it is about the current generation.
    pub fn condition_of(&self, name: &str, condition: &str) -> Value {
        let reconciler = self.get(self.kind, name);
        let mut conditions = reconciler["status"]["conditions"].as_array().into_iter().flatten();
        let current =
            |it: &&Value| it["type"] == condition && it["observedGeneration"] == reconciler["metadata"]["generation"];
        conditions.find(current).cloned().unwrap_or_default()
    }

    pub fn holds(&self, condition: &str) -> bool {
        self.condition_of("main", condition)["status"] == "True"
    }

    #[track_caller]
    pub fn await_ready(&self) {
        self.await_reason("Running");
    }

    /// Returns the message that goes with this reason of `Ready`.
    #[track_caller]
    pub fn await_reason(&self, reason: &str) -> String {
        let mut ready = Value::Null;
        let look = || {
            ready = self.condition_of("main", "Ready");
            ready["reason"].clone()
        };
        eventually(look, reason);
        text(&ready["message"])
    }

    pub fn active(&self, field: &str) -> Value {
        self.field(self.kind, "main", &format!("/status/active/{field}"))
    }

    pub fn set_puppet(&self, name: &str, spec: Value) -> Value {
        self.apply(object("Puppet", name, json!({"spec": spec})))
    }

    /// Has a Puppet run `steps`, and returns their results.
    #[track_caller]
    pub fn play(&self, name: &str, steps: &[Value]) -> Value {
        self.play_spec(name, json!({"steps": steps}))
    }

    #[track_caller]
    pub fn play_spec(&self, name: &str, spec: Value) -> Value {
        let generation = self.set_puppet(name, spec)["metadata"]["generation"].take();
        eventually(|| self.field("Puppet", name, "/status/observedGeneration"), generation);
        self.results(name)
    }

    pub fn results(&self, name: &str) -> Value {
        self.field("Puppet", name, "/status/results")
    }

    /// The value that [`config_map`] sets.
    pub fn value(&self, config_map: &str) -> Value {
        self.field("ConfigMap", config_map, "/data/k")
    }

    pub fn finalizers(&self, puppet: &str) -> usize {
        self.field("Puppet", puppet, "/metadata/finalizers").as_array().map_or(0, Vec::len)
    }

    /// Returns the message of an Event about the object `name`.
    #[track_caller]
    pub fn await_event(&self, name: &str, reason: &str) -> String {
        self.await_event_in(&self.namespace, name, reason)
    }

    #[track_caller]
    pub fn await_event_in(&self, namespace: &str, name: &str, reason: &str) -> String {
        let api = self.in_namespace(namespace);
        eventually(|| api.events(name, reason).is_empty(), false);
        api.events(name, reason).remove(0)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("host.log")).unwrap_or_default()
    }

    /// How many runs have ended for the object `name`, with all their writes.
    pub fn runs(&self, name: &str) -> usize {
        self.count_runs(name, |_| true)
    }

    fn count_runs(&self, name: &str, counts: impl Fn(&str) -> bool) -> usize {
        let is_about = |line: &str| ['/', '='].iter().any(|before| line.contains(&format!("{before}{name}}}")));
        self.log().lines().filter(|line| line.contains("run ended") && is_about(line) && counts(line)).count()
    }

    /// Has `main` run a Puppet again with nothing new to do, and waits for that run to end.
    #[track_caller]
    pub fn rerun(&self, name: &str) {
        self.nudge_for("main ", self, "Puppet", name);
    }

    /// The same, for any kind and any Reconciler.
    #[track_caller]
    pub fn nudge(&self, kind: &str, name: &str) {
        self.nudge_in(self, kind, name);
    }

    /// The same, in any namespace.
    #[track_caller]
    pub fn nudge_in(&self, api: &Api, kind: &str, name: &str) {
        self.nudge_for("", api, kind, name);
    }

    #[track_caller]
    fn nudge_for(&self, reconciler: &str, api: &Api, kind: &str, name: &str) {
        // A nudge outdates a run that is under way, which then ends without writing its status.
        let counts = |line: &str| line.contains(reconciler) && !line.ends_with(r#"outcome="outdated""#);
        let runs = || self.count_runs(name, counts);
        for _ in 0..2 {
            // The first run to end may have begun before this call.
            let before = runs();
            api.patch(kind, name, json!({"metadata": {"annotations": {"nudge": fastrand::u64(..).to_string()}}}));
            eventually(|| runs() > before, true);
        }
    }

    /// Whether the guest has begun a run for the Puppet `name`.
    pub fn has_started(&self, name: &str) -> bool {
        self.log().contains(&format!("puppet ran {name};"))
    }

    #[track_caller]
    pub fn await_start(&self, name: &str) {
        eventually(|| self.has_started(name), true);
    }

    /// Ends each [`wait_for`] of this name.
    pub fn release(&self, name: &str) {
        self.apply(config_map(name, "released"));
    }

    /// The host's requests that mention this namespace.
    pub fn requests(&self) -> Vec<Audited> {
        self.audit.requests()
    }

    /// Those of any host on the control plane, since this world was made.
    pub fn all_requests(&self) -> Vec<Audited> {
        self.whole_audit.requests()
    }

    /// The host's writes in this namespace, as in `patch configmaps a 201`.
    pub fn writes(&self) -> Vec<String> {
        let writes = self.requests().into_iter().filter(Audited::is_write);
        writes.map(|it| format!("{} {} {} {}", it.verb, it.resource, it.name, it.code)).collect()
    }

    pub fn writes_to(&self, resource: &str) -> Vec<String> {
        self.writes().into_iter().filter(|write| write.split(' ').nth(1) == Some(resource)).collect()
    }

    pub fn start_host(&mut self) {
        self.set_up_home();
        if !self.is_cold {
            link_into(&self.cache_dir(), native_code_of_guests());
        }
        let own = [format!("--replica-name={}", self.replica_name), format!("--namespace={}", self.home)];
        let arguments = [&self.arguments[..], &own].concat();
        self.host = Some(Host::start(&self.kubeconfig, self.folder.path(), &arguments, self.shell_setup));
    }

    /// Gives the host the rights there that `deploy/rbac.yaml` gives it in `trimtab-system`.
    fn set_up_home(&self) {
        if self.exists("Namespace", &self.home) {
            return;
        }
        let home = self.new_namespace(&self.home);
        for kind in ["Role", "RoleBinding"] {
            let mut copy = self.in_namespace("trimtab-system").get(kind, "trimtab-state");
            copy["metadata"] = json!({"name": "trimtab-state"});
            home.apply(copy);
        }
        home.await_right("system:serviceaccount:trimtab-system:trimtab", "leases");
    }

    pub fn at_home(&self) -> Api {
        self.in_namespace(&self.home)
    }

    pub fn cache_dir(&self) -> PathBuf {
        self.folder.path().join("cache")
    }

    /// Spares the host the compiling of a module that is no build of a guest.
    pub fn precompile(&self, module: &[u8]) {
        link_into(&self.cache_dir(), &native_code(module));
    }

    pub fn host(&self) -> &Host {
        self.host.as_ref().unwrap()
    }

    pub fn take_host(&mut self) -> Host {
        self.host.take().unwrap()
    }

    pub fn stop_host(&mut self) {
        let host = self.take_host();
        host.terminate();
        assert!(host.wait().success());
    }

    pub fn kill_host(&mut self) {
        let host = self.take_host();
        host.signal(rustix::process::Signal::KILL);
        host.wait();
    }

    /// Native code is linked in again, which is of no use without its module.
    pub fn restart_on_an_empty_disk(&mut self) {
        self.stop_host();
        std::fs::remove_dir_all(self.cache_dir()).unwrap();
        self.start_host();
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new("kubectl");
        command.env("KUBECONFIG", self.cluster.state.join("kubeconfig")).env("KUBECACHEDIR", self.folder.path());
        command.args(["--namespace", &self.namespace]).args(arguments).output().unwrap()
    }

    pub fn install(&self, module: &str) -> Command {
        let mut command = trimtab();
        command.env("KUBECONFIG", self.cluster.state.join("kubeconfig")).args([
            "install",
            module,
            "-n",
            &self.namespace,
        ]);
        command
    }

    pub fn install_as_main(&self, guest: &str, arguments: &[&str]) {
        succeeded(self.install(&guest_path(guest)).args(["--yes", "--name", "main"]).args(arguments).output_in_turn());
        self.await_ready();
    }

    /// Writes a file in the test's folder, and returns its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let log = self.log();
        if std::thread::panicking() {
            print_end_of_log(log.lines());
        } else {
            assert!(
                !log.contains("' panicked at host/") && !log.contains(") panicked at host/"),
                "the host panicked:\n{log}"
            );
        }
    }
}
