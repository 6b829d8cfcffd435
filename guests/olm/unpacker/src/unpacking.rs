//! Brings one lookup's bundle into its ConfigMap.

use std::time::Duration;

use olm_api::{
    age, catalog, items,
    plan::{self, Lookup, Plan},
    text,
};
use olm_bundle::config_map::{self, IMAGE_DIGEST, UNPACKED_FOR};
use trimtab_sdk::{
    Patch,
    jobs::{self, Progress, State},
    prelude::*,
};

use crate::{
    attempts::{self, Attempts},
    config::Config,
    job::{self, Order, PULL},
    support,
};

/// On a Job: the plan that it was made for, and a hash of what that plan asked.
const FOR_PLAN: &str = "olm.trimtab.dev/for-plan";
const HASH: &str = "olm.trimtab.dev/hash";
const INCOMPLETE: &str = "unpack job not completed";

pub enum Standing {
    Unpacked,
    Pending { reason: &'static str, message: String, failure: Option<(String, String)> },
}

fn incomplete(details: &str, failure: Option<(String, String)>) -> Standing {
    let message = if details.is_empty() { INCOMPLETE.into() } else { format!("{INCOMPLETE}: {details}") };
    Standing::Pending { reason: "JobIncomplete", message, failure }
}

pub struct Unpacking<'a> {
    cx: &'a Context,
    config: &'a Config,
    plan: &'a Plan,
    lookup: &'a Lookup,
    name: String,
    /// For what no watch will tell.
    pub look_again_in: Option<Duration>,
}

impl<'a> Unpacking<'a> {
    pub fn new(cx: &'a Context, config: &'a Config, plan: &'a Plan, lookup: &'a Lookup) -> Self {
        Self { cx, config, plan, lookup, name: config_map::name_for(&lookup.path), look_again_in: None }
    }

    pub fn advance(&mut self) -> Result<Standing> {
        let (cx, namespace) = (self.cx, self.lookup.namespace(self.plan));
        let Some(catalog) = cx.api(catalog::KIND).namespace(namespace).get(&self.lookup.catalog_source_ref.name)?
        else {
            let message = "referenced catalogsource not found".into();
            return Ok(Standing::Pending { reason: "CatalogSourceMissing", message, failure: None });
        };
        let config_map = support::config_map(cx, &catalog, &self.name)?;
        let attempts = Attempts::find(cx, namespace, &self.name)?;
        let current = attempts.current().map(|job| Ok::<_, Error>((job, jobs::observe(cx, job)?))).transpose()?;
        if self.is_unpacked(&config_map, current.as_ref().map(|(_, progress)| progress))? {
            return Ok(Standing::Unpacked);
        }

        let times = self.config.times(cx)?;
        let spec = serde_json::from_value(catalog["spec"].clone())?;
        let (image, deadline, unpacked_for) = (&self.lookup.path, times.deadline, self.created());
        let mut wanted =
            job::build(self.config, &Order { image, config_map: &config_map, catalog: spec, deadline, unpacked_for });
        let hash = jobs::hash(&wanted);
        wanted["metadata"]["annotations"] = json!({HASH: hash, FOR_PLAN: self.identity(), UNPACKED_FOR: unpacked_for});
        support::grant(cx, &config_map)?;
        if let Some((job, progress)) = &current {
            let is_outdated = job["metadata"]["annotations"][HASH] != hash && self.may_replace(job, progress)?;
            if !is_outdated && !self.is_retry_due(job, times.retry_after) {
                return Ok(self.standing_of(job, progress));
            }
        }
        let job = attempts.start(wanted)?;
        Ok(self.standing_of(&job, &jobs::observe(cx, &job)?))
    }

