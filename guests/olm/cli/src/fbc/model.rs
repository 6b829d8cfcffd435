//! A catalog's packages, checked by the rules that OLM's own tools apply.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use olm_api::{csv, items, text};
use olm_registry::{
    Facts, Property, Range,
    channel::{self, Entry},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Blob;

#[derive(Default)]
pub struct Catalog {
    pub packages: BTreeMap<String, Package>,
    /// Those of schemas that are not OLM's own.
    pub custom: Vec<Blob>,
}

#[derive(Default)]
pub struct Package {
    /// `None` until its own blob is read.
    pub default_channel: Option<String>,
    pub channels: BTreeMap<String, Channel>,
    pub bundles: BTreeMap<String, Bundle>,
    /// By schema and name.
    deprecations: Option<BTreeMap<(String, String), String>>,
}

pub struct Channel {
    pub entries: Vec<Entry>,
    pub head: String,
}

pub struct Bundle {
    pub image: String,
    /// Without the two that hold manifests.
    pub properties: Vec<Property>,
    pub facts: Facts,
    /// Each as JSON.
    pub objects: Vec<String>,
    /// Where the catalog has only a summary, this cannot be installed.
    pub csv: String,
}

impl Catalog {
    pub fn of(blobs: &[Blob]) -> Result<Self> {
        let mut catalog = Self::default();
        blobs.iter().try_for_each(|blob| catalog.add(blob.clone()))?;
        catalog.checked()
    }

    pub fn add(&mut self, blob: Blob) -> Result<()> {
        ensure!(!blob.schema.is_empty(), "a document has no schema");
        if !["olm.package", "olm.channel", "olm.bundle", "olm.deprecations"].contains(&blob.schema.as_str()) {
            self.custom.push(blob);
            return Ok(());
        }
        let Blob { schema, package, name, value } = blob;
        ensure!(
            !package.is_empty() && (!name.is_empty() || schema == "olm.deprecations"),
            "an {schema} lacks its name or package"
        );
        let (about, it) =
            (format!("the {schema} {name} of package {package}"), self.packages.entry(package.clone()).or_default());
        let is_new = match schema.as_str() {
            "olm.package" => it.default_channel.replace(text(&value["defaultChannel"]).into()).is_none(),
            "olm.channel" => it.channels.insert(name, Channel::new(&value).context(about.clone())?).is_none(),
            "olm.bundle" => {
                it.bundles.insert(name.clone(), Bundle::new(&package, &name, value).context(about.clone())?).is_none()
            }
            _ => {
                let entry = |it: &Value| {
                    (
                        (text(&it["reference"]["schema"]).into(), text(&it["reference"]["name"]).into()),
                        text(&it["message"]).into(),
                    )
                };
                it.deprecations.replace(items(&value["entries"]).iter().map(entry).collect()).is_none()
            }
        };
        ensure!(is_new, "{about} is there twice");
        Ok(())
    }

    /// Call this once every blob is added.
    pub fn checked(self) -> Result<Self> {
        self.packages
            .iter()
            .try_for_each(|(name, it)| it.check().with_context(|| format!("correct package {name} of the catalog")))?;
        Ok(self)
    }

    /// A package of `other` takes the place of one of the same name.
    pub fn overlay(&mut self, other: Self) {
        self.packages.extend(other.packages);
        self.custom.extend(other.custom);
    }
}

impl Package {
    pub fn deprecation(&self, schema: &str, name: &str) -> Option<&String> {
        self.deprecations.as_ref()?.get(&(schema.into(), name.into()))
    }

    fn check(&self) -> Result<()> {
        let default = self.default_channel.as_ref().context("it has no olm.package")?;
        ensure!(self.channels.contains_key(default), "its defaultChannel {default:?} is none of its channels");
        let listed =
            BTreeSet::from_iter(self.channels.values().flat_map(|channel| &channel.entries).map(|entry| &entry.name));
        if let Some(name) = listed.iter().find(|name| !self.bundles.contains_key(**name)) {
            bail!("a channel lists {name}, which has no olm.bundle");
        }
        let mut versions = BTreeMap::new();
        for (name, bundle) in &self.bundles {
            ensure!(listed.contains(name), "the bundle {name} is in no channel");
            let own = bundle.properties.iter().find(|it| it.name == "olm.package");
            if let Some(twin) = versions.insert((&bundle.facts.version, own.map(|it| text(&it.value["release"]))), name)
            {
                bail!("the bundles {twin} and {name} have the same version");
            }
        }
        for (schema, name) in self.deprecations.iter().flat_map(BTreeMap::keys) {
            let exists = match schema.as_str() {
                "olm.channel" => self.channels.contains_key(name),
                "olm.bundle" => self.bundles.contains_key(name),
                other => other == "olm.package" && name.is_empty(),
            };
            ensure!(exists, "it deprecates the {schema} {name:?}, which it does not have");
        }
        Ok(())
    }
}

impl Channel {
    fn new(blob: &Value) -> Result<Self> {
        let entries = items(&blob["entries"]).iter().map(|entry| {
            let fields = entry.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
            Entry::deserialize(Value::from_iter(fields.map(|(name, value)| (name, value.clone()))))
        });
        let entries = entries.collect::<Result<Vec<_>, _>>()?;
        let mut names = BTreeSet::new();
        for Entry { name, skip_range, .. } in &entries {
            ensure!(names.insert(name), "it lists {name:?} twice");
            if !skip_range.is_empty() {
                skip_range.parse::<Range>().map_err(|why| anyhow!("in the skipRange of {name}, {why}"))?;
            }
        }
        let chain = channel::chain(&entries).map_err(anyhow::Error::msg)?;
        let reached = BTreeSet::from_iter(
            chain.iter().map(|entry| &entry.name).chain(entries.iter().flat_map(|entry| &entry.skips)),
        );
        if let Some(stranded) = names.difference(&reached).next() {
            bail!("{stranded} has no way to the head; have another entry replace or skip it");
        }
        Ok(Self { head: chain[0].name.clone(), entries })
    }
}

impl Bundle {
    fn new(package: &str, name: &str, mut blob: Value) -> Result<Self> {
        let mut properties: Vec<Property> =
            serde_json::from_value(blob["properties"].take()).context("its properties are invalid")?;
        let (mut objects, mut csv) = (Vec::new(), None);
        for property in properties.extract_if(.., |it| it.name == "olm.bundle.object") {
            let object = manifest(&property.value).context("an olm.bundle.object is not a manifest in base64")?;
            csv = csv.or((object["kind"] == csv::NAME).then(|| object.to_string()));
            objects.push(object.to_string());
        }
        let summaries = Vec::from_iter(properties.extract_if(.., |it| it.name == "olm.csv.metadata"));
        ensure!(summaries.len() < 2, "it has several olm.csv.metadata");
        let (facts, image) = (Facts::of(&properties), text(&blob["image"]).to_owned());
        let is_its_own =
            properties.iter().filter(|it| it.name == "olm.package").count() == 1 && facts.package == package;
        ensure!(is_its_own, "it must have one olm.package property, which names its package");
        let version = facts.version.as_ref().context("its version is not of the form 1.2.3")?.to_string();
        ensure!(!image.is_empty() || csv.is_some(), "it has neither an image nor a ClusterServiceVersion");
        let csv = csv.or_else(|| summaries.first().map(|summary| stub(name, &version, &summary.value).to_string()));
        Ok(Self { image, properties, facts, objects, csv: csv.unwrap_or_default() })
    }
}

fn manifest(property: &Value) -> Result<Value> {
    let text = String::from_utf8(BASE64_STANDARD.decode(text(&property["data"]))?)?;
    olm_bundle::yaml::documents(&text)?.into_iter().next().filter(Value::is_object).context("it is empty")
}

fn stub(name: &str, version: &str, summary: &Value) -> Value {
    let mut spec = summary.as_object().cloned().unwrap_or_default();
    let mut metadata =
        serde_json::Map::from_iter(["annotations", "labels"].into_iter().filter_map(|field| spec.remove_entry(field)));
    metadata.insert("name".into(), name.into());
    for (from, to) in
        [("crdDescriptions", "customresourcedefinitions"), ("apiServiceDefinitions", "apiservicedefinitions")]
    {
        let moved = spec.remove(from);
        spec.extend(moved.map(|value| (to.into(), value)));
    }
    spec.extend([("version".into(), json!(version)), ("install".into(), json!({"strategy": "deployment"}))]);
    json!({"apiVersion": olm_api::API_VERSION, "kind": csv::NAME, "metadata": metadata, "spec": spec})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(entries: Value, change: impl Fn(&mut Vec<Value>)) -> String {
        let bundle = |name: &str, version: &str| {
            let properties = json!([{"type": "olm.package", "value": {"packageName": "p", "version": version}}]);
            json!({"schema": "olm.bundle", "package": "p", "name": name, "image": "i", "properties": properties})
        };
        let mut blobs = vec![
            json!({"schema": "olm.package", "name": "p", "defaultChannel": "c"}),
            json!({"schema": "olm.channel", "package": "p", "name": "c", "entries": entries}),
            bundle("a", "1.0.0"),
            bundle("b", "2.0.0"),
            bundle("c", "3.0.0"),
        ];
        change(&mut blobs);
        Catalog::of(&crate::fbc::blobs(blobs).unwrap()).err().map(|error| format!("{error:#}")).unwrap_or_default()
    }

    #[test]
    fn a_channel_must_have_one_head_that_every_entry_leads_to() {
        let entry =
            |name: &str, replaces: &str, skips: &[&str]| json!({"name": name, "replaces": replaces, "skips": skips});
        let faults = [
            (json!([entry("a", "", &[]), entry("b", "a", &[]), entry("c", "a", &[])]), "several heads"),
            (json!([entry("a", "c", &[]), entry("b", "a", &[]), entry("c", "b", &[])]), "no head"),
            (json!([entry("a", "b", &[]), entry("b", "a", &[]), entry("c", "b", &[])]), "in a circle"),
            (json!([entry("a", "", &[]), entry("b", "a", &[]), entry("c", "b", &["b"])]), "a has no way to the head"),
            (json!([entry("a", "", &[]), entry("b", "a", &[])]), "c is in no channel"),
            (json!([{"name": "a", "skipRange": "^1"}]), "skipRange of a"),
        ];
        for (entries, mention) in faults {
            assert!(complaint(entries, |_| {}).contains(mention), "{mention}");
        }
    }

    #[test]
    fn a_package_must_be_whole_and_say_each_thing_once() {
        let entries = json!([{"name": "a", "replaces": "gone", "skips": null}, {"name": "b"}, {"name": "c", "replaces": "a", "skips": ["b"]}]);
        assert_eq!(complaint(entries.clone(), |blobs| blobs.push(json!({"schema": "ours"}))), "");
        type Change = fn(&mut Vec<Value>);
        let faults: [(Change, _); 6] = [
            (|blobs| drop(blobs.remove(0)), "no olm.package"),
            (|blobs| drop(blobs.pop()), "lists c, which has no olm.bundle"),
            (|blobs| blobs.push(blobs[2].clone()), "is there twice"),
            (|blobs| blobs[2]["image"] = json!(""), "neither an image"),
            (|blobs| blobs[2]["properties"] = blobs[3]["properties"].clone(), "the same version"),
            (|blobs| blobs[2]["properties"][0]["value"]["version"] = json!("1.0"), "form 1.2.3"),
        ];
        for (change, mention) in faults {
            assert!(complaint(entries.clone(), change).contains(mention), "{mention}");
        }
    }
}
