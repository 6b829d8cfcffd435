//! A module and a config, loaded and ready to run.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use trimtab_api::{ReconcilerId, RevisionStatus};
use trimtab_core::{Digest, Failure, Guest, Json, Kind, Limits, Module, RunError, fingerprint, text};

use crate::host::Host;

pub(crate) struct Revision {
    pub id: String,
    pub digest: Digest,
    /// The module's name and version, for people.
    pub module: String,
    pub guest: Arc<dyn Guest>,
    pub config: Json,
    pub controller: String,
    pub kind: Kind,
    pub finalizes: bool,
}

/// All that a revision is made from.
pub(crate) struct Recipe {
    /// In base64, and perhaps gzipped.
    pub module: String,
    pub controller: Option<String>,
    /// JSON, with its keys sorted.
    pub config: String,
}

impl Recipe {
    pub async fn unpack(&self, host: &Host) -> Result<Module, Failure> {
        let stored = BASE64_STANDARD.decode(&self.module).map_err(|error| RunError::Host(error.to_string()))?;
        let max_size = host.settings.max_module_size;
        let unpacked = tokio::task::spawn_blocking(move || trimtab_modules::unpack(&stored, max_size)).await;
        Ok(unpacked.map_err(|error| RunError::Host(error.to_string()))??)
    }

    pub fn revision_id(&self, digest: Digest) -> String {
        fingerprint(&[&digest.hex(), self.controller.as_deref().unwrap_or_default(), &self.config])
    }
}

impl Revision {
    /// `loaded` spares loading a module that is running already.
    pub async fn load(
        host: &Host,
        id: &ReconcilerId,
        recipe: &Recipe,
        module: &Module,
        limits: &Limits,
        loaded: Option<&Self>,
    ) -> Result<Self, Failure> {
        let guest = match loaded.filter(|loaded| loaded.digest == module.digest()) {
            Some(loaded) => loaded.guest.clone(),
            None => host.loader.load(module, id.namespace().unwrap_or_default()).await?,
        };
        let description = guest.describe(&recipe.config, limits).await.map_err(|error| match error.blames_guest() {
            true => Failure::terminal(error.reason(), error.to_string()),
            false => error.into(),
        })?;
        let controller = description.controller(recipe.controller.as_deref()).map_err(|why| {
            Failure::terminal("ControllerNotFound", format!("set spec.controller to a name that fits: {why}"))
        })?;
        Ok(Self {
            id: recipe.revision_id(module.digest()),
            digest: module.digest(),
            module: text::printable(format!("{} {}", description.name, description.version).trim(), 128),
            config: recipe.config.as_str().into(),
            controller: controller.name.clone(),
            kind: controller.kind.clone(),
            finalizes: controller.finalizes,
            guest,
        })
    }

    pub fn status(&self) -> RevisionStatus {
        RevisionStatus { revision: self.id.clone(), digest: self.digest.to_string(), module: self.module.clone() }
    }
}
