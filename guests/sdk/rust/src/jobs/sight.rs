//! What a Job, its pods and their Events show.

use std::time::Duration;

use serde_json::Value;

use super::{End, State};
use crate::{Api, Context, Kind, Result, time::age, value::text};

/// A pod or sandbox that takes longer than this to be made may have an Event that says why.
const PATIENCE: Duration = Duration::from_secs(5);
const EVENT_POLL: Duration = Duration::from_secs(6);
const PULL_FAULTS: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];
/// The pod has been scheduled since the first of these warnings, and starts in spite of the others.
const HARMLESS: [&str; 3] = ["FailedScheduling", "DNSConfigForming", "MissingClusterDNS"];
const START_FAULTS: [&str; 3] = ["CreateContainerConfigError", "CreateContainerError", "RunContainerError"];

#[derive(Default)]
pub(super) struct Sight {
    pub end: Option<(End, String)>,
    pub failures: u64,
    /// The termination message of the container that ended last.
    pub output: Option<String>,
    /// Why a pod cannot start: a reason and a message.
    pub obstacle: Option<(String, String)>,
    pub is_between_attempts: bool,
    /// Init containers do not count.
    pub has_run: bool,
    pub is_running: bool,
    /// Events were looked to, and no watch reports on them.
    pub needs_polling: bool,
    pub pods: Vec<Value>,
}

