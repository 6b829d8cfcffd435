//! The `ansible` guest, with only the rights that it declares.

use std::{
    os::unix::fs::PermissionsExt,
    sync::{Arc, LazyLock},
};

use super::*;

pub const EE: &str = "OpenStackAnsibleEE";

/// A file of `make conformance`'s data.
pub fn data(path: &str) -> Option<PathBuf> {
    Some(PathBuf::from(std::env::var_os("TRIMTAB_DATA")?).join(path))
}

/// Under `make conformance`, it has the CRD of OpenStack's operator.
fn cluster() -> Arc<ControlPlane> {
    static CLUSTER: LazyLock<Arc<ControlPlane>> = LazyLock::new(|| {
        let cluster = if is_on_node() { ControlPlane::of_the_node() } else { ControlPlane::shared() };
        cluster.admin.add_crd(&crd("Puppet"));
        if let Some(path) = data("ansibleee/crd/ansibleee.openstack.org_openstackansibleees.yaml") {
            cluster.admin.add_crd(&serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap());
        }
        cluster
    });
    CLUSTER.clone()
}

impl World {
    /// No pod starts here, even on a node: [`World::end_pod`] says how each ends.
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
        let module = with_section(&guest("ansible"), &fastrand::u64(..).to_le_bytes());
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

    /// Those of the Job that has this name now.
    pub fn pods_of(&self, job: &str) -> Vec<Value> {
        let uid = self.field("Job", job, "/metadata/uid");
        self.list("Pod").into_iter().filter(|pod| pod["metadata"]["ownerReferences"][0]["uid"] == uid).collect()
    }

    /// Says, as a kubelet would, that the Job's current pod is in `phase` with its container in `state`.
    #[track_caller]
    pub fn set_pod(&self, job: &str, phase: &str, state: Value) {
        let is_current = |pod: &Value| pod["status"]["phase"] == "Pending" || pod["status"]["phase"] == "Running";
        eventually(|| self.pods_of(job).iter().any(is_current), true);
        let pod = self.pods_of(job).into_iter().find(is_current).unwrap();
        let container = &pod["spec"]["containers"][0];
        let container = json!({"name": container["name"], "image": container["image"], "state": state});
        let name = format!("{}/status", text(&pod["metadata"]["name"]));
        self.patch("Pod", &name, json!({"status": {"phase": phase, "containerStatuses": [container]}}));
    }

    #[track_caller]
    pub fn end_pod(&self, job: &str, exit_code: u8, message: &str) {
        let state = json!({"terminated": {"exitCode": exit_code, "message": message}});
        self.set_pod(job, if exit_code == 0 { "Succeeded" } else { "Failed" }, state);
    }

    /// How many Jobs the host has made.
    pub fn jobs_made(&self) -> usize {
        self.writes_to("jobs").iter().filter(|write| write.ends_with(" 201")).count()
    }
}

/// Null if there is none.
pub fn condition(status: &Value, name: &str) -> Value {
    status["conditions"].as_array().into_iter().flatten().find(|it| it["type"] == name).cloned().unwrap_or_default()
}
