//! Plays the kubelet.

use super::*;

impl Api {
    /// Says of each pod that is no Job's that it runs, and whether it is ready.
    pub fn set_pods_ready(&self, is_ready: bool) {
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
        let is_due = |pod: &&Value| {
            pod["spec"]["restartPolicy"] == "Always" && condition(&pod["status"], "Ready")["status"] != ready["status"]
        };
        for pod in self.list("Pod").iter().filter(is_due) {
            let path = self.path("Pod", &format!("{}/status", text(&pod["metadata"]["name"])));
            // It may have gone meanwhile.
            self.send("PATCH", &path, MERGE, &json!({"status": {"phase": "Running", "conditions": [ready]}}));
        }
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
}
