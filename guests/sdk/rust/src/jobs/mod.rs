//! Runs a Job once for each change of its inputs.
//!
//! ```no_run
//! # use trimtab_sdk::{jobs::{Job, State}, prelude::*};
//! fn reconcile(cx: &Context, backup: Object<Value>) -> Result<Outcome> {
//!     let pod = json!({"restartPolicy": "Never", "containers": [{"name": "dump", "image": backup.spec["image"]}]});
//!     let run = Job::new(&backup.metadata.name, pod).sync(cx)?;
//!     run.settle(cx, None)?;
//!     Ok(run.outcome().status(json!({"done": run.state == State::Succeeded})))
//! }
//! ```
//!
//! [`Controller::runs_jobs`](crate::Controller::runs_jobs) asks for the rights. Each run is recorded
//! in an annotation of the parent, which outlasts the Job and, unlike status, is in a backup.
//!
//! A guest that decides for itself when to make a Job has [`Job::manifest`] and [`observe`].

mod record;
mod run;
mod sight;
mod sync;

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;
use serde_json::{Value, json};

pub use self::{
    record::{End, hash},
    run::{Progress, Run, State, observe},
};
use crate::{Context, Metadata, Result, names};

/// Giving this annotation of the parent a new value asks for one more run.
pub const RERUN: &str = "trimtab.dev/rerun";

/// A Job that should have run.
#[must_use]
pub struct Job<'a> {
    name: String,
    namespace: Option<String>,
    manifest: Value,
    inputs: Value,
    repeat_after: Option<Duration>,
    retry_after: Option<Duration>,
    hash_annotation: Option<String>,
    is_retained: bool,
    is_held: bool,
    inherit: Box<Inherit<'a>>,
}

type Inherit<'a> = dyn Fn(Option<&Value>) -> Inherited + 'a;

/// What an earlier controller has done about the present inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Inherited {
    /// Nothing. Its Job, if there is one, is replaced once it is at rest.
    Nothing,
    /// Its Job is for them, and is followed as if it were ours.
    Job,
    /// It ran them, to this end.
    Ended(End),
}

impl<'a> Job<'a> {
    /// A Job with this pod spec. A name that is too long for a Job is shortened.
    pub fn new(name: &str, pod: Value) -> Self {
        Self {
            name: names::label_value(name),
            namespace: None,
            manifest: json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": &pod}}}),
            inputs: pod,
            repeat_after: None,
            retry_after: None,
            hash_annotation: None,
            is_retained: false,
            is_held: false,
            inherit: Box::new(|_| Inherited::Nothing),
        }
    }

    /// The name that it will have.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs it in another namespace than its parent's.
    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    /// Adds labels to the Job and its pods.
    pub fn labels(self, labels: &BTreeMap<String, String>) -> Self {
        labels.iter().fold(self, |job, (name, value)| job.mark("labels", name, value))
    }

    /// Adds an annotation to the Job and its pods.
    pub fn annotation(self, name: &str, value: &str) -> Self {
        self.mark("annotations", name, value)
    }

    /// Puts the [hash](Run::hash) of its inputs in this annotation of the Job, for others to read.
    pub fn hash_annotation(self, name: &str) -> Self {
        Self { hash_annotation: Some(name.to_owned()), ..self }
    }

    fn mark(mut self, field: &str, name: &str, value: &str) -> Self {
        self.manifest["metadata"][field][name] = value.into();
        self.manifest["spec"]["template"]["metadata"][field][name] = value.into();
        self
    }

    /// Allows this many further attempts after a failed one.
    pub fn backoff_limit(mut self, limit: i32) -> Self {
        self.manifest["spec"]["backoffLimit"] = limit.into();
        self
    }

    /// Has Kubernetes end the Job, as failed, after this long.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.manifest["spec"]["activeDeadlineSeconds"] = deadline.as_secs().max(1).into();
        self
    }

    /// Says what must change for another run. By default that is anything in the pod spec.
    pub fn inputs(self, inputs: impl Serialize) -> Result<Self> {
        Ok(Self { inputs: serde_json::to_value(inputs)?, ..self })
    }

    /// Runs it again this long after each run has ended, however it did.
    pub fn repeat_after(self, wait: Option<Duration>) -> Self {
        Self { repeat_after: wait, ..self }
    }

    /// Runs it again this long after a run has ended without success.
    pub fn retry_after(self, wait: Option<Duration>) -> Self {
        Self { retry_after: wait, ..self }
    }

    /// Gives the Job no owner. One that `finalize` starts needs this, or a foreground deletion of the
    /// parent would end it. Give it a TTL with [`Run::settle`].
    pub fn retain(self) -> Self {
        Self { is_retained: true, ..self }
    }

    /// While this is set, no run starts. One that has started is still followed.
    pub fn hold(self, is_held: bool) -> Self {
        Self { is_held, ..self }
    }

    /// Takes over from another controller. `judge` is asked while no run is on record, and is given
    /// the parent's Job of this name, if it has one.
    pub fn inherit(self, judge: impl Fn(Option<&Value>) -> Inherited + 'a) -> Self {
        Self { inherit: Box::new(judge), ..self }
    }

    /// The Job as an object.
    pub fn manifest(&self) -> Value {
        let mut manifest = self.manifest.clone();
        manifest["metadata"]["name"] = json!(self.name);
        manifest["metadata"]["namespace"] = json!(self.namespace);
        manifest
    }

    /// Whether a Job of this name has ever been started or inherited for `parent`.
    pub fn is_on_record(&self, parent: &Metadata) -> bool {
        parent.annotations.contains_key(&self.annotation_of_parent())
    }

    fn annotation_of_parent(&self) -> String {
        format!("last-run.jobs.trimtab.dev/{}", self.name)
    }

    /// Starts a run if one is due, and says how the last one stands.
    ///
    /// A Job is never deleted while it has a container that runs, or is about to.
    pub fn sync(&self, cx: &Context) -> Result<Run> {
        sync::Tracker::new(self, cx, &cx.metadata()?)?.sync()
    }

    /// Starts no run, and deletes a Job of this name that is stuck or between attempts. Returns
    /// whether none is under way any more.
    pub fn wind_down(&self, cx: &Context) -> Result<bool> {
        sync::Tracker::new(self, cx, &cx.metadata()?)?.wind_down()
    }
}
