//! Turns a bundle into the objects to install, and those into the steps of an InstallPlan.
//!
//! A step holds a reference to its bundle, not a manifest, which keeps the plan small. The objects are derived
//! again when the step runs, so the same bundle must always give the same objects.

use olm_api::{
    csv::PROPERTIES,
    items,
    plan::{Resource, Step},
    text,
};
use olm_bundle::Bundle;
use serde::{Deserialize, Serialize};
use trimtab_sdk::{Value, json};

use crate::{
    fault::Result,
    kinds::{self, BUNDLE_SECRET},
    rbac,
};

/// What a step has in place of its manifest. The two digests are Trimtab's additions, which OLM ignores.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BundleReference {
    pub kind: String,
    pub name: String,
    pub namespace: String,
    pub catalog_source_name: String,
    pub catalog_source_namespace: String,
    pub replaces: String,
    pub properties: String,
    pub content_digest: String,
    pub image_digest: String,
}

impl BundleReference {
    pub fn read(manifest: &str) -> Option<Self> {
        let it: Self = serde_json::from_str(manifest).ok()?;
        let names = [&it.name, &it.namespace, &it.catalog_source_name, &it.catalog_source_namespace];
        (it.kind == "ConfigMap" && names.iter().all(|name| !name.is_empty())).then_some(it)
    }
}

/// The CSV comes first, since it owns the rest.
pub fn objects(Bundle { mut csv, others }: Bundle, reference: &BundleReference, namespace: &str) -> Result<Vec<Value>> {
    let mut generated = rbac::objects(&csv, namespace)?;
    // The bundle's own ServiceAccount wins, since a generated one has only a name.
    generated.retain(|made| !others.iter().any(|own| identity(own) == identity(made)));
    fill_in(&mut csv["spec"]);
    csv["spec"]["replaces"] = json!(Some(&reference.replaces).filter(|replaces| !replaces.is_empty()));
    if !reference.properties.is_empty() {
        csv["metadata"]["annotations"][PROPERTIES] = json!(reference.properties);
    }
    Ok([csv].into_iter().chain(others).chain(generated).collect())
}

/// OLM's CRD requires these fields, and its Go types write them when a bundle does not.
fn fill_in(spec: &mut Value) {
    let (empty, names) = (json!(""), ["name", "kind", "version"]);
    fill(spec, &[], &["displayName"], &empty);
    fill(spec, &["relatedImages"], &["name", "image"], &empty);
    fill(spec, &["icon"], &["base64data", "mediatype"], &empty);
    fill(spec, &["nativeAPIs"], &["group", "kind", "version"], &empty);
    fill(spec, &["webhookdefinitions"], &["generateName"], &empty);
    fill(spec, &["installModes"], &["supported"], &json!(false));
    fill(spec, &["cleanup"], &["enabled"], &json!(false));
    for side in ["owned", "required"] {
        fill(spec, &["apiservicedefinitions", side], &["group"], &empty);
        for apis in ["customresourcedefinitions", "apiservicedefinitions"] {
            fill(spec, &[apis, side], &names, &empty);
            fill(spec, &[apis, side, "resources"], &names, &empty);
            for descriptors in ["specDescriptors", "statusDescriptors", "actionDescriptors"] {
                fill(spec, &[apis, side, descriptors], &["path"], &empty);
            }
        }
    }
}

/// Sets the missing `fields` at `path` to `zero`. A list along the path stands for each of its entries.
fn fill(value: &mut Value, path: &[&str], fields: &[&str], zero: &Value) {
    match (value, path) {
        (Value::Array(entries), _) => entries.iter_mut().for_each(|entry| fill(entry, path, fields, zero)),
        (Value::Object(object), [next, rest @ ..]) => {
            object.get_mut(*next).into_iter().for_each(|inner| fill(inner, rest, fields, zero));
        }
        (Value::Object(object), []) => {
            for field in fields {
                if object.get(*field).is_none_or(Value::is_null) {
                    object.insert((*field).into(), zero.clone());
                }
            }
        }
        _ => {}
    }
}

/// The group, version, kind and name that an object's step has.
pub fn identity(object: &Value) -> [&str; 4] {
    let ((group, version), kind) = (kinds::split(text(&object["apiVersion"])), text(&object["kind"]));
    let kind = if group.is_empty() && kind == "Secret" { BUNDLE_SECRET } else { kind };
    [group, version, kind, text(&object["metadata"]["name"])]
}

pub fn of(objects: &[Value], reference: &BundleReference) -> Vec<Step> {
    let properties: Value = serde_json::from_str(&reference.properties).unwrap_or_default();
    let optional = items(&properties["properties"]).iter().filter(|it| it["type"] == "olm.manifests.optional");
    let optional = Vec::from_iter(optional.flat_map(|it| items(&it["value"]["manifests"])));
    let step = |object: &Value| {
        let [group, version, kind, name] = identity(object).map(String::from);
        Step {
            resolving: text(&objects[0]["metadata"]["name"]).into(),
            status: "Unknown".into(),
            optional: optional
                .iter()
                .any(|it| text(&it["group"]) == group && it["kind"] == object["kind"] && it["name"] == name),
            resource: Resource {
                source_name: reference.catalog_source_name.clone(),
                source_namespace: reference.catalog_source_namespace.clone(),
                manifest: json!(reference).to_string(),
                group,
                version,
                kind,
                name,
            },
        }
    };
    objects.iter().map(step).collect()
}
