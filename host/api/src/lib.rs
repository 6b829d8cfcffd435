//! The `trimtab.dev/v1alpha1` resources, and the annotations through which commands talk to the host. It has no client.
//!
//! The CRDs are generated from these types. The doc comments of those that derive `JsonSchema` are what `kubectl
//! explain` prints, so editing one changes the CRDs.

mod crd;
mod deletions;
mod logs;
mod module;
mod names;
mod parcel;
mod rollout;
mod schema;
mod spec;
mod status;

pub use self::deletions::{LastConverged, PendingDeletions};
pub use crd::{Scope, crds};
pub use logs::{LogLine, LogRequest, Logs};
pub use module::{ConfigMapSource, ModuleSpec, OciSource, SecretReference, Verify};
pub use names::ReconcilerId;
pub use parcel::{ExportRequest, Parcel, StoredRevision, Wanted};
pub use rollout::{
    Approval, CanaryStatus, CandidateStatus, Finding, OnUndecided, PastRevision, Phase, RevisionStatus, Rollout,
    ShadowStatus, Strategy,
};
pub use spec::{Adopt, AdoptPolicy, AnnotationSelector, For, LimitsSpec, ReconcilerSpec};
pub use status::{FailingObject, FailingObjects, ReconcilerStatus, ServingState, WebhooksStatus};

/// The `apiVersion` of both kinds.
pub const API_VERSION: &str = "trimtab.dev/v1alpha1";

/// On a Namespace: where its Reconcilers' HTTP requests may go, separated by commas or spaces.
pub const EGRESS_ANNOTATION: &str = "trimtab.dev/egress";

/// On a CRD: the name of the ClusterReconciler whose `convert` it uses.
pub const CONVERTED_BY: &str = "trimtab.dev/converted-by";
