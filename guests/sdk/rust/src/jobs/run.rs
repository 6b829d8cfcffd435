use std::time::Duration;

use serde_json::{Value, json};

use super::{
    End, RERUN,
    record::{ON_JOB, Record},
    sight::{Sight, end_of, is_closed},
};
use crate::{Context, Error, Kind, Outcome, Patch, Result, value::text};

/// How the run of the present inputs stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It is due, but [`Job::hold`](super::Job::hold) is set.
    Held,
    /// It is due, and starts when the Job of an earlier run is at rest.
    Waiting,
    /// Its Job exists, and nothing is known to be wrong.
    Running,
    /// Its pod cannot be made, scheduled, pulled or started. Kubernetes keeps trying.
    #[non_exhaustive]
    Blocked {
        /// Such as `Unschedulable`, `ImagePullFailed` or `FailedMount`.
        reason: String,
        /// For people to read.
        message: String,
    },
    /// An attempt has failed, and another is to come.
    #[non_exhaustive]
    Retrying {
        /// The attempts so far.
        failures: u64,
    },
    /// It has.
    Succeeded,
    /// It has, for good.
    #[non_exhaustive]
    Failed {
        /// The Job's, such as `BackoffLimitExceeded`. Empty for an inherited end.
        reason: String,
    },
    /// Its Job went before its end was seen. It may have had its effects, so it is not repeated.
    Lost,
}

impl State {
    pub(super) fn after(end: End, reason: &str) -> Self {
        match end {
            End::Succeeded => Self::Succeeded,
            End::Failed => Self::Failed { reason: reason.to_owned() },
            End::Lost => Self::Lost,
        }
    }
}

/// What [`observe`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// It is never held, waiting or lost.
    pub state: State,
    /// What the last container to end wrote to `/dev/termination-log`.
    pub output: String,
    /// The Job's pods.
    pub pods: Vec<Value>,
    /// When to look again, for what no watch reports.
    pub requeue_after: Option<Duration>,
}

/// How a live Job stands. The object runs again when its pods change.
pub fn observe(cx: &Context, job: &Value) -> Result<Progress> {
    let sight = Sight::of(cx, job, false)?;
    Ok(Progress {
        state: sight.state(),
        requeue_after: sight.next(),
        output: sight.output.unwrap_or_default(),
        pods: sight.pods,
    })
}

/// What [`Job::sync`](super::Job::sync) found.
#[derive(Clone, Debug)]
pub struct Run {
    /// How it stands.
    pub state: State,
    pub(super) job: Option<Value>,
    pub(super) next: Option<Duration>,
    pub(super) record: Record,
}

impl Run {
    pub(super) fn new(state: State, record: Record) -> Self {
        Self { state, job: None, next: None, record }
    }

    /// Its Job, while that exists.
    pub fn job(&self) -> Option<&Value> {
        self.job.as_ref()
    }

    /// The hash of its inputs.
    pub fn hash(&self) -> &str {
        &self.record.inputs
    }

    /// Whether another controller started it.
    pub fn is_inherited(&self) -> bool {
        self.record.number == 0 && !matches!(self.state, State::Held | State::Waiting)
    }

    /// What the last container to end wrote to `/dev/termination-log`. It outlasts the Job.
    pub fn output(&self) -> &str {
        &self.record.output
    }

    /// When its end was seen, in RFC 3339.
    pub fn ended_at(&self) -> Option<&str> {
        self.record.end.map(|_| self.record.ended_at.as_str())
    }

    /// When to look again, for a repeat or for what no watch reports.
    pub fn requeue_after(&self) -> Option<Duration> {
        self.next
    }

    /// What is wrong, if anything is.
    pub fn error(&self) -> Option<Error> {
        let remedy = format!("change its inputs, or give the annotation {RERUN} a new value, to run it again");
        match &self.state {
            State::Blocked { reason, message } => Some(Error::terminal(reason, message)),
            State::Failed { reason } => {
                let reason = if reason.is_empty() { "JobFailed" } else { reason };
                Some(Error::terminal(reason, format_args!("the Job has failed; {remedy}")))
            }
            State::Lost => Some(Error::terminal("JobLost", format_args!("the Job went before it had ended; {remedy}"))),
            _ => None,
        }
    }

    /// Converged, progressing or failed, with the time at which to look again.
    pub fn outcome(&self) -> Outcome {
        let outcome = match self.error() {
            Some(error) => Outcome::failed(error),
            None if self.state == State::Succeeded => Outcome::converged(),
            None => Outcome::progressing(),
        };
        self.next.into_iter().fold(outcome, Outcome::requeue_after)
    }

    /// Sets or removes the TTL of a Job that has ended. It is also suspended, so that a copy of it,
    /// restored from a backup without its status, does not run. Before the end, this does nothing.
    pub fn settle(&self, cx: &Context, ttl: Option<Duration>) -> Result<()> {
        let Some(job) = self.job().filter(|job| end_of(job).is_some()) else { return Ok(()) };
        let (metadata, spec) = (&job["metadata"], &job["spec"]);
        let (ttl, suspend) = (json!(ttl.map(|ttl| ttl.as_secs())), is_closed(job) || spec["suspend"] == true);
        let is_marked = Record::on_job(job).as_ref() == Some(&self.record);
        if !is_marked || spec["ttlSecondsAfterFinished"] != ttl || spec["suspend"] != suspend {
            let patch = json!({
                "metadata": {"uid": metadata["uid"], "annotations": {ON_JOB: serde_json::to_string(&self.record)?}},
                "spec": {"ttlSecondsAfterFinished": ttl, "suspend": suspend},
            });
            let jobs = cx.api(Kind::JOB).namespace(text(&metadata["namespace"]));
            jobs.patch(text(&metadata["name"]), Patch::Merge(patch))?;
        }
        Ok(())
    }
}
