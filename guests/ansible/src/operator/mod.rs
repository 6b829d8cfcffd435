//! Runs one playbook or role for each object of any kind.

mod config;
mod status;
mod variables;

use std::time::Duration;

use trimtab_sdk::{
    Level, Metadata,
    jobs::{Job, Run, State},
    names,
    prelude::*,
};

pub use self::config::Operator;
use self::config::{Detail, Play, Wait};
use crate::{
    TTL, invalid, results,
    runner::{self, Runner},
    vars,
};

const PERIOD: &str = "ansible.sdk.operatorframework.io/reconcile-period";
/// A pod that cannot be made or mounted shows only in Events, which are not watched.
const WIND_DOWN_POLL: Duration = Duration::from_secs(10);
const RETRY_DELETION_AFTER: Wait = Wait(Some(Duration::from_secs(60)));

impl Operator {
    pub fn controller(self, runner: Runner) -> Result<Controller> {
        self.check().map_err(|why| Error::terminal("InvalidConfig", why))?;
        let (again, runner_again) = (self.clone(), runner.clone());
        let controller = Controller::new("ansible", self.target.to_kind(), move |cx, object| {
            Subject::new(cx, &self, &runner, object)?.reconcile()
        });
        let Some(play) = again.on_delete.clone() else { return Ok(controller.runs_jobs()) };
        Ok(controller
            .runs_jobs()
            .finalize(move |cx, object, cause| Subject::new(cx, &again, &runner_again, object)?.finalize(&play, cause)))
    }
}

/// One object's turn.
struct Subject<'a> {
    cx: &'a Context,
    operator: &'a Operator,
    runner: &'a Runner,
    metadata: Metadata,
    object: Value,
}

impl<'a> Subject<'a> {
    fn new(cx: &'a Context, operator: &'a Operator, runner: &'a Runner, object: Value) -> Result<Self> {
        Ok(Self { cx, operator, runner, metadata: serde_json::from_value(object["metadata"].clone())?, object })
    }

    fn reconcile(&self) -> Result<Outcome> {
        let play = &self.operator.run;
        let run = self.period().and_then(|period| {
            let job =
                self.job(play, "", None)?.repeat_after(period.0).retry_after(play.retry_after.unwrap_or_default().0);
            self.sync(&job, None)
        });
        self.report(&run)
    }

    fn finalize(&self, play: &Play, cause: Cause) -> Result<Outcome> {
        let usual = self.job_name("");
        if cause == Cause::Deselected {
            // It may be running.
            self.cx.api(Kind::JOB).namespace(self.namespace()?).keep(&usual)?;
            return Ok(Outcome::converged());
        }
        let usual = Job::new(&usual, Value::Null).namespace(self.namespace()?);
        if !usual.wind_down(self.cx)? {
            return Ok(Outcome::progressing().requeue_after(WIND_DOWN_POLL));
        }
        // With the UID, an earlier object of this name does not count as this one's deletion.
        let run = self.job(play, "-delete", Some(&self.metadata.uid)).and_then(|job| {
            let job = job.retain().retry_after(play.retry_after.unwrap_or(RETRY_DELETION_AFTER).0);
            self.sync(&job, Some(TTL))
        });
        match &run {
            // A status that is refused must not keep the object.
            Ok(Run { state: State::Succeeded, .. }) => Ok(Outcome::converged()),
            // Nothing ran for it, so there is nothing to undo.
            Err(error) if error.reason() == "InvalidSpec" && !usual.is_on_record(&self.metadata) => {
                Ok(Outcome::converged())
            }
            // No Job will ever be allowed there, and the namespace waits for this object.
            Err(error) if error.details().is_some_and(|it| it["causes"][0]["reason"] == "NamespaceTerminating") => {
                let message = "the deletion playbook is skipped, as its namespace is going; set operator.jobNamespace";
                self.cx.log(Level::Warn, message, json!({}));
                Ok(Outcome::converged())
            }
            _ => self.report(&run),
        }
    }

    fn period(&self) -> Result<Wait> {
        let own = self.metadata.annotations.get(PERIOD).map(|text| Wait::try_from(text.clone()));
        own.unwrap_or(Ok(self.operator.period)).map_err(|why| invalid(format_args!("the annotation {PERIOD}: {why}")))
    }

    fn job_name(&self, ending: &str) -> String {
        let suffix = self.operator.job_suffix.clone().unwrap_or_else(|| self.operator.target.kind.to_lowercase());
        // The slash brings a hash, which keeps the objects of all namespaces apart in one.
        let origin = self.metadata.namespace.as_ref().filter(|_| self.operator.job_namespace.is_some());
        let origin = origin.map(|namespace| format!("{namespace}/")).unwrap_or_default();
        names::child(&(origin + &self.metadata.name), &(suffix + ending))
    }

    fn namespace(&self) -> Result<&str> {
        let remedy = "a cluster-scoped object has no namespace for its Job; set operator.jobNamespace in the config";
        let namespace = self.operator.job_namespace.as_ref().or(self.metadata.namespace.as_ref());
        namespace.map(String::as_str).ok_or_else(|| Error::terminal("InvalidConfig", remedy))
    }

    fn job(&self, play: &Play, ending: &str, uid: Option<&str>) -> Result<Job<'static>> {
        let name = self.job_name(ending);
        let mut own_vars = variables::of(&self.object, self.operator)?;
        // The config's variables win, and they are its author's, so they may be templates.
        own_vars.retain(|name, _| !play.vars.contains_key(name));
        let extra_vars = vars::yaml(&own_vars, self.runner.template_vars) + &vars::yaml(&play.vars, true);
        // The kubelet would take `$$` and `$(…)` for its own.
        let texts = [&play.playbook, &play.contents(), &play.inventory, &play.cmd_line].map(|it| it.replace('$', "$$"));
        let [playbook, contents, inventory, cmd_line] = &texts;
        let container = json!({
            "name": "ansible",
            "args": runner::args(&[], playbook, &name),
            "env": runner::variables(inventory, contents, cmd_line, &extra_vars)?,
        });
        let inputs = (variables::content(&self.object), &texts, &play.vars, self.runner.image(), uid);
        let job = Job::new(&name, self.runner.pod(&json!({"restartPolicy": "Never"}), &container)).inputs(inputs)?;
        let labels = [("app.kubernetes.io/name".into(), "ansible".into())].into();
        Ok(job.namespace(self.namespace()?).labels(&labels).backoff_limit(play.backoff_limit.unwrap_or(6).into()))
    }

    fn sync(&self, job: &Job<'_>, ttl: Option<Duration>) -> Result<Run> {
        let run = job.sync(self.cx)?;
        run.settle(self.cx, ttl)?;
        Ok(run)
    }

    fn report(&self, run: &Result<Run>) -> Result<Outcome> {
        let outcome = run.as_ref().map_or_else(|error| Outcome::failed(error.clone()), results::outcome);
        let status = status::of(self.detail()?, &self.object["status"], &self.metadata, run);
        Ok(status.into_iter().fold(outcome, Outcome::status))
    }

    /// A built-in kind's status has neither room for ours, nor need of it.
    fn detail(&self) -> Result<Detail> {
        let target = &self.operator.target;
        let is_custom = target.group().contains('.') && !target.group().ends_with(".k8s.io");
        let has_status =
            self.cx.discover(target.to_kind())?.is_some_and(|it| it.subresources.contains(&"status".into()));
        Ok(self.operator.status.unwrap_or(if is_custom && has_status { Detail::Full } else { Detail::None }))
    }
}
