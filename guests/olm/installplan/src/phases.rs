//! Takes an InstallPlan from one phase to the next.
//!
//! No step runs until the plan is approved, its bundles are unpacked and its namespace has exactly one
//! OperatorGroup. A plan that has ended stays so, unless it failed for lack of a permission that is later
//! granted.

use std::time::Duration;

use olm_api::{
    Reference, age, group, now,
    plan::{FAILED, NOT_PERSISTED, PENDING, Plan, Status},
};
use serde::de::IgnoredAny;
use trimtab_sdk::prelude::*;

use crate::{
    bundles::Bundles,
    config::Config,
    execution::{Execution, is_done},
    fault::{self, Fault, FaultKind},
};

const INSTALLED: &str = "Installed";
const CHECK_FAILED: &str = "InstallCheckFailed";
/// This condition is true while a step fails. Its last transition starts that step's timeout.
const RETRYING: &str = "Retrying";
const FORBIDDEN: &str = "Forbidden";
/// Much of what can block a step, such as an admission policy, cannot be watched.
const BLOCKED_POLL: Duration = Duration::from_secs(5);
const REWORD_AFTER: Duration = Duration::from_secs(10);

pub fn advance(cx: &Context, config: &Config, plan: Plan) -> Result<Outcome> {
    let status = &plan.status;
    let lacked_rights = status.conditions.holding(RETRYING).is_some_and(|it| it.reason == FORBIDDEN);
    let is_empty = status.plan.is_empty() && status.bundle_lookups.is_empty();
    if is_empty || plan.metadata.deletion_timestamp.is_some() || (status.has_ended() && !lacked_rights) {
        // This prunes the plan's copies of its bundles, which is why nothing else converges.
        return Ok(Outcome::converged());
    }
    let mut reconciliation = Reconciliation { cx, config, status: status.clone(), plan };
    let outcome = reconciliation.run()?;
    reconciliation.save()?;
    Ok(outcome)
}

struct Reconciliation<'a> {
    cx: &'a Context,
    config: &'a Config,
    plan: Plan,
    /// The status to save.
    status: Status,
}

