//! The host's finalizer on the object being reconciled. It is added before the first `reconcile` of a guest that
//! finalizes, and before the first child that the garbage collector cannot reach. Each write names the object's
//! version, so a deleted object never comes back.

use serde_json::json;
use trimtab_core::Kind;
use trimtab_kube::{Result, Verb, Write, fields::ManagedFields};

use super::Run;
use crate::services::Fact;

impl Run<'_> {
    /// Adds the finalizer, if it is missing and still can be. `remote` is the kind of a child that it is for.
    pub async fn hold_parent(&mut self, remote: Option<&Kind>) -> Result<()> {
        let finalizer = self.context.id.finalizer();
        if self.parent.deleting {
            return Ok(());
        }
        self.effects.record(Fact::HoldsAnObject).await?;
        let parent = self.parent.clone();
        let fields = self.may_have_remote().then(|| self.with_traces(remote)).flatten();
        let missing = (!parent.has_finalizer(&finalizer)).then_some(&finalizer);
        if missing.is_none() && fields.is_none() {
            return Ok(());
        }
        self.set_finalizers(parent.finalizers.iter().chain(missing).collect(), fields).await
    }

    /// The parent's field managers, if they lack something that its deletion will have to go by. A child that
    /// the garbage collector cannot reach shows no trace of an orphan deletion, and its API may be down by then.
    fn with_traces(&self, remote: Option<&Kind>) -> Option<ManagedFields> {
        let (context, manager, mut fields) = (self.context, self.orphan_manager(), self.parent.managed_fields());
        let noted = fields.groups_of_children(&manager);
        // One that is held already may have children of any kind.
        let is_unknown = noted.is_none() && self.parent.has_finalizer(&context.id.finalizer());
        let kinds = if is_unknown { context.inventory.kinds() } else { Default::default() };
        let mut groups = noted.clone().unwrap_or_default();
        let custom = kinds.iter().chain(remote).filter(|kind| !kind.is_built_in());
        groups.extend(custom.map(|kind| kind.group().to_owned()));
        if noted.as_ref() == Some(&groups) && fields.has_seen_orphaning(&manager) == Some(false) {
            return None;
        }
        fields.await_orphaning(&manager, &self.watches.resource.kind.api_version, &groups);
        Some(fields)
    }

    /// Whether the parent may have children of `kind` that only its finalizer removes.
    pub(super) fn may_have_remote_of(&self, kind: &Kind) -> bool {
        let noted = self.parent.managed_fields().groups_of_children(&self.orphan_manager());
        self.may_have_remote() && (kind.is_built_in() || noted.is_none_or(|groups| groups.contains(kind.group())))
    }

    /// Removes the finalizer. From a deleted object, those of a predecessor go with it.
    pub async fn release_parent(&mut self) -> Result<()> {
        let (parent, finalizer) = (self.parent.clone(), self.context.id.finalizer());
        let is_ours =
            |held: &String| *held == finalizer || (parent.deleting && self.config.adopt.finalizers.contains(held));
        let remaining: Vec<_> = parent.finalizers.iter().filter(|held| !is_ours(held)).collect();
        if remaining.len() == parent.finalizers.len() {
            return Ok(());
        }
        let mut fields = parent.managed_fields();
        let has_changed = fields.remove(&self.orphan_manager());
        self.set_finalizers(remaining, has_changed.then_some(fields)).await
    }

    /// Whether the parent may have children that no owner reference can tie to it.
    fn may_have_remote(&self) -> bool {
        self.context.reach().is_empty() && self.watches.resource.namespaced
    }

    /// Whether the parent's own field managers show an orphan deletion, if they can tell.
    pub(super) fn has_seen_orphaning(&self) -> Option<bool> {
        self.parent.managed_fields().has_seen_orphaning(&self.orphan_manager())
    }

    fn orphan_manager(&self) -> String {
        format!("{}/orphan", self.context.manager)
    }

    async fn set_finalizers(&mut self, finalizers: Vec<&String>, fields: Option<ManagedFields>) -> Result<()> {
        let (watches, mut patch) = (self.watches, self.parent.finalizers_patch(&finalizers));
        if let Some(fields) = fields {
            patch["metadata"]["managedFields"] = json!(fields);
        }
        let write = Write::new(Verb::MERGE, &watches.resource, &self.parent.key, &self.context.manager, &patch);
        let written = self.effects.write(write, None).await;
        self.wrote_parent(written.map_err(|error| error.during("writing the finalizer"))?);
        Ok(())
    }
}
