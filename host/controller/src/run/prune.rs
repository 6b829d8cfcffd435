//! Deletes the children that are no longer wanted.

use std::sync::Arc;

use trimtab_core::{ApiError, Failure, Kind};

use super::{ChildId, Run, ensure::ATTEMPTS};
use crate::{client::Resource, marks::Claim, object::Object};

/// Which children go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sweep {
    /// Those that the run neither ensured nor kept.
    Unwanted,
    /// The same, as the parent is let go: so not the retained ones.
    Deselected,
    /// Those that the garbage collector cannot reach, unless they are retained.
    Remote,
}

impl Run<'_> {
    /// Returns whether a child may remain that only a finalizer would remove.
    pub async fn prune(&mut self, sweep: Sweep) -> Result<bool, ApiError> {
        let (marked, unseen) = self.marked().await?;
        let may_have_remote = self.may_have_remote();
        let mut needs_finalizer = false;
        if let Some(error) = unseen {
            if sweep != Sweep::Unwanted && may_have_remote {
                return Err(error);
            }
            // A kind that the guest has given up, with the rights to it, must not fail every run.
            self.warn(&Failure::transient("PruneSkipped", error.message));
            needs_finalizer = may_have_remote;
        }
        for (resource, child) in marked {
            let (name, is_remote) = (child.key.clone(), self.family().is_remote(&child.key));
            let retained = child.mark.as_ref().is_some_and(|mark| mark.policy.retain);
            needs_finalizer |= is_remote && !retained;
            let pruned = self.prune_one(sweep, &resource, child).await;
            pruned.map_err(|error| error.during(format_args!("pruning {} {name}", resource.kind.kind)))?;
        }
        Ok(needs_finalizer)
    }

    /// Whether the parent's deletion is an orphan one, even after that finalizer has gone from it.
    pub async fn was_orphaned(&self) -> Result<bool, ApiError> {
        if self.has_seen_orphaning() == Some(true) {
            return Ok(true);
        }
        let family = self.family();
        Ok(self.marked().await?.0.iter().any(|(resource, child)| family.has_cut_loose(&resource.kind, child)))
    }

    /// Those that a run could prune.
    pub async fn count_children(&self) -> Result<usize, ApiError> {
        let (marked, family) = (self.marked().await?.0, self.family());
        Ok(marked.iter().filter(|(resource, child)| family.claim(&resource.kind, child) == Claim::Own).count())
    }

    /// The objects that bear the parent's mark, and the refusal if some kind cannot be looked at.
    async fn marked(&self) -> Result<(Vec<(Arc<Resource>, Arc<Object>)>, Option<ApiError>), ApiError> {
        let tenant = &self.stage.tenant;
        let (mut all, mut unseen) = (Vec::new(), None);
        for kind in tenant.ledger.kinds() {
            let Some(resource) = tenant.cache.client.discover_any_version(&kind).await? else { continue };
            if !resource.namespaced && !tenant.reach().is_empty() {
                continue;
            }
            match self.stage.children(&resource)?.read(|view| view.marked_for(&self.parent.key)).await {
                Ok(marked) => all.extend(marked.into_iter().map(|child| (resource.clone(), child))),
                Err(error) if error.is_not_found() => {}
                Err(error) if error.is_forbidden() => {
                    unseen = Some(error.during(format_args!("looking for {kind} to prune")))
                }
                Err(error) => return Err(error),
            }
        }
        Ok((all, unseen))
    }

    async fn prune_one(&mut self, sweep: Sweep, resource: &Resource, mut child: Arc<Object>) -> Result<(), ApiError> {
        for attempt in 1.. {
            if !self.should_go(sweep, &resource.kind, &child) {
                break;
            }
            match self.delete_child(resource, &child).await {
                Err(error) if error.is_conflict() && attempt < ATTEMPTS => {}
                result => return result,
            }
            let Some(fresh) = self.stage.tenant.cache.refresh(resource, &child.key).await? else { break };
            child = fresh;
        }
        Ok(())
    }

    fn should_go(&self, sweep: Sweep, kind: &Kind, child: &Object) -> bool {
        let Some(policy) = child.mark.as_ref().map(|mark| mark.policy) else { return false };
        let unwanted = !self.wanted.contains(&ChildId::new(kind, &child.key));
        let due = match sweep {
            Sweep::Unwanted => unwanted,
            Sweep::Deselected => unwanted && !policy.retain,
            Sweep::Remote => self.family().is_remote(&child.key) && !policy.retain,
        };
        due && !child.deleting
            && (policy.prunable || !kind.is_precious())
            && self.family().claim(kind, child) == Claim::Own
    }
}
