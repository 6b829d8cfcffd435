//! What the controller tells a run, and what it learns from one. It is plain data, so the controller can be tested
//! without a cluster.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use trimtab_core::{ApiError, Failure, Spent, rate::Bucket};
use trimtab_kube::{Object, Subscription};

use super::{
    Claims,
    rules::{Consent, Deletions},
};
use crate::context::Capture;

/// What the controller knows of an object that the cache does not.
#[derive(Clone, Default)]
pub(crate) struct ObjectState {
    /// How often it has left the watch while bearing our finalizer.
    pub deselections: u32,
    /// What is left of its budget of writes.
    pub writes: Option<Bucket>,
    pub claims: Claims,
    /// The Reconciler's, as of the start of its last run.
    pub consent: Arc<Consent>,
    pub finalizing: Finalizing,
}

/// What an object's runs pass on to those that finalize it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Finalizing {
    /// The last generation for which it is known which children the guest retains.
    pub retained_at: i64,
    /// Since when every `finalize` has failed.
    pub failing_since: Option<Instant>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum RunResult {
    /// The object is there, and no hook is due.
    #[default]
    NotDue,
    Gone,
    /// The object or its Namespace could not be read, so no guest has run.
    Unreadable(Failure),
    Converged,
    Progressing,
    /// The object changed under the run. That is no failure, and the next run is on its way.
    Outdated,
    Failed(Failure),
    /// The guest trapped or went over a limit, as it most likely will again.
    Crashed(Failure),
}

impl RunResult {
    pub fn failure(&self) -> Option<&Failure> {
        if let Self::Failed(failure) | Self::Crashed(failure) = self { Some(failure) } else { None }
    }
}

#[derive(Default)]
pub(crate) struct RunReport {
    pub result: RunResult,
    pub requeue_after: Option<Duration>,
    /// The object's generation as the run found it, and the object as the run left it.
    pub object: Option<(i64, Arc<Object>)>,
    /// Holding these is what wakes the object when something that it read changes.
    pub reads: Vec<Subscription>,
    /// Something was read that no watch will report on.
    pub untracked: bool,
    /// Something was refused that an administrator may soon allow, and no watch will tell.
    pub awaits_setup: bool,
    /// The versions that the run wrote and the guest has seen, which are no reason for another run.
    pub written: Vec<u64>,
    pub has_written: bool,
    /// Why it last changed a child, in words for when every run does.
    pub rewrite: Option<String>,
    pub writes_left: Option<Bucket>,
    pub writes_skipped: u64,
    pub deletions: Deletions,
    /// Only a live run has it.
    pub finalizing: Option<Finalizing>,
    /// For the next run, unless they are as they were.
    pub claims: Option<Claims>,
    /// If the guest was called: what that took, and its recording unless that went over the limit.
    pub guest: Option<(Spent, Option<Capture>)>,
    /// In a preview, the first call that takes a right which the module does not declare.
    pub undeclared: Option<ApiError>,
}

impl From<RunResult> for RunReport {
    fn from(result: RunResult) -> Self {
        Self { result, ..Self::default() }
    }
}
