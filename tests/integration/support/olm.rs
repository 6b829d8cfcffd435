//! The OLM guests, each with only the rights that it declares, and plans for them.

use std::{
    ops::Deref,
    path::Path,
    process::Command,
    sync::{Arc, Mutex, Weak},
};

use super::*;

pub const PLAN: &str = "InstallPlan";
pub const CSV: &str = "ClusterServiceVersion";
pub const GROUP: &str = "OperatorGroup";
pub const CRD: &str = "CustomResourceDefinition";

/// A host for a whole cluster. Under `make conformance`, that has OLM's own CRDs.
pub fn world_for_olm() -> World {
    world_for_olm_on(ControlPlane::in_turn)
}

pub fn world_for_olm_on(cluster: fn() -> Arc<ControlPlane>) -> World {
    let cluster = if is_on_node() { ControlPlane::of_the_node() } else { cluster() };
    for file in data("olm/crds").into_iter().flat_map(|folder| std::fs::read_dir(folder).unwrap()) {
        cluster.admin.add_crd(&serde_norway::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap());
    }
    let mut world = World::without_host(cluster, "ClusterReconciler", &[]);
    // The same each time, for a host that follows another on the node.
    world.move_to("olm");
    (world.replica_name, world.home) = ("olm".into(), "host".into());
    world.start_host();
    world
}

/// With the three guests that carry out a plan.
pub fn olm_host(installplan: Value) -> World {
    with_plan_guests(world_for_olm(), installplan)
}

fn with_plan_guests(world: World, installplan: Value) -> World {
    let configs = [("operatorgroup", json!({})), ("unpacker", json!({})), ("installplan", installplan)];
    std::thread::scope(|scope| {
        configs.iter().for_each(|(guest, config)| drop(scope.spawn(|| world.configure_olm(guest, config))))
    });
    world
}

impl World {
    pub fn configure_olm(&self, guest: &str, config: &Value) {
        let image = (guest == "unpacker" && is_on_node())
            .then(|| json!({"image": push_to_node("TRIMTAB_OLM_IMAGE", "olm:test")}));
        let config =
            self.file(&format!("{guest}.json"), merged(config.clone(), image.unwrap_or(json!({}))).to_string());
        succeeded(self.install(&guest_path(guest)).args(["--cluster", "--yes", "--config", &config]).output_in_turn());
        eventually(|| self.condition_of(guest, "Ready")["reason"].clone(), "Running");
    }
}

/// The host in `slot`, or a new one if no test has it any more.
pub fn share(slot: &Mutex<Weak<World>>, install: impl FnOnce(World) -> World) -> Arc<World> {
    let mut slot = slot.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    // It would hold a turn for long, and clearing away its namespaces costs more than starting anew.
    let host = slot.upgrade().unwrap_or_else(|| install(world_for_olm_on(ControlPlane::start)).into());
    *slot = Arc::downgrade(&host);
    host
}

/// A namespace of its own.
pub struct Tenant {
    api: Api,
    pub host: Arc<World>,
    /// Its host would go on checking its catalogs after the test.
    pub(super) is_polled: bool,
}

impl Deref for Tenant {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // A host that others share does not end with this test.
            print_end_of_log(self.host.log().lines().filter(|line| line.contains(&self.namespace)));
        } else if self.is_polled {
            for kind in [SUBSCRIPTION, CATALOG] {
                self.delete(kind, "");
            }
        }
    }
}

impl Tenant {
    /// With an OperatorGroup called `group`, on the host that tests share while any needs it.
    pub fn new() -> Self {
        let tenant = Self::without_group();
        tenant.set_group("group", json!({}));
        tenant
    }

    pub fn without_group() -> Self {
        static SHARED: Mutex<Weak<World>> = Mutex::new(Weak::new());
        Self::of(share(&SHARED, |world| with_plan_guests(world, json!({"retryTimeout": "30s"}))))
    }

    /// With a catalog called `catalog`, to unpack beside.
    pub fn of(host: Arc<World>) -> Self {
        let tenant = Self::empty(host);
        tenant.apply(object(CATALOG, "catalog", json!({"spec": {"sourceType": "grpc"}})));
        tenant
    }

