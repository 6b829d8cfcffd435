//! Builds the objects of an installation, without contacting a cluster: CRDs, a ServiceAccount, its roles, the module's
//! ConfigMap and the Reconciler. Each is annotated with the installation's name, which is how an update and `trimtab
//! uninstall` recognize it.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Map, Value, json};
use trimtab_api::{API_VERSION, ConfigMapSource, Scope};
use trimtab_core::{
    ControllerDescription, Description, PolicyRule,
    child::set_field,
    script::{self, Script},
};

use super::{
    Args, Crds, conversion,
    crds::{self, RBAC, RBAC_V1},
    former_rights::Revisions,
};
use crate::{
    module::{CONFIG_MAP_CAPACITY, Loaded, choose_controller, crds_of, egress_of},
    names::check_names,
    spec_flags::Field,
};

/// Says which installation made an object, and so may update it.
pub const INSTALLED_AS: &str = "trimtab.dev/installed-as";

pub fn is_installed_as(live: &DynamicObject, namespace: &str, name: &str) -> bool {
    live.annotations().get(INSTALLED_AS) == Some(&format!("{namespace}/{name}"))
}

/// What the user has chosen, now or at an earlier install.
#[derive(Clone)]
pub struct Choices {
    pub config: Option<Map<String, Value>>,
    pub pull_secret: Option<String>,
    pub verify: Option<Value>,
    pub signature: Option<String>,
    /// In the order to set them.
    pub fields: Vec<Field>,
    /// Those whose rights are to stay.
    pub former_revisions: Vec<String>,
}

pub struct Installation<'a> {
    pub name: String,
    pub namespace: String,
    pub scope: Scope,
    pub loaded: &'a Loaded,
    pub description: Description,
    pub controller: ControllerDescription,
    script: Option<Script>,
    choices: Choices,
}

impl<'a> Installation<'a> {
    pub async fn plan(args: &Args, loaded: &'a Loaded, choices: Choices) -> Result<Self> {
        let description = loaded.describe(choices.config.as_ref()).await?;
        let controller =
            args.setup.script.complete(choose_controller(&description, args.setup.controller.as_deref())?)?;
        egress_of(&controller)?;
        // Another script of such a name would be taken for an update of this one.
        let is_common = args.setup.script.kind.is_some() && ["app", "index", "main"].contains(&&*description.name);
        ensure!(!is_common || args.name.is_some(), "many scripts are called {}; pass a --name", description.name);
        let name = args.name.clone().unwrap_or_else(|| default_name(&description, &controller));
        check_names(Some(&name), &args.namespace)?;
        ensure!(
            args.setup.cluster || !controller.converts(),
            "the module converts its kind for every namespace, which takes a ClusterReconciler; pass --cluster"
        );
        let scope = if args.setup.cluster { Scope::Cluster } else { Scope::Namespaced };
        let script = Script::of_module(&loaded.module).transpose().map_err(anyhow::Error::msg)?;
        Ok(Self { script, name, namespace: args.namespace.clone(), scope, loaded, description, controller, choices })
    }

