//! Decides whether a run is due.
//!
//! The guest may be stopped after any write, so their order matters. A Job bears its own record
//! from the start, and goes only after the parent has taken that over.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    End, Inherited, Job, RERUN, Run, State,
    record::{self, Record, hash},
    sight::Sight,
};
use crate::{Api, Context, Ensure, Error, Kind, Metadata, Patch, Result, Update, time::age, value::text};

pub(super) struct Tracker<'a> {
    job: &'a Job<'a>,
    cx: &'a Context,
    parent: &'a Metadata,
    /// The record that a run would start with, but for its number.
    wanted: Record,
    annotation: String,
    stored: Option<Record>,
}

/// The parent's Job, whichever run it is of.
struct Found {
    job: Value,
    mark: Option<Record>,
    sight: Sight,
}

impl Found {
    fn is_of(&self, record: &Record) -> bool {
        self.mark.as_ref().map_or(record.number == 0, |mark| mark.is_same_run(record))
    }
}

impl<'a> Tracker<'a> {
    pub fn new(job: &'a Job<'a>, cx: &'a Context, parent: &'a Metadata) -> Result<Self> {
        let annotation = job.annotation_of_parent();
        let stored = parent.annotations.get(&annotation).map(|json| serde_json::from_str(json)).transpose();
        let stored = stored.map_err(|error| {
            let remedy = "put it back as it was, or remove it and accept that the Job may run again";
            Error::terminal("InvalidRecord", format_args!("the annotation {annotation} is damaged; {remedy}: {error}"))
        })?;
        let wanted = Record {
            // A copy of the parent in another namespace has the annotation too, and has yet to run.
            inputs: hash(&json!([parent.namespace, job.inputs])),
            pod: hash(&job.manifest["spec"]["template"]),
            rerun: parent.annotations.get(RERUN).map(|token| hash(&json!(token))),
            ..Record::default()
        };
        Ok(Self { job, cx, parent, wanted, annotation, stored })
    }

    pub fn sync(mut self) -> Result<Run> {
        let found = self.find()?;
        let last = self.last_run(found.as_ref());
        if let Some(last) = &last {
            self.store(last)?;
            if !self.is_due(last, found.as_ref()) {
                return Ok(self.report(last.clone(), found));
            }
        }
        if self.job.is_held {
            return Ok(self.pending(State::Held));
        }
        if let Some(found) = &found
            && !self.remove(found, last.as_ref())?
        {
            return Ok(Run { next: found.sight.next(), ..self.pending(State::Waiting) });
        }
        let last = last.unwrap_or_default();
        let rerun = self.wanted.rerun.clone().or(last.rerun);
        self.start(Record { number: last.number.saturating_add(1), rerun, ..self.wanted.clone() })
    }

    pub fn wind_down(mut self) -> Result<bool> {
        match self.find()? {
            Some(found) if found.sight.end.is_none() => self.remove(&found, self.stored.clone().as_ref()),
            _ => Ok(true),
        }
    }

    fn jobs(&self) -> Api {
        let jobs = self.cx.api(Kind::JOB);
        self.job.namespace.iter().fold(jobs, |jobs, namespace| jobs.namespace(namespace))
    }

