//! `spec.rollout`, which says how a new revision replaces the active one, and the status that says how far it has got.
//!
//! The CRD sets no defaults for these fields. The accessors of [`Rollout`] apply them.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trimtab_core::{Failure, Reason};

/// How a new module or config takes over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// Shadow, the default, first tries the candidate on live objects without changing any. Canary does
    /// that, and then moves growing shares of the objects to it. Immediate only checks that it loads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strategy: Option<Strategy>,

    /// With Manual, every candidate waits until approvedRevision names it, and is tried on every
    /// object meanwhile. The default is Automatic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,

    /// The one revision that may go ahead without approval or a shadow run, even if that has held it.
    /// It may delete children too. `trimtab promote` sets this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^[0-9a-f]{16}$"))]
    pub approved_revision: Option<String>,

    /// The ID from status.pendingDeletions, to let those go ahead. `trimtab promote` sets this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^[0-9a-f]{16}$"))]
    pub approved_deletions: Option<String>,

    /// How many objects a shadow run takes under Automatic approval. The default is 50.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub sample: Option<i32>,

    /// The share of the children that a new revision may delete without approval. The default is 0.
    /// With 100, no deletion waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub max_deleted_percent: Option<i32>,

    /// What becomes of a candidate that dry runs cannot decide on, such as one that sends an HTTP request.
    /// The default is Canary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_undecided: Option<OnUndecided>,

    /// The percentages of the objects that a canary has, in rising order. After the
    /// last it has them all. The default is 10 and 50.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 20), inner(range(min = 1, max = 100)))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self.isSorted()", "message": "must be in rising order"}]))]
    pub steps: Option<Vec<i32>>,

    /// How long each step of a canary lasts at least. The default is 1m under the strategy Canary, and
    /// otherwise 5s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::duration")]
    pub pause: Option<String>,

    /// How long a canary's objects may take to converge before it is rolled back. The default is 10m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::duration")]
    pub progress_deadline: Option<String>,
}

/// What a candidate goes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants become a oneOf, which a CRD cannot hold")]
pub enum Strategy {
    Immediate,
    Shadow,
    Canary,
}

/// Who lets a candidate go ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants become a oneOf, which a CRD cannot hold")]
pub enum Approval {
    Automatic,
    Manual,
}

/// What an undecided shadow run does to its candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants become a oneOf, which a CRD cannot hold")]
pub enum OnUndecided {
    Canary,
    Proceed,
    Hold,
}

/// The fields, with their defaults.
#[expect(missing_docs, reason = "the fields are documented")]
impl Rollout {
    pub fn strategy(&self) -> Strategy {
        self.strategy.unwrap_or(Strategy::Shadow)
    }

    pub fn is_manual(&self) -> bool {
        self.approval == Some(Approval::Manual)
    }

    pub fn approves(&self, revision: &str) -> bool {
        self.approved_revision.as_deref() == Some(revision)
    }

    pub fn sample(&self) -> usize {
        if self.is_manual() { usize::MAX } else { self.sample.map_or(50, |count| count.max(1) as usize) }
    }

    pub fn max_deleted_percent(&self) -> i64 {
        self.max_deleted_percent.unwrap_or(0).into()
    }

    pub fn steps(&self) -> &[i32] {
        self.steps.as_deref().unwrap_or(&[10, 50])
    }

    pub fn pause(&self) -> Duration {
        duration_or(self.pause.as_deref(), if self.strategy() == Strategy::Canary { 60 } else { 5 })
    }

    pub fn progress_deadline(&self) -> Duration {
        duration_or(self.progress_deadline.as_deref(), 600)
    }

    pub fn on_undecided(&self) -> OnUndecided {
        self.on_undecided.unwrap_or(OnUndecided::Canary)
    }
}

fn duration_or(text: Option<&str>, seconds: u64) -> Duration {
    text.and_then(|text| humantime::parse_duration(text).ok()).unwrap_or(Duration::from_secs(seconds))
}

/// A revision that the spec asks for, and that is not active yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CandidateStatus {
    /// Which it is.
    #[serde(flatten)]
    pub revision: RevisionStatus,
    /// Held by its findings, AwaitingApproval, in a Canary, or Rejected by one.
    pub phase: Phase,
    /// The generation of the spec that this is about.
    pub observed_generation: i64,
    /// What its shadow run came to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shadow: Option<ShadowStatus>,
    /// How far its canary has got.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<CanaryStatus>,
    /// Up to ten things that speak against it, or that could not be decided.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

impl CandidateStatus {
    /// Whether the first thing that holds it is what it would delete. That is no fault, and only needs consent.
    pub fn is_held_for_deletions(&self) -> bool {
        self.phase == Phase::Held && self.findings.first().is_some_and(|it| it.reason == Reason::WouldDelete.as_str())
    }
}

/// Where a candidate stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants become a oneOf, which a CRD cannot hold")]
pub enum Phase {
    Held,
    AwaitingApproval,
    Canary,
    Rejected,
}

/// What a candidate would do to the objects that it was tried on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ShadowStatus {
    /// The objects that it was tried on.
    pub tried: i64,
    /// Those on which it succeeds.
    pub passed: i64,
    /// Those on which it fails, and the active revision does not.
    pub failed: i64,
    /// Those on which dry runs cannot tell.
    pub undecided: i64,
    /// The children that they have.
    pub children: i64,
    /// The objects that it would create.
    pub creates: i64,
    /// Those that it would change.
    pub changes: i64,
    /// Those that it would delete, and the active revision would not.
    pub deletes: i64,
}

impl ShadowStatus {
    /// Whether the candidate has got by without showing that it works. So it has if both revisions fail everywhere.
    pub fn is_inconclusive(&self) -> bool {
        self.undecided > 0 || (self.tried > 0 && self.passed == 0)
    }
}

/// The step that a canary is at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CanaryStatus {
    /// The share of the objects that the candidate has.
    pub percent: i32,
    /// Those are the ones whose names hash to this or less.
    pub bound: i64,
    /// When the step began, in RFC 3339.
    pub since: String,
    /// How many of them were failing before.
    pub failing_before: i64,
    /// How many of them were in a hot loop before.
    pub looping_before: i64,
    /// How many of them were failing or progressing before.
    #[serde(default)]
    pub unconverged_before: i64,
}

/// One reason to doubt a candidate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The object or CRD that it is about.
    pub name: String,
    /// A CamelCase word, such as GuestPanicked, Forbidden, CrdNotSatisfied, WouldDelete or Undecided.
    pub reason: String,
    /// The cause and the remedy.
    pub message: String,
}

impl Finding {
    /// Reports `failure` for the object or CRD called `name`.
    pub fn new(name: impl ToString, failure: &Failure) -> Self {
        Self { name: name.to_string(), reason: failure.reason().into(), message: failure.message().into() }
    }
}

/// A revision that has been active, and that the host still keeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PastRevision {
    /// Which it is.
    #[serde(flatten)]
    pub revision: RevisionStatus,
    /// When it last became active, in RFC 3339.
    pub activated_at: String,
}

/// A module and a config together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RevisionStatus {
    /// Identifies the module, controller and config together.
    pub revision: String,
    /// The SHA-256 digest of the uncompressed module.
    pub digest: String,
    /// The image by digest, if the module came from a registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The module's own name and version.
    pub module: String,
}
