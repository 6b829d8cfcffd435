//! The CatalogSource of one package, and the Deployment that serves it from ConfigMaps.

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use olm_api::{
    catalog::{PORT, READY},
    items, name, text,
    workload::{self, CATALOG_VOLUME, grpc_probe},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use trimtab_sdk::names;

use super::{
    UpgradeArgs, pull,
    source::Source,
    steps::{Look, Steps, no_word_from},
};
use crate::{
    cluster::{CATALOG, CONFIG_MAP, Cluster, DEPLOYMENT, POD, RECONCILER, SERVICE},
    fbc::{Blob, packed},
};

/// On all that is made here: the catalog's name.
const LABEL: &str = "olm.trimtab.dev/run-bundle";
const OPTIONS: &str = "olm.trimtab.dev/registry-options";
const PREFIX: &str = "operators.operatorframework.io/";
const PACKED: &str = "packed";

/// An upgrade keeps those that it is not given.
#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    /// A file-based catalog's image, to take dependencies from
    #[arg(long, value_name = "IMAGE")]
    index_image: Option<String>,

    /// A Secret in the namespace that nodes pull the bundle and the index with
    #[arg(long, value_name = "NAME")]
    pull_secret_name: Option<String>,

    /// The ServiceAccount of the registry's pod
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,

    /// Whether the registry's pod meets the restricted standard [default: restricted]
    #[arg(long, value_name = "WHICH", value_parser = ["restricted", "legacy"])]
    security_context_config: Option<String>,

    /// This program's image, which serves the catalog [default: that of the catalog guest]
    #[arg(long, value_name = "IMAGE")]
    registry_image: Option<String>,

    /// When nodes pull that image [default: IfNotPresent]
    #[arg(long, value_name = "POLICY", value_parser = ["Always", "IfNotPresent", "Never"])]
    image_pull_policy: Option<String>,
}

impl Options {
    fn or(self, earlier: Self) -> Self {
        Self {
            index_image: self.index_image.or(earlier.index_image),
            pull_secret_name: self.pull_secret_name.or(earlier.pull_secret_name),
            service_account: self.service_account.or(earlier.service_account),
            security_context_config: self.security_context_config.or(earlier.security_context_config),
            registry_image: self.registry_image.or(earlier.registry_image),
            image_pull_policy: self.image_pull_policy.or(earlier.image_pull_policy),
        }
    }

    fn security(&self) -> &str {
        self.security_context_config.as_deref().unwrap_or("restricted")
    }
}

pub struct Registry {
    cluster: Cluster,
    pub name: String,
    /// Null if there is none yet.
    catalog: Value,
    /// What it serves now.
    pub stored: Vec<Blob>,
}

pub fn name_for(package: &str) -> String {
    names::child(package, "catalog")
}

pub fn is_ours(object: &Value) -> bool {
    object["metadata"]["labels"][LABEL].is_string()
}

/// Whether `subscription` draws on the catalog of this name in its own namespace.
pub fn is_source(catalog: &str, subscription: &Value) -> bool {
    subscription["spec"]["source"] == catalog
        && subscription["spec"]["sourceNamespace"] == subscription["metadata"]["namespace"]
}

impl Registry {
    pub async fn read(cluster: &Cluster, package: &str) -> Result<Self> {
        let (own, mut live) = (name_for(package), Vec::new());
        for kind in [CATALOG, DEPLOYMENT, SERVICE] {
            let object = cluster.get(kind, &own).await?;
            ensure!(
                object.is_null() || is_ours(&object),
                "{} {own} is in the way, and run-bundle did not make it; delete it",
                kind.1
            );
            ensure!(
                object["metadata"]["deletionTimestamp"].is_null(),
                "{} {own} is being deleted; let that end",
                kind.1
            );
            live.push(object);
        }
        let volumes = items(&live[1]["spec"]["template"]["spec"]["volumes"]);
        let mut parts = Vec::new();
        for source in volumes
            .iter()
            .filter(|volume| volume["name"] == PACKED)
            .flat_map(|volume| items(&volume["projected"]["sources"]))
        {
            let config_map = cluster.get(CONFIG_MAP, text(&source["configMap"]["name"])).await?;
            parts.push(BASE64_STANDARD.decode(text(&config_map["binaryData"]["part"])).unwrap_or_default());
        }
        // One that is damaged is about to be replaced.
        let stored = packed::unpack(&parts).unwrap_or_default();
        Ok(Self { cluster: cluster.clone(), name: own, catalog: live.swap_remove(0), stored })
    }

