//! Revisions as data: a module and a config, loaded and ready to run, and where they came from. A revision's ID follows
//! from its module, controller and config alone, so it is the same on every replica. Nothing here fetches or checks a
//! module.

mod rights;
mod store;

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_api::{For, ReconcilerSpec, RevisionStatus};
use trimtab_core::{
    ApiError, Digest, Failure, Guest, Json, Key, Kind, Limits, Module, Reason, Webhook, fingerprint, webhook::Converter,
};
use trimtab_kube::{Resource, Result, Selector};
use trimtab_modules::oci::Image;

pub use self::rights::{Right, declared_rights, rights_lacking, undeclared};
pub(crate) use self::{
    rights::in_words,
    store::{Listings, RevisionStore, sweep},
};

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
    /// The module's own, which an object must match as well as those of the spec.
    pub label_selector: Selector,
    pub finalizes: bool,
    pub webhooks: BTreeSet<Webhook>,
    /// The `apiVersion`s that its `convert` was written for. Empty if the module has no CRD to tell by.
    pub versions: BTreeSet<String>,
    /// The module's own, which hold where `spec.limits` is silent.
    pub usual_limits: Limits,
    pub rights: Arc<[Right]>,
    /// Keeps a pulled module on disk, for another replica or a restart during an outage of its registry.
    pub _pin: Option<Arc<String>>,
}

/// All that a revision is made from.
#[derive(Clone)]
pub(crate) struct RevisionSpec {
    pub origin: Origin,
    /// Those of the host's trusted keys that signed the module.
    pub signers: Vec<String>,
    /// The signature in the ConfigMap, in base64, which a rollback must put back.
    pub signature: Option<String>,
    pub controller: Option<String>,
    /// From `spec.for`. A script may have no kind of its own, and a rollback must put the version back too.
    pub kind: Kind,
    /// Its keys are sorted, so that their order does not change the ID.
    pub config: Json,
}

/// Where exactly a module came from: enough to get the same one again.
#[derive(Clone)]
pub(crate) enum Origin {
    /// Its bytes as they were stored: in base64, and perhaps gzipped. Empty once the revision store has them.
    ConfigMap(Arc<str>),
    Oci {
        pinned: Arc<Image>,
        module: Digest,
        pull_secret: Option<Key>,
    },
}

impl Origin {
    pub fn image(&self) -> Option<String> {
        if let Self::Oci { pinned, .. } = self { Some(pinned.to_string()) } else { None }
    }

    pub fn forget_bytes(&mut self) {
        if let Self::ConfigMap(encoded) = self {
            *encoded = Arc::default();
        }
    }
}

impl RevisionSpec {
    pub fn new(spec: &ReconcilerSpec, origin: Origin) -> Self {
        let config = Value::Object(spec.config.clone().unwrap_or_default()).to_string().into();
        let (controller, kind) = (spec.controller.clone(), spec.target.kind());
        Self { origin, signers: Vec::new(), signature: None, controller, kind, config }
    }

    /// For two specs of one revision: whether storing this one would add nothing.
    pub fn is_stored_like(&self, other: &Self) -> bool {
        let place = |spec: &Self| match &spec.origin {
            Origin::ConfigMap(_) => None,
            Origin::Oci { pinned, pull_secret, .. } => Some((pinned.clone(), pull_secret.clone())),
        };
        self.signers == other.signers && self.signature == other.signature && place(self) == place(other)
    }

    pub fn revision_id(&self, module: &Module) -> String {
        revision_id(module, self.controller.as_deref(), &self.config, &self.kind)
    }
}

/// `controller` is as the spec has it, and `config` is compact JSON with its keys sorted. `kind` counts for a script
/// alone, since a compiled module always has its own.
pub fn revision_id(module: &Module, controller: Option<&str>, config: &str, kind: &Kind) -> String {
    let parts = [&module.digest().hex(), controller.unwrap_or_default(), config, &kind.api_version, &kind.kind];
    fingerprint(if module.is_script() { &parts } else { &parts[..3] })
}

impl Revision {
    /// Refuses `verbs` on the object `name`, or on all if that is empty, unless the module declares them.
    pub fn check_declared(&self, of: &Resource, part: Option<&str>, name: &str, verbs: &[&str]) -> Result<()> {
        let object = [of.kind.group(), &of.plural, part.unwrap_or_default(), name];
        let Some(rights) = undeclared(&self.rights, object, verbs) else { return Ok(()) };
        Err(ApiError::forbidden(format!("the module uses a right that it does not declare: {rights}")))
    }

    /// A revision is only ever shown the version of the kind, and the objects, that it was written for.
    pub fn target(&self, spec: &ReconcilerSpec) -> For {
        let mut target = For { api_version: self.kind.api_version.clone(), ..spec.target.clone() };
        // One that is malformed stays, to be reported.
        if !self.label_selector.is_empty()
            && let Ok(given) = Selector::of_labels(target.label_selector.as_ref())
        {
            target.label_selector = Some(given.and(&self.label_selector).to_labels());
        }
        target
    }

    pub fn converts(&self) -> bool {
        self.webhooks.contains(&Webhook::Convert)
    }

    /// Fails if `convert` would have to guess. One that passed the object through would lose its renamed fields.
    pub fn check_converts(&self, api_version: &str) -> Result<(), Failure> {
        if self.versions.is_empty() || self.versions.contains(api_version) {
            return Ok(());
        }
        let message = format!("the CRD in revision {} lacks {api_version}; use a module that converts it", self.id);
        Err(Failure::transient(Reason::ConversionNeeded, message))
    }

    pub fn converter(&self, limits: Limits) -> Converter<'_> {
        Converter { guest: &*self.guest, controller: &self.controller, config: &self.config, limits }
    }

    /// The same in all but these.
    pub fn with_guest(&self, guest: Arc<dyn Guest>, kind: Kind) -> Self {
        Self {
            id: self.id.clone(),
            module: self.module.clone(),
            origin: self.origin.lock().clone().into(),
            config: self.config.clone(),
            controller: self.controller.clone(),
            label_selector: self.label_selector.clone(),
            webhooks: self.webhooks.clone(),
            versions: self.versions.clone(),
            rights: self.rights.clone(),
            _pin: None,
            guest,
            kind,
            ..*self
        }
    }

    /// Whether one watch can serve both.
    pub fn has_target_of(&self, other: &Self) -> bool {
        (&self.kind, &self.label_selector) == (&other.kind, &other.label_selector)
    }
}

/// A revision, with where it is now to be had from. The same one may come from another place later.
#[derive(Clone)]
pub(crate) struct LoadedRevision {
    pub revision: Arc<Revision>,
    pub spec: RevisionSpec,
}

impl LoadedRevision {
    pub fn status(&self) -> RevisionStatus {
        let Revision { id, digest, module, .. } = &*self.revision;
        let image = self.spec.origin.image();
        RevisionStatus { revision: id.clone(), digest: digest.to_string(), image, module: module.clone() }
    }
}
