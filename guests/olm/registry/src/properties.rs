//! What a bundle provides and requires.

use std::fmt;

use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Range;

/// One statement about a bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Property {
    /// Such as `olm.gvk`.
    #[serde(rename = "type")]
    pub name: String,
    /// Its form depends on the type.
    #[serde(default)]
    pub value: Value,
}

impl Property {
    /// A property of this type.
    pub fn new(name: &str, value: Value) -> Self {
        Self { name: name.to_owned(), value }
    }

    /// A dependency, as a bundle's metadata and the registry API state it, if it is of a known type.
    pub fn of_dependency(name: &str, value: Value) -> Option<Self> {
        Some(match name {
            "olm.package" => Self::new(
                "olm.package.required",
                json!({"packageName": value["packageName"], "versionRange": value["version"]}),
            ),
            "olm.gvk" | "olm.label" => Self::new(&format!("{name}.required"), value),
            "olm.constraint" => Self::new(name, value),
            _ => return None,
        })
    }

    /// The reverse, for the two types that the registry API has.
    pub fn as_dependency(&self) -> Option<(&'static str, Value)> {
        let value = &self.value;
        match self.name.as_str() {
            "olm.package.required" => {
                Some(("olm.package", json!({"packageName": value["packageName"], "version": value["versionRange"]})))
            }
            "olm.gvk.required" => Some(("olm.gvk", value.clone())),
            _ => None,
        }
    }

    /// The APIs that a CSV owns and requires.
    pub fn of_apis(csv: &Value) -> Vec<Self> {
        let mut properties = Vec::new();
        for (side, name) in [("owned", "olm.gvk"), ("required", "olm.gvk.required")] {
            for list in ["customresourcedefinitions", "apiservicedefinitions"] {
                for api in csv["spec"][list][side].as_array().into_iter().flatten() {
                    let in_name = api["name"].as_str().and_then(|name| Some(name.split_once('.')?.1));
                    let group = api["group"].as_str().filter(|_| list == "apiservicedefinitions").or(in_name);
                    let value =
                        json!({"group": group.unwrap_or_default(), "kind": api["kind"], "version": api["version"]});
                    properties.push(Self::new(name, value));
                }
            }
        }
        properties
    }

    /// Reads the form that a CSV's annotation has. Text that is not in it has none.
    pub fn parse_all(text: &str) -> Vec<Self> {
        let mut all: Value = serde_json::from_str(text).unwrap_or_default();
        all.get_mut("properties").and_then(|all| serde_json::from_value(all.take()).ok()).unwrap_or_default()
    }

    /// Writes that form.
    pub fn to_text(all: &[Self]) -> String {
        json!({"properties": all}).to_string()
    }
}

/// An API.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Gvk {
    #[serde(default)]
    pub group: String,
    pub version: String,
    pub kind: String,
}

/// What some other operator of the namespace must be or have.
#[derive(Clone, Debug, PartialEq)]
pub enum Requirement {
    /// A version of this package.
    Package(String, Range),
    /// The provider of this API.
    Api(Gvk),
    /// The property `olm.label`.
    Label(String),
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Package(name, range) => write!(f, "the package {name} at {range}"),
            Self::Api(api) => write!(f, "the API {api}"),
            Self::Label(label) => write!(f, "an operator with the label {label}"),
        }
    }
}

impl fmt::Display for Gvk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{} {}", self.group, self.version, self.kind)
    }
}

/// What a bundle's properties come to.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// Empty if they do not say.
    pub package: String,
    /// Its version in that package.
    pub version: Option<Version>,
    /// The APIs that it provides.
    pub apis: Vec<Gvk>,
    labels: Vec<String>,
    /// Packages come first, since they often settle who provides an API.
    pub requires: Vec<Requirement>,
    /// The first property that matters and cannot be read or honoured.
    pub obstacle: Option<String>,
}

impl Facts {
    /// Properties of unknown types are passed over.
    pub fn of(properties: &[Property]) -> Self {
        let mut facts = Self::default();
        for property in properties {
            if let Err(why) = facts.add(property) {
                facts.obstacle.get_or_insert_with(|| format!("its property {} {why}", property.name));
            }
        }
        facts.requires.sort_by_key(|it| !matches!(it, Requirement::Package(..)));
        facts
    }

    fn add(&mut self, Property { name, value }: &Property) -> Result<(), String> {
        let text = |field: &str| value[field].as_str().ok_or_else(|| format!("has no {field}"));
        let invalid = |why: &dyn fmt::Display| format!("is invalid: {why}");
        let api = || Gvk::deserialize(value).map_err(|why| invalid(&why));
        match name.as_str() {
            "olm.package" => {
                text("packageName")?.clone_into(&mut self.package);
                self.version = Some(text("version")?.parse().map_err(|why| invalid(&why))?);
            }
            "olm.gvk" => self.apis.push(api()?),
            "olm.label" => self.labels.push(text("label")?.into()),
            "olm.package.required" => {
                let range = text("versionRange")?.parse().map_err(|why| invalid(&why))?;
                self.requires.push(Requirement::Package(text("packageName")?.into(), range));
            }
            "olm.gvk.required" => self.requires.push(Requirement::Api(api()?)),
            "olm.label.required" => self.requires.push(Requirement::Label(text("label")?.into())),
            "olm.constraint" => {
                let said = text("failureMessage").map(|said| format!(" ({said})")).unwrap_or_default();
                return Err(format!("is not supported{said}"));
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether this bundle is what `requirement` asks for.
    pub fn meets(&self, requirement: &Requirement) -> bool {
        match requirement {
            Requirement::Package(name, range) => {
                self.package == *name && self.version.as_ref().is_some_and(|version| range.contains(version))
            }
            Requirement::Api(api) => self.apis.contains(api),
            Requirement::Label(label) => self.labels.contains(label),
        }
    }
}
