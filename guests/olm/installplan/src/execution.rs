//! Checks all the steps that are left, and only then carries them out.
//!
//! Writes are first tried as dry runs, so a refusal is usually found before anything is installed. The caller
//! must save the steps' statuses between `check` and `carry_out`.

use olm_api::{
    Reference,
    plan::{Plan, Step},
    text,
};
use trimtab_sdk::{Api, Context, Kind, Patch, Value};

use crate::{
    action::{Action, ParsedStep},
    bundles::Bundles,
    config::Config,
    crd,
    fault::{Fault, FaultKind, Result},
    kinds::{self, Class},
    merge,
    owners::Owners,
};

/// Saved before the object is created, so that after a crash the step still ends as `Created` and not `Present`.
const NOT_PRESENT: &str = "NotPresent";
const WAITING: &str = "WaitingForApi";
const LEFT_OUT: &str = "NotCreated";

pub fn is_done(step: &Step) -> bool {
    ["Created", "Present"].contains(&step.status.as_str()) || (step.optional && step.status == LEFT_OUT)
}

/// The writes that have passed their checks.
pub struct Checked(Vec<(Action, Write)>);

enum Write {
    Create,
    /// Holds the live object.
    Patch(Value),
    /// Holds the live object, which needs no change.
    Nothing(Value),
}

pub struct Execution<'a> {
    cx: &'a Context,
    config: &'a Config,
    account: Option<Reference>,
    namespace: String,
    /// The CSVs that are about to be made.
    coming: Vec<Value>,
}

impl<'a> Execution<'a> {
    pub fn new(cx: &'a Context, config: &'a Config, plan: &Plan, account: Option<Reference>) -> Self {
        Self { cx, config, account, namespace: plan.namespace().to_owned(), coming: Vec::new() }
    }

    /// Writes nothing but the statuses in `steps`.
    pub fn check(&mut self, plan: &Plan, steps: &mut [Step]) -> Result<Checked> {
        let actions = self.read(plan, steps)?;
        self.coming = actions.iter().filter(|action| action.class == Class::Csv).map(|it| it.object.clone()).collect();
        let mut checked = Vec::new();
        for action in actions {
            let step = &mut steps[action.at];
            match self.check_one(plan, &action, &checked) {
                Ok(write) => checked.extend(write.map(|write| (action, write))),
                Err(fault) if step.optional && fault.kind == FaultKind::Forbidden => {
                    self.leave_out(step, &fault.message)
                }
                Err(fault) => return Err(about(step, fault)),
            }
        }
        for (action, _) in checked.iter().filter(|(_, write)| matches!(write, Write::Create)) {
            steps[action.at].status = NOT_PRESENT.into();
        }
        Ok(Checked(checked))
    }

    fn read(&self, plan: &Plan, steps: &mut [Step]) -> Result<Vec<Action>> {
        let (mut bundles, mut actions) = (Bundles::new(self.cx, plan), Vec::new());
        self.note_established(steps)?;
        let is_crd_to_come = |step: &Step| is_crd(step) && !is_done(step);
        let coming =
            Vec::from_iter(steps.iter().filter(|step| is_crd_to_come(step)).map(|step| step.resource.name.clone()));
        for (at, step) in steps.iter_mut().enumerate().filter(|(_, step)| !is_done(step) && !is_waiting(step)) {
            let (kind, name) = (step.resource.kind.clone(), step.resource.name.clone());
            step.optional |= self.config.optional_kinds.contains(&kind);
            let fault = match Action::read(self.cx, self.config, plan, &mut bundles, at, step)
                .map_err(|it| about(step, it))?
            {
                ParsedStep::Action(action) => {
                    actions.push(action);
                    continue;
                }
                ParsedStep::NotServed(api_version) => {
                    let group = kinds::split(&api_version).0;
                    let crd = kinds::find(group, &kind).map(|it| format!("{}.{group}", it.plural));
                    if crd.is_some_and(|crd| coming.contains(&crd)) {
                        continue;
                    }
                    Fault::blocked(format_args!(
                        "api-server resource not found installing {kind} {name}: the cluster does not serve {api_version} {kind}; \
                         install that API, or list the kind under optionalKinds in the Reconciler's config"
                    ))
                }
                ParsedStep::Unsupported(group) => {
                    step.status = "UnsupportedResource".into();
                    Fault::permanent(format_args!(
                        "the InstallPlan contains invalid data: {kind} {name} of the API group {group:?} is of an unsupported kind; \
                         take it out of the bundle"
                    ))
                }
            };
            if !step.optional {
                return Err(fault);
            }
            self.leave_out(step, &fault.message);
        }
        Ok(actions)
    }

    fn leave_out(&self, step: &mut Step, why: &str) {
        step.status = LEFT_OUT.into();
        self.cx.warning(
            "OptionalStepSkipped",
            &format!("{} {} is left out: {why}", step.resource.kind, step.resource.name),
        );
    }

