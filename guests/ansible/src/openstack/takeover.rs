//! Tells what OpenStack's operator has done about an object, so that it is not done again.
//!
//! Its hash is of Go's encoding of a pod spec, which cannot be reproduced without Go's types. So the
//! evidence is its status, and then its Job.

use std::collections::BTreeMap;

use trimtab_sdk::{
    Value,
    jobs::{End, Inherited},
    json,
};

use super::{
    status::{EXHAUSTED, JOB_READY, SUCCEEDED_HASH},
    types::{JobStatus, Spec, Status},
};
use crate::runner::{EXTRA_VARS, Runner, is_empty};

/// How the run of this generation ended, if `status` says.
fn end(status: &Status, generation: i64) -> Option<End> {
    status.observed_generation.is_none_or(|observed| observed == generation).then_some(())?;
    let job = status.conditions.iter().find(|condition| condition.name == JOB_READY);
    match status.job_status {
        // JobStatus is left over from an earlier spec while a network is awaited.
        JobStatus::Succeeded if job.is_none_or(|job| job.status == "True") => Some(End::Succeeded),
        JobStatus::Failed if job.is_some_and(|job| job.reason == EXHAUSTED) => Some(End::Failed),
        _ => None,
    }
}

/// Whether `status` says that the other operator had a run of this generation under way.
fn was_under_way(status: &Status, generation: i64) -> bool {
    let is_theirs = status.hash.get("input").is_some_and(|hash| hash.starts_with('n'));
    let is_retrying = status.conditions.iter().any(|condition| condition.message.contains("Job Attempt #"));
    is_theirs
        && status.observed_generation == Some(generation)
        && (status.job_status == JobStatus::Running || is_retrying)
}

pub fn tells_of_a_run(status: &Status, generation: i64) -> bool {
    end(status, generation).is_some() || was_under_way(status, generation)
}

/// `pod` is the pod spec that the object's own fields ask for.
pub fn judge(job: Option<&Value>, status: &Status, generation: i64, spec: &Spec, pod: &Value) -> Inherited {
    let hashes =
        job.and_then(|job| job["metadata"]["annotations"]["hash"].as_str()).zip(status.hash.get(SUCCEEDED_HASH));
    // It reported success for a spec that was put back, although another had run since.
    let is_overtaken = hashes.is_some_and(|(on_job, succeeded)| on_job != succeeded);
    match end(status, generation) {
        Some(end) if end == End::Failed || !is_overtaken => Inherited::Ended(end),
        _ if job.is_some_and(|job| is_built_from(&job["spec"]["template"]["spec"], spec, pod)) => Inherited::Job,
        _ if job.is_none() && was_under_way(status, generation) => Inherited::Ended(End::Lost),
        _ => Inherited::Nothing,
    }
}

fn is_built_from(live: &Value, spec: &Spec, pod: &Value) -> bool {
    let of_pod = ["restartPolicy", "serviceAccountName", "initContainers", "volumes", "dnsConfig"];
    // This drops the entries that it repeated, as is done to ours.
    let live = Runner::default().pod(
        &json!(of_pod.iter().map(|&field| (field, &live[field])).collect::<BTreeMap<_, _>>()),
        &live["containers"][0],
    );
    let (theirs, mut ours) = (&live["containers"][0], pod["containers"][0].clone());
    let mut variables = ours["env"].as_array_mut().into_iter().flatten();
    if let Some(extra_vars) = variables.find(|variable| variable["name"] == EXTRA_VARS) {
        let lines = spec.extra_vars.iter().map(|(name, value)| format!("{name}: {}\n", as_go_printed(value)));
        extra_vars["value"] = format!("\n{}\n\n", String::from_iter(lines)).into();
    }
    let of_container = ["name", "args", "env", "envFrom", "volumeMounts"];
    of_pod.iter().all(|field| is_stored_as(&pod[field], &live[field]))
        && of_container.iter().all(|field| is_stored_as(&ours[field], &theirs[field]))
        && (spec.image.is_empty() || theirs["image"] == spec.image)
}

/// Whether `live` is `sent`, but for the defaults that the server adds and the zero values that it drops.
fn is_stored_as(sent: &Value, live: &Value) -> bool {
    // The server respells quantities. A difference in those alone is no reason to run twice.
    let has_quantities = |field: &str| ["resources", "sizeLimit", "divisor"].contains(&field);
    match (sent, live) {
        (Value::Object(sent), Value::Object(_)) => {
            sent.iter().all(|(field, sent)| has_quantities(field) || is_stored_as(sent, &live[field]))
        }
        (Value::Array(sent), Value::Array(live)) => {
            sent.len() == live.len() && sent.iter().zip(live).all(|(sent, live)| is_stored_as(sent, live))
        }
        (_, Value::Null) => is_empty(sent) || *sent == false || *sent == 0,
        _ => sent == live,
    }
}

/// What Go's `%s` makes of a value.
fn as_go_printed(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => "%!s(<nil>)".into(),
        Value::Bool(truth) => format!("%!s(bool={truth})"),
        Value::Number(number) => format!("%!s({}={number})", if number.is_f64() { "float64" } else { "int" }),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(as_go_printed)).join(" ")),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| format!("{name}:{}", as_go_printed(value)));
            format!("map[{}]", Vec::from_iter(fields).join(" "))
        }
    }
}
