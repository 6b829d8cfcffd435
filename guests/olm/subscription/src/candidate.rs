//! A bundle that the solver may choose, as one channel of one catalog lists it.
//!
//! Conversion from the registry's form never fails. What makes a bundle unusable is recorded in
//! `facts.obstacle`, so it matters only if the solver tries that bundle.

use std::{fmt, rc::Rc};

use olm_bundle::{Files, config_map::pseudo_image};
use olm_registry::{Facts, Property, api, channel::Entry};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Names a CatalogSource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Source {
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Debug)]
pub struct Candidate {
    pub source: Source,
    pub channel: String,
    pub entry: Entry,
    pub image: String,
    /// In the format of a CSV's `operatorframework.io/properties` annotation.
    pub properties: String,
    pub facts: Rc<Facts>,
}

impl Candidate {
    pub fn new(source: &Source, bundle: api::Bundle) -> Self {
        let (properties, files) = (properties(&bundle), inline_files(&bundle));
        let mut facts = Facts::of(&properties);
        if facts.package != bundle.package_name {
            facts.obstacle.get_or_insert_with(|| "its property olm.package names another package".into());
            facts.package = bundle.package_name;
        }
        if bundle.bundle_path.is_empty() && files.is_empty() {
            facts.obstacle.get_or_insert_with(|| "the catalog has neither an image nor manifests for it".into());
        }
        Self {
            source: source.clone(),
            channel: bundle.channel_name,
            entry: Entry {
                name: bundle.csv_name,
                replaces: bundle.replaces,
                skips: bundle.skips,
                skip_range: bundle.skip_range,
            },
            image: if bundle.bundle_path.is_empty() { pseudo_image(&files) } else { bundle.bundle_path },
            properties: Property::to_text(&properties),
            facts: facts.into(),
        }
    }
}

/// The manifests that the catalog itself holds, or none if the bundle has an image.
pub fn inline_files(bundle: &api::Bundle) -> Files {
    let objects = bundle.object.iter().filter(|_| bundle.bundle_path.is_empty());
    objects.enumerate().map(|(at, object)| (format!("{at:04}.json"), object.clone())).collect()
}

/// Older registries give the package, APIs and dependencies only in separate fields, so those are merged in.
fn properties(bundle: &api::Bundle) -> Vec<Property> {
    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_default();
    let gvk = |name, it: &api::GroupVersionKind| {
        Property::new(name, json!({"group": it.group, "kind": it.kind, "version": it.version}))
    };
    let listed =
        bundle.properties.iter().filter(|it| !["olm.bundle.object", "olm.csv.metadata"].contains(&it.r#type.as_str()));
    let mut all = Vec::from_iter(listed.map(|it| Property::new(&it.r#type, parse(&it.value))));
    if !all.iter().any(|it| it.name == "olm.package") {
        all.push(Property::new("olm.package", json!({"packageName": bundle.package_name, "version": bundle.version})));
    }
    // A dependency of an unknown type must block the bundle, as an unsupported constraint does.
    let unknown = || Property::new("olm.constraint", Value::Null);
    let dependencies = bundle
        .dependencies
        .iter()
        .map(|it| Property::of_dependency(&it.r#type, parse(&it.value)).unwrap_or_else(unknown));
    let provided = bundle.provided_apis.iter().map(|it| gvk("olm.gvk", it));
    for property in
        provided.chain(bundle.required_apis.iter().map(|it| gvk("olm.gvk.required", it))).chain(dependencies)
    {
        if !all.contains(&property) {
            all.push(property);
        }
    }
    all
}
