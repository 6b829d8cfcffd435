//! Turns one step of an InstallPlan into the object that it is to write.
//!
//! Only a supported kind that the cluster serves becomes an action, and the manifest's status and namespace are
//! dropped. Nothing is written here.

use olm_api::{
    MANAGED,
    plan::{Plan, Resource, Step},
    subscription::GENERATED_BY,
    text,
};
use trimtab_sdk::{Context, Kind, Value, json};

use crate::{
    bundles::Bundles,
    config::Config,
    crd,
    fault::{Fault, Result},
    kinds::{self, BUNDLE_SECRET, Class},
    merge,
};

pub struct Action {
    /// The step's index in `status.plan`.
    pub at: usize,
    pub resolving: String,
    pub class: Class,
    pub is_pull_secret: bool,
    pub is_namespaced: bool,
    /// With OLM's labels and annotations, but not yet the CSV that owns it.
    pub object: Value,
}

pub enum ParsedStep {
    Action(Action),
    /// The cluster does not serve this `apiVersion` of its kind.
    NotServed(String),
    /// No step may have its kind in this group.
    Unsupported(String),
}

impl Action {
    pub fn read(
        cx: &Context,
        config: &Config,
        plan: &Plan,
        bundles: &mut Bundles<'_>,
        at: usize,
        step: &Step,
    ) -> Result<ParsedStep> {
        let Resource { group, version, kind, name, manifest, .. } = &step.resource;
        let is_custom = serde_json::from_str::<Value>(manifest).is_ok_and(|it| text(&it["apiVersion"]).contains('/'));
        let is_pull_secret = kind == "Secret" && group.is_empty() && !is_custom;
        let manifest =
            if is_pull_secret { pull_secret(cx, config, name)? } else { bundles.manifest(&step.resource)? };
        // OLM never looked at a step's group, so its own plans may leave that out.
        let (group, version) = manifest["apiVersion"].as_str().map_or((group.as_str(), version.as_str()), kinds::split);
        let kind = manifest["kind"].as_str().unwrap_or(if kind == BUNDLE_SECRET { "Secret" } else { kind });
        let Some(supported) = kinds::find(group, kind) else { return Ok(ParsedStep::Unsupported(group.to_owned())) };
        if supported.class == Class::Crd && version != "v1" {
            return Err(Fault::permanent(format_args!(
                "it is of apiextensions.k8s.io/{version}, which Kubernetes has not served since 1.22; \
                 use a version of the operator whose CRDs are of apiextensions.k8s.io/v1"
            )));
        }
        let api_version = supported.api_version(version);
        let Some(served) = cx.discover(Kind::dynamic(&api_version, kind))? else {
            return Ok(ParsedStep::NotServed(api_version));
        };

        let given = &manifest["metadata"];
        let mut object = manifest.clone();
        (object["apiVersion"], object["kind"], object["status"]) = (json!(api_version), json!(kind), Value::Null);
        object["metadata"] = json!({
            "name": given["name"].as_str().unwrap_or(name),
            "labels": given["labels"].as_object(),
            "annotations": given["annotations"].as_object(),
        });
        let mut object = merge::without_nulls(object);
        // These need no record of their fields: a ServiceAccount never loses any, and the others are never patched.
        if !matches!(supported.class, Class::Account | Class::Csv | Class::Subscription) {
            merge::note_fields(&mut object);
        }
        let metadata = &mut object["metadata"];
        for list in ["ownerReferences", "finalizers"].into_iter().filter(|list| given[list].is_array()) {
            metadata[list] = given[list].clone();
        }
        metadata["labels"][MANAGED] = json!("true");
        match supported.class {
            Class::Subscription => metadata["annotations"][GENERATED_BY] = json!(plan.metadata.name),
            Class::Crd if !step.resolving.is_empty() => {
                crd::mark_alongside(&mut object, plan.namespace(), &step.resolving)
            }
            _ => {}
        }
        let (resolving, class) = (step.resolving.clone(), supported.class);
        Ok(ParsedStep::Action(Self { at, resolving, class, is_pull_secret, is_namespaced: served.namespaced, object }))
    }

    pub fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    pub fn kind(&self) -> Kind {
        Kind::dynamic(text(&self.object["apiVersion"]), text(&self.object["kind"]))
    }

    /// Whether an existing object is left as it is.
    pub fn only_creates(&self) -> bool {
        self.is_pull_secret || matches!(self.class, Class::Csv | Class::Subscription)
    }
}

fn pull_secret(cx: &Context, config: &Config, name: &str) -> Result<Value> {
    let namespace = &config.secrets_namespace;
    let secret: Option<Value> = cx.api(Kind::SECRET).namespace(namespace).live().get(name)?;
    let secret = secret
        .ok_or_else(|| Fault::blocked(format_args!("there is no Secret {namespace}/{name} to copy; create it")))?;
    Ok(json!({"apiVersion": "v1", "kind": "Secret", "type": secret["type"], "data": secret["data"]}))
}
