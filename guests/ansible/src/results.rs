//! What the runner's entrypoint says of an attempt, in its termination message.

use std::fmt;

use serde::{Deserialize, Serialize};
use trimtab_sdk::{jobs::Run, prelude::*};

/// What Ansible reported of the last attempt. A runner image that reports nothing leaves it empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Results {
    /// Tasks that succeeded, summed over hosts. It includes the changed ones.
    ok: Option<i64>,
    /// Tasks that changed something.
    changed: Option<i64>,
    /// Tasks that failed, and were neither ignored nor rescued.
    #[serde(alias = "failedHosts")]
    failed: Option<i64>,
    /// Hosts that could not be reached.
    #[serde(alias = "unreachableHosts")]
    unreachable: Option<i64>,
    /// Tasks that were skipped.
    skipped: Option<i64>,
    /// What went wrong first.
    first_failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Failure {
    /// The task's name. There is none if the playbook could not be read, or ran out of time.
    task: Option<String>,
    /// The host that it failed on.
    host: Option<String>,
    /// Ansible's message.
    message: Option<String>,
}

impl Results {
    pub fn of(run: &Run) -> Option<Self> {
        serde_json::from_str(run.output()).ok().filter(|results| *results != Self::default())
    }

    pub fn is_clean(&self) -> bool {
        self.first_failure.is_none() && self.failed.unwrap_or(0) == 0 && self.unreachable.unwrap_or(0) == 0
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts =
            [("ok", self.ok), ("changed", self.changed), ("failed", self.failed), ("unreachable", self.unreachable)];
        let counts = counts.iter().filter_map(|(name, count)| Some(format!("{name}={}", (*count)?)));
        let failure = self.first_failure.iter().map(|Failure { task, host, message }| {
            let place =
                task.as_ref().zip(host.as_ref()).map(|(task, host)| format!("task \"{task}\" failed on {host}: "));
            place.unwrap_or_default() + message.as_deref().unwrap_or_default()
        });
        let parts = [Vec::from_iter(counts).join(" ")].into_iter().chain(failure).filter(|part| !part.is_empty());
        f.write_str(&Vec::from_iter(parts).join("; "))
    }
}

/// What is wrong with `run`, with what Ansible said about it.
pub fn error(run: &Run) -> Option<Error> {
    let error = run.error()?;
    let results = Results::of(run).filter(|_| run.ended_at().is_some());
    Some(results.map_or(error.clone(), |results| Error::terminal(error.reason(), format_args!("{error}: {results}"))))
}

/// The run's outcome, whose Event says what Ansible said.
pub fn outcome(run: &Run) -> Outcome {
    let Some(error) = error(run) else { return run.outcome() };
    run.requeue_after().into_iter().fold(Outcome::failed(error), Outcome::requeue_after)
}
