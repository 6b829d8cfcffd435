//! All the OLM guests together, and catalogs and operators for them.

use std::{
    fs::File,
    path::Path,
    process::{Child, Command},
    sync::{Arc, Mutex, Weak},
};

use super::*;

pub const CATALOG: &str = "CatalogSource";
pub const SUBSCRIPTION: &str = "Subscription";
const GUESTS: [&str; 6] = ["operatorgroup", "catalog", "unpacker", "installplan", "csv", "subscription"];

pub fn trimtab_olm() -> Command {
    let mut command = Command::new(program_path("trimtab-olm"));
    command
        .env("KUBECONFIG", "/nonexistent")
        .env("DOCKER_CONFIG", "/nonexistent")
        .env("XDG_CACHE_HOME", authors_cache())
        .env_remove("KUBERNETES_SERVICE_HOST");
    command
}

/// A process that says where it listens. Dropping it is `kill -9`.
pub struct Daemon {
    pub child: Child,
    log: tempfile::NamedTempFile,
}

impl Daemon {
    pub fn spawn(command: &mut Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        Self { child: command.stderr(File::options().append(true).open(&log).unwrap()).spawn().unwrap(), log }
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    /// The word that follows `words` in its log.
    #[track_caller]
    pub fn await_said(&self, words: &str) -> String {
        let find = |log: &str| Some(log.split_once(words)?.1.split_once(char::is_whitespace)?.0.to_owned());
        within(PATIENCE, || Some(self.log()).filter(|log| find(log).is_none()), None::<String>);
        find(&self.log()).unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// `trimtab-olm serve`.
pub struct Served {
    pub address: String,
    _daemon: Daemon,
}

impl Served {
    pub fn folder(folder: &Path, address: &str) -> Self {
        let daemon = Daemon::spawn(trimtab_olm().args(["serve", "--listen", address]).arg(folder));
        Self { address: daemon.await_said("packages on "), _daemon: daemon }
    }

    pub fn blobs(blobs: &[Value]) -> Self {
        Self::folder(catalog_folder(blobs).path(), "127.0.0.1:0")
    }

    /// The messages that the real `grpcurl` gets, by reflection, or its complaint.
    pub fn ask(&self, method: &str, request: Value) -> Result<Vec<Value>, String> {
        let output = Command::new("grpcurl")
            .args(["-plaintext", "-d", &request.to_string(), &self.address, method])
            .output()
            .unwrap();
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap);
        output
            .status
            .success()
            .then(|| messages.collect())
            .ok_or_else(|| String::from_utf8_lossy(&output.stderr).into())
    }
}

pub fn catalog_folder(blobs: &[Value]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("catalog.json"), String::from_iter(blobs.iter().map(Value::to_string))).unwrap();
    folder
}

/// A package whose one channel, `stable`, has `bundles` in this order. Each replaces the one before,
/// unless it has an `entry` of its own.
pub fn package(bundles: &[Value]) -> Vec<Value> {
    let entry = |(at, bundle): (usize, &Value)| {
        let usual =
            json!({"name": bundle["name"], "replaces": at.checked_sub(1).map(|before| &bundles[before]["name"])});
        merged(usual, bundle.get("entry").cloned().unwrap_or(json!({})))
    };
    let (name, entries) = (&bundles[0]["package"], Vec::from_iter(bundles.iter().enumerate().map(entry)));
    let channel = json!({"schema": "olm.channel", "package": name, "name": "stable", "entries": entries});
    [&[json!({"schema": "olm.package", "name": name, "defaultChannel": "stable"}), channel], bundles].concat()
}

/// The blob of a bundle whose manifests are in the catalog. The first is its CSV.
pub fn inline_bundle(objects: &[Value], properties: &[(&str, Value)]) -> Value {
    let name = text(&objects[0]["metadata"]["name"]);
    let (package, version) = (name.split('.').next().unwrap(), &objects[0]["spec"]["version"]);
    let manifests = objects.iter().map(|object| ("olm.bundle.object", json!({"data": base64(object.to_string())})));
    let all = [("olm.package", json!({"packageName": package, "version": version}))]
        .into_iter()
        .chain(properties.to_vec())
        .chain(manifests);
    json!({"schema": "olm.bundle", "package": package, "name": name, "properties": Vec::from_iter(all.map(|(name, value)| json!({"type": name, "value": value})))})
}

/// The CSV `package.vN` of the version `N.0.0`, with one Deployment that is named after its package.
pub fn operator(package: &str, number: u32) -> Value {
    let (labels, container) =
        (json!({"app": package}), json!({"name": "manager", "image": format!("{package}:{number}")}));
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}});
    let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"]
        .map(|mode| json!({"type": mode, "supported": true}));
    let install = json!({"strategy": "deployment", "spec": {"deployments": [{"name": package, "spec": spec}]}});
    let spec =
        json!({"displayName": package, "version": format!("{number}.0.0"), "installModes": modes, "install": install});
    object(CSV, &format!("{package}.v{number}"), json!({"spec": spec}))
}

