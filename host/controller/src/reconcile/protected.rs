//! Finds out whether data would go with a child, for [`protection`] to decide on. Pruning and recreating both ask
//! [`Run::may_delete`] first. If the volume claims cannot be listed, nothing is deleted.

use std::collections::HashSet;

use trimtab_core::{Kind, marks::ChildPolicy};
use trimtab_kube::{Object, Query, Resource, Result};

use super::{
    Run,
    rules::{Protection, claim_owners, protection},
};

impl Run<'_> {
    pub(super) async fn may_delete(&mut self, kind: &Kind, child: &Object, policy: ChildPolicy) -> Result<bool> {
        let (level, namespace) = (protection(kind, &child.read()?, policy), &child.key.namespace);
        if level != Protection::IfItOwnsAClaim {
            return Ok(level == Protection::None);
        }
        if !self.children.claim_owners.contains_key(namespace) {
            let owners =
                self.find_claim_owners(namespace).await.map_err(|it| it.during("looking for volume claims"))?;
            self.children.claim_owners.insert(namespace.clone(), owners);
        }
        Ok(!self.children.claim_owners[namespace].contains(&child.uid))
    }

    async fn find_claim_owners(&self, namespace: &str) -> Result<HashSet<String>> {
        let claims = Resource::known("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true).abridged();
        let sets = Resource::known("apps/v1", "StatefulSet", "statefulsets", true).abridged();
        let claims = self.list_as_host(&claims, namespace, |claim| !claim.owners.is_empty()).await?.unwrap_or_default();
        let has_sets = claims.iter().flat_map(|claim| &claim.owners).any(|owner| owner.kind == "StatefulSet");
        let sets = if has_sets { self.list_as_host(&sets, namespace, |_| true).await? } else { None };
        Ok(claim_owners(&claims, &sets.unwrap_or_default()))
    }

    /// Lists as the host, since a guest has no reason to be allowed to read claims or autoscalers. If the host may not,
    /// the run fails. A preview changes nothing, so it gets `None` if its user may not.
    pub(super) async fn list_as_host(
        &self,
        resource: &Resource,
        namespace: &str,
        keep: impl FnMut(&Object) -> bool,
    ) -> Result<Option<Vec<Object>>> {
        match Query::all_in(namespace).list(&self.context.host, resource, keep).await {
            Err(error) if error.is_forbidden() && self.context.account.is_none() => Ok(None),
            listed => listed.map(Some),
        }
    }
}