    pub fn empty(host: Arc<World>) -> Self {
        Self { api: host.new_namespace(&format!("tenant-{:08x}", fastrand::u32(..))), host, is_polled: false }
    }

    pub fn set_group(&self, name: &str, spec: Value) {
        self.apply(object(GROUP, name, json!({"spec": spec})));
    }

    /// A name that no other test's cluster-scoped object has.
    pub fn own(&self, name: &str) -> String {
        format!("{name}.{}.example", self.namespace)
    }

    /// The first of `objects` is the CSV, if there is one.
    pub fn plan(&self, name: &str, objects: &[Value]) {
        self.plan_with(name, objects, json!({}));
    }

    pub fn plan_with(&self, name: &str, objects: &[Value], more: Value) {
        let csv = objects
            .iter()
            .find(|object| object["kind"] == CSV)
            .map(|csv| text(&csv["metadata"]["name"]))
            .unwrap_or_default();
        let steps = Vec::from_iter(objects.iter().map(|object| inline_step(&csv, object)));
        self.submit(
            name,
            merged(json!({"spec": {"clusterServiceVersionNames": [csv]}, "status": {"plan": steps}}), more),
        );
    }

    pub fn plan_for_image(&self, name: &str, csv: &str, image: &str, more: Value) {
        let catalog = json!({"name": "catalog", "namespace": self.namespace});
        let lookup = json!({"path": image, "identifier": csv, "replaces": "", "catalogSourceRef": catalog});
        let status = json!({"bundleLookups": [merged(lookup, more.get("lookup").cloned().unwrap_or(json!({})))]});
        self.submit(name, merged(json!({"spec": {"clusterServiceVersionNames": [csv]}, "status": status}), more));
    }

    pub fn submit(&self, name: &str, plan: Value) {
        let spec = merged(json!({"approval": "Automatic", "approved": true}), plan["spec"].clone());
        self.apply(object(PLAN, name, json!({"spec": spec})));
        let phase = if spec["approved"] == true { "Installing" } else { "RequiresApproval" };
        let status = merged(json!({"phase": phase, "catalogSources": ["catalog"]}), plan["status"].clone());
        self.patch(PLAN, &format!("{name}/status"), json!({"status": status}));
    }

    /// Returns the plan's status once `is_wanted` holds of it.
    #[track_caller]
    pub fn await_plan(&self, name: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        let look = || {
            status = self.field(PLAN, name, "/status");
            let seen = || {
                json!([
                    status["phase"],
                    status["message"],
                    status["conditions"],
                    status["bundleLookups"],
                    step_statuses(&status)
                ])
            };
            if is_wanted(&status) { Value::Null } else { seen() }
        };
        within(if is_on_node() { PATIENCE } else { DEADLINE }, look, Value::Null);
        status
    }

    #[track_caller]
    pub fn await_phase(&self, name: &str, phase: &str) -> Value {
        let status = self
            .await_plan(name, |status| status["phase"] == phase || status["phase"] == "Failed" && phase == "Complete");
        assert_eq!(status["phase"], phase, "{}", status["message"]);
        status
    }

    #[track_caller]
    pub fn await_message(&self, name: &str, mention: &str) -> Value {
        self.await_plan(name, |status| text(&status["message"]).contains(mention))
    }

    /// Writes a bundle's files, and returns their folder.
    pub fn bundle(&self, manifests: &[(&str, String)]) -> PathBuf {
        let folder = self.host.folder.path().join(format!("bundle-{:x}", fastrand::u64(..)));
        for part in ["manifests", "metadata"] {
            std::fs::create_dir_all(folder.join(part)).unwrap();
        }
        let annotations = "annotations: {operators.operatorframework.io.bundle.package.v1: sample}";
        std::fs::write(folder.join("metadata/annotations.yaml"), annotations).unwrap();
        manifests.iter().for_each(|(name, text)| std::fs::write(folder.join("manifests").join(name), text).unwrap());
        folder
    }