    fn created(&self) -> &'a str {
        self.plan.metadata.creation_timestamp.as_deref().unwrap_or_default()
    }

    fn identity(&self) -> String {
        format!("{}/{}", self.plan.namespace(), self.plan.metadata.name)
    }

    /// Records the image's digest, if that is all that is left to do.
    fn is_unpacked(&self, config_map: &Value, progress: Option<&Progress>) -> Result<bool> {
        let annotations = &config_map["metadata"]["annotations"];
        // A tag may have moved since an older plan's Job. What OLM unpacked cannot be dated.
        let unpacked_for = annotations[UNPACKED_FOR].as_str();
        let is_stale = !self.lookup.path.contains('@') && unpacked_for.is_some_and(|time| time < self.created());
        if !config_map::is_filled(config_map) || is_stale {
            return Ok(false);
        }
        let progress = match progress {
            _ if annotations[IMAGE_DIGEST].is_string() => return Ok(true),
            Some(progress) if progress.state == State::Succeeded => progress,
            _ => return Ok(progress.is_none() && unpacked_for.is_none()),
        };
        let succeeded = progress.pods.iter().filter(|pod| pod["status"]["phase"] == "Succeeded");
        let pulled =
            succeeded.flat_map(|pod| items(&pod["status"]["initContainerStatuses"])).find(|it| it["name"] == PULL);
        let references = [pulled.map_or("", |pulled| text(&pulled["imageID"])), &self.lookup.path];
        let digest = references.iter().find_map(|it| it.rsplit_once('@')).map_or("unknown", |(_, digest)| digest);
        let version = &config_map["metadata"]["resourceVersion"];
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": {IMAGE_DIGEST: digest}}});
        self.cx
            .api(Kind::CONFIG_MAP)
            .namespace(self.lookup.namespace(self.plan))
            .patch(&self.name, Patch::Merge(patch))?;
        Ok(true)
    }

    /// Plans that want different Jobs for one image must not take turns at deleting each other's.
    fn may_replace(&self, job: &Value, progress: &Progress) -> Result<bool> {
        let annotations = &job["metadata"]["annotations"];
        let has_ended = matches!(progress.state, State::Succeeded | State::Failed { .. });
        if has_ended && text(&annotations[UNPACKED_FOR]) < self.created() || annotations[FOR_PLAN] == self.identity() {
            return Ok(true);
        }
        let Some((namespace, name)) = text(&annotations[FOR_PLAN]).split_once('/') else { return Ok(false) };
        match self.cx.api(plan::KIND).namespace(namespace).get::<Plan>(name) {
            Ok(other) => Ok(other.is_none_or(|other| other.status.has_ended())),
            Err(error) if error.code() == Some(403) => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn is_retry_due(&mut self, job: &Value, interval: Duration) -> bool {
        let failure = attempts::failure(job).filter(|_| !interval.is_zero());
        failure.is_some_and(|failure| self.has_passed(interval, text(&failure["lastTransitionTime"])))
    }

    /// If it has not, there is another run when it has.
    fn has_passed(&mut self, time: Duration, since: &str) -> bool {
        let left = time.checked_sub(age(since));
        self.look_again_in = self.look_again_in.into_iter().chain(left).min();
        left.is_none()
    }

    fn standing_of(&mut self, job: &Value, progress: &Progress) -> Standing {
        self.look_again_in = self.look_again_in.into_iter().chain(progress.requeue_after).min();
        let said = progress.output.trim();
        match &progress.state {
            State::Failed { reason, .. } => {
                let message = attempts::failure(job).map_or("", |failure| text(&failure["message"]));
                let message = if said.is_empty() { message.to_owned() } else { format!("{message}: {said}") };
                incomplete("", Some((reason.clone(), message)))
            }
            State::Blocked { reason, message, .. } => {
                let is_pull = reason == "ImagePullFailed";
                let advice = if is_pull { "; check the image's name, and the CatalogSource's secrets" } else { "" };
                let details = waiting_containers(progress).unwrap_or_else(|| format!("{reason}: {message}")) + advice;
                // The Job goes on trying, and this goes if it gets through.
                let has_failed = is_pull && self.has_passed(self.config.pull_timeout.0, pulling_since(job, progress));
                incomplete(&details, has_failed.then(|| (reason.clone(), details.clone())))
            }
            State::Succeeded => {
                incomplete("it has ended, but its ConfigMap lacks the bundle; delete the Job to try again", None)
            }
            _ => incomplete(said, None),
        }
    }
}

/// A wait for a node or for quota is no part of a pull.
fn pulling_since<'a>(job: &'a Value, progress: &'a Progress) -> &'a str {
    let starts = progress.pods.iter().filter_map(|pod| pod["status"]["startTime"].as_str());
    starts.max().unwrap_or(text(&job["metadata"]["creationTimestamp"]))
}

/// The init containers that wait for some reason of their own, in OLM's words.
fn waiting_containers(progress: &Progress) -> Option<String> {
    let pending = progress.pods.iter().filter(|pod| pod["status"]["phase"] == "Pending");
    let details = pending.flat_map(|pod| {
        let [namespace, name] = ["namespace", "name"].map(|field| text(&pod["metadata"][field]));
        items(&pod["status"]["initContainerStatuses"]).iter().filter_map(move |container| {
            let [reason, message] = ["reason", "message"].map(|field| text(&container["state"]["waiting"][field]));
            let container = text(&container["name"]);
            (!["", "PodInitializing"].contains(&reason)).then(|| {
                format!("Unpack pod({namespace}/{name}) container({container}) is pending. Reason: {reason}, Message: {message}")
            })
        })
    });
    Some(Vec::from_iter(details).join(" | ")).filter(|details| !details.is_empty())
}
