//! Builds the objects of one catalog's lifecycle server, and leaves writing them to the caller.
//!
//! They have the names and labels that OpenShift gives them. A catalog name that is too long or not a DNS label
//! ends in a hash, so names stay valid and distinct.

use std::collections::BTreeSet;

use olm_api::{
    catalog::Catalog,
    items, label_value,
    workload::{self, CATALOG_VOLUME},
};
use trimtab_sdk::{names, prelude::*};

use crate::{
    config::Config,
    content::{CONTENT_ANNOTATION, Content},
    profile::TlsSettings,
};

pub const APP: &str = "olm-lifecycle-server";
const SUFFIX: &str = "-lifecycle-server";
const CONTAINER: &str = "lifecycle-server";
const API_PORT: u16 = 8443;

pub struct Server<'a> {
    pub catalog: &'a Catalog,
    pub name: String,
}

impl<'a> Server<'a> {
    pub fn of(catalog: &'a Catalog) -> Self {
        Self { catalog, name: names::shorten(&catalog.metadata.name, 63 - SUFFIX.len()) + SUFFIX }
    }

    pub fn secret(&self) -> String {
        format!("{}-tls", self.name)
    }

    pub fn labels(&self) -> Value {
        json!({"app": APP, "olm.lifecycle-server/catalog-name": label_value(&self.catalog.metadata.name)})
    }

    pub fn object(&self, api_version: &str, kind: &str, mut object: Value) -> Value {
        (object["apiVersion"], object["kind"]) = (json!(api_version), json!(kind));
        (object["metadata"]["name"], object["metadata"]["labels"]) = (json!(self.name), self.labels());
        object
    }

    pub fn service(&self) -> Value {
        let annotations = json!({"service.beta.openshift.io/serving-cert-secret-name": self.secret()});
        let ports = json!([{"name": "api", "port": API_PORT, "protocol": "TCP", "targetPort": "api"}]);
        self.object("v1", "Service", json!({"metadata": {"annotations": annotations}, "spec": {"type": "ClusterIP", "selector": self.labels(), "ports": ports}}))
    }

    pub fn network_policy(&self, cx: &Context) -> Result<Value> {
        let port = |port: u64, protocol: &str| json!({"port": port, "protocol": protocol});
        // A policy sees the port behind the Service, which is not 6443 on every cluster.
        let slices: Vec<Value> = cx
            .api(Kind::ENDPOINT_SLICE)
            .namespace("default")
            .label_selector("kubernetes.io/service-name=kubernetes")
            .list()?;
        let api_ports = slices.iter().flat_map(|slice| items(&slice["ports"])).filter_map(|it| it["port"].as_u64());
        let api =
            Vec::from_iter(BTreeSet::from_iter(api_ports.chain([6443])).into_iter().map(|number| port(number, "TCP")));
        let dns = [53, 5353].map(|number| [port(number, "TCP"), port(number, "UDP")]).concat();
        let spec = json!({
            "podSelector": {"matchLabels": self.labels()}, "policyTypes": ["Ingress", "Egress"],
            "ingress": [{"ports": [port(API_PORT.into(), "TCP")]}], "egress": [{"ports": api}, {"ports": dns}],
        });
        Ok(self.object("networking.k8s.io/v1", "NetworkPolicy", json!({"spec": spec})))
    }

    pub fn deployment(&self, config: &Config, content: &Content, tls: &TlsSettings) -> Value {
        let annotations = json!({
            "target.workload.openshift.io/management": r#"{"effect": "PreferredDuringScheduling"}"#,
            "openshift.io/required-scc": "restricted-v2",
            "kubectl.kubernetes.io/default-container": CONTAINER,
        });
        let spec = json!({
            "replicas": 1, "selector": {"matchLabels": self.labels()},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
            "template": {"metadata": {"labels": self.labels(), "annotations": annotations}, "spec": self.pod(config, content, tls)},
        });
        self.object(
            "apps/v1",
            "Deployment",
            json!({"metadata": {"annotations": {CONTENT_ANNOTATION: json!(content).to_string()}}, "spec": spec}),
        )
    }

