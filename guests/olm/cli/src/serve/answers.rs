//! A catalog's contents as the messages of the registry API.

use olm_api::text;
use olm_registry::{Gvk, Requirement, api, channel::Entry};
use prost_types::value::Kind;
use serde_json::Value;

use crate::fbc::{Bundle, Catalog, Channel, Package};

/// One bundle in one channel.
#[derive(Clone, Copy)]
pub struct Listing<'a> {
    pub package: (&'a String, &'a Package),
    pub channel: (&'a String, &'a Channel),
    pub entry: &'a Entry,
    pub bundle: &'a Bundle,
}

/// By package and channel.
pub fn listings(catalog: &Catalog) -> impl Iterator<Item = Listing<'_>> {
    let channels =
        catalog.packages.iter().flat_map(|package| package.1.channels.iter().map(move |channel| (package, channel)));
    channels.flat_map(|(package, channel)| {
        channel.1.entries.iter().filter_map(move |entry| {
            Some(Listing { package, channel, entry, bundle: package.1.bundles.get(&entry.name)? })
        })
    })
}

impl Listing<'_> {
    pub fn is_in(&self, package: &str, channel: &str) -> bool {
        self.package.0 == package && self.channel.0 == channel
    }

    pub fn is_head(&self) -> bool {
        self.channel.1.head == self.entry.name
    }

    pub fn provides(&self, [group, version, kind]: &[String; 3]) -> bool {
        self.bundle.facts.apis.iter().any(|api| [&api.group, &api.version, &api.kind] == [group, version, kind])
    }

    pub fn as_entry(&self, replaces: &str) -> api::ChannelEntry {
        let [package_name, channel_name, bundle_name] =
            [self.package.0, self.channel.0, &self.entry.name].map(String::clone);
        api::ChannelEntry { package_name, channel_name, bundle_name, replaces: replaces.into() }
    }

    /// One for the bundle that it replaces, if only to say that there is none, and one for each that it skips.
    pub fn as_entries(&self) -> Vec<api::ChannelEntry> {
        let skips = self.entry.skips.iter().filter(|skipped| **skipped != self.entry.replaces);
        [&self.entry.replaces].into_iter().chain(skips).map(|older| self.as_entry(older)).collect()
    }

    pub fn listed(&self) -> api::Bundle {
        api::Bundle {
            replaces: self.entry.replaces.clone(),
            skips: self.entry.skips.clone(),
            ..self.message(self.bundle.image.is_empty())
        }
    }

    pub fn alone(&self) -> api::Bundle {
        self.message(true)
    }

    fn message(&self, with_manifests: bool) -> api::Bundle {
        let Bundle { image, properties, facts, objects, csv } = self.bundle;
        let gvk = |Gvk { group, version, kind }: &Gvk| api::GroupVersionKind {
            group: group.clone(),
            version: version.clone(),
            kind: kind.clone(),
            plural: String::new(),
        };
        let required =
            facts.requires.iter().filter_map(|it| if let Requirement::Api(api) = it { Some(gvk(api)) } else { None });
        let dependencies = properties.iter().filter_map(|it| it.as_dependency());
        api::Bundle {
            csv_name: self.entry.name.clone(),
            package_name: self.package.0.clone(),
            channel_name: self.channel.0.clone(),
            csv_json: if with_manifests { csv.clone() } else { String::new() },
            object: if with_manifests { objects.clone() } else { Vec::new() },
            bundle_path: image.clone(),
            provided_apis: facts.apis.iter().map(gvk).collect(),
            required_apis: required.collect(),
            version: properties
                .iter()
                .find(|it| it.name == "olm.package")
                .map_or("", |it| text(&it.value["version"]))
                .into(),
            skip_range: self.entry.skip_range.clone(),
            dependencies: dependencies
                .map(|(name, value)| api::Dependency { r#type: name.into(), value: value.to_string() })
                .collect(),
            properties: properties
                .iter()
                .map(|it| api::Property { r#type: it.name.clone(), value: it.value.to_string() })
                .collect(),
            deprecation: deprecation(self.package.1, "olm.bundle", &self.entry.name),
            ..api::Bundle::default()
        }
    }
}

pub fn package(name: String, package: &Package) -> api::Package {
    let channels = package.channels.iter().map(|(name, channel)| api::Channel {
        name: name.clone(),
        csv_name: channel.head.clone(),
        deprecation: deprecation(package, "olm.channel", name),
    });
    let default_channel_name = package.default_channel.clone().unwrap_or_default();
    api::Package {
        name,
        channels: channels.collect(),
        default_channel_name,
        deprecation: deprecation(package, "olm.package", ""),
    }
}

fn deprecation(package: &Package, schema: &str, name: &str) -> Option<api::Deprecation> {
    package.deprecation(schema, name).map(|message| api::Deprecation { message: message.clone() })
}

pub fn structure(object: &Value) -> prost_types::Struct {
    fn convert(value: &Value) -> prost_types::Value {
        match value {
            Value::Null => Kind::NullValue(0).into(),
            Value::Bool(truth) => (*truth).into(),
            Value::Number(number) => number.as_f64().unwrap_or_default().into(),
            Value::String(text) => text.as_str().into(),
            Value::Array(entries) => Vec::from_iter(entries.iter().map(convert)).into(),
            Value::Object(_) => Kind::StructValue(structure(value)).into(),
        }
    }
    prost_types::Struct {
        fields: object.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), convert(value))).collect(),
    }
}
