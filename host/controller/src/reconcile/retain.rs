//! Makes `retain` hold when it is turned on just before the parent's deletion, with no run between the two.
//!
//! A parent whose child holds data bears the finalizer, so the garbage collector waits. Before it is finalized, a dry
//! run of `reconcile` tells which children its last spec retains, and those are cut loose.

use std::collections::HashMap;

use serde_json::Value;
use trimtab_core::{Failure, Hook, Kind, Reason, Verdict, child::set_field, limits::Bytes, marks::ChildPolicy};
use trimtab_kube::{Object, Result};

use super::{
    DryRun, Run,
    desired::Desired,
    ensure::ChildId,
    rules::{Protection, protection},
};

impl Run<'_> {
    /// For a child that no run could bring back. A guest need not have the right to, and then goes on without.
    pub(super) async fn hold_parent_for_data(&mut self, desired: &Desired) -> Result<()> {
        self.children.needs_finalizer = true;
        let watches = self.watches;
        // A shadow run has nothing to protect.
        if self.report.finalizing.is_none() {
            return Ok(());
        }
        if self.parent.has_finalizer(&self.context.id.finalizer()) || watches.may_patch_parents().await? {
            return self.hold_parent(None).await;
        }
        let message = format!(
            "{desired} holds data, and would go with a parent that is deleted right after retain is turned on; to \
             prevent that, let the ServiceAccount patch {}",
            watches.resource.plural
        );
        self.warn(&Failure::transient(Reason::RetainUnprotected, message));
        Ok(())
    }

    /// A later run may ensure it again, with `retain`.
    pub(super) fn is_kept_data(&self, kind: &Kind, child: &Object) -> bool {
        self.children.kept.contains(&ChildId::new(kind, &child.key)) && may_hold_data(kind, child)
    }

    /// Notes the generation whose children a converged `reconcile` has just put in order.
    pub(super) fn note_retained(&mut self) {
        self.report.finalizing.iter_mut().for_each(|it| it.retained_at = self.parent.generation);
    }

    pub(super) async fn cut_loose_retained(&mut self) -> Result<()> {
        let Some(known) = self.report.finalizing.map(|it| it.retained_at) else { return Ok(()) };
        let (mut owned, outages) = self.own_children().await?;
        // All that holds data is built in, and a broken aggregated API must not hold up deletions.
        outages.into_iter().find(|(kind, _)| kind.is_built_in()).map_or(Ok(()), |(_, outage)| Err(outage))?;
        owned.retain(|(_, child)| !child.policy().retain && !child.deleting);
        if owned.is_empty() || (self.parent.deleting && known == self.parent.generation.max(1)) {
            return Ok(());
        }
        let mut parent: Value = self.parent.read()?;
        // A deletion counts as a generation too.
        let last_edit = self.parent.generation - i64::from(self.parent.deleting);
        let has_seen_last_edit = last_edit <= known.max(observed_generation(&parent)).max(1);
        set_field(&mut parent, "/metadata/deletionTimestamp", None);
        let (asked, has_converged) = self.ask_guest(&parent).await?;
        for (resource, child) in owned {
            let kind = &resource.kind;
            match asked.get(&ChildId::new(kind, &child.key)) {
                Some(policy) if policy.retain => drop(self.link(&resource, &child, *policy).await?),
                None if !has_converged && !has_seen_last_edit && may_hold_data(kind, &child) => {
                    self.link(&resource, &child, ChildPolicy { retain: true, ..child.policy() }).await?;
                    let message = format!(
                        "left {} {} in place, since the parent's last edit may have retained it; delete it if not",
                        kind.kind, child.key
                    );
                    self.effects.announce(&self.parent, Reason::ChildReleased, &message).await;
                }
                _ => {}
            }
        }
        self.note_retained();
        Ok(())
    }

    /// The options of each child that `reconcile` would ensure for `parent`, and whether those are all.
    async fn ask_guest(&self, parent: &Value) -> Result<(HashMap<ChildId, ChildPolicy>, bool)> {
        let mut effects = DryRun::new(self.context);
        let mut run = Run::new(self.watches, self.config, &mut effects, self.parent.with_content(parent)?.into());
        run.children.only_asked = Some(HashMap::new());
        let has_converged =
            run.invoke(Hook::Reconcile, Bytes(0)).await.is_ok_and(|it| it.verdict == Verdict::Converged);
        let asked = run.children.only_asked.take().unwrap_or_default();
        effects.refusals.outage.map_or(Ok((asked, has_converged)), Err)
    }
}

fn may_hold_data(kind: &Kind, child: &Object) -> bool {
    kind.is("", "Secret") || child.read().is_ok_and(|it| protection(kind, &it, child.policy()) == Protection::Always)
}

/// The last that the status says a controller has acted on, or 0. A run that failed has only seen it.
fn observed_generation(object: &Value) -> i64 {
    let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    if conditions.clone().any(|it| it["type"] == "Ready" && it["status"] != "True") {
        return 0;
    }
    conditions.chain([&object["status"]]).filter_map(|it| it["observedGeneration"].as_i64()).min().unwrap_or(0)
}