    /// The value of [`INSTALLED_AS`].
    fn owner(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// In the order to write them: the Reconciler comes last, when all that it needs is there.
    pub fn objects(&self, which: Option<Crds>) -> Result<Vec<Value>> {
        let mut objects = Vec::new();
        if which != Some(Crds::Skip) {
            for mut crd in crds_of(&self.description)? {
                if conversion::is_converted(&crd, &self.controller) {
                    conversion::leave_conversion_to_host(&mut crd);
                }
                let roles = crds::user_roles(&crd);
                objects.extend([crd].into_iter().chain(roles));
            }
            objects.iter_mut().for_each(|object| object["metadata"]["annotations"][INSTALLED_AS] = json!(self.owner()));
        }
        if which == Some(Crds::Only) {
            return Ok(objects);
        }
        let mut local_rules = Vec::from_iter(self.rule_to_read_module());
        let mut spec =
            json!({"for": self.controller.kind, "serviceAccountName": self.name, "module": self.module_spec()});
        if self.description.controllers.len() > 1 {
            spec["controller"] = json!(self.controller.name);
        }
        if let Some(config) = &self.choices.config {
            spec["config"] = json!(config);
        }
        self.choices.fields.iter().for_each(|(pointer, value)| set_field(&mut spec, pointer, value.clone()));
        objects.push(self.object("v1", "ServiceAccount", json!({})));
        match self.scope {
            Scope::Namespaced => local_rules.extend(self.rules()),
            Scope::Cluster => {
                objects.extend(self.grant("ClusterRole", json!(self.rules())));
                spec["serviceAccountNamespace"] = json!(self.namespace);
                if !self.controller.egress.is_empty() {
                    spec["egress"] = json!(BTreeSet::from_iter(&self.controller.egress));
                }
            }
        }
        objects.extend(self.grant("Role", json!(local_rules)));
        if self.loaded.image.is_none() {
            let (key, mut entries) = (self.key(), self.entries()?);
            if let Some(signature) = &self.choices.signature {
                entries["binaryData"][format!("{key}.sig")] = json!(BASE64_STANDARD.encode(signature));
            }
            objects.push(self.object("v1", "ConfigMap", entries));
        }
        objects.push(self.object(API_VERSION, self.scope.kind(), json!({"spec": spec})));
        Ok(objects)
    }

    /// A merge patch for the fields of the Reconciler that are to be cleared. An apply leaves those that others own.
    pub fn clearing(&self) -> Option<Value> {
        let mut patch = Value::from_iter([("spec", json!({}))]);
        let cleared = self.choices.fields.iter().filter(|(_, value)| value.is_none());
        cleared.for_each(|(pointer, _)| set_field(&mut patch["spec"], pointer, Some(Value::Null)));
        (patch["spec"] != json!({})).then_some(patch)
    }

    /// A merge patch for the ConfigMap `live`. A key that an apply leaves there would be one of the script's files.
    pub fn dropping_other_files(&self, live: &Value) -> Option<Value> {
        let (files, mut patch) = (self.script.as_ref()?.files(), None::<Value>);
        let others = script::entries(live).filter(|(_, name, _)| !files.contains_key(*name));
        others.for_each(|(part, name, _)| patch.get_or_insert_default()[part][name] = Value::Null);
        patch
    }

    /// What an apply would leave of a field that is to be cleared may be invalid, so all of it goes in one patch.
    pub fn keep_until_cleared(&self, spec: &mut Value, live: &Value) {
        let cleared = self.choices.fields.iter().filter(|(_, value)| value.is_none());
        cleared.for_each(|(pointer, _)| set_field(spec, pointer, live.pointer(pointer).cloned()));
    }

    pub fn revisions(&self) -> Revisions {
        let controller = (self.description.controllers.len() > 1).then_some(&*self.controller.name);
        let config = Value::from(self.choices.config.clone().unwrap_or_default()).to_string();
        let new = trimtab_controller::revision_id(&self.loaded.module, controller, &config, &self.controller.kind);
        Revisions { new, former: self.choices.former_revisions.clone() }
    }

    pub fn rules(&self) -> Vec<PolicyRule> {
        self.controller.rules.iter().cloned().chain(rule_to_hold_parents(&self.controller)).collect()
    }

    /// The one right that the host needs whatever the module asks for.
    pub fn rule_to_read_module(&self) -> Option<PolicyRule> {
        let (resource, name, verbs) = match &self.loaded.image {
            None => ("configmaps", &self.name, &["get", "list", "watch"][..]),
            Some(_) => ("secrets", self.choices.pull_secret.as_ref()?, &["get"][..]),
        };
        Some(PolicyRule {
            api_groups: vec![String::new()],
            resources: vec![resource.into()],
            resource_names: vec![name.clone()],
            verbs: verbs.iter().map(|&verb| verb.into()).collect(),
        })
    }

    fn module_spec(&self) -> Value {
        let reference = |name: &str| match self.scope {
            Scope::Namespaced => json!({"name": name}),
            Scope::Cluster => json!({"name": name, "namespace": self.namespace}),
        };
        let Some((image, _)) = &self.loaded.image else {
            let mut config_map = reference(&self.name);
            config_map["key"] = json!(self.key());
            return json!({"configMap": config_map, "digest": self.loaded.module.digest().to_string()});
        };
        // No `digest`: a tag is meant to be followed, and an image by digest is already pinned.
        let fields = [
            ("image", Some(json!(image.to_string()))),
            ("pullSecret", self.choices.pull_secret.as_deref().map(reference)),
            ("verify", self.choices.verify.clone()),
        ];
        json!({"oci": fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect::<Value>()})
    }

    fn grant(&self, role: &str, rules: Value) -> [Value; 2] {
        let binding = json!({
            "roleRef": {"apiGroup": RBAC, "kind": role, "name": self.name},
            "subjects": [{"kind": "ServiceAccount", "name": self.name, "namespace": self.namespace}],
        });
        let role_object = self.object(RBAC_V1, role, json!({"rules": rules}));
        [role_object, self.object(RBAC_V1, &format!("{role}Binding"), binding)]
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

    fn key(&self) -> String {
        self.script.as_ref().map_or_else(ConfigMapSource::default_key, |script| script.entry().into())
    }

    /// The ConfigMap's content, but for a signature.
    fn entries(&self) -> Result<Value> {
        let room = CONFIG_MAP_CAPACITY - self.choices.signature.as_ref().map_or(0, String::len);
        let Some(script) = &self.script else {
            return Ok(json!({"binaryData": {self.key(): self.encoded_module(room)?}}));
        };
        let fits = self.loaded.module.bytes().len() <= room;
        ensure!(fits, "the script's files are more than a ConfigMap holds; `trimtab push` it and install the image");
        Ok(script.to_config_map())
    }

    fn encoded_module(&self, room: usize) -> Result<String> {
        let plain = self.loaded.module.bytes();
        if plain.len() <= room {
            return Ok(BASE64_STANDARD.encode(plain));
        }
        let zipped = trimtab_modules::gzip(plain)?;
        ensure!(
            zipped.len() <= room,
            "the module is {} KiB gzipped, and a ConfigMap holds 1024; build it for size, or `trimtab push` it and install the image",
            zipped.len().div_ceil(1024)
        );
        Ok(BASE64_STANDARD.encode(zipped))
    }
}

/// The host puts its finalizer on the parent of a child that holds data, so that a late `retain` counts. That is not
/// worth the right to change objects of a built-in kind.
pub fn rule_to_hold_parents(controller: &ControllerDescription) -> Option<PolicyRule> {
    const MAY_HOLD_DATA: [&str; 5] =
        ["namespaces", "persistentvolumeclaims", "persistentvolumes", "secrets", "statefulsets"];
    let with = |verb: &'static str| controller.rules.iter().filter(move |rule| rule.verbs.iter().any(|it| it == verb));
    with("create").flat_map(|rule| &rule.resources).find(|it| MAY_HOLD_DATA.contains(&it.as_str()))?;
    let (plural, may_patch) =
        (controller.plural()?, with("patch").filter(|rule| rule.api_groups == [controller.kind.group()]));
    (!controller.kind.is_built_in() && !may_patch.flat_map(|rule| &rule.resources).any(|it| it == plural)).then(|| {
        PolicyRule {
            api_groups: vec![controller.kind.group().into()],
            resources: vec![plural.into()],
            resource_names: Vec::new(),
            verbs: vec!["patch".into()],
        }
    })
}

/// The name of an installation without `--name`.
pub fn default_name(description: &Description, controller: &ControllerDescription) -> String {
    let module = &description.name;
    if description.controllers.len() == 1 { module.clone() } else { format!("{module}-{}", controller.name) }
}
