//! Works out where a CSV stands, and does what that phase calls for.

use std::time::Duration;

use olm_api::{age, csv, name, phase, text, workload};
use olm_certificate::Lifetime;
use trimtab_sdk::{prelude::*, time};

use crate::{
    WORKLOAD, deployments, grants,
    membership::{self, Membership},
    operator::Operator,
    requirements,
    standing::{Standing, is_admitted},
    webhooks,
};

pub fn advance(cx: &Context, csv: Value, install_timeout: Duration, lifetime: Lifetime) -> Result<Outcome> {
    if csv::is_copy(&csv) {
        return Ok(Outcome::converged());
    }
    let operator = match Operator::read(cx, &csv) {
        Err(error) if error.is_terminal() => {
            let mut status = serde_json::from_value(csv["status"].clone()).unwrap_or_default();
            Standing::failed("InvalidInstallStrategy", error.message()).note_in(&mut status);
            return Ok(Outcome::failed(error).status(status));
        }
        operator => operator?,
    };
    let mut pass = Pass {
        status: operator.status.clone(),
        operator,
        install_timeout,
        lifetime,
        outcome: Outcome::progressing(),
        wait: None,
    };
    let standing = pass.run()?;
    if (standing.phase, standing.reason) != (&pass.status.standing.phase, &pass.status.standing.reason) {
        let tell = if standing.phase == "Failed" { Context::warning } else { Context::event };
        tell(cx, standing.reason, &standing.message);
        // A status that the host writes brings no run by itself.
        pass.wait = Some(Duration::ZERO);
    }
    standing.note_in(&mut pass.status);
    Ok(pass.wait.into_iter().fold(pass.outcome.status(pass.status), Outcome::requeue_after))
}

struct Pass<'a> {
    operator: Operator<'a>,
    install_timeout: Duration,
    lifetime: Lifetime,
    /// As it is to be, but for its standing.
    status: csv::Status,
    /// Only a pass that has named every child that is to stay may converge.
    outcome: Outcome,
    wait: Option<Duration>,
}

