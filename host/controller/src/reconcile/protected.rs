//! Keeps a child from being deleted if data would go with it.

use std::collections::HashSet;

use trimtab_core::{ApiError, Kind, child, marks::ChildPolicy};
use trimtab_kube::{Object, Query, Resource};

use super::Run;

impl Run<'_> {
    pub(super) async fn may_delete(
        &mut self,
        kind: &Kind,
        child: &Object,
        policy: ChildPolicy,
    ) -> Result<bool, ApiError> {
        // The claims that a pod owns are its ephemeral volumes.
        if policy.prunable || kind.is("", "Pod") {
            return Ok(true);
        }
        if child::holds_data(kind, &child.read()?) {
            return Ok(false);
        }
        let namespace = &child.key.namespace;
        if !self.children.claim_owners.contains_key(namespace) {
            let owners = self.find_claim_owners(namespace).await;
            self.children
                .claim_owners
                .insert(namespace.clone(), owners.map_err(|it| it.during("looking for volume claims"))?);
        }
        Ok(!self.children.claim_owners[namespace].contains(&child.uid))
    }

    /// The UIDs of whatever owns a claim, itself or through a StatefulSet.
    async fn find_claim_owners(&self, namespace: &str) -> Result<HashSet<String>, ApiError> {
        let (mut owners, mut has_sets) = (HashSet::new(), false);
        let claims = Resource {
            is_abridged: true,
            ..Resource::known("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true)
        };
        let note = |claim: Object| {
            has_sets |= claim.owners.iter().any(|owner| owner.kind == "StatefulSet");
            owners.extend(claim.owners.into_iter().map(|owner| owner.uid));
        };
        self.list_as_host(&claims, namespace, note).await?;
        if has_sets {
            let sets =
                Resource { is_abridged: true, ..Resource::known("apps/v1", "StatefulSet", "statefulsets", true) };
            let note = |set: Object| {
                if owners.contains(&set.uid) {
                    owners.extend(set.owners.into_iter().map(|owner| owner.uid));
                }
            };
            self.list_as_host(&sets, namespace, note).await?;
        }
        Ok(owners)
    }

    /// For what decides about a child, and that its guest has no reason to be allowed to read. A host
    /// that may not look must not go on. A preview changes nothing, and returns whether its user may.
    pub(super) async fn list_as_host(
        &self,
        resource: &Resource,
        namespace: &str,
        mut each: impl FnMut(Object),
    ) -> Result<bool, ApiError> {
        let each = |object| {
            each(object);
            Ok(())
        };
        let request = Query::all_in(namespace).request(resource)?;
        let request = if resource.is_abridged { request.metadata_only() } else { request };
        match self.context.host.list(resource, request, each).await {
            Err(error) if error.is_forbidden() && self.context.account.is_none() => Ok(false),
            listed => listed.map(|_| true),
        }
    }
}
