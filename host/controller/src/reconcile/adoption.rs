//! Finds the objects that do not bear this Reconciler's label, and that `ensure` would take for the parent: those that
//! `spec.adopt` allows, and its children under a Reconciler that has gone, as when that is renamed.

use std::sync::Arc;

use trimtab_api::{AdoptPolicy, ReconcilerId};
use trimtab_core::{Key, Kind};
use trimtab_kube::{Object, Resource, Result};

use super::{Run, rules::Relation};
use crate::config::reconciler_resource;

impl Run<'_> {
    /// Their metadata. With `spec.adopt`, only those that name the parent as an owner, since any other orphan would do.
    pub(super) async fn adoptable(&mut self, resource: &Arc<Resource>) -> Result<Vec<Arc<Object>>> {
        let adopts = self.config.adopt.policy == AdoptPolicy::Orphans;
        let Some(others) = self.watches.others(resource, adopts).await? else { return Ok(Vec::new()) };
        let (parent, mut found) = (self.parent.clone(), Vec::new());
        let is_tied = |it: &Arc<Object>| {
            it.owners.iter().any(|owner| owner.uid == parent.uid)
                || it.mark.as_ref().is_some_and(|mark| mark.parent_uid == parent.uid)
        };
        for other in others.all().await?.into_iter().filter(is_tied) {
            self.look_for_predecessor(&resource.kind, &other).await?;
            found.extend((self.ownership().relation(&resource.kind, &other) == Relation::Adoptable).then_some(other));
        }
        Ok(found)
    }

    /// If `live` is the parent's child under another Reconciler, finds out whether that one is still there.
    pub(super) async fn look_for_predecessor(&mut self, kind: &Kind, live: &Object) -> Result<()> {
        let Some(label) = self.ownership().other_reconciler(kind, live) else { return Ok(()) };
        let Some(id) = ReconcilerId::labelled(label, &self.parent.key.namespace) else { return Ok(()) };
        // A tenant does not take over from an administrator.
        if self.children.others.contains_key(label) || (id.namespace().is_none() && !self.context.reach().is_empty()) {
            return Ok(());
        }
        let key = Key::new(id.namespace().unwrap_or_default(), id.name());
        let other = self.context.host.get(&reconciler_resource(id.scope()), &key, None).await?;
        let has_gone = other.is_none_or(|it| it.deleting);
        // No watch tells when it goes.
        self.report.awaits_setup |= !has_gone;
        self.children.others.insert(label.to_owned(), has_gone.then_some(id));
        Ok(())
    }

    /// The field managers whose fields become this Reconciler's. Trimtab's own have `suffix`.
    pub(super) fn predecessors(&self, suffix: &str) -> Vec<String> {
        let gone = self.children.others.values().flatten().map(|id| id.field_manager() + suffix);
        self.config.adopt.field_managers.iter().cloned().chain(gone).collect()
    }
}