impl Sight {
    /// With `is_live`, pods are read from the server.
    pub fn of(cx: &Context, job: &Value, is_live: bool) -> Result<Self> {
        let end = end_of(job);
        let in_namespace = |kind| cx.api(kind).namespace(text(&job["metadata"]["namespace"]));
        let selector = job["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let selector: Vec<_> = selector.map(|(name, value)| format!("{name}={}", text(value))).collect();
        let pods = in_namespace(Kind::POD).label_selector(&selector.join(","));
        // The cache of pods may be behind that of Jobs, and an end is recorded only once.
        let pods: Vec<Value> = if is_live || end.is_some() { pods.live() } else { pods }.list()?;

        let mut sight = Self { end, ..Self::of_pods(job, &pods) };
        let is_stalled = |pod: &&Value| {
            pod["status"]["phase"] == "Pending"
                && condition(pod, "PodScheduled", "True").is_some()
                && condition(pod, "PodReadyToStartContainers", "True").is_none()
        };
        let suspect = if pods.is_empty() && !sight.has_run { Some(job) } else { pods.iter().find(is_stalled) };
        if let Some(suspect) = suspect.filter(|_| sight.end.is_none() && sight.obstacle.is_none()) {
            sight.needs_polling = true;
            sight.obstacle = last_warning(in_namespace(Kind::EVENT), suspect)?;
        }
        Ok(Self { pods, ..sight })
    }

    fn of_pods(job: &Value, pods: &[Value]) -> Self {
        let is_over = |pod: &&Value| pod["status"]["phase"] == "Failed";
        let current = || pods.iter().filter(|pod| !is_over(pod));
        let ended = pods.iter().flat_map(containers).flat_map(|it| [&it["lastState"], &it["state"]]);
        let ended = ended.filter_map(|state| state.get("terminated"));
        // One that was killed says nothing, and must not hide what the one before it said.
        let telling = ended.filter(|it| it["exitCode"] == 0 || !text(&it["message"]).is_empty());
        let last = telling.max_by_key(|it| text(&it["finishedAt"]));
        let restarts = current().flat_map(containers).filter_map(|it| it["restartCount"].as_u64()).max();
        let is_backing_off = current().flat_map(containers).any(|it| waiting_for(it) == "CrashLoopBackOff");
        let is_running =
            current().any(|pod| containers(pod).any(|it| it["state"]["running"].is_object() && !is_sidecar(pod, it)));
        let mut main = pods.iter().filter_map(|pod| pod["status"]["containerStatuses"].as_array()).flatten();
        let has_started = main.any(|it| it["state"]["waiting"].is_null() || it["lastState"]["terminated"].is_object());
        let failed = count(job, "failed");
        Self {
            failures: failed.max(restarts.unwrap_or(0) + u64::from(is_backing_off)),
            output: last.map(|last| text(&last["message"]).to_owned()),
            obstacle: current().find_map(obstacle_of),
            is_between_attempts: is_backing_off || (failed > 0 && count(job, "active") == 0 && current().count() == 0),
            has_run: failed > 0 || has_started,
            is_running,
            ..Self::default()
        }
    }

    pub fn state(&self) -> State {
        match (&self.end, self.obstacle.clone()) {
            (Some((end, reason)), _) => State::after(*end, reason),
            (None, Some((reason, message))) => State::Blocked { reason, message },
            (None, None) if self.is_between_attempts => State::Retrying { failures: self.failures },
            (None, None) => State::Running,
        }
    }

    /// When to look again, if no watch will tell.
    pub fn next(&self) -> Option<Duration> {
        self.needs_polling.then_some(EVENT_POLL)
    }

    /// Whether deleting the Job would interrupt nothing.
    pub fn is_at_rest(&self) -> bool {
        self.end.is_some() || (!self.is_running && (self.is_between_attempts || self.obstacle.is_some()))
    }
}

/// Whether the Job controller is done with `job`, and will not look at it again.
pub(super) fn is_closed(job: &Value) -> bool {
    condition(job, "Complete", "True").or(condition(job, "Failed", "True")).is_some()
}

pub(super) fn end_of(job: &Value) -> Option<(End, String)> {
    let is_idle = count(job, "active") == 0;
    if let Some(failed) = condition(job, "Failed", "True") {
        Some((End::Failed, text(&failed["reason"]).to_owned()))
    } else if is_closed(job) || (is_idle && count(job, "succeeded") > 0) {
        Some((End::Succeeded, String::new()))
    } else {
        let is_exhausted = job["spec"]["backoffLimit"].as_u64().is_some_and(|limit| count(job, "failed") > limit);
        (is_idle && is_exhausted).then(|| (End::Failed, "BackoffLimitExceeded".to_owned()))
    }
}

fn obstacle_of(pod: &Value) -> Option<(String, String)> {
    if let Some(refusal) = condition(pod, "PodScheduled", "False") {
        return Some(("Unschedulable".into(), format!("the pod cannot be scheduled: {}", text(&refusal["message"]))));
    }
    containers(pod).find_map(|container| {
        let (name, image) = (text(&container["name"]), text(&container["image"]));
        let (reason, why) = (waiting_for(container), text(&container["state"]["waiting"]["message"]));
        if PULL_FAULTS.contains(&reason) {
            Some(("ImagePullFailed".into(), format!("the image {image} cannot be pulled: {why}")))
        } else {
            START_FAULTS.contains(&reason).then(|| (reason.into(), format!("the container {name} cannot start: {why}")))
        }
    })
}

fn last_warning(events: Api, object: &Value) -> Result<Option<(String, String)>> {
    if age(text(&object["metadata"]["creationTimestamp"])) < PATIENCE {
        return Ok(None);
    }
    let about = format!("type=Warning,involvedObject.uid={}", text(&object["metadata"]["uid"]));
    let mut events: Vec<Value> = events.field_selector(&about).live().list()?;
    events.retain(|event| !HARMLESS.contains(&text(&event["reason"])));
    let last = events.iter().max_by_key(|event| text(&event["lastTimestamp"]));
    Ok(last.map(|event| (text(&event["reason"]).into(), text(&event["message"]).into())))
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .filter_map(|list| pod["status"][list].as_array())
        .flatten()
}

/// It runs for as long as its pod is there, even one that cannot start.
fn is_sidecar(pod: &Value, status: &Value) -> bool {
    let mut inits = pod["spec"]["initContainers"].as_array().into_iter().flatten();
    inits.any(|init| init["name"] == status["name"] && init["restartPolicy"] == "Always")
}

fn waiting_for(container: &Value) -> &str {
    text(&container["state"]["waiting"]["reason"])
}

fn condition<'a>(object: &'a Value, name: &str, status: &str) -> Option<&'a Value> {
    Some(crate::value::condition(object, name)).filter(|it| it["status"] == status)
}

fn count(job: &Value, counter: &str) -> u64 {
    job["status"][counter].as_u64().unwrap_or(0)
}
