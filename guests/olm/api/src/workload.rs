//! Deployments and their pods.

use trimtab_sdk::prelude::*;
use trimtab_sdk::value::condition;

use crate::{items, text};

/// The image of `trimtab-olm`, unless a config names another.
pub const IMAGE: &str = concat!("trimtab-olm:", env!("CARGO_PKG_VERSION"));
/// Whom pods run as, unless a config names another.
pub const USER: u32 = 1001;
/// Where the containers of [`copy_catalog`] leave it.
pub const CATALOG_VOLUME: (&str, &str) = ("catalog", "/catalog");

/// The security context of a container that needs nothing.
pub fn hardening() -> Value {
    json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}})
}

/// The security context of a pod that meets `restricted`. With user 0 the cluster chooses.
pub fn restricted(user: u32) -> Value {
    let mut context = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    if user != 0 {
        context["runAsUser"] = json!(user);
    }
    context
}

/// They let a pod run on the control plane, and leave a lost node soon.
pub fn system_tolerations() -> Vec<Value> {
    let roles = ["master", "control-plane"].map(
        |role| json!({"key": format!("node-role.kubernetes.io/{role}"), "operator": "Exists", "effect": "NoSchedule"}),
    );
    let troubles = ["unreachable", "not-ready"].map(|trouble| {
        json!({"key": format!("node.kubernetes.io/{trouble}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 120})
    });
    [roles, troubles].concat()
}

/// Text for a container's command, in which the kubelet would expand `$(NAME)`.
pub fn verbatim(text: &str) -> String {
    text.replace('$', "$$")
}

/// The init containers and volumes that copy `folder` of `image` to the same path under
/// [`CATALOG_VOLUME`]. The image needs no program of its own.
pub fn copy_catalog(our_image: &str, image: &str, folder: &str, flags: &[&str]) -> (Vec<Value>, Vec<Value>) {
    let container = |name: &str, image: &str, command: &[&str]| {
        json!({
            "name": name, "image": image, "command": command,
            // The image may have a /catalog of its own.
            "volumeMounts": [{"name": "util", "mountPath": "/.util"}, {"name": CATALOG_VOLUME.0, "mountPath": "/.copy"}],
            "resources": {"requests": {"cpu": "10m", "memory": "50Mi"}},
            "terminationMessagePolicy": "FallbackToLogsOnError", "securityContext": hardening(),
        })
    };
    let (from, to) = (verbatim(folder), verbatim(&format!("/.copy{folder}")));
    let mut extract = container(
        crate::catalog::EXTRACT_CONTAINER,
        image,
        &[&["/.util/trimtab-olm", "copy-catalog", &from, &to], flags].concat(),
    );
    extract["imagePullPolicy"] = json!(pull_policy(image));
    let volumes = ["util", CATALOG_VOLUME.0].map(|name| json!({"name": name, "emptyDir": {}}));
    (vec![container("util", our_image, &["trimtab-olm", "copy-self", "/.util"]), extract], volumes.into())
}

/// A registry's health check.
pub fn grpc_probe(period_seconds: u32, failures: u32) -> Value {
    json!({"grpc": {"port": crate::catalog::PORT}, "timeoutSeconds": 5, "periodSeconds": period_seconds, "failureThreshold": failures})
}

/// A tag may move, and a digest cannot.
pub fn pull_policy(image: &str) -> &'static str {
    if image.contains('@') { "IfNotPresent" } else { "Always" }
}

/// A pod's `imagePullSecrets`. Some tools write an empty name for none.
pub fn pull_secrets<'a>(names: impl IntoIterator<Item = &'a String>) -> Value {
    names.into_iter().filter(|name| !name.is_empty()).map(|name| json!({"name": name})).collect()
}

/// Whether its pods are all of the present template, and enough of them are available.
pub fn is_rolled_out(deployment: &Value) -> bool {
    let count = |field: &str| deployment["status"][field].as_i64().unwrap_or(0);
    let wanted = deployment["spec"]["replicas"].as_i64().unwrap_or(1);
    count("observedGeneration") >= deployment["metadata"]["generation"].as_i64().unwrap_or(0)
        && count("updatedReplicas") >= wanted.max(count("replicas"))
        && count("availableReplicas") >= wanted.min(1)
        && condition(deployment, "Available")["status"] == "True"
}

/// The label selector of its pods, as text.
pub fn pod_selector(deployment: &Value) -> String {
    let labels = deployment["spec"]["template"]["metadata"]["labels"].as_object().into_iter().flatten();
    let selected = labels.filter(|(name, _)| {
        deployment["spec"]["selector"]["matchLabels"].as_object().is_none_or(|it| it.contains_key(*name))
    });
    Vec::from_iter(selected.map(|(name, value)| format!("{name}={}", text(value)))).join(",")
}

/// What keeps a Deployment's pods from running, if anything is known to.
pub fn trouble(deployment: &Value, pods: &[Value]) -> Option<String> {
    let refusal = condition(deployment, "ReplicaFailure")["message"].as_str().map(str::to_owned);
    refusal.or_else(|| pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).find_map(pod_trouble))
}

/// What keeps a pod from running, if anything is known to.
pub fn pod_trouble(pod: &Value) -> Option<String> {
    let (name, scheduled) = (text(&pod["metadata"]["name"]), condition(pod, "PodScheduled"));
    if scheduled["status"] == "False" {
        return Some(format!("pod {name} cannot be scheduled: {}", text(&scheduled["message"])));
    }
    let mut containers =
        ["initContainerStatuses", "containerStatuses"].iter().flat_map(|list| items(&pod["status"][list]));
    containers.find_map(|container| {
        let (waiting, ended) = (&container["state"]["waiting"], &container["state"]["terminated"]);
        let (reason, said) = match text(&waiting["reason"]) {
            "" if ended["exitCode"].as_i64().is_some_and(|code| code != 0) => ("has crashed", &ended["message"]),
            "" | "PodInitializing" | "ContainerCreating" => return None,
            "CrashLoopBackOff" => ("has crashed", &container["lastState"]["terminated"]["message"]),
            "ErrImagePull" | "ImagePullBackOff" => ("cannot pull its image", &waiting["message"]),
            _ => ("cannot start", &waiting["message"]),
        };
        let said = Some(text(said).trim()).filter(|said| !said.is_empty()).unwrap_or("see its log");
        Some(format!(
            "container {} of pod {name} {reason}: {}",
            text(&container["name"]),
            &said[..said.floor_char_boundary(1024)]
        ))
    })
}
