//! A module and a config, loaded and ready to run.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_api::{For, LimitsSpec, ReconcilerSpec, RevisionStatus};
use trimtab_core::{ApiError, Digest, Failure, Guest, Json, Kind, Limits, Module, Reason, fingerprint, text};

use super::{
    Origin,
    rights::{self, Right},
};
use crate::controller::ReconcilerContext;

pub(crate) struct Revision {
    pub id: String,
    pub digest: Digest,
    /// The module's name and version, for people.
    pub module: String,
    pub guest: Arc<dyn Guest>,
    /// Where it was first loaded from.
    pub origin: Mutex<Origin>,
    pub config: Json,
    pub controller: String,
    pub kind: Kind,
    pub finalizes: bool,
    /// For what `spec.limits` leaves out.
    usual_limits: Limits,
    pub(super) rights: Arc<[Right]>,
}

/// All that a revision is made from.
#[derive(Clone)]
pub(super) struct RevisionSpec {
    pub origin: Origin,
    /// Those of the host's trusted keys that signed the module.
    pub signers: Vec<String>,
    /// The ConfigMap's entry of that, in base64, which a rollback must put back.
    pub signature: Option<String>,
    pub controller: Option<String>,
    /// `spec.for.apiVersion`, which a rollback must put back too.
    pub api_version: String,
    /// With its keys sorted.
    pub config: Json,
}

impl RevisionSpec {
    pub fn new(spec: &ReconcilerSpec, origin: Origin) -> Self {
        let config = Value::Object(spec.config.clone().unwrap_or_default()).to_string().into();
        Self {
            origin,
            signers: Vec::new(),
            signature: None,
            controller: spec.controller.clone(),
            api_version: spec.target.api_version.clone(),
            config,
        }
    }

    /// For two recipes of one revision: whether storing this one would add nothing.
    pub fn is_stored_like(&self, other: &Self) -> bool {
        let place = |revision_spec: &Self| match &revision_spec.origin {
            Origin::ConfigMap(_) => None,
            Origin::Oci { pinned, pull_secret, .. } => Some((pinned.clone(), pull_secret.clone())),
        };
        self.signers == other.signers && self.signature == other.signature && place(self) == place(other)
    }

    pub fn revision_id(&self, digest: Digest) -> String {
        fingerprint(&[&digest.hex(), self.controller.as_deref().unwrap_or_default(), &self.config])
    }
}

impl Revision {
    /// `loaded` spares loading a module that is running already.
    pub(super) async fn load(
        context: &ReconcilerContext,
        revision_spec: &RevisionSpec,
        module: &Module,
        limits: &Limits,
        loaded: Option<&Self>,
    ) -> Result<Self, Failure> {
        let guest = match loaded.filter(|loaded| loaded.digest == module.digest()) {
            Some(loaded) => loaded.guest.clone(),
            None => context.services.loader.load(module, context.reach()).await?,
        };
        let description =
            guest.describe(&revision_spec.config, limits).await.map_err(|error| match error.blames_guest() {
                true => Failure::terminal(error.reason(), error.to_string()),
                false => error.into(),
            })?;
        let controller = description.controller(revision_spec.controller.as_deref()).map_err(|why| {
            Failure::terminal(Reason::ControllerNotFound, format!("set spec.controller to a name that fits: {why}"))
        })?;
        let asked =
            serde_json::from_value::<Option<LimitsSpec>>(controller.limits.clone().into()).map_err(|error| {
                Failure::terminal(
                    Reason::InvalidOutput,
                    format!("fix the module: its limits are not as spec.limits: {error}"),
                )
            })?;
        Ok(Self {
            usual_limits: asked.unwrap_or_default().resolve(Limits::default(), &context.services.settings.ceilings).0,
            id: revision_spec.revision_id(module.digest()),
            digest: module.digest(),
            module: text::printable(format!("{} {}", description.name, description.version).trim(), 128),
            config: revision_spec.config.clone(),
            controller: controller.name.clone(),
            kind: controller.kind.clone(),
            finalizes: controller.finalizes,
            rights: rights::declared(&controller.rules)?.into(),
            origin: revision_spec.origin.clone().into(),
            guest,
        })
    }

    pub async fn for_preview(
        context: &ReconcilerContext,
        spec: &ReconcilerSpec,
        module: &Module,
    ) -> Result<Self, Failure> {
        let revision_spec = RevisionSpec::new(spec, Origin::ConfigMap("".into()));
        Self::load(context, &revision_spec, module, &context.services.settings.ceilings, None).await
    }

    /// Refuses `verbs` on a group, resource and name, unless the module declares them.
    pub fn check_declared(&self, object: [&str; 3], verbs: &[&str]) -> Result<(), ApiError> {
        rights::undeclared(&self.rights, object, verbs).map_or(Ok(()), |rights| {
            Err(ApiError::new(
                403,
                Reason::Forbidden,
                format!("the module uses a right that it does not declare: {rights}"),
            ))
        })
    }

    /// A revision is only ever shown the version of the kind that it was written for.
    pub fn target(&self, spec: &ReconcilerSpec) -> For {
        For { api_version: self.kind.api_version.clone(), ..spec.target.clone() }
    }

    pub fn limits(&self, context: &ReconcilerContext, asked: &LimitsSpec) -> Limits {
        asked.resolve(self.usual_limits, &context.services.settings.ceilings).0
    }

    pub(super) fn status(&self, revision_spec: &RevisionSpec) -> RevisionStatus {
        RevisionStatus {
            revision: self.id.clone(),
            digest: self.digest.to_string(),
            image: revision_spec.origin.image(),
            module: self.module.clone(),
        }
    }
}
