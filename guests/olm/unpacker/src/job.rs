//! The Job that unpacks a bundle image.

use std::{collections::BTreeMap, time::Duration};

use olm_api::{MANAGED, catalog, soft_owner, text, workload};
use trimtab_sdk::{jobs::Job, prelude::*};

use crate::config::Config;

/// The label that ties the Jobs of one image together.
pub const REF: &str = "operatorframework.io/bundle-unpack-ref";
/// The init container that runs the bundle's image.
pub const PULL: &str = "pull";

pub struct Order<'a> {
    pub image: &'a str,
    pub config_map: &'a Value,
    pub catalog: catalog::Spec,
    pub deadline: Duration,
    /// When the plan was made.
    pub unpacked_for: &'a str,
}

pub fn build(config: &Config, order: &Order<'_>) -> Value {
    let name = text(&order.config_map["metadata"]["name"]);
    let labels = BTreeMap::from([(MANAGED.to_owned(), "true".to_owned()), (REF.to_owned(), name.to_owned())]);
    let job = Job::new(name, pod(config, order)).labels(&labels).backoff_limit(3);
    let mut job = if order.deadline.is_zero() { job } else { job.deadline(order.deadline) }.manifest();
    job["metadata"]["ownerReferences"] = json!([soft_owner(order.config_map)]);
    job["spec"]["ttlSecondsAfterFinished"] = json!(300);
    let hopeless =
        json!({"action": "FailJob", "onExitCodes": {"operator": "In", "values": [olm_bundle::EXIT_BAD_BUNDLE]}});
    job["spec"]["podFailurePolicy"] = json!({"rules": [hopeless]});
    job
}

fn pod(config: &Config, order: &Order<'_>) -> Value {
    let [namespace, name] = ["namespace", "name"].map(|field| text(&order.config_map["metadata"][field]));
    let own = &order.catalog.grpc_pod_config;
    let container = |name: &str, image: &str, command: &[&str], volumes: &[&str]| {
        json!({
            "name": name, "image": image, "command": command, "resources": config.resources,
            "volumeMounts": Vec::from_iter(volumes.iter().map(|it| json!({"name": it, "mountPath": format!("/{it}")}))),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": workload::hardening(),
        })
    };
    let util = container("util", &config.image, &["trimtab-olm", "copy-self", "/util"], &["util"]);
    let mut pull = container(PULL, order.image, &["/util/trimtab-olm", "copy-bundle", "/bundle"], &["bundle", "util"]);
    pull["imagePullPolicy"] = json!(workload::pull_policy(order.image));
    let command =
        ["trimtab-olm", "extract", "/bundle", "-n", namespace, "-c", name, "--unpacked-for", order.unpacked_for];
    let mut extract = container("extract", &config.image, &command, &["bundle"]);
    extract["env"] = json!([{"name": "CONTAINER_IMAGE", "value": order.image}]);
    if let Some(memory) = &own.memory_target {
        extract["resources"]["requests"] = json!({"cpu": extract["resources"]["requests"]["cpu"], "memory": memory});
    }

    let mut node_selector = BTreeMap::from([("kubernetes.io/os".to_owned(), "linux".to_owned())]);
    node_selector.extend(config.node_selector.clone().into_iter().chain(own.node_selector.clone()));
    json!({
        "restartPolicy": "Never",
        "serviceAccountName": name,
        "imagePullSecrets": workload::pull_secrets(order.catalog.secrets.iter().chain(&config.image_pull_secrets)),
        "securityContext": workload::restricted(config.run_as_user),
        "volumes": [{"name": "bundle", "emptyDir": {}}, {"name": "util", "emptyDir": {}}],
        "initContainers": [util, pull],
        "containers": [extract],
        "nodeSelector": node_selector,
        "tolerations": ([&usual_tolerations(), &config.tolerations[..], &own.tolerations].concat()),
        "affinity": own.affinity.as_ref().or(config.affinity.as_ref()),
        "priorityClassName": own.priority_class_name,
    })
}

fn usual_tolerations() -> Vec<Value> {
    let architectures = ["amd64", "arm64", "ppc64le", "s390x"]
        .map(|name| json!({"key": "kubernetes.io/arch", "operator": "Equal", "value": name}));
    [&architectures[..], &workload::system_tolerations()].concat()
}
