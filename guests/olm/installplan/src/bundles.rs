//! Reads the manifests that steps refer to from the ConfigMaps of unpacked bundles.
//!
//! Such a ConfigMap is shared: it changes when its image's tag moves, and is deleted with its catalog. So a
//! step records the digest of what it was made from, and the plan keeps a copy until it has ended.

use std::collections::HashMap;

use olm_api::{
    MANAGED,
    plan::{Lookup, Plan, Resource, Step},
    text,
};
use olm_bundle::{
    Bundle, Files,
    config_map::{self, IMAGE_DIGEST},
};
use trimtab_sdk::{Context, Kind, Value, json, names};

use crate::{
    fault::{Fault, Result},
    steps::{self, BundleReference},
};

pub struct Bundles<'a> {
    cx: &'a Context,
    plan: &'a Plan,
    read: HashMap<BundleReference, Vec<Value>>,
}

impl<'a> Bundles<'a> {
    pub fn new(cx: &'a Context, plan: &'a Plan) -> Self {
        Self { cx, plan, read: HashMap::new() }
    }

    /// The steps of a lookup, once its ConfigMap is filled.
    pub fn steps(&self, lookup: &Lookup) -> Result<Option<Vec<Step>>> {
        let (namespace, name) = (lookup.namespace(self.plan), config_map::name_for(&lookup.path));
        let stored = self.fetch(namespace, &name)?;
        let Some((first, parts)) = stored.split_first() else { return Ok(None) };
        let files = config_map::unpack(first, parts)?;
        let reference = BundleReference {
            kind: "ConfigMap".into(),
            name,
            namespace: namespace.into(),
            catalog_source_name: lookup.catalog_source_ref.name.clone(),
            catalog_source_namespace: namespace.into(),
            replaces: lookup.replaces.clone(),
            properties: lookup.properties.clone(),
            content_digest: config_map::digest(&files),
            image_digest: text(&first["metadata"]["annotations"][IMAGE_DIGEST]).into(),
        };
        let objects = steps::objects(Bundle::parse(&files)?, &reference, self.plan.namespace())?;
        let steps = steps::of(&objects, &reference);
        if let Some(step) = steps.first().filter(|step| step.resolving != lookup.identifier) {
            let (found, wanted) = (&step.resolving, &lookup.identifier);
            return Err(Fault::permanent(format_args!("the image holds {found}, not {wanted}; correct the catalog")));
        }
        let copy = self.name_of_copy(&reference);
        for (number, original) in stored.iter().enumerate() {
            let name = if number == 0 { copy.clone() } else { config_map::part_name(&copy, number) };
            self.cx.ensure(json!({
                "apiVersion": "v1", "kind": "ConfigMap",
                "metadata": {"name": name, "labels": {MANAGED: "true"}, "annotations": config_map::encoding_of(original)},
                "data": original.get("data").unwrap_or(&json!({})),
                "binaryData": original.get("binaryData").unwrap_or(&json!({})),
            }))?;
        }
        Ok(Some(steps))
    }

    pub fn manifest(&mut self, resource: &Resource) -> Result<Value> {
        let Some(reference) = BundleReference::read(&resource.manifest) else {
            let documents = olm_bundle::yaml::documents(&resource.manifest)?;
            let object = documents.into_iter().next().filter(Value::is_object);
            return object
                .ok_or_else(|| Fault::permanent("the InstallPlan contains invalid data: the step has no manifest"));
        };
        if !self.read.contains_key(&reference) {
            let objects = steps::objects(Bundle::parse(&self.files(&reference)?)?, &reference, self.plan.namespace())?;
            self.read.insert(reference.clone(), objects);
        }
        let wanted = [&resource.group, &resource.version, &resource.kind, &resource.name];
        let found = self.read[&reference].iter().find(|object| steps::identity(object) == wanted);
        found.cloned().ok_or_else(|| Fault::permanent("the step's bundle has no such object; make a new InstallPlan"))
    }

    fn files(&self, reference: &BundleReference) -> Result<Files> {
        let BundleReference { namespace, name, content_digest, .. } = reference;
        let copy = self.name_of_copy(reference);
        for (namespace, name) in [(namespace.as_str(), name), (self.plan.namespace(), &copy)] {
            let stored = self.fetch(namespace, name)?;
            match stored.split_first().map(|(first, parts)| config_map::unpack(first, parts)) {
                Some(files) if content_digest.is_empty() => return Ok(files?),
                Some(Ok(files)) if config_map::digest(&files) == *content_digest => return Ok(files),
                _ => {}
            }
        }
        Err(Fault::blocked(format_args!(
            "ConfigMap {namespace}/{name} no longer holds the bundle that this plan was made from; make a new InstallPlan"
        )))
    }

    fn name_of_copy(&self, reference: &BundleReference) -> String {
        names::shorten(&format!("{}-bundle-{}", self.plan.metadata.name, reference.name), 63)
    }

    /// A bundle's main ConfigMap and its parts, or nothing if it is not filled. They are large, so they are not watched.
    fn fetch(&self, namespace: &str, name: &str) -> Result<Vec<Value>> {
        let api = self.cx.api(Kind::CONFIG_MAP).namespace(namespace).live();
        let Some(first) = api.get(name)?.filter(config_map::is_filled) else { return Ok(Vec::new()) };
        let parts = (1..=config_map::count_parts(&first)).map(|number| api.get(&config_map::part_name(name, number)));
        [Ok(Some(first))].into_iter().chain(parts).map(|stored| Ok(stored?.unwrap_or_default())).collect()
    }
}