    fn pod(&self, config: &Config, content: &Content, tls: &TlsSettings) -> Value {
        let (copiers, mut volumes) = match content.as_volume {
            true => (
                Vec::new(),
                vec![
                    json!({"name": CATALOG_VOLUME.0, "image": {"reference": content.image, "pullPolicy": "IfNotPresent"}}),
                ],
            ),
            // A SQLite catalog has no such folder, and no support dates.
            false => workload::copy_catalog(&config.image, &content.image, &content.folder, &["--or-empty"]),
        };
        let files = ["tls.crt", "tls.key"].map(|name| json!({"key": name, "path": name}));
        volumes.push(json!({"name": "serving-cert", "secret": {"secretName": self.secret(), "items": files}}));
        let mut pod = json!({
            "serviceAccountName": self.name, "priorityClassName": config.priority_class_name,
            "imagePullSecrets": workload::pull_secrets(self.catalog.spec.secrets.iter().chain(&config.image_pull_secrets)),
            "nodeSelector": {"kubernetes.io/os": "linux"}, "tolerations": workload::system_tolerations(),
            "securityContext": workload::restricted(config.run_as_user),
            "initContainers": copiers, "containers": [container(config, content, tls)], "volumes": volumes,
        });
        if !content.node.is_empty() {
            let there = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [content.node]}]});
            pod["affinity"] = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": there}]}});
        }
        pod
    }
}

fn container(config: &Config, content: &Content, tls: &TlsSettings) -> Value {
    let folder = workload::verbatim(&content.folder);
    let mut arguments = vec![
        "start".into(),
        format!("--fbc-path={}{folder}", CATALOG_VOLUME.1),
        format!("--tls-min-version={}", tls.min_version),
    ];
    arguments.extend((!tls.suites.is_empty()).then(|| format!("--tls-cipher-suites={}", tls.suites.join(","))));
    let mounts = [CATALOG_VOLUME, ("serving-cert", "/var/run/secrets/serving-cert")];
    json!({
        "name": CONTAINER, "image": config.image, "imagePullPolicy": "IfNotPresent",
        "command": ["trimtab-olm", "lifecycle-server"], "args": arguments,
        "ports": [{"name": "api", "containerPort": API_PORT}, {"name": "health", "containerPort": 8081}],
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": "health"}, "initialDelaySeconds": 30},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "health"}, "periodSeconds": 2},
        "resources": {"requests": {"cpu": "10m", "memory": "50Mi"}, "limits": {"memory": "200Mi"}},
        "volumeMounts": mounts.map(|(name, path)| json!({"name": name, "mountPath": path, "readOnly": true})),
        "terminationMessagePolicy": "FallbackToLogsOnError", "securityContext": workload::hardening(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_openshifts_where_those_are_valid_and_distinct() {
        let name = |name: &str| Server::of(&serde_json::from_value(json!({"metadata": {"name": name}})).unwrap()).name;
        assert_eq!(name("redhat-operators"), "redhat-operators-lifecycle-server");
        assert_eq!(name(&"a".repeat(46)), "a".repeat(46) + SUFFIX);
        let long = name("this-is-a-very-long-catalog-source-name-that-exceeds-the-dns-limit");
        assert_eq!(long, "this-is-a-very-long-catalog-source-na-6e764be4-lifecycle-server");

        let hard = [
            "a.b",
            "a-b",
            "a_b",
            "9lives",
            &format!("{}-{}", "a".repeat(36), "b".repeat(200)),
            &"a".repeat(47),
            &"a".repeat(48),
        ]
        .map(name);
        assert_eq!(BTreeSet::from_iter(&hard).len(), hard.len());
        for name in hard {
            assert!(
                name.len() <= 63
                    && olm_api::is_name(&name)
                    && !name.contains('.')
                    && !name.contains("--")
                    && name.as_str() >= "a",
                "{name}"
            );
        }
    }
}
