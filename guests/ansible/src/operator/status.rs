//! The status of an object of any kind, with the conditions of operator-sdk's Ansible operators.

use trimtab_sdk::{
    Metadata,
    jobs::{Run, State},
    prelude::*,
};

use super::config::Detail;
use crate::results::{self, Results};

/// `None` if there is to be no status.
pub fn of(detail: Detail, old: &Value, metadata: &Metadata, run: &Result<Run>) -> Option<Value> {
    let results = run.as_ref().ok().and_then(Results::of);
    let summary = results.as_ref().map(Results::to_string).unwrap_or_default();
    let state = run.as_ref().ok().map(|run| &run.state);
    let error = match run {
        Ok(Run { state: State::Retrying { failures, .. }, .. }) => {
            Some(Error::transient("AttemptFailed", format_args!("attempt {failures} has failed: {summary}")))
        }
        Ok(run) => results::error(run),
        Err(error) => Some(error.clone()),
    };
    let is_running = run.as_ref().is_ok_and(|run| run.ended_at().is_none());
    let has_succeeded = state == Some(&State::Succeeded);
    let usual = if has_succeeded { "Successful" } else { "Running" };
    let reason = error.as_ref().map_or(usual, Error::reason);

    let mut conditions: Conditions = serde_json::from_value(old["conditions"].clone()).unwrap_or_default();
    for (name, holds, message) in [
        ("Running", is_running, "the Job has not ended"),
        ("Successful", has_succeeded, &summary),
        ("Failure", error.is_some(), error.as_ref().map_or("", Error::message)),
    ] {
        let condition = Condition::new(name, holds, reason).generation(metadata.generation);
        conditions.set(condition.message(if holds { message } else { "" }));
    }
    match detail {
        Detail::Full => Some(json!({"conditions": conditions, "ansibleResult": results})),
        Detail::Conditions => Some(json!({"conditions": conditions})),
        Detail::None => None,
    }
}
