use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Error, Result, yaml};

/// The text of each file, by its key in a ConfigMap.
pub type Files = BTreeMap<String, String>;

/// The objects of a bundle.
#[derive(Debug)]
pub struct Bundle {
    /// Its one ClusterServiceVersion.
    pub csv: Value,
    /// In the order of their files.
    pub others: Vec<Value>,
}

impl Bundle {
    /// Files of the folder `metadata` are among `files`, and are passed over.
    pub fn parse(files: &Files) -> Result<Self> {
        let (mut csvs, mut others) = (Vec::new(), Vec::new());
        for (name, text) in files {
            for document in yaml::documents(text).map_err(|error| error.in_file(name))? {
                if ["apiVersion", "kind", "metadata"].iter().all(|field| document.get(field).is_none()) {
                    continue;
                }
                check_object(&document).map_err(|error| error.in_file(name))?;
                let is_olms = document["apiVersion"].as_str().is_some_and(|it| it.starts_with("operators.coreos.com/"));
                match document["kind"] == "ClusterServiceVersion" {
                    true if is_olms => csvs.push((name, document)),
                    // Early tools wrote other groups there, and OLM never looked.
                    true => csvs.push((name, with_olms_group(document))),
                    false => others.push(document),
                }
            }
        }
        match (csvs.pop(), csvs.first()) {
            (Some((_, csv)), None) => Ok(Self { csv, others }),
            (None, _) => Err(Error("the bundle has no ClusterServiceVersion; add one to its manifests".into())),
            (Some((last, _)), Some((first, _))) => {
                Err(Error(format!("the bundle has a ClusterServiceVersion in {first} and another in {last}; keep one")))
            }
        }
    }
}

fn with_olms_group(mut csv: Value) -> Value {
    csv["apiVersion"] = "operators.coreos.com/v1alpha1".into();
    csv
}

/// Whether `document` is a whole Kubernetes object.
pub fn check_object(document: &Value) -> Result<()> {
    let fields = [("apiVersion", "/apiVersion"), ("kind", "/kind"), ("metadata.name", "/metadata/name")];
    let lacks = |pointer: &str| document.pointer(pointer).and_then(Value::as_str).is_none_or(str::is_empty);
    if let Some((field, _)) = fields.iter().find(|(_, pointer)| lacks(pointer)) {
        return Err(Error(format!("a manifest has no {field}; add it, or take the file out of the bundle")));
    }
    let is_odd = |field: &&str| !matches!(document["metadata"][field], Value::Null | Value::Object(_));
    match ["labels", "annotations"].into_iter().find(is_odd) {
        Some(field) => Err(Error(format!("metadata.{field} is not a mapping; correct the manifest"))),
        None => Ok(()),
    }
}
