//! The workload that serves a catalog's image.

use std::time::Duration;

use olm_api::{
    MANAGED, annotations_to_pass_on,
    catalog::{Catalog, POD_LABEL, PORT, Status},
    label_value, text,
    workload::{self, CATALOG_VOLUME, grpc_probe},
};
use trimtab_sdk::{names, prelude::*};

use crate::{Config, poll};

/// On the pod template: when a moved tag was last noticed. A change of it brings new pods.
const MOVED_AT: &str = "olm.trimtab.dev/tag-moved-at";

#[derive(Default)]
pub struct Registry {
    pub is_available: bool,
    pub trouble: Option<String>,
    pub next_poll: Option<Duration>,
}

pub fn service_name(catalog: &Catalog) -> String {
    names::shorten(&catalog.metadata.name, 63)
}

pub fn serve(cx: &Context, config: &Config, catalog: &Catalog, status: &mut Status) -> Result<Registry> {
    let (name, label) = (service_name(catalog), label_value(&catalog.metadata.name));
    let (selector, labels) = (json!({POD_LABEL: label}), json!({POD_LABEL: label, MANAGED: "true"}));
    let ensure = |api_version: &str, kind: &str, name: &str, mut object: Value| {
        (object["apiVersion"], object["kind"]) = (json!(api_version), json!(kind));
        object["metadata"] = json!({"name": name, "labels": labels});
        cx.ensure(object)
    };
    ensure("v1", "ServiceAccount", &name, json!({}))?;
    let port = json!({"name": "grpc", "port": PORT, "targetPort": PORT});
    ensure("v1", "Service", &name, json!({"spec": {"selector": selector, "ports": [port]}}))?;
    let policy = json!({
        "podSelector": {"matchLabels": selector}, "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"ports": [{"port": PORT, "protocol": "TCP"}]}],
    });
    ensure("networking.k8s.io/v1", "NetworkPolicy", &format!("{name}-grpc-server"), json!({"spec": policy}))?;

    let pod = pod(cx, config, catalog)?;
    let pods: Vec<Value> = cx.api(Kind::POD).label_selector(&format!("{POD_LABEL}={label}")).list()?;
    let polled = poll::advance(cx, catalog, &pod, &pods, status)?;
    let live: Value = cx.api(Kind::DEPLOYMENT).get(&name)?.unwrap_or_default();
    let moved_at =
        polled.moved_at.as_deref().or(live["spec"]["template"]["metadata"]["annotations"][MOVED_AT].as_str());
    let mut annotations = annotations_to_pass_on(&catalog.metadata.annotations);
    annotations.insert("cluster-autoscaler.kubernetes.io/safe-to-evict".into(), "true".into());
    annotations.extend(moved_at.map(|time| (MOVED_AT.into(), time.into())));
    let spec = json!({
        "replicas": 1, "revisionHistoryLimit": 1, "selector": {"matchLabels": selector},
        // A new image that does not come up leaves the old one serving.
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
        "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod},
    });
    let deployment = ensure("apps/v1", "Deployment", &name, json!({"spec": spec}))?;
    Ok(Registry {
        is_available: deployment["status"]["availableReplicas"].as_i64().unwrap_or(0) > 0,
        trouble: workload::trouble(&deployment, &pods).or(polled.trouble),
        next_poll: polled.next,
    })
}

fn pod(cx: &Context, config: &Config, catalog: &Catalog) -> Result<Value> {
    let (image, own) = (&catalog.spec.image, &catalog.spec.grpc_pod_config);
    let memory = own.memory_target.clone().unwrap_or(json!("50Mi"));
    let mut server = json!({
        "name": "registry-server", "image": image, "imagePullPolicy": workload::pull_policy(image),
        "ports": [{"name": "grpc", "containerPort": PORT}],
        "resources": {"requests": {"cpu": "10m", "memory": memory}},
        "startupProbe": grpc_probe(2, 150), "readinessProbe": grpc_probe(10, 3), "livenessProbe": grpc_probe(10, 3),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    if own.memory_target.is_some() {
        // The kubelet gives it in bytes, which spares turning a quantity into Go's units.
        server["env"] =
            json!([{"name": "GOMEMLIMIT", "valueFrom": {"resourceFieldRef": {"resource": "requests.memory"}}}]);
    }
    let mut pod = json!({
        "serviceAccountName": service_name(catalog), "automountServiceAccountToken": false,
        "imagePullSecrets": workload::pull_secrets(&catalog.spec.secrets),
        "nodeSelector": if own.node_selector.is_empty() { json!({"kubernetes.io/os": "linux"}) } else { json!(own.node_selector) },
        "tolerations": own.tolerations,
    });
    let class =
        catalog.metadata.annotations.get("operatorframework.io/priorityclass").or(own.priority_class_name.as_ref());
    for (field, value) in [("affinity", own.affinity.clone()), ("priorityClassName", class.map(|it| json!(it)))] {
        value.into_iter().for_each(|value| pod[field] = value);
    }
    if own.extract_content.is_some() {
        let folder = own.catalog_dir().map_err(|why| Error::terminal(crate::INVALID, why))?;
        let (containers, volumes) = workload::copy_catalog(&config.image, image, &folder, &[]);
        (pod["initContainers"], pod["volumes"]) = (json!(containers), json!(volumes));
        pod["imagePullSecrets"] = workload::pull_secrets(catalog.spec.secrets.iter().chain(&config.image_pull_secrets));
        (server["image"], server["imagePullPolicy"]) = (json!(config.image), json!("IfNotPresent"));
        server["command"] = json!(["trimtab-olm", "serve", CATALOG_VOLUME.1]);
        server["volumeMounts"] = json!([{"name": CATALOG_VOLUME.0, "mountPath": CATALOG_VOLUME.1, "readOnly": true}]);
    }
    if is_restricted(cx, catalog)? {
        pod["securityContext"] = workload::restricted(config.run_as_user);
        // opm writes a cache.
        server["securityContext"] = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    }
    pod["containers"] = json!([server]);
    Ok(pod)
}

fn is_restricted(cx: &Context, catalog: &Catalog) -> Result<bool> {
    Ok(match catalog.spec.grpc_pod_config.security_context_config.as_str() {
        "" => {
            let namespace: Value = cx.api(Kind::NAMESPACE).get(catalog.namespace())?.unwrap_or_default();
            text(&namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"]) == "restricted"
        }
        chosen => chosen == "restricted",
    })
}