    fn find(&self) -> Result<Option<Found>> {
        // This also links a Job that was restored from a backup.
        self.jobs().keep(&self.job.name)?;
        let mut job: Option<Value> = self.jobs().get(&self.job.name)?;
        if job.is_none() && self.stored.as_ref().is_some_and(|stored| stored.end.is_none()) {
            // A cache that is behind must not have the run written off.
            job = self.jobs().live().get(&self.job.name)?;
        }
        let Some(job) = job else { return Ok(None) };
        let mut owners = job["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let is_this = |child: &Value| child["metadata"]["uid"] == job["metadata"]["uid"];
        if !owners.any(|owner| owner["controller"] == true && owner["uid"] == self.parent.uid)
            && !self.jobs().children()?.iter().any(is_this)
        {
            return Ok(None);
        }
        let mark = Record::on_job(&job);
        let sight = match mark.as_ref().and_then(|mark| Some((mark.end?, mark.reason.clone()))) {
            Some(end) => Sight { end: Some(end), ..Sight::default() },
            None => Sight::of(self.cx, &job, false)?,
        };
        Ok(Some(Found { job, mark, sight }))
    }

    /// The record of the last run that was started, brought up to date.
    fn last_run(&self, found: Option<&Found>) -> Option<Record> {
        let mut last = match (self.stored.clone(), found.and_then(|found| found.mark.clone())) {
            (Some(stored), Some(mark)) if mark.number >= stored.number && !mark.is_same_run(&stored) => mark,
            (Some(record), _) | (None, Some(record)) => record,
            (None, None) => match (self.job.inherit)(found.map(|found| &found.job)) {
                Inherited::Nothing => return None,
                Inherited::Job => self.wanted.clone(),
                Inherited::Ended(end) => self.wanted.clone().ended(end, ""),
            },
        };
        if last.end.is_some() {
            return Some(last);
        }
        let Some(Found { sight, .. }) = found.filter(|found| found.is_of(&last)) else {
            return Some(last.ended(End::Lost, ""));
        };
        last.output = sight.output.clone().unwrap_or(last.output);
        Some(sight.end.iter().fold(last, |last, (end, reason)| last.ended(*end, reason)))
    }

    fn is_due(&self, last: &Record, found: Option<&Found>) -> bool {
        let never_ran = last.end.is_none() && found.is_some_and(|it| it.sight.is_at_rest() && !it.sight.has_run);
        last.inputs != self.wanted.inputs
            || (self.wanted.rerun.is_some() && self.wanted.rerun != last.rerun)
            // What has changed, though no input, may be what lets the pod start.
            || (never_ran && last.pod != self.wanted.pod)
            || self.wait_after(last) == Some(Duration::ZERO)
    }

    /// What is left of the time until the same inputs run again.
    fn wait_after(&self, last: &Record) -> Option<Duration> {
        let retry = self.job.retry_after.filter(|_| last.end != Some(End::Succeeded));
        let wait = last.end.and(retry.into_iter().chain(self.job.repeat_after).min())?;
        Some(wait.saturating_sub(age(&last.ended_at)))
    }

    /// Deletes an earlier run's Job, unless that would interrupt it.
    fn remove(&mut self, found: &Found, last: Option<&Record>) -> Result<bool> {
        let metadata = &found.job["metadata"];
        if !found.sight.is_at_rest() || metadata["deletionTimestamp"].is_string() {
            return Ok(false);
        }
        if found.sight.end.is_none() {
            let now = Sight::of(self.cx, &found.job, true)?;
            if !now.is_at_rest() || now.has_run != found.sight.has_run {
                return Ok(false);
            }
            if let Some(last) = last.filter(|last| last.end.is_none()) {
                self.store(&Record { inputs: String::new(), ..last.clone() })?;
            }
        }
        self.jobs().if_uid(text(&metadata["uid"])).delete(&self.job.name)?;
        Ok(true)
    }

    fn start(&mut self, record: Record) -> Result<Run> {
        let mut manifest = self.job.manifest();
        if let Some(name) = &self.job.hash_annotation {
            manifest["metadata"]["annotations"][name] = json!(record.inputs);
        }
        manifest["metadata"]["annotations"][record::ON_JOB] = json!(serde_json::to_string(&record)?);
        let options = Ensure::default().update(Update::Never);
        let job = self.cx.ensure_with(manifest, if self.job.is_retained { options.retain() } else { options })?;
        let found = Found { mark: Record::on_job(&job), job, sight: Sight { needs_polling: true, ..Sight::default() } };
        if !found.is_of(&record) {
            // The host has adopted a Job that was in the way. The next run sees it as the parent's.
            return Ok(Run { next: Some(Duration::ZERO), ..self.pending(State::Waiting) });
        }
        self.store(&record)?;
        Ok(self.report(record, Some(found)))
    }

    fn store(&mut self, record: &Record) -> Result<()> {
        if self.stored.as_ref() != Some(record) {
            let annotations = json!({&self.annotation: serde_json::to_string(record)?});
            let patch = json!({"metadata": {"uid": self.parent.uid, "annotations": annotations}});
            let stored = self.cx.api(self.cx.kind.clone()).patch(&self.parent.name, Patch::Merge(patch));
            stored.map_err(|error| Error::transient(error.reason(), format_args!("recording the run: {error}")))?;
            self.stored = Some(record.clone());
        }
        Ok(())
    }

    fn pending(&self, state: State) -> Run {
        Run::new(state, self.wanted.clone())
    }

    fn report(&self, record: Record, found: Option<Found>) -> Run {
        let (job, sight) = found.filter(|found| found.is_of(&record)).map(|found| (found.job, found.sight)).unzip();
        let sight = sight.unwrap_or_default();
        let state = record.end.map_or_else(|| sight.state(), |end| State::after(end, &record.reason));
        let next = self.wait_after(&record).or(sight.next());
        Run { job, next, ..Run::new(state, record) }
    }
}