/// Every guest, as the one command installs them. Off the node, `lifecycle` is left out.
pub fn with_all_guests(world: World) -> World {
    let image = if is_on_node() { push_to_node("TRIMTAB_OLM_IMAGE", "olm:test") } else { "olm:test".into() };
    let mut install = trimtab_olm();
    install
        .env("KUBECONFIG", world.cluster.state.join("kubeconfig"))
        .args(["install", "--yes", "--image", &image, "--guests"]);
    succeeded(
        install
            .arg(Path::new(&guest_path("csv")).parent().unwrap())
            .args(is_on_node().then_some("--lifecycle"))
            .output()
            .unwrap(),
    );
    for guest in ["catalog", "subscription"] {
        // Off the node a Service's address is nobody's, and must not be dialled.
        let asked = world.field("ClusterReconciler", guest, "/spec/egress").as_array().unwrap().clone();
        let egress = Vec::from_iter(asked.into_iter().filter(|_| is_on_node()).chain([json!("127.0.0.1:*")]));
        world.patch("ClusterReconciler", guest, json!({"spec": {"egress": egress}}));
    }
    if is_on_node() {
        world.patch("ClusterReconciler", "lifecycle", json!({"spec": {"config": {"labelSelector": "lifecycle"}}}));
    }
    world.patch("ClusterReconciler", "catalog", json!({"spec": {"config": {"checkInterval": "2s"}}}));
    GUESTS
        .iter()
        .for_each(|guest| within(PATIENCE, || world.condition_of(guest, "Ready")["reason"].clone(), "Running"));
    world
}

impl Tenant {
    /// On the host with every guest, which tests share while any needs it. It has no objects yet.
    pub fn bare() -> Self {
        static SHARED: Mutex<Weak<World>> = Mutex::new(Weak::new());
        let mut tenant = Self::empty(share(&SHARED, with_all_guests));
        tenant.is_polled = true;
        tenant
    }

    /// The same, with an OperatorGroup called `group` that targets its own namespace.
    pub fn for_operators() -> Self {
        let tenant = Self::bare();
        tenant.set_group("group", json!({"targetNamespaces": [tenant.namespace]}));
        tenant
    }

    /// Another namespace on the same host, with no objects.
    pub fn neighbour(&self) -> Self {
        Self::empty(Arc::clone(&self.host))
    }

    /// Points the CatalogSource called `catalog` at a new server of `blobs`.
    pub fn serve(&self, blobs: &[Value]) -> Served {
        let served = Served::blobs(blobs);
        self.apply(object(CATALOG, "catalog", json!({"spec": {"sourceType": "grpc", "address": served.address}})));
        served
    }

    pub fn subscribe(&self, package: &str, more: Value) {
        let spec = json!({"name": package, "source": "catalog", "sourceNamespace": self.namespace});
        self.apply(object(SUBSCRIPTION, package, json!({"spec": merged(spec, more)})));
    }

    /// Returns an object's status once its text has all of `mentions`.
    #[track_caller]
    pub fn await_status(&self, kind: &str, name: &str, pointer: &str, mentions: &[&str]) -> Value {
        let mut seen = Value::Null;
        let look = || {
            seen = self.field(kind, name, &format!("/status{pointer}"));
            if mentions.iter().all(|mention| seen.to_string().contains(mention)) { Value::Null } else { json!([seen]) }
        };
        within(if is_on_node() { PATIENCE } else { DEADLINE }, look, Value::Null);
        seen
    }

    /// Returns the message that goes with this phase and reason.
    #[track_caller]
    pub fn await_csv(&self, name: &str, phase: &str, reason: &str) -> String {
        let mut message = String::new();
        let look = || {
            let status = self.field(CSV, name, "/status");
            message = text(&status["message"]);
            (status["phase"] != phase || status["reason"] != reason)
                .then(|| format!("{} {} {message}", status["phase"], status["reason"]))
        };
        within(if is_on_node() { PATIENCE } else { DEADLINE }, look, None::<String>);
        message
    }

    /// Plays the kubelet until these CSVs are all that there are, and have all succeeded.
    #[track_caller]
    pub fn bring_up(&self, csvs: &[&str]) {
        let look = || {
            self.set_pods_ready(true);
            let show = |csv: &Value| match text(&csv["status"]["phase"]).as_str() {
                "Succeeded" => text(&csv["metadata"]["name"]),
                phase => format!("{} {phase} {}", csv["metadata"]["name"], csv["status"]["message"]),
            };
            Vec::from_iter(self.list(CSV).iter().map(show))
        };
        eventually(look, csvs);
    }

    /// `trimtab-olm` in this namespace, as an administrator.
    pub fn olm(&self, arguments: &[&str]) -> Command {
        let mut command = trimtab_olm();
        command
            .env("KUBECONFIG", self.host.cluster.state.join("kubeconfig"))
            .args(arguments)
            .args(["-n", &self.namespace]);
        command
    }

    /// What is in the namespace, and what at cluster scope mentions it, but for what every namespace has.
    pub fn inventory(&self) -> Vec<Value> {
        let kinds = "csv sub installplan og catsrc deployment replicaset job pod service endpointslice networkpolicy configmap secret \
            serviceaccount role rolebinding clusterrole clusterrolebinding crd validatingwebhookconfiguration mutatingwebhookconfiguration";
        let kinds = Vec::from_iter(kinds.split_whitespace()).join(",");
        let all: Value =
            serde_json::from_str(&succeeded(self.host.kubectl(&["get", &kinds, "-n", &self.namespace, "-o=json"])))
                .unwrap();
        let is_ours = |it: &&Value| {
            it.to_string().contains(&self.namespace)
                && !["default", "kube-root-ca.crt"].contains(&&*text(&it["metadata"]["name"]))
        };
        all["items"].as_array().unwrap().iter().filter(is_ours).cloned().collect()
    }

    #[track_caller]
    pub fn await_nothing_left(&self) {
        eventually(
            || Vec::from_iter(self.inventory().iter().map(|it| format!("{} {}", it["kind"], it["metadata"]["name"]))),
            [""; 0],
        );
    }
}