    /// Pushes a folder as an image that holds nothing else. Returns its reference and its digest.
    pub fn push_bundle(&self, folder: &Path, tag: &str) -> (String, String) {
        self.push_image(None, (folder, "/"), &[], tag)
    }

    /// Pushes a catalog's image, always under the same tag. It holds a program that serves it, or none.
    pub fn push_catalog(&self, blobs: &[Value], serves: bool) -> String {
        let (folder, base) = (catalog_folder(blobs), std::env::var("TRIMTAB_OLM_IMAGE").unwrap());
        std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        let settings = [
            "--config.cmd=serve",
            "--config.cmd=/configs",
            "--config.label=operators.operatorframework.io.index.configs.v1=/configs",
        ];
        self.push_image(serves.then_some(&base), (folder.path(), "/configs"), &settings, "catalog").0
    }

    fn push_image(
        &self,
        base: Option<&str>,
        (folder, place): (&Path, &str),
        settings: &[&str],
        tag: &str,
    ) -> (String, String) {
        let layout = self.host.folder.path().join(format!("image-{:x}", fastrand::u64(..)));
        let (image, target) =
            (format!("{}:it", layout.display()), format!("{}/{}:{tag}", node_registry(), self.namespace));
        let run =
            |program: &str, arguments: &[&str]| succeeded(Command::new(program).args(arguments).output().unwrap());
        run("umoci", &["init", "--layout", layout.to_str().unwrap()]);
        match base {
            Some(base) => run("oras", &["cp", "--from-oci-layout", base, "--to-oci-layout", &image]),
            None => run("umoci", &["new", "--image", &image]),
        };
        run("umoci", &["insert", "--image", &image, folder.to_str().unwrap(), place]);
        run("umoci", &[&["config", "--image", &image], settings].concat());
        run("oras", &["cp", "--from-oci-layout", &image, "--to-plain-http", &target]);
        let digest = run("oras", &["resolve", "--plain-http", &target]).trim().to_owned();
        (target, digest)
    }
}

pub fn inline_step(csv: &str, object: &Value) -> Value {
    let api_version = text(&object["apiVersion"]);
    let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
    let kind = if group.is_empty() && object["kind"] == "Secret" { &json!("BundleSecret") } else { &object["kind"] };
    let resource = json!({
        "sourceName": "catalog", "sourceNamespace": "any", "group": group, "version": version, "kind": kind,
        "name": object["metadata"]["name"], "manifest": object.to_string(),
    });
    json!({"resolving": csv, "status": "Unknown", "resource": resource})
}

pub fn step_statuses(status: &Value) -> Vec<String> {
    status["plan"].as_array().into_iter().flatten().map(|step| text(&step["status"])).collect()
}

/// An operator that may do `verbs` to pods, in its namespace and in all.
pub fn csv(name: &str, verbs: &[&str]) -> Value {
    let permissions = json!([{"serviceAccountName": "operator", "rules": [rule(&["pods"], verbs)]}]);
    let strategy = json!({"deployments": [], "permissions": permissions, "clusterPermissions": permissions});
    object(
        CSV,
        name,
        json!({"spec": {"displayName": "Sample", "install": {"strategy": "deployment", "spec": strategy}}}),
    )
}

/// The CRD of `Thing`, in a group of the tenant's own. Each version has this schema of its spec.
pub fn things(tenant: &Tenant, versions: &[&str], spec: Value) -> Value {
    let schema =
        json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": merged(json!({"type": "object"}), spec)}}});
    let versions = versions
        .iter()
        .enumerate()
        .map(|(at, name)| json!({"name": name, "served": true, "storage": at == 0, "schema": schema}));
    let names = json!({"kind": "Thing", "plural": "things"});
    let spec = json!({"group": tenant.own("api"), "scope": "Namespaced", "names": names, "versions": Vec::from_iter(versions)});
    object(CRD, &tenant.own("things.api"), json!({"spec": spec}))
}

/// Text that gzip cannot shrink much.
pub fn noise(size: usize) -> String {
    (0..size).map(|_| fastrand::alphanumeric()).collect()
}
