//! The `ansible` guest, with only the rights that it declares.

use std::{
    os::unix::fs::PermissionsExt,
    sync::{Arc, LazyLock},
};

use super::*;

pub const EE: &str = "OpenStackAnsibleEE";

/// Under `make conformance`, it has the CRD of OpenStack's operator.
fn cluster() -> Arc<ControlPlane> {
    static CLUSTER: LazyLock<Arc<ControlPlane>> = LazyLock::new(|| {
        let cluster = if is_on_node() { ControlPlane::of_the_node() } else { ControlPlane::shared() };
        cluster.admin.add_crd(&crd("Puppet"));
        if let Some(path) = data("ansibleee/crd/ansibleee.openstack.org_openstackansibleees.yaml") {
            cluster.admin.add_crd(&serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap());
        }
        cluster.add_crds_of("ansible");
        cluster
    });
    CLUSTER.clone()
}

impl World {
    /// No pod starts here, even on a node: [`Api::end_pod`] says how each ends.
    pub fn with_ansible(config: Value) -> Self {
        let world = Self::serving(cluster());
        let pod = if is_on_node() { json!({"schedulerName": "none"}) } else { json!({}) };
        world.configure_ansible(merged(json!({"runner": {"pod": pod}}), config));
        world
    }

    /// Playbooks really run. Each has the test's folder `shared` at `/shared`.
    pub fn with_real_ansible(config: Value) -> Self {
        let world = Self::serving(cluster());
        let shared = world.shared("");
        std::fs::create_dir(&shared).unwrap();
        std::fs::set_permissions(&shared, PermissionsExt::from_mode(0o777)).unwrap();
        let security = json!({
            "runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
        });
        let runner = json!({
            "image": runner_image(),
            "pod": {"volumes": [{"name": "shared", "hostPath": {"path": shared}}]},
            "container": {"volumeMounts": [{"name": "shared", "mountPath": "/shared"}], "securityContext": security},
        });
        world.configure_ansible(merged(json!({"runner": runner}), config));
        world
    }

    pub fn serving(cluster: Arc<ControlPlane>) -> Self {
        let mut world = Self::without_host(cluster, "Reconciler", &[]);
        world.arguments.push(format!("--watch-namespace={}", world.namespace));
        world.start_host();
        world
    }

    pub fn configure_ansible(&self, config: Value) {
        self.install_as_main("ansible", &["--config", &self.file("config.json", config.to_string())]);
    }

    pub fn shared(&self, name: &str) -> PathBuf {
        self.folder.path().join("shared").join(name)
    }

    /// Another build of the same guest.
    pub fn swap_ansible(&self) {
        let module = build_of("ansible", 0);
        succeeded(self.install(&self.file("other.wasm", &module)).args(["--yes", "--name", "main"]).output_in_turn());
        eventually(|| self.active("digest"), digest(&module));
    }

    pub fn set_play(&self, name: &str, spec: Value) {
        self.apply(object(EE, name, json!({"spec": spec})));
    }

    /// Returns the status, once it is about the current generation.
    #[track_caller]
    pub fn await_job_status(&self, name: &str, wanted: &str) -> Value {
        self.await_status(name, |status| status["JobStatus"].clone(), wanted)
    }

    /// Returns `JobReady`.
    #[track_caller]
    pub fn await_job_reason(&self, name: &str, wanted: &str) -> Value {
        condition(
            &self.await_status(name, |status| condition(status, "JobReady")["reason"].clone(), wanted),
            "JobReady",
        )
    }

    #[track_caller]
    fn await_status(&self, name: &str, part: fn(&Value) -> Value, wanted: &str) -> Value {
        let mut object = Value::Null;
        let look = || {
            object = self.get(EE, name);
            let is_current = object["status"]["observedGeneration"] == object["metadata"]["generation"];
            if is_current && part(&object["status"]) == wanted { json!(wanted) } else { object["status"].clone() }
        };
        within(if is_on_node() { PATIENCE } else { DEADLINE }, look, wanted);
        object["status"].take()
    }

    /// How many Jobs the host has made.
    pub fn jobs_made(&self) -> usize {
        self.writes_to("jobs").iter().filter(|write| write.ends_with(" 201")).count()
    }
}

/// For an operator of Puppets.
pub fn operator_config(more: Value) -> Value {
    let usual = json!({"for": {"apiVersion": api_version("Puppet"), "kind": "Puppet"}, "run": {"role": "puppet"}});
    json!({"operator": merged(usual, more)})
}