impl Pass<'_> {
    fn run(&mut self) -> Result<Standing> {
        if let Some(targets) = membership::targets(self.operator.cx)? {
            grants::narrow(self.operator.cx, &targets)?;
            webhooks::narrow(self.operator.cx, &targets)?;
        }
        if let Some(standing) = self.give_way()? {
            return Ok(standing);
        }
        let membership = match membership::join(&mut self.operator)? {
            Ok(membership) => membership,
            Err(standing) => {
                // A second group is a slip that says nothing about who may be watched.
                if standing.phase == "Failed" && standing.reason != "TooManyOperatorGroups" {
                    self.withdraw_grants()?;
                }
                return Ok(standing);
            }
        };
        let (operator, old) = (&self.operator, &self.operator.status.standing);
        if old.phase.is_empty() {
            return Ok(Standing::new("Pending", "RequirementsUnknown", "requirements not yet checked"));
        }
        let is_admitted = is_admitted(&old.phase, &old.reason);
        if let Some(standing) = invalidity(operator, &membership).or(membership::conflict(operator, &membership)?) {
            self.withdraw_grants()?;
            return Ok(standing);
        }
        self.status.requirement_status = requirements::check(operator, &membership, is_admitted)?;
        let unmet = Vec::from_iter(
            self.status.requirement_status.iter().filter(|it| it.status != "Present").map(|it| it.message.as_str()),
        );
        if !unmet.is_empty() {
            let phase = if old.phase == "Succeeded" { "Failed" } else { "Pending" };
            let standing = Standing::new(
                phase,
                "RequirementsNotMet",
                format!("one or more requirements are not met: {}", unmet.join("; ")),
            );
            return Ok(standing);
        }
        let is_at_work = |older: &&Value| {
            !["Replacing", "Deleting"].contains(&phase(older)) && older["metadata"]["deletionTimestamp"].is_null()
        };
        if let Some(older) = operator.predecessors.iter().find(is_at_work) {
            return Ok(Standing::new(
                "Pending",
                "RequirementsNotMet",
                format!("waiting for {} to give way", name(older)),
            ));
        }
        if !is_admitted {
            return Ok(Standing::new(
                "InstallReady",
                "AllRequirementsMet",
                "all requirements found, attempting install",
            ));
        }
        match self.install(&membership) {
            Ok(deployments) => self.judge(&deployments, &membership),
            Err(error) if error.is_outdated() || error.is_passing() => Err(error),
            Err(error) => {
                let standing = Standing::failed("InstallComponentFailed", format!("install strategy failed: {error}"));
                self.outcome = Outcome::failed(error);
                Ok(standing)
            }
        }
    }

    /// While a newer version is there, this one leaves its children alone, for that to take over.
    fn give_way(&self) -> Result<Option<Standing>> {
        let Operator { cx, metadata, successors, status, .. } = &self.operator;
        let Some(next) = successors.first() else { return Ok(None) };
        if !successors.iter().any(|newer| phase(newer) == "Succeeded") {
            return Ok(Some(Standing::new(
                "Replacing",
                "BeingReplaced",
                format!("being replaced by csv: {}", name(next)),
            )));
        }
        // Oldest first, or an older one would lose sight of its successors.
        if status.standing.phase == "Deleting" && self.operator.predecessors.is_empty() {
            cx.api(csv::KIND).if_uid(&metadata.uid).delete(&metadata.name)?;
        }
        Ok(Some(Standing::new(
            "Deleting",
            "Replaced",
            "has been replaced by a newer ClusterServiceVersion that has successfully installed",
        )))
    }

    /// It may go on running, but with no rights outside its own namespace.
    fn withdraw_grants(&mut self) -> Result<()> {
        keep_all(self.operator.cx, &WORKLOAD)?;
        self.outcome = Outcome::converged();
        Ok(())
    }

    fn install(&mut self, membership: &Membership) -> Result<Vec<Value>> {
        let operator = &self.operator;
        grants::ensure(operator, &membership.targets)?;
        let servers = webhooks::prepare(operator, self.lifetime)?;
        let deployments = deployments::ensure(operator, &servers)?;
        webhooks::register(operator, &servers, &membership.targets)?;
        let first_due = servers.values().map(|server| &server.certificate).min_by_key(|it| it.renew_at);
        self.status.certs_last_updated = first_due.map(|it| it.issued_at.clone());
        self.status.certs_rotate_at = first_due.map(|it| time::format(it.renew_at));
        (self.outcome, self.wait) = (Outcome::converged(), first_due.map(|it| it.renew_in()));
        Ok(deployments)
    }

    fn judge(&mut self, deployments: &[Value], membership: &Membership) -> Result<Standing> {
        let (operator, old) = (&self.operator, &self.operator.status.standing);
        let Some(unready) = deployments.iter().find(|deployment| !workload::is_rolled_out(deployment)) else {
            let watches_others = membership.targets != [operator.namespace()];
            let note = if watches_others { "; it is not copied to its target namespaces" } else { "" };
            return Ok(Standing::new(
                "Succeeded",
                "InstallSucceeded",
                format!("install strategy completed with no errors{note}"),
            ));
        };
        let pods: Vec<Value> = operator.cx.api(Kind::POD).label_selector(&workload::pod_selector(unready)).list()?;
        let why = workload::trouble(unready, &pods).map(|why| format!(": {why}")).unwrap_or_default();
        let message = format!("waiting for deployment {} to become ready{why}", name(unready));
        let is_current = unready["status"]["observedGeneration"] == unready["metadata"]["generation"];
        let is_stuck =
            is_current && text(&olm_api::condition(unready, "Progressing")["reason"]) == "ProgressDeadlineExceeded";
        let is_down = is_current && olm_api::condition(unready, "Available")["status"] == "False";
        let left = self.install_timeout.checked_sub(age(old.last_transition_time.as_deref().unwrap_or_default()));
        Ok(match (old.phase.as_str(), old.reason.as_str()) {
            ("Succeeded", _) if is_down => Standing::failed("ComponentUnhealthy", message),
            ("Failed", "ComponentUnhealthy") => Standing::failed("ComponentUnhealthy", message),
            ("Failed", "InstallCheckFailed") => Standing::failed("InstallCheckFailed", message),
            ("Installing", _) if is_stuck || left.is_none() => Standing::failed("InstallCheckFailed", message),
            _ => {
                self.wait = self.wait.into_iter().chain(left).min();
                Standing::new("Installing", "InstallWaiting", message)
            }
        })
    }
}

pub fn keep_all(cx: &Context, kinds: &[Kind]) -> Result<()> {
    for api in kinds.iter().map(|kind| cx.api(kind.clone())) {
        api.children::<Value>()?
            .iter()
            .try_for_each(|child| api.clone().namespace(text(&child["metadata"]["namespace"])).keep(name(child)))?;
    }
    Ok(())
}

/// What is wrong with the CSV itself.
fn invalidity(operator: &Operator<'_>, membership: &Membership) -> Option<Standing> {
    let spec = &operator.spec;
    if spec.install.strategy != "deployment" {
        return Some(Standing::failed("InvalidInstallStrategy", "spec.install.strategy must be deployment"));
    }
    if let Some(api) = spec.apiservicedefinitions.owned.first() {
        let message = format!(
            "it owns the APIService {}.{}, which is not supported; install it by other means",
            api.version, api.group
        );
        return Some(Standing::failed("UnsupportedAPIService", message));
    }
    webhooks::check(operator, &membership.targets).err().map(|why| Standing::failed("InvalidWebhookDescription", why))
}