    pub fn is_source_of(&self, subscription: &Value) -> bool {
        is_source(&self.name, subscription)
    }

    /// Returns once `blobs` are all that is served, and the catalog is READY.
    pub async fn publish(
        &self,
        steps: &Steps,
        args: &UpgradeArgs,
        source: &Source,
        blobs: Vec<Blob>,
        is_fresh: bool,
    ) -> Result<()> {
        let (cluster, own) = (&self.cluster, &self.name);
        steps.begin(format!("Starting the registry {own}"));
        let earlier =
            |annotation: &str| if is_fresh { "" } else { text(&self.catalog["metadata"]["annotations"][annotation]) };
        let options = args.registry.clone().or(serde_json::from_str(earlier(OPTIONS)).unwrap_or_default());
        let (parts, mut pod) = (packed::pack(&blobs)?, self.pod(&options, &args.access).await?);
        let mut injected: Vec<Value> =
            serde_json::from_str(earlier(&format!("{PREFIX}injected-bundles"))).unwrap_or_default();
        injected.retain(|it| it["imageTag"].as_str() != source.image.as_deref());
        injected.extend(source.image.iter().map(|image| json!({"imageTag": image, "mode": "replaces"})));

        // It comes first, since it owns the rest. Its address is a Service's, which is known beforehand.
        let annotations = json!({
            OPTIONS: json!(options).to_string(),
            format!("{PREFIX}index-image"): options.index_image.as_deref().unwrap_or_default(),
            format!("{PREFIX}injected-bundles"): json!(injected).to_string(),
        });
        let spec = json!({
            "sourceType": "grpc", "address": format!("{own}.{}.svc:{PORT}", cluster.namespace),
            "displayName": source.bundle.package, "publisher": "trimtab-olm", "secrets": options.pull_secret_name.as_slice(),
            "grpcPodConfig": {"securityContextConfig": options.security()},
        });
        let labels = json!({LABEL: own});
        let catalog = cluster
            .apply(
                CATALOG,
                json!({"metadata": {"name": own, "labels": labels, "annotations": annotations}, "spec": spec}),
            )
            .await?;
        let mut owner = olm_api::soft_owner(&catalog);
        owner["blockOwnerDeletion"] = json!(true);
        let metadata = |name: &str| json!({"name": name, "labels": labels, "ownerReferences": [owner]});

        // Named by content, so that each pod has one whole catalog, and a new one brings a new pod.
        let digest = hex::encode(&Sha256::digest(parts.concat())[..5]);
        let mut sources = Vec::new();
        for (part, number) in parts.iter().zip(1..) {
            let name = format!("{own}-configmap-partition-{number}-{digest}");
            cluster.apply(CONFIG_MAP, json!({"metadata": metadata(&name), "immutable": true, "binaryData": {"part": BASE64_STANDARD.encode(part)}})).await?;
            sources
                .push(json!({"configMap": {"name": name, "items": [{"key": "part", "path": format!("{number:04}")}]}}));
        }
        pod["volumes"] = items(&pod["volumes"])
            .iter()
            .cloned()
            .chain([json!({"name": PACKED, "projected": {"sources": sources}})])
            .collect();
        let ports = json!([{"name": "grpc", "port": PORT}]);
        cluster
            .apply(SERVICE, json!({"metadata": metadata(own), "spec": {"selector": labels, "ports": ports}}))
            .await?;
        let spec = json!({"revisionHistoryLimit": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        cluster.apply(DEPLOYMENT, json!({"metadata": metadata(own), "spec": spec})).await?;

        let pod = self.await_pod(steps).await?;
        cluster
            .patch(CATALOG, &catalog, json!({"metadata": {"annotations": {format!("{PREFIX}registry-pod-name"): pod}}}))
            .await?;
        for outdated in cluster
            .list_metadata(CONFIG_MAP, &format!("{LABEL}={own}"))
            .await?
            .iter()
            .filter(|it| !name(it).ends_with(&digest))
        {
            cluster.delete(CONFIG_MAP, outdated).await?;
        }
        self.await_connection(steps).await
    }

    /// All but the volume of the catalog.
    async fn pod(&self, options: &Options, access: &pull::Access) -> Result<Value> {
        // Not everyone who may install an operator may read this.
        let guest = self.cluster.get(RECONCILER, "catalog").await.unwrap_or_default();
        let config = &guest["spec"]["config"];
        let usual = (!guest.is_null()).then(|| config["image"].as_str().unwrap_or(workload::IMAGE));
        let image = options.registry_image.as_deref().or(usual);
        let image = image.context("cannot learn this program's image from the catalog guest; run `trimtab-olm install`, or pass --registry-image")?;
        let secrets: Vec<String> = serde_json::from_value(config["imagePullSecrets"].clone()).unwrap_or_default();
        let mut pod = json!({
            "serviceAccountName": options.service_account.as_deref().unwrap_or("default"), "automountServiceAccountToken": false,
            "imagePullSecrets": workload::pull_secrets(options.pull_secret_name.iter().chain(&secrets)),
            "nodeSelector": {"kubernetes.io/os": "linux"}, "terminationGracePeriodSeconds": 5,
        });
        let (mut command, mut mounts) = (
            vec!["trimtab-olm", "serve", "--packed", "/packed"],
            vec![json!({"name": PACKED, "mountPath": "/packed"})],
        );
        if let Some(index) = &options.index_image {
            let (index, folder) = pull::index(index, access).await?;
            let (containers, volumes) = workload::copy_catalog(image, &index, &folder, &[]);
            (pod["initContainers"], pod["volumes"]) = (json!(containers), json!(volumes));
            command.push(CATALOG_VOLUME.1);
            mounts.push(json!({"name": CATALOG_VOLUME.0, "mountPath": CATALOG_VOLUME.1}));
        }
        pod["containers"] = json!([{
            "name": "registry-grpc", "image": image, "command": command, "volumeMounts": mounts,
            "imagePullPolicy": options.image_pull_policy.as_deref().unwrap_or("IfNotPresent"),
            "ports": [{"name": "grpc", "containerPort": PORT}], "resources": {"requests": {"cpu": "10m", "memory": "50Mi"}},
            "startupProbe": grpc_probe(1, 300), "readinessProbe": grpc_probe(5, 3), "livenessProbe": grpc_probe(10, 3),
            "terminationMessagePolicy": "FallbackToLogsOnError", "securityContext": workload::hardening(),
        }]);
        if options.security() == "restricted" {
            pod["securityContext"] =
                workload::restricted(u32::deserialize(&config["runAsUser"]).unwrap_or(workload::USER));
        }
        Ok(pod)
    }

    /// Returns its name once no earlier pod is left to answer with the old catalog.
    async fn await_pod(&self, steps: &Steps) -> Result<String> {
        let mut found = String::new();
        let look = async || {
            let deployment = self.cluster.get(DEPLOYMENT, &self.name).await?;
            let mut pods = self.cluster.list(POD, &format!("{LABEL}={}", self.name)).await?;
            pods.retain(|pod| !["Failed", "Succeeded"].contains(&text(&pod["status"]["phase"])));
            if let ([pod], true) = (pods.as_slice(), workload::is_rolled_out(&deployment)) {
                name(pod).clone_into(&mut found);
                return Ok(Look::Done);
            }
            Ok(Look::Waiting(
                workload::trouble(&deployment, &pods).unwrap_or_else(|| "its pod is not ready yet".into()),
            ))
        };
        steps.wait(look).await?;
        Ok(found)
    }

    async fn await_connection(&self, steps: &Steps) -> Result<()> {
        steps.begin(format!("Waiting for CatalogSource {} to be {READY}", self.name));
        let look = async || {
            let status = &self.cluster.get(CATALOG, &self.name).await?["status"];
            Ok(match text(&status["connectionState"]["lastObservedState"]) {
                READY => Look::Done,
                _ => Look::Waiting(status["message"].as_str().map_or_else(|| no_word_from("catalog"), String::from)),
            })
        };
        steps.wait(look).await
    }
}
