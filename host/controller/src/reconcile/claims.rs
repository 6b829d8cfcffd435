//! Remembers from run to run which of an object's children its revision has claimed, for the rules of
//! [`Consent`](super::rules::Consent). It is all in memory. Whatever is forgotten makes a deletion wait, and never go
//! ahead.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use serde_json::Value;
use trimtab_core::{Hook, Kind, child::set_field, limits::Bytes};
use trimtab_kube::{Object, Resource, Result};

use super::{
    DryRun, Run,
    rules::{Allowed, Approvals, Deletions},
};
use crate::{
    context::{RunConfig, Watches},
    revision::Revision,
};

/// An object that never converges could otherwise heap up claims on children that have long gone.
const MAX_UNCONVERGED_CLAIMS: usize = 4096;

/// Children go by their UIDs.
#[derive(Clone, Default)]
pub(crate) struct Claims {
    revision: Option<Arc<Revision>>,
    claimed: HashSet<String>,
    /// The revision before and its claims, until the object has converged under this one and no deletion waits.
    former: Option<(Arc<Revision>, HashSet<String>)>,
    /// A run of this revision has converged, and has looked at every kind.
    pub has_converged: bool,
    /// The object has matched the present selectors.
    pub was_selected: bool,
    /// What waits for approval, in words. A deselection is under the object's own UID.
    pub pending: BTreeMap<String, String>,
    /// As of its last converged run.
    pub children: usize,
}

impl Claims {
    pub(super) fn under(self, revision: &Arc<Revision>) -> Self {
        if self.revision.as_ref().is_some_and(|it| it.id == revision.id) {
            return self;
        }
        let was_selected = self.was_selected;
        // After a canary that was rolled back, the claims of the active revision hold again.
        let claimed =
            self.former.filter(|(it, _)| it.id == revision.id).map(|(_, claimed)| claimed).unwrap_or_default();
        let former = self.revision.map(|it| (it, self.claimed)).filter(|(_, claimed)| !claimed.is_empty());
        Self { revision: Some(revision.clone()), claimed, former, was_selected, ..Self::default() }
    }

    pub(super) fn left_alone(self) -> Self {
        Self { pending: BTreeMap::new(), ..self }
    }

    pub(super) fn before_run(&mut self, allowed: Allowed, approvals: &Approvals) -> Deletions {
        self.claimed.extend(self.pending.keys().filter(|uid| approvals.children.contains(*uid)).cloned());
        Deletions { allowed, claimed: std::mem::take(&mut self.claimed), ..Deletions::default() }
    }

    pub(super) fn after_run(&mut self, mut run: Deletions, has_converged: bool) {
        if has_converged && !run.is_partial {
            run.claimed.retain(|uid| run.remaining.contains_key(uid));
            (self.has_converged, self.children) = (true, run.remaining.len());
            self.pending.clear();
        } else if run.claimed.len() > self.children + MAX_UNCONVERGED_CLAIMS {
            run.claimed.clear();
        }
        let wanted = run.remaining.into_iter().filter(|(uid, is_wanted)| *is_wanted && !run.pending.contains_key(uid));
        run.claimed.extend(wanted.map(|(uid, _)| uid).filter(|_| has_converged));
        self.pending.extend(run.pending);
        self.pending.retain(|uid, _| !run.claimed.contains(uid));
        self.claimed = run.claimed;
        self.former.take_if(|_| self.has_converged && self.pending.is_empty());
    }

    /// The parent may have changed along with the revision. So what the former revision wanted, and would now delete
    /// too, needs no approval. Returns whether there is any such. The parent is as the run `found` and `left` it.
    pub(super) async fn ask_former(
        &self,
        run: &mut Deletions,
        watches: &Watches,
        [found, left]: [&Object; 2],
        now: &RunConfig,
    ) -> bool {
        let Some((revision, claimed)) = &self.former else { return false };
        if !run.pending.keys().any(|uid| claimed.contains(uid)) {
            return false;
        }
        // The status that the new revision has written must not talk the former into it.
        let as_found = || {
            let mut content: Value = left.read()?;
            set_field(&mut content, "/status", found.read::<Value>()?.get("status").cloned());
            left.with_content(&content)
        };
        let Ok(parent) = as_found().map(Arc::new) else { return false };
        let (limits, adopt) = (watches.context.settings.ceilings, now.adopt.clone());
        let config = RunConfig { revision: revision.clone(), limits, adopt, egress: None, only_finalizes: false };
        let mut effects = DryRun::new(&watches.context);
        Run::new(watches, &config, &mut effects, parent).perform(Hook::Reconcile, Bytes(0)).await;
        if effects.refusals.forbidden.is_some()
            || effects.refusals.outage.is_some()
            || effects.refusals.has_server_error
        {
            return false;
        }
        let deleted = effects.diffs().into_iter().filter(|it| it.is_deletion()).filter_map(|it| it.before);
        let agreed = Vec::from_iter(
            deleted.map(|it| it.uid.clone()).filter(|uid| claimed.contains(uid) && run.pending.contains_key(uid)),
        );
        run.claimed.extend(agreed.iter().cloned());
        !agreed.is_empty()
    }
}

impl Run<'_> {
    /// For a kind that is about to be recorded in the inventory.
    pub(super) async fn note_inherited(&self, resource: &Arc<Resource>) -> Result<()> {
        let inventory = &self.context.inventory;
        if !inventory.has(&resource.kind) {
            let has_any = !self.watches.children(resource)?.all().await?.is_empty();
            // Another run may have made the first meanwhile.
            inventory.has_inherited.fetch_or(has_any && !inventory.has(&resource.kind), Relaxed);
        }
        Ok(())
    }

    /// Whether `child` must stay for want of approval, which is then noted. `fate` is what would become of it.
    pub(super) fn must_wait(&mut self, kind: &Kind, child: &Object, fate: &str) -> bool {
        let deletions = &mut self.report.deletions;
        if deletions.allows(&child.uid, &child.created, self.context.inventory.has_inherited.load(Relaxed)) {
            deletions.claimed.insert(child.uid.clone());
            return false;
        }
        deletions.pending.insert(child.uid.clone(), format!("{} {} would be {fate}", kind.kind, child.key));
        true
    }
}
