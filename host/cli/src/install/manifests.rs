//! The objects that make up an installation.

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};
use trimtab_api::{API_VERSION, ConfigMapSource, Scope};
use trimtab_core::{ControllerDescription, Description, Module, PolicyRule};

use super::{Args, Crds};
use crate::yaml;

/// Says which installation made an object, and so may update it.
pub const INSTALLED_AS: &str = "trimtab.dev/installed-as";
pub const CRD_KIND: &str = "CustomResourceDefinition";
const RBAC: &str = "rbac.authorization.k8s.io";
const CONFIG_MAP_CAPACITY: usize = 1 << 20;

pub struct Installation {
    pub name: String,
    pub namespace: String,
    pub scope: Scope,
    pub module: Module,
    pub description: Description,
    pub controller: ControllerDescription,
    config: Option<Map<String, Value>>,
}

impl Installation {
    pub fn new(
        args: &Args,
        module: Module,
        description: Description,
        config: Option<Map<String, Value>>,
    ) -> Result<Self> {
        let controller = description.controller(args.controller.as_deref());
        let controller = controller.map_err(|why| anyhow!("{why}; choose one with --controller"))?.clone();
        let name = match (&args.name, description.controllers.len()) {
            (Some(name), _) => name.clone(),
            (None, 1) => description.name.clone(),
            (None, _) => format!("{}-{}", description.name, controller.name),
        };
        let rule = "lower-case letters, digits and dashes";
        ensure!(
            name.len() <= 253 && name.split('.').all(is_dns_label),
            "{name:?} is not a valid name; pass a --name of {rule}"
        );
        ensure!(is_dns_label(&args.namespace), "{:?} is not a valid namespace; it takes {rule}", args.namespace);
        let scope = if args.cluster { Scope::Cluster } else { Scope::Namespaced };
        Ok(Self { name, namespace: args.namespace.clone(), scope, module, description, controller, config })
    }

    /// The value of [`INSTALLED_AS`].
    pub fn owner(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// In the order to write them: the Reconciler comes last, when all that it needs is there.
    pub fn objects(&self, which: Option<Crds>) -> Result<Vec<Value>> {
        let mut objects = if which == Some(Crds::Skip) { Vec::new() } else { self.crds()? };
        if which == Some(Crds::Only) {
            return Ok(objects);
        }
        let (name, key) = (&self.name, ConfigMapSource::default_key());
        let read_module = PolicyRule {
            api_groups: vec![String::new()],
            resources: vec!["configmaps".into()],
            resource_names: vec![name.clone()],
            verbs: ["get", "list", "watch"].map(String::from).into(),
        };
        let mut local_rules = vec![&read_module];
        let mut spec = json!({
            "for": self.controller.kind,
            "serviceAccountName": name,
            "module": {"configMap": {"name": name, "key": key}, "digest": self.module.digest().to_string()},
        });
        if self.description.controllers.len() > 1 {
            spec["controller"] = json!(self.controller.name);
        }
        if let Some(config) = &self.config {
            spec["config"] = json!(config);
        }
        objects.push(self.object("v1", "ServiceAccount", json!({})));
        match self.scope {
            Scope::Namespaced => local_rules.extend(&self.controller.rules),
            Scope::Cluster => {
                objects.extend(self.grant("ClusterRole", json!(self.controller.rules)));
                spec["serviceAccountNamespace"] = json!(self.namespace);
                spec["module"]["configMap"]["namespace"] = json!(self.namespace);
            }
        }
        objects.extend(self.grant("Role", json!(local_rules)));
        objects.push(self.object("v1", "ConfigMap", json!({"binaryData": {key: self.encoded_module()?}})));
        objects.push(self.object(API_VERSION, self.scope.kind(), json!({"spec": spec})));
        Ok(objects)
    }

    fn grant(&self, role: &str, rules: Value) -> [Value; 2] {
        let binding = json!({
            "roleRef": {"apiGroup": RBAC, "kind": role, "name": self.name},
            "subjects": [{"kind": "ServiceAccount", "name": self.name, "namespace": self.namespace}],
        });
        let version = format!("{RBAC}/v1");
        [
            self.object(&version, role, json!({"rules": rules})),
            self.object(&version, &format!("{role}Binding"), binding),
        ]
    }

    fn object(&self, api_version: &str, kind: &str, mut object: Value) -> Value {
        object["apiVersion"] = json!(api_version);
        object["kind"] = json!(kind);
        object["metadata"] = json!({"name": self.name, "annotations": {INSTALLED_AS: self.owner()}});
        if !kind.starts_with("Cluster") {
            object["metadata"]["namespace"] = json!(self.namespace);
        }
        object
    }

    fn encoded_module(&self) -> Result<String> {
        let plain = self.module.bytes();
        if plain.len() <= CONFIG_MAP_CAPACITY {
            return Ok(BASE64_STANDARD.encode(plain));
        }
        let zipped = trimtab_modules::gzip(plain)?;
        ensure!(
            zipped.len() <= CONFIG_MAP_CAPACITY,
            "the module is {} KiB gzipped, and a ConfigMap holds 1024; build it for size, without debug information",
            zipped.len().div_ceil(1024)
        );
        Ok(BASE64_STANDARD.encode(zipped))
    }

    /// These are applied with the rights of whoever installs, so nothing but a CRD gets through.
    fn crds(&self) -> Result<Vec<Value>> {
        let mut crds = Vec::new();
        for entry in &self.description.crds {
            match entry {
                Value::String(text) => crds.extend(yaml::parse(text).context("a CRD of the module is not valid YAML")?),
                object => crds.push(object.clone()),
            }
        }
        let rebuild = |crd: &Value| {
            let (group, plural) = (crd["spec"]["group"].as_str()?, crd["spec"]["names"]["plural"].as_str()?);
            let name = format!("{plural}.{group}");
            let is_crd = crd["apiVersion"] == "apiextensions.k8s.io/v1" && crd["kind"] == CRD_KIND;
            (is_crd && crd["metadata"]["name"] == name && name.split('.').all(is_dns_label)).then_some(())?;
            let map = |field: &str| crd["metadata"][field].as_object().cloned().unwrap_or_default();
            let mut metadata = json!({"name": name, "labels": map("labels"), "annotations": map("annotations")});
            metadata["annotations"][INSTALLED_AS] = json!(self.owner());
            Some(json!({"apiVersion": crd["apiVersion"], "kind": CRD_KIND, "metadata": metadata, "spec": crd["spec"]}))
        };
        let crds = crds.iter().map(rebuild).collect::<Option<_>>();
        crds.context("the module ships something that is not a well-named apiextensions.k8s.io/v1 CRD; fix the module")
    }
}

fn is_dns_label(text: &str) -> bool {
    let allowed = text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
    allowed && (1..=63).contains(&text.len()) && !text.starts_with('-') && !text.ends_with('-')
}
