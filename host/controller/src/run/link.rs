//! Ties an object that exists to the parent.

use std::sync::Arc;

use serde_json::json;
use trimtab_core::{ApiError, Kind, Reason, marks};

use super::{Run, desired::Desired};
use crate::{
    cache::Verb,
    client::Resource,
    fields::ManagedFields,
    marks::{Claim, Policy},
    object::Object,
};

impl Run<'_> {
    pub(super) fn is_own(&self, kind: &Kind, live: &Object) -> bool {
        self.family().claim(kind, live) == Claim::Own
    }

    /// Changes nothing else about it.
    pub(super) async fn link(
        &mut self,
        resource: &Resource,
        live: &Object,
        policy: Policy,
    ) -> Result<Arc<Object>, ApiError> {
        let tenant = &self.stage.tenant;
        // The garbage collector may have just cut this link, for a deletion that our cache has yet to see.
        let parent = tenant.cache.refresh(&self.stage.resource, &self.parent.key).await?;
        if !parent.is_some_and(|parent| parent.uid == self.parent.uid && parent.deleting == self.parent.deleting) {
            return Err(ApiError::new(410, Reason::ParentDeleted, "its parent has been deleted"));
        }
        let (mut managed, mut version) = (live.managed_fields(), live.resource_version.clone());
        // With no field managers, the server records no patch. An apply has it give all that is there an owner.
        if managed.is_empty() {
            let metadata = json!({"name": &*live.key.name, "uid": live.uid, "resourceVersion": version});
            let nothing =
                json!({"apiVersion": resource.kind.api_version, "kind": resource.kind.kind, "metadata": metadata});
            version =
                self.write_child(Verb::FORCE_APPLY, resource, &live.key, &nothing).await?.resource_version.clone();
        }
        let family = self.family();
        let mut metadata = json!({
            "uid": live.uid,
            "resourceVersion": version,
            "labels": {marks::RECONCILER_LABEL: family.id.label()},
            "annotations": family.annotations(&resource.kind, &live.key, policy),
            "ownerReferences": family.owners(&live.key, policy, &live.owners),
        });
        if managed.inherit(&self.adopt.field_managers, &tenant.manager, "") {
            metadata["managedFields"] = json!(managed);
        }
        self.write_child(Verb::MERGE, resource, &live.key, &json!({"metadata": metadata})).await
    }

    /// Sends nothing if they are as they were. They show in no diff, so a shadow run leaves them.
    pub(super) async fn set_managers(
        &mut self,
        desired: &Desired,
        live: Arc<Object>,
        managed: ManagedFields,
    ) -> Result<Arc<Object>, ApiError> {
        if self.shadow.is_some() || managed == live.managed_fields() {
            return Ok(live);
        }
        let patch = json!({"metadata": {"resourceVersion": live.resource_version, "managedFields": managed}});
        self.write_child(Verb::MERGE, &desired.resource, &desired.key, &patch).await
    }
}
