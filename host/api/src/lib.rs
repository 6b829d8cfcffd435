//! The `trimtab.dev/v1alpha1` resources. Their doc comments are what `kubectl explain` prints.

mod crd;
mod logs;
mod module;
mod names;
mod spec;
mod status;

pub use crd::{Scope, crds};
pub use logs::{LogLine, LogRequest, Logs};
pub use module::{ConfigMapSource, ModuleSpec, OciSource, SecretReference, Verify};
pub use names::ReconcilerId;
pub use spec::{Adopt, AdoptPolicy, AnnotationSelector, For, LimitsSpec, ReconcilerSpec};
pub use status::{FailingObject, FailingObjects, ReconcilerStatus, RevisionStatus, Standing};

/// The `apiVersion` of both kinds.
pub const API_VERSION: &str = "trimtab.dev/v1alpha1";
