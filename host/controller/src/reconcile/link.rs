//! Ties an object that exists to the parent, as after a restore or an adoption, or unties it. It changes marks, owner
//! references and field managers, and nothing else. It assumes that the rules have allowed it.

use std::sync::Arc;

use serde_json::json;
use trimtab_core::{
    ApiError, Kind, Reason,
    marks::{self, ChildPolicy},
};
use trimtab_kube::{Object, Resource, Result, Verb, Write, fields::ManagedFields};

use super::{Run, desired::Desired, rules::Relation};

impl Run<'_> {
    pub(super) fn is_own(&self, kind: &Kind, live: &Object) -> bool {
        self.ownership().relation(kind, live) == Relation::Own
    }

    /// Changes nothing else about it.
    pub(super) async fn link(
        &mut self,
        resource: &Resource,
        live: &Object,
        policy: ChildPolicy,
    ) -> Result<Arc<Object>> {
        let context = self.context;
        // The garbage collector may have just cut this link, for a deletion that our cache has yet to see.
        let parent = context.cache.refresh(&self.watches.resource, &self.parent.key).await?;
        if !parent.is_some_and(|parent| parent.uid == self.parent.uid && parent.deleting == self.parent.deleting) {
            return Err(ApiError::new(410, Reason::ParentDeleted, "its parent has been deleted"));
        }
        let (mut managed, mut version) = (live.managed_fields(), live.resource_version.clone());
        // With no field managers, the server records no patch. An apply has it give all that is there an owner.
        if managed.is_empty() {
            let metadata = json!({"name": &*live.key.name, "uid": live.uid, "resourceVersion": version});
            let nothing =
                json!({"apiVersion": resource.kind.api_version, "kind": resource.kind.kind, "metadata": metadata});
            let apply = Write::new(Verb::FORCE_APPLY, resource, &live.key, &context.manager, &nothing);
            version = self.write_child(apply).await?.resource_version.clone();
        }
        let ownership = self.ownership();
        let mut metadata = json!({
            "uid": live.uid,
            "resourceVersion": version,
            "labels": {marks::RECONCILER_LABEL: ownership.id.label()},
            "annotations": ownership.annotations(&resource.kind, &live.key, policy),
            "ownerReferences": ownership.owners(&live.key, policy, &live.owners),
        });
        if managed.inherit(&self.predecessors(""), &context.manager, "") {
            metadata["managedFields"] = json!(managed);
        }
        let patch = json!({"metadata": metadata});
        self.write_child(Write::new(Verb::MERGE, resource, &live.key, &context.manager, &patch)).await
    }

    /// It keeps its seal, so that this parent can take it back by ensuring it, as after a rollback.
    pub(super) async fn release_child(&mut self, resource: &Resource, live: &Object) -> Result<()> {
        let patch = json!({"metadata": {
            "uid": live.uid,
            "resourceVersion": live.resource_version,
            "labels": {marks::RECONCILER_LABEL: null},
            "annotations": {marks::PARENT_UID: null},
        }});
        match self.write_child(Write::new(Verb::MERGE, resource, &live.key, &self.context.manager, &patch)).await {
            Err(error) if error.is_not_found() => return Ok(()),
            written => written?,
        };
        let message = format!(
            "left {} {} in place, since it is retained, though the guest no longer wants it",
            resource.kind.kind, live.key
        );
        self.effects.announce(&self.parent, Reason::ChildReleased, &message).await;
        Ok(())
    }

    /// Sends nothing if they are as they were.
    pub(super) async fn set_managers(
        &mut self,
        desired: &Desired,
        live: Arc<Object>,
        managed: ManagedFields,
    ) -> Result<Arc<Object>> {
        if managed == live.managed_fields() {
            return Ok(live);
        }
        let patch = json!({"metadata": {"resourceVersion": live.resource_version, "managedFields": managed}});
        self.write_managers(desired.write(Verb::MERGE, &self.context.manager, &patch), live).await
    }
}