impl Reconciliation<'_> {
    fn save(&mut self) -> Result<()> {
        self.plan.save(self.cx, &self.status)
    }

    fn run(&mut self) -> Result<Outcome> {
        match self.persist_lookups() {
            // A grant resumes a failed plan at `Installing`, so one that has not got that far must only retry.
            Err(fault) if fault.kind == FaultKind::Forbidden => {
                return self.handle_fault(Fault { kind: FaultKind::Unavailable, ..fault });
            }
            Err(fault) => return self.handle_fault(fault),
            Ok(()) => {}
        }
        let account = match account(self.cx, self.plan.namespace())? {
            Ok(account) => account,
            Err(_) if self.status.has_ended() => return Ok(Outcome::progressing()),
            Err(message) => {
                self.status.conditions.set(INSTALLED, false, CHECK_FAILED, &message);
                // No step is tried meanwhile, so no timeout may run.
                self.status.conditions.remove(RETRYING);
                self.status.message.clone_from(&message);
                return Ok(Outcome::failed(Error::terminal(CHECK_FAILED, message)));
            }
        };
        let status = &mut self.status;
        if status.conditions.get(INSTALLED).is_some_and(|it| it.reason == CHECK_FAILED) {
            status.conditions.set(INSTALLED, false, "Unknown", "");
        }
        status.attenuated_service_account_ref.clone_from(&account);
        if status.phase == "RequiresApproval" && self.plan.spec.approved {
            status.phase = "Installing".into();
        }
        let awaited = status.bundle_lookups.iter().find(|lookup| status.awaits(lookup));
        if awaited.is_some() || !["Installing", "Failed"].contains(&status.phase.as_str()) {
            status.conditions.remove(RETRYING);
            let why = awaited.and_then(|it| {
                Some((&it.identifier, it.conditions.holding(FAILED).or(it.conditions.holding(PENDING))?))
            });
            status.message = why.map(|(name, why)| format!("unpacking {name}: {}", why.message)).unwrap_or_default();
            return Ok(Outcome::progressing());
        }
        self.install(account)
    }

    fn persist_lookups(&mut self) -> fault::Result<()> {
        let (bundles, status) = (Bundles::new(self.cx, &self.plan), &mut self.status);
        let mut has_persisted = false;
        // In their order, so that the order of steps does not depend on which Job was quickest.
        for at in 0..status.bundle_lookups.len() {
            let lookup = status.bundle_lookups[at].clone();
            if !status.awaits(&lookup) {
                continue;
            }
            let is_unpacked =
                lookup.conditions.holding(NOT_PERSISTED).is_some() && lookup.conditions.holding(PENDING).is_none();
            let steps = if is_unpacked { bundles.steps(&lookup) } else { Ok(None) };
            let Some(steps) = steps.map_err(|fault| fault.about(format_args!("the bundle {}", lookup.path)))? else {
                return Ok(());
            };
            let key = |step: &olm_api::plan::Step| {
                (step.resolving.clone(), step.resource.kind.clone(), step.resource.name.clone())
            };
            let known = Vec::from_iter(status.plan.iter().map(key));
            status.plan.extend(steps.into_iter().filter(|step| !known.contains(&key(step))));
            status.bundle_lookups[at].conditions.remove(NOT_PERSISTED);
            has_persisted = true;
        }
        if has_persisted && ["", "Planning"].contains(&status.phase.as_str()) {
            let needs_approval = self.plan.spec.approval == "Manual" && !self.plan.spec.approved;
            status.phase = if needs_approval { "RequiresApproval" } else { "Installing" }.into();
        }
        Ok(())
    }

    fn install(&mut self, account: Option<Reference>) -> Result<Outcome> {
        self.status.start_time.get_or_insert_with(now);
        let mut execution = Execution::new(self.cx, self.config, &self.plan, account);
        let checked = match execution.check(&self.plan, &mut self.status.plan) {
            Ok(checked) => checked,
            Err(fault) => return self.handle_fault(fault),
        };
        if self.status.has_ended() {
            self.status.phase = "Installing".into();
            self.status.conditions.remove(INSTALLED);
        }
        // This fails if the plan has changed or gone, and then nothing is made.
        self.save()?;
        if let Err(fault) = execution.carry_out(checked, &mut self.status.plan) {
            return self.handle_fault(fault);
        }
        self.status.conditions.remove(RETRYING);
        self.status.message.clear();
        if !self.status.plan.iter().all(is_done) {
            return Ok(Outcome::progressing());
        }
        self.status.phase = "Complete".into();
        self.status.conditions.set(INSTALLED, true, "", "");
        Ok(Outcome::progressing())
    }

    /// Retries until the fault's timeout, counted from when it was first seen, and then fails the plan.
    fn handle_fault(&mut self, Fault { kind, message }: Fault) -> Result<Outcome> {
        let (reason, timeout) = match kind {
            FaultKind::Permanent => ("Hopeless", Duration::ZERO),
            FaultKind::Blocked => ("Blocked", self.config.retry_timeout.0),
            FaultKind::Forbidden => (FORBIDDEN, self.config.forbidden_timeout.0),
            FaultKind::Unavailable => ("Unavailable", Duration::MAX),
        };
        if kind == FaultKind::Forbidden {
            self.await_rights()?;
        }
        let (has_failed, conditions) = (self.status.has_ended(), &mut self.status.conditions);
        if has_failed && kind == FaultKind::Unavailable {
            return Err(Error::transient(reason, message));
        }
        let subject = |message| str::split(message, ": ").next();
        if conditions.get(RETRYING).is_some_and(|it| it.reason != reason || subject(&it.message) != subject(&message)) {
            conditions.remove(RETRYING);
        }
        // Each write triggers a run, so writing a message that always differs would loop.
        let written = conditions.get(RETRYING).and_then(|it| it.last_update_time.as_deref());
        if written.is_none_or(|written| age(written) >= REWORD_AFTER) {
            conditions.set(RETRYING, true, reason, &message);
        }
        let since = conditions.get(RETRYING).and_then(|it| it.last_transition_time.as_deref()).unwrap_or_default();
        let message = conditions.get(RETRYING).map_or(message, |it| it.message.clone());
        if !has_failed && age(since) < timeout {
            self.status.message = format!("retrying execution due to error: {message}");
            let outcome = Outcome::failed(Error::transient(reason, message));
            return Ok(if kind == FaultKind::Blocked { outcome.requeue_after(BLOCKED_POLL) } else { outcome });
        }
        // A plan that failed for lack of a permission resumes when that is granted.
        if kind != FaultKind::Forbidden {
            conditions.remove(RETRYING);
        }
        conditions.set(INSTALLED, false, "InstallComponentFailed", &message);
        (self.status.phase, self.status.message) = ("Failed".into(), message.clone());
        Ok(Outcome::failed(Error::terminal("InstallComponentFailed", message)))
    }

    /// These reads are tracked, so a grant triggers the next run at once.
    fn await_rights(&self) -> Result<()> {
        olm_api::RBAC.into_iter().try_for_each(|kind| self.cx.api(kind).list::<IgnoredAny>().map(drop))
    }
}

/// The ServiceAccount that steps run as, if any, or why the namespace is not ready for them.
fn account(cx: &Context, namespace: &str) -> Result<Result<Option<Reference>, String>> {
    let mut groups = group::all(cx)?;
    groups.retain(|group| !group.status.namespaces.is_empty());
    let group = match groups.as_slice() {
        [group] => group,
        [] => return Ok(Err("no operator group found that is managing this namespace".into())),
        all => {
            return Ok(Err(format!("more than one operator group(s) are managing this namespace count={}", all.len())));
        }
    };
    let name = &group.spec.service_account_name;
    Ok(match group.status.service_account_ref.as_ref().filter(|account| account.name == *name) {
        _ if name.is_empty() => Ok(None),
        Some(account) => Ok(Some(account.clone())),
        None => Err(format!(
            "please make sure the service account exists. sa={name} operatorgroup={namespace}/{}",
            group.metadata.name
        )),
    })
}
