//! What a user asks to have installed.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use olm_api::{is_name, items, text};
use semver::Version;
use serde_json::Value;

use super::pull::{self, Access};
use crate::{
    fbc::{self, Blob, Catalog, packed::MAX_SIZE, render},
    folder,
};

#[derive(clap::Args)]
pub struct Choice {
    /// For a catalog: the package [default: its only one]
    #[arg(long, value_name = "NAME")]
    package: Option<String>,

    /// For a catalog: the channel [default: the one that is subscribed to, or the package's own]
    #[arg(long, value_name = "NAME")]
    channel: Option<String>,
}

pub struct Source {
    /// The version that is to run.
    pub bundle: Blob,
    pub channel: String,
    /// Those that it supports, if the catalog says.
    pub install_modes: Option<Vec<String>>,
    /// The image, as it was named.
    pub image: Option<String>,
    /// All the blobs, if it is a catalog.
    whole: Option<Vec<Blob>>,
}

impl Source {
    pub async fn read(place: &Path, choice: &Choice, version: Option<&Version>, access: &Access) -> Result<Self> {
        if place.is_dir() && !["manifests", "metadata/annotations.yaml"].iter().any(|part| place.join(part).exists()) {
            return Self::of_catalog(place, choice, version);
        }
        ensure!(
            choice.package.is_none() && choice.channel.is_none() && version.is_none(),
            "--package, --channel and --version are for a catalog's folder"
        );
        if place.is_dir() {
            return Self::of_bundle(render::bundle(&folder::read(place)?, None)?, None);
        }
        let image = place.to_str().filter(|text| !place.exists() && !text.starts_with(['.', '/', '~']));
        let image = image.context("it is not a folder; name an image, a bundle's folder or a catalog's")?;
        let (contents, pinned) = pull::bundle(image, access).await?;
        Self::of_bundle(render::bundle(&contents, Some(&pinned))?, Some(image.into()))
    }

    fn of_bundle(bundle: Blob, image: Option<String>) -> Result<Self> {
        let catalog = Catalog::of(&render::package(bundle.clone(), "")?)?;
        Self::new(&catalog, bundle, render::CHANNEL, image, None)
    }

    fn of_catalog(folder: &Path, choice: &Choice, version: Option<&Version>) -> Result<Self> {
        let (mut blobs, mut size) = (Vec::new(), 0);
        fbc::read(folder, |blob| {
            size += blob.value.to_string().len();
            ensure!(
                size <= MAX_SIZE,
                "the catalog is over {} MiB; build an image of it for a CatalogSource",
                MAX_SIZE >> 20
            );
            blobs.push(blob);
            Ok(())
        })?;
        Self::chosen(blobs, choice, version)
    }

    /// Stays in `channel`, unless another is chosen or the catalog lacks it.
    pub fn following(self, choice: &Choice, channel: &str) -> Result<Self> {
        let is_it =
            |blob: &Blob| blob.schema == "olm.channel" && blob.package == self.bundle.package && blob.name == channel;
        match self.whole.as_ref().filter(|blobs| choice.channel.is_none() && blobs.iter().any(is_it)) {
            Some(blobs) => {
                let choice = Choice { package: Some(self.bundle.package.clone()), channel: Some(channel.into()) };
                Self::chosen(blobs.clone(), &choice, None)
            }
            None => Ok(self),
        }
    }

    fn chosen(blobs: Vec<Blob>, choice: &Choice, version: Option<&Version>) -> Result<Self> {
        let catalog = Catalog::of(&blobs)?;
        let known = |names: Vec<&String>| Vec::from_iter(names.into_iter().take(30).cloned()).join(", ");
        let (name, package) = match (&choice.package, catalog.packages.len()) {
            (_, 0) => bail!("it holds neither a bundle's manifests nor a catalog's packages"),
            (Some(name), _) => catalog.packages.get_key_value(name),
            (None, 1) => catalog.packages.first_key_value(),
            (None, _) => None,
        }
        .with_context(|| format!("pass --package with one of {}", known(catalog.packages.keys().collect())))?;
        let channel = choice
            .channel
            .as_ref()
            .or(package.default_channel.as_ref())
            .and_then(|name| package.channels.get_key_value(name));
        let (channel_name, channel) = channel
            .with_context(|| format!("pass --channel with one of {}", known(package.channels.keys().collect())))?;
        let has_version = |csv: &&String| {
            version.map_or(**csv == channel.head, |_| package.bundles[*csv].facts.version.as_ref() == version)
        };
        let csv = channel.entries.iter().map(|entry| &entry.name).find(has_version);
        let bundle =
            blobs.iter().find(|blob| blob.schema == "olm.bundle" && blob.package == *name && Some(&blob.name) == csv);
        let bundle = bundle.with_context(|| format!("channel {channel_name} has no bundle of that --version"))?.clone();
        Self::new(&catalog, bundle, channel_name, None, Some(blobs))
    }

    fn new(
        catalog: &Catalog,
        bundle: Blob,
        channel: &str,
        image: Option<String>,
        whole: Option<Vec<Blob>>,
    ) -> Result<Self> {
        let Blob { package, name, .. } = &bundle;
        ensure!(
            is_name(name),
            "{name:?} is not a valid name of a ClusterServiceVersion; it takes lower-case letters, digits, dots and dashes"
        );
        let known = &catalog.packages[package].bundles[name];
        if let Some(obstacle) = &known.facts.obstacle {
            bail!("cannot tell whether {name} may be installed: {obstacle}");
        }
        let csv: Value = serde_json::from_str(&known.csv).unwrap_or_default();
        let modes = items(&csv["spec"]["installModes"]).iter().filter(|mode| mode["supported"] == true);
        let install_modes = (!csv.is_null()).then(|| modes.map(|mode| text(&mode["type"]).into()).collect());
        Ok(Self { bundle, channel: channel.into(), install_modes, image, whole })
    }

    pub fn is_bundle(&self) -> bool {
        self.whole.is_none()
    }

    /// A lone bundle is the upgrade of `installed`, whatever its CSV says. A catalog has its own edges.
    pub fn catalog(&self, installed: &str) -> Result<Vec<Blob>> {
        self.whole.clone().map_or_else(|| render::package(self.bundle.clone(), installed), Ok)
    }
}
