//! Reads the Reconciler for `trimtab diff -f` from a file, and finds the module that it names.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trimtab_api::{API_VERSION, ReconcilerSpec, Scope};
use trimtab_core::{
    limits::Bytes,
    script::{Language, Script},
    yaml,
};

use crate::{
    files,
    module::Loaded,
    objects::{get, plainly, stub, text},
    registry,
};

/// It may hold the module's ConfigMap and its CRDs too.
const MAX_FILE: Bytes = Bytes::mib(16);

pub struct Manifest {
    pub reconciler: Value,
    others: Vec<Value>,
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Self> {
        let text = files::read_text(if path == "-" { Path::new("/dev/stdin") } else { path }, MAX_FILE)?;
        Self::parse(&text).with_context(|| format!("cannot use {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let is_one = |it: &Value| {
            it["apiVersion"] == API_VERSION
                && [Scope::Namespaced, Scope::Cluster].iter().any(|of| it["kind"] == of.kind())
        };
        let (found, others): (Vec<_>, _) = yaml::flatten(yaml::parse(text)?).into_iter().partition(is_one);
        let [reconciler] = &found[..] else {
            bail!("it has {} Reconcilers or ClusterReconcilers of {API_VERSION}; give a file with one", found.len())
        };
        ensure!(reconciler["metadata"]["name"].is_string(), "its Reconciler needs a metadata.name that is text");
        serde_json::from_value::<ReconcilerSpec>(reconciler["spec"].clone())
            .context("correct its Reconciler's spec")?;
        Ok(Self { reconciler: reconciler.clone(), others })
    }

    pub fn namespace(&self) -> Option<&str> {
        self.reconciler["metadata"]["namespace"].as_str()
    }

    /// The Reconciler, with what the host has noted on it. A dry run checks it, so that a typo is not passed over.
    pub async fn as_applied(&self, client: &kube::Client, namespace: &str) -> Result<Value> {
        let name = text(&self.reconciler, "/metadata/name");
        crate::names::check_names(Some(name), namespace)?;
        let mut wanted = stub(API_VERSION, text(&self.reconciler, "/kind"), namespace, name);
        let (api, live) = (crate::objects::api(client, &wanted), get(client, &wanted).await.map_err(plainly)?);
        wanted["spec"] = self.reconciler["spec"].clone();
        let parameters = kube::api::PatchParams::apply("trimtab-diff").force().dry_run().validation_strict();
        let checked = api.patch(name, &parameters, &kube::api::Patch::Apply(&wanted)).await;
        checked.map_err(plainly).context("the API server would refuse this Reconciler")?;
        live.inspect(|live| wanted["metadata"] = json!(live.metadata));
        Ok(wanted)
    }

    /// From its registry, or from its ConfigMap in this file or else in the cluster.
    pub async fn module(&self, client: &kube::Client, namespace: &str, access: &registry::Flags) -> Result<Loaded> {
        let spec: ReconcilerSpec = serde_json::from_value(self.reconciler["spec"].clone())?;
        let module = spec.with_names(text(&self.reconciler, "/metadata/name")).module;
        if let Some(oci) = module.oci {
            let reference = format!("oci://{}", oci.image.trim_start_matches("oci://"));
            return Loaded::fetch(Path::new(&reference), access, &[]).await;
        }
        let source = module.config_map.context("spec.module names no source; give configMap or oci")?;
        let (name, key, namespace) = (&source.name, &source.key, source.namespace.as_deref().unwrap_or(namespace));
        let config_map =
            match self.others.iter().find(|it| it["kind"] == "ConfigMap" && it["metadata"]["name"] == **name) {
                Some(given) => given.clone(),
                None => json!(get(client, &stub("v1", "ConfigMap", namespace, name)).await.map_err(plainly)?),
            };
        let missing = || format!("there is no ConfigMap {namespace}/{name} with the key {key}; name the module too");
        let stored = match Language::of(key) {
            Some(_) => {
                ensure!(!config_map.is_null(), missing());
                Script::of_config_map(&config_map, key).map_err(anyhow::Error::msg)?.to_module().bytes().to_vec()
            }
            None => BASE64_STANDARD.decode(config_map["binaryData"][key].as_str().with_context(missing)?)?,
        };
        let loaded = Loaded::of_bytes(&stored).await?;
        let digest = loaded.module.digest().to_string();
        let is_pinned_otherwise = module.digest.is_some_and(|pinned| !loaded.module.is_pinned_by(&pinned));
        ensure!(
            !is_pinned_otherwise,
            "ConfigMap {name} holds {digest}, which spec.module.digest does not pin; name the module too"
        );
        Ok(loaded)
    }
}
