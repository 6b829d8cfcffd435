//! The status of an `OpenStackAnsibleEE`, in the words that OpenStack's operator used.

use trimtab_sdk::{
    Error,
    jobs::{Run, State},
    time::now,
};

use super::types::{Condition, JobStatus, Status};
use crate::results::Results;

pub const JOB_READY: &str = "JobReady";
pub const EXHAUSTED: &str = "BackoffLimitExceeded";
pub const SUCCEEDED_HASH: &str = "ansibleee";
const NETWORKS_READY: &str = "NetworkAttachmentsReady";
const JOB_ERROR: &str = "Job error occurred";

/// The first network that is missing, if any is.
pub type Networks = Result<Option<String>, Error>;

/// `networks` is `None` where the spec names none.
pub fn of_run(old: &Status, run: &Run, networks: Option<&Networks>) -> Status {
    let failed = |reason: &str, severity, what: &str| {
        let message = format!("{JOB_ERROR} Internal error occurred: {what}. Check job logs");
        (JobStatus::Failed, fails(JOB_READY, reason, severity, message))
    };
    let (job_status, job) = match (&run.state, run.error()) {
        (State::Held, _) => (old.job_status, condition(JOB_READY, "Unknown", "Init", "Job not started".into())),
        (State::Succeeded, _) => (JobStatus::Succeeded, holds(JOB_READY, "Job completed".into())),
        (State::Retrying { failures, .. }, _) => failed("Error", "Warning", &format!("Job Attempt #{failures} Failed")),
        (State::Failed { reason, .. }, _) if reason == EXHAUSTED || reason.is_empty() => {
            failed(EXHAUSTED, "Error", "Job has reached the specified backoff limit")
        }
        (State::Blocked { reason, message, .. }, _) => {
            (JobStatus::Running, fails(JOB_READY, reason, "Warning", format!("Job cannot start: {message}")))
        }
        (_, Some(error)) => {
            (JobStatus::Failed, fails(JOB_READY, error.reason(), "Error", format!("{JOB_ERROR} {error}")))
        }
        (_, None) => (JobStatus::Running, fails(JOB_READY, "Requested", "Info", "Job in progress".into())),
    };
    let mut hash = old.hash.clone();
    hash.insert("input".into(), run.hash().into());
    if run.state == State::Succeeded {
        hash.insert(SUCCEEDED_HASH.into(), succeeded_hash(old, run).into());
    }
    let results = Results::of(run);
    let tasks = results.as_ref().map(|results| match results.is_clean() {
        true => holds("TasksSucceeded", results.to_string()),
        false => fails("TasksSucceeded", "TaskFailed", "Info", results.to_string()),
    });
    Status {
        job_status,
        conditions: summed_up(old, job, networks.map(of_networks), tasks),
        hash,
        // Only our own CRD has this field, and there it is never absent.
        ansible_result: old.ansible_result.as_ref().map(|_| results.unwrap_or_default()),
        ..Status::default()
    }
}

pub fn of_error(old: &Status, error: &Error) -> Status {
    let job = match error.is_terminal() {
        true => fails(JOB_READY, error.reason(), "Error", error.to_string()),
        false => fails(JOB_READY, "Error", "Warning", format!("{JOB_ERROR} {error}")),
    };
    Status { job_status: JobStatus::Failed, conditions: summed_up(old, job, None, None), ..old.clone() }
}

/// An inherited run keeps the other operator's hash, so that going back to that runs nothing either.
fn succeeded_hash<'a>(old: &'a Status, run: &'a Run) -> &'a str {
    let on_job = run.job().and_then(|job| job["metadata"]["annotations"]["hash"].as_str());
    let theirs = on_job.or(old.hash.get(SUCCEEDED_HASH).map(String::as_str));
    theirs.filter(|_| run.is_inherited()).unwrap_or(run.hash())
}

fn of_networks(networks: &Networks) -> Condition {
    match networks {
        Ok(None) => holds(NETWORKS_READY, "NetworkAttachments completed".into()),
        Ok(Some(name)) => {
            fails(NETWORKS_READY, "Requested", "Info", format!("NetworkAttachment resources missing: {name}"))
        }
        Err(error) => fails(NETWORKS_READY, "Error", "Warning", format!("NetworkAttachments error occurred {error}")),
    }
}

/// `Ready`, which repeats the worse of the first two, and then all three.
fn summed_up(old: &Status, job: Condition, networks: Option<Condition>, tasks: Option<Condition>) -> Vec<Condition> {
    let gravity = |it: &Condition| {
        let severity = ["Info", "Warning", "Error"].iter().position(|level| it.severity.as_deref() == Some(level));
        (severity, it.status != "True")
    };
    let worst = networks.as_ref().filter(|networks| gravity(networks) > gravity(&job)).unwrap_or(&job);
    let ready = Condition { name: "Ready".into(), ..worst.clone() };
    let dated = |new: Condition| {
        let is_same = |old: &&Condition| Condition { last_transition_time: String::new(), ..(*old).clone() } == new;
        old.conditions.iter().find(is_same).cloned().unwrap_or_else(|| Condition { last_transition_time: now(), ..new })
    };
    [ready, job].into_iter().chain(networks).chain(tasks).map(dated).collect()
}

fn holds(name: &str, message: String) -> Condition {
    condition(name, "True", "Ready", message)
}

fn fails(name: &str, reason: &str, severity: &str, message: String) -> Condition {
    Condition { severity: Some(severity.into()), ..condition(name, "False", reason, message) }
}

fn condition(name: &str, status: &str, reason: &str, message: String) -> Condition {
    Condition { name: name.into(), status: status.into(), reason: reason.into(), message, ..Condition::default() }
}
