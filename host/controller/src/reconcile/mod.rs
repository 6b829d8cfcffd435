//! One run for one object: choose the hook, call the guest, serve its calls, and act on how it ends.
//!
//! Start with [`steps`], which has the order of things. [`rules`] decides, the modules beside it find the facts and
//! carry the decisions out, and [`effects`] is the only way that any of them can change anything.
//!
//! Every request is made as the Reconciler's ServiceAccount, but for a few lists that protect data. Any write may be
//! the last before a crash, so the next run must be able to finish from there. The caller sees to it that an object has
//! one run at a time.

mod adoption;
mod claims;
mod desired;
mod effects;
mod ensure;
mod finalizer;
mod give_up;
mod identity;
mod link;
mod ownership;
mod protected;
mod prune;
mod publish;
mod reads;
mod recreate;
mod replicas;
mod report;
mod retain;
pub mod rules;
mod run;
mod service;
mod status;
mod steps;
mod update;
mod writes;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use trimtab_core::{FinalizeCause, Hook, Key};
use trimtab_kube::{Object, Result};

pub use self::status::without_nulls;
pub(crate) use self::{
    claims::Claims,
    effects::{DryRun, ObjectDiff, Refusals},
    report::{ObjectState, RunReport, RunResult},
    run::Run,
};
use self::{
    effects::Live,
    rules::{Allowed, Parent, due_hook},
};
use crate::context::{LiveContext, RunConfig, Watches};

/// Makes the live runs of one controller.
#[derive(Clone)]
pub(crate) struct Reconcile {
    pub watches: Arc<Watches>,
    pub live: Arc<LiveContext>,
}

impl Reconcile {
    /// Runs the hook that is due for `key`, if one is, and tells people how that went.
    pub async fn run(&self, key: &Key, config: &RunConfig, state: ObjectState) -> RunReport {
        let (Self { watches, live }, began) = (self, Instant::now());
        let (request, record_limit) = live.captures.begin(key);
        let due = self.look_up(key, config, &state).await;
        let mut claims = state.claims.under(&config.revision);
        let (object, hook) = match due {
            Ok(Some((object, Some(hook)))) => (object, hook),
            Ok(found) => {
                let result = if found.is_some() { RunResult::NotDue } else { RunResult::Gone };
                return RunReport { claims: Some(claims.left_alone()), ..result.into() };
            }
            Err(error) => return RunReport { claims: Some(claims), ..RunResult::Unreadable(error.into()).into() },
        };
        let change = watches.target.id_with(&config.revision.id);
        let may_lose_children = config.revision.finalizes || live.context.reach().is_empty();
        let allowed = match hook {
            Hook::Reconcile => state.consent.for_children(&change, &config.revision.id, key),
            Hook::Finalize(FinalizeCause::Deselected)
                if may_lose_children && !claims.was_selected && !state.consent.allows_deselection(&change, key) =>
            {
                let fate = "it would be finalized and lose its children, since the selectors no longer match it";
                claims.pending = [(object.uid.clone(), fate.to_owned())].into();
                // No watch may show it any more.
                return RunReport { claims: Some(claims), untracked: true, ..RunResult::NotDue.into() };
            }
            _ => Allowed::All,
        };
        claims.was_selected |= hook == Hook::Reconcile;
        claims.pending.remove(&object.uid);
        let kind = &watches.resource.kind;
        let mut effects = Live { reconciler: live, kind, limits: config.limits, egress: config.egress.clone() };
        let mut run = Run::new(watches, config, &mut effects, object.clone());
        // No watch shows a deselected object any more.
        (run.report.untracked, run.report.writes_left) =
            (hook != Hook::Reconcile && state.deselections > 0, state.writes);
        run.report.deletions = claims.before_run(allowed, &state.consent.approvals);
        run.report.finalizing = Some(state.finalizing);
        let mut report = run.perform(hook, record_limit).await;
        if hook == Hook::Finalize(FinalizeCause::Deleted) && !config.only_finalizes {
            self.give_up_if_due(config, &mut effects, &mut report).await;
        }
        let mut deletions = std::mem::take(&mut report.deletions);
        if let Some((_, left)) = &report.object
            && claims.ask_former(&mut deletions, watches, [&object, left], config).await
        {
            report.requeue_after = Some(Duration::ZERO);
        }
        claims.after_run(deletions, report.result == RunResult::Converged);
        report.claims = Some(claims);

        self.publish(key, &mut report, request, began);
        report
    }

    /// The object, unless there is nothing to follow any more, and the hook that is due for it.
    async fn look_up(&self, key: &Key, config: &RunConfig, state: &ObjectState) -> Result<Option<Due>> {
        let (watches, finalizer) = (&self.watches, self.live.context.id.finalizer());
        let object = match watches.parents.get(key).await? {
            None if state.deselections > 0 => {
                watches.context.cache.refresh(&watches.resource, key).await?.filter(|it| it.has_finalizer(&finalizer))
            }
            cached => cached,
        };
        let Some(object) = object else { return Ok(None) };
        let hook = due_hook(&Parent {
            is_deleting: object.deleting,
            is_selected: watches.selects(&object).await?,
            has_finalizer: object.has_finalizer(&finalizer),
            has_predecessors_finalizer: config.adopt.finalizers.iter().any(|it| object.has_finalizer(it)),
        });
        Ok(Some((object, hook.filter(|it| !config.only_finalizes || *it == Hook::Finalize(FinalizeCause::Deleted)))))
    }
}

type Due = (Arc<Object>, Option<Hook>);
