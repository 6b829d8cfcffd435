//! Makes the blobs of a catalog from a bundle.

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use olm_api::{items, text};
use olm_bundle::{Bundle, yaml};
use olm_registry::Property;
use serde_json::{Value, json};

use super::Blob;
use crate::folder::Contents;

/// The channel that `operator-sdk` puts its bundles in.
pub const CHANNEL: &str = "operator-sdk-run-bundle";

/// Without an `image`, the blob holds the manifests.
pub fn bundle(contents: &Contents, image: Option<&str>) -> Result<Blob> {
    let (package, Bundle { csv, others }) = (contents.package(), Bundle::parse(&contents.files)?);
    ensure!(!package.is_empty(), "the bundle names no package; add that to metadata/annotations.yaml");
    let version = csv["spec"]["version"].as_str().filter(|version| version.parse::<semver::Version>().is_ok());
    let version = version.context("the CSV's spec.version is not of the form 1.2.3; correct it")?;

    let mut stated = vec![Property::new("olm.package", json!({"packageName": package, "version": version}))];
    stated.extend(Property::of_apis(&csv));
    if let Some(listed) = csv["metadata"]["annotations"]["olm.properties"].as_str() {
        stated.extend(serde_json::from_str::<Vec<_>>(listed).context("correct the CSV's annotation olm.properties")?);
    }
    for (file, content) in &contents.files {
        let is_metadata = |name: &str| file.starts_with(name);
        for document in ["dependencies", "properties"]
            .into_iter()
            .any(is_metadata)
            .then(|| yaml::documents(content))
            .transpose()?
            .unwrap_or_default()
        {
            stated.extend(of_metadata(&document).with_context(|| format!("correct metadata/{file}"))?);
        }
    }
    let mut properties = Vec::new();
    for property in stated {
        let is_repeat =
            |known: &Property| *known == property || (known.name == "olm.package" && property.name == known.name);
        if !properties.iter().any(is_repeat) {
            properties.push(property);
        }
    }
    match image {
        Some(_) => {
            let summary = ["displayName", "installModes", "minKubeVersion"]
                .into_iter()
                .filter_map(|field| Some((field, csv["spec"].get(field)?.clone())));
            properties.push(Property::new("olm.csv.metadata", summary.collect()));
        }
        None => properties.extend([&csv].into_iter().chain(&others).map(|object| {
            Property::new("olm.bundle.object", json!({"data": BASE64_STANDARD.encode(object.to_string())}))
        })),
    }
    let name = &csv["metadata"]["name"];
    let blob = json!({"schema": "olm.bundle", "package": package, "name": name, "image": image.unwrap_or_default(), "properties": properties});
    Blob::new(blob).map_err(anyhow::Error::msg)
}

fn of_metadata(document: &Value) -> Result<Vec<Property>> {
    if let Some(odd) = document
        .as_object()
        .into_iter()
        .flatten()
        .find(|(_, list)| !list.is_array() && !list.is_null())
        .filter(|_| document["kind"].is_null())
    {
        bail!("{} must be a list", odd.0);
    }
    let stated = items(&document["properties"]).iter().map(|it| Ok(serde_json::from_value(it.clone())?));
    let required = items(&document["dependencies"]).iter().map(|it| {
        Property::of_dependency(text(&it["type"]), it["value"].clone()).context("a dependency is of an unknown type")
    });
    stated.chain(required).collect()
}

/// A package of that one bundle, as the upgrade of `replaces` if that is not empty.
pub fn package(bundle: Blob, replaces: &str) -> Result<Vec<Blob>> {
    let mut blobs = super::blobs([
        json!({"schema": "olm.package", "name": bundle.package, "defaultChannel": CHANNEL}),
        json!({"schema": "olm.channel", "package": bundle.package, "name": CHANNEL, "entries": [{"name": bundle.name, "replaces": replaces}]}),
    ])?;
    blobs.push(bundle);
    Ok(blobs)
}