    /// `None` if the step has to wait for the next run.
    fn check_one(&self, plan: &Plan, action: &Action, earlier: &[(Action, Write)]) -> Result<Option<Write>> {
        let earlier_for = |kind: &Value, name: &Value| {
            earlier.iter().map(|(it, _)| it).find(|it| it.object["kind"] == *kind && it.name() == name)
        };
        if let Some(twin) = earlier_for(&action.object["kind"], &action.object["metadata"]["name"]) {
            let is_shared = matches!(action.class, Class::Crd | Class::Account) || twin.resolving == action.resolving;
            return match is_shared || merge::is_alike(&twin.object, &action.object) {
                true => Ok(None),
                false => {
                    Err(Fault::permanent(format_args!("{} has another of this name; install only one", twin.resolving)))
                }
            };
        }
        if let Some(live) = self.cx.api(action.kind()).live().get(action.name())? {
            return self.check_change(action, live, earlier).map(Some);
        }
        if action.class == Class::Csv && !plan.spec.cluster_service_version_names.iter().any(|it| it == action.name()) {
            self.owners().check_dependency(&action.object)?;
        }
        let role = &action.object["roleRef"];
        match self.write(&self.api(action).dry_run(), action, None) {
            // Whether it may be bound depends on a role that an earlier step is yet to make.
            Err(fault) if is_about_role(action, &fault) && earlier_for(&role["kind"], &role["name"]).is_some() => {}
            tried => drop(tried?),
        }
        Ok(Some(Write::Create))
    }

    fn check_change(&self, action: &Action, live: Value, earlier: &[(Action, Write)]) -> Result<Write> {
        if live["metadata"]["deletionTimestamp"].is_string() {
            return Err(Fault::blocked("it is being deleted; let that end"));
        }
        if action.only_creates() {
            return Ok(Write::Nothing(live));
        }
        if let Some(objection) = self.owners().objection(action, &live)? {
            // Operators often ship the same ClusterRole, which neither then needs to change.
            return match merge::is_alike(&live, &action.object) {
                true => Ok(Write::Nothing(live)),
                false => Err(Fault::blocked(format_args!("it exists, and {objection}"))),
            };
        }
        let tried = self.write(&self.api(action).dry_run(), action, Some(&live));
        if action.class == Class::Crd {
            crd::check_stored_versions(&live, &action.object)?;
            // This check can name objects in any namespace, so it runs only if the account may change the CRD.
            if tried.is_ok() {
                crd::check_objects(self.cx, &live, &action.object)?;
            }
        }
        let gains_owner = earlier.iter().any(|(it, write)| it.class == Class::Csv && matches!(write, Write::Create));
        Ok(if tried? == live && !gains_owner { Write::Nothing(live) } else { Write::Patch(live) })
    }

    pub fn carry_out(&self, Checked(checked): Checked, steps: &mut [Step]) -> Result<()> {
        // Drop the warnings of the dry runs, which the real writes repeat.
        self.cx.take_warnings();
        for (action, write) in checked {
            let step = &mut steps[action.at];
            let written = match write {
                Write::Create => self.write(&self.api(&action), &action, None),
                Write::Patch(live) => self.write(&self.api(&action), &action, Some(&live)),
                Write::Nothing(live) => Ok(live),
            };
            let written = written.map_err(|fault| about(step, fault))?;
            let warnings = self.cx.take_warnings();
            if !warnings.is_empty() {
                let message = format!("{} {}: {}", step.resource.kind, action.name(), warnings.join("; "));
                self.cx.warning_at(&format!("status.plan[{}]", action.at), "AppliedWithWarnings", &message);
            }
            let is_new = step.status == NOT_PRESENT;
            let must_wait = action.class == Class::Crd && (is_new || !crd::is_established(&written).unwrap_or(false));
            step.status = if must_wait {
                WAITING
            } else if is_new {
                "Created"
            } else {
                "Present"
            }
            .into();
        }
        self.note_established(steps)
    }

    /// These reads are tracked, so a CRD that becomes established triggers the next run.
    fn note_established(&self, steps: &mut [Step]) -> Result<()> {
        for step in steps.iter_mut().filter(|step| is_waiting(step)) {
            match self.cx.api(Kind::CRD).get(&step.resource.name)? {
                None => step.status = NOT_PRESENT.into(),
                Some(crd) if crd::is_established(&crd).map_err(|fault| about(step, fault))? => {
                    step.status = "Created".into()
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn write(&self, api: &Api, action: &Action, live: Option<&Value>) -> Result<Value> {
        let wanted = self.owners().mark(action)?;
        let Some(live) = live else { return Ok(api.create(wanted)?) };
        let mut patch = merge::patch(live, &wanted);
        if action.class == Class::Crd {
            crd::unmark_gone(self.cx, live, &mut patch)?;
            crd::keep_conversion(live, &mut patch);
        }
        Ok(api.patch(action.name(), Patch::Merge(patch))?)
    }

    fn api(&self, action: &Action) -> Api {
        let api = self.cx.api(action.kind());
        let is_exempt = action.class == Class::Crd && self.config.crds_bypass_service_account;
        // Only the name is taken from status, so that it cannot point to another namespace's ServiceAccount.
        self.account.iter().filter(|_| !is_exempt).fold(api, |api, account| api.act_as(&self.namespace, &account.name))
    }

    fn owners(&self) -> Owners<'_> {
        Owners { cx: self.cx, namespace: &self.namespace, coming: &self.coming }
    }
}

fn is_crd(step: &Step) -> bool {
    step.resource.kind == "CustomResourceDefinition"
}

fn is_waiting(step: &Step) -> bool {
    is_crd(step) && step.status == WAITING
}

fn is_about_role(action: &Action, fault: &Fault) -> bool {
    let role = text(&action.object["roleRef"]["name"]);
    fault.kind == FaultKind::Blocked && fault.message.contains(&format!("\"{role}\" not found"))
}

fn about(step: &Step, fault: Fault) -> Fault {
    fault.about(format_args!("{} {}", step.resource.kind, step.resource.name))
}
