//! The Jobs that there are for one image.

use std::cmp::Reverse;

use olm_api::text;
use trimtab_sdk::{Api, prelude::*};

use crate::job::REF;

/// So many failures are kept for people to look at, besides the first.
const KEPT: usize = 5;

pub struct Attempts {
    api: Api,
    /// Those that have not failed come first, and then the newest.
    jobs: Vec<Value>,
}

impl Attempts {
    pub fn find(cx: &Context, namespace: &str, name: &str) -> Result<Self> {
        let api = cx.api(Kind::JOB).namespace(namespace);
        let mut jobs: Vec<Value> = api.clone().label_selector(&format!("{REF}={name}")).list()?;
        // An older OLM did not label it.
        jobs.extend(api.get::<Value>(name)?.filter(|job| job["metadata"]["labels"][REF] != name));
        jobs.sort_by_key(|job| {
            (failure(job).is_some(), Reverse(text(&job["metadata"]["creationTimestamp"]).to_owned()))
        });
        Ok(Self { api, jobs })
    }

    pub fn current(&self) -> Option<&Value> {
        self.jobs.first()
    }

    /// Deletes the current Job unless it has failed, and makes `job`.
    pub fn start(&self, mut job: Value) -> Result<Value> {
        let failed = Vec::from_iter(self.jobs.iter().filter(|job| failure(job).is_some()));
        let surplus = failed.get(KEPT..failed.len().saturating_sub(1)).unwrap_or_default();
        for old in self.jobs.iter().filter(|job| failure(job).is_none()).chain(surplus.iter().copied()) {
            self.api.clone().if_uid(text(&old["metadata"]["uid"])).delete(text(&old["metadata"]["name"]))?;
        }
        // The name follows from what is there, so of two plans that do this at once only one succeeds.
        if let Some(last) = failed.first() {
            let start = String::from_iter(text(&job["metadata"]["name"]).chars().take(58));
            job["metadata"]["name"] = json!(start + &String::from_iter(text(&last["metadata"]["uid"]).chars().take(5)));
        }
        self.api.create(job)
    }
}

/// The condition that says so, if the Job has failed.
pub fn failure(job: &Value) -> Option<&Value> {
    Some(trimtab_sdk::value::condition(job, "Failed")).filter(|it| it["status"] == "True")
}
