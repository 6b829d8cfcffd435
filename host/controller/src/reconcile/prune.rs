//! Deletes the children that are no longer wanted. This module finds them, in every kind that the inventory lists, and
//! [`prune_action`] decides on each. A deletion names the child's UID and version, so one that has changed meanwhile is
//! decided on again.

use std::sync::Arc;

use trimtab_core::{ApiError, Failure, Kind, Reason};
use trimtab_kube::{Object, Resource, Result};

use super::{
    Run,
    ensure::{ATTEMPTS, ChildId},
    rules::{MarkedChild, PruneAction, PruneScope, prune_action},
};
use crate::services::CHILD_KINDS;

#[derive(Default)]
struct Marked {
    /// The objects that bear the parent's mark.
    marked: Vec<(Arc<Resource>, Arc<Object>)>,
    /// The kinds that cannot be looked at, and why.
    unseen: Vec<(Kind, ApiError)>,
}

impl Run<'_> {
    /// Returns whether the parent needs its finalizer for a child.
    pub async fn prune(&mut self, scope: PruneScope) -> Result<bool> {
        let (Marked { marked, unseen }, mut needs_finalizer) = (self.marked().await?, self.children.needs_finalizer);
        self.report.deletions.is_partial = !unseen.is_empty();
        for (kind, error) in unseen {
            let may_be_remote = self.may_have_remote_of(&kind);
            // Once the parent is let go, nothing comes back for its children.
            if (scope != PruneScope::Unwanted && may_be_remote)
                || (scope == PruneScope::Deselected && error.is_transient())
            {
                return Err(error);
            }
            // A kind whose API is down, or that the guest has given up with the rights to it, must not fail every run.
            self.report.untracked |= error.is_transient();
            self.warn(&Failure::transient(Reason::PruneSkipped, error.message));
            needs_finalizer |= may_be_remote;
        }
        for (resource, child) in marked {
            let (name, is_remote) = (child.key.clone(), self.ownership().is_remote(&child.key));
            needs_finalizer |= (is_remote || self.is_kept_data(&resource.kind, &child)) && !child.policy().retain;
            let pruned = self.prune_one(scope, &resource, child).await;
            pruned.map_err(|error| error.during(format_args!("pruning {} {name}", resource.kind.kind)))?;
        }
        Ok(needs_finalizer)
    }

    /// Whether the parent's deletion is an orphan one, even after that finalizer has gone from it.
    pub async fn was_orphaned(&self) -> Result<bool> {
        if self.watches.saw_orphaning(&self.parent) || self.has_seen_orphaning() == Some(true) {
            return Ok(true);
        }
        let ownership = self.ownership();
        Ok(self.marked().await?.marked.iter().any(|(resource, child)| ownership.has_cut_loose(&resource.kind, child)))
    }

    /// The children that a run could prune, and each kind that an outage hides.
    pub async fn own_children(&self) -> Result<(Vec<(Arc<Resource>, Arc<Object>)>, Vec<(Kind, ApiError)>)> {
        let Marked { marked, unseen } = self.marked().await?;
        let own = marked.into_iter().filter(|(resource, child)| self.is_own(&resource.kind, child)).collect();
        Ok((own, unseen.into_iter().filter(|(_, error)| error.is_transient()).collect()))
    }

    async fn marked(&self) -> Result<Marked> {
        let mut all = Marked::default();
        for kind in self.context.inventory.kinds() {
            match self.marked_of(&kind).await.map_err(|it| it.during(format_args!("looking for {kind} to prune"))) {
                Ok(marked) => all.marked.extend(marked),
                Err(error) if error.is_not_found() => {}
                Err(mut error) if error.is_forbidden() => {
                    error.message += &format!(", or cut the kind from the Reconciler's annotation {CHILD_KINDS}");
                    all.unseen.push((kind, error));
                }
                Err(error) if error.is_transient() => all.unseen.push((kind, error)),
                Err(error) => return Err(error),
            }
        }
        Ok(all)
    }

    async fn marked_of(&self, kind: &Kind) -> Result<Vec<(Arc<Resource>, Arc<Object>)>> {
        let Some(resource) = self.watches.child_resource(kind).await? else { return Ok(Vec::new()) };
        let marked = self.watches.children(&resource)?.read(|view| view.marked_for(&self.parent.key)).await?;
        Ok(marked.into_iter().map(|child| (resource.clone(), child)).collect())
    }

    async fn prune_one(&mut self, scope: PruneScope, resource: &Resource, mut child: Arc<Object>) -> Result<()> {
        for attempt in 1.. {
            let facts = MarkedChild {
                is_own: self.is_own(&resource.kind, &child),
                is_deleting: child.deleting,
                is_wanted: self.children.wanted.contains(&ChildId::new(&resource.kind, &child.key)),
                is_remote: self.ownership().is_remote(&child.key),
                policy: child.policy(),
            };
            let why = match scope {
                PruneScope::Unwanted => "since the guest no longer wants it",
                PruneScope::Deselected => "since the selectors no longer match its parent",
                PruneScope::Remote => "since its parent is deleted or no longer selected",
            };
            let pruned = match prune_action(scope, &facts) {
                PruneAction::Release => self.release_child(resource, &child).await,
                PruneAction::Delete
                    if self.may_delete(&resource.kind, &child, facts.policy).await?
                        && !self.must_wait(&resource.kind, &child, "pruned") =>
                {
                    self.delete_child(resource, &child, why).await
                }
                _ if facts.is_own => {
                    self.report.deletions.remaining.insert(child.uid.clone(), facts.is_wanted);
                    break;
                }
                _ => break,
            };
            match pruned {
                Err(error) if error.is_conflict() && attempt < ATTEMPTS => {}
                result => return result,
            }
            let Some(fresh) = self.context.cache.refresh(resource, &child.key).await? else { break };
            child = fresh;
        }
        Ok(())
    }
}
