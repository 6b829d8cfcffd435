//! Reports the children in other namespaces whose parent was deleted while there was no Reconciler to delete them. They
//! are left as they are, since nothing tells that from an orphan deletion, or from a restore that is under way.

use std::collections::{BTreeSet, HashSet};

use trimtab_core::{Failure, Key, Reason, marks::RECONCILER_LABEL, text};
use trimtab_kube::{Object, Query, Resource, Result, Selector};

use super::{Supervisor, release::in_words};
use crate::context::Watches;

impl Supervisor {
    /// Looks once at each kind in the inventory. That starts empty, so it looks too at those that the module may delete.
    pub(super) async fn report_leftovers(&mut self, reconciler: &Object) -> Result<()> {
        let (Some(controller), Some(revision)) = (&self.controller, self.updater.active.revision()) else {
            return Ok(());
        };
        let (watches, client) = (&controller.watches, &controller.watches.context.cache.client);
        if self.id.namespace().is_some() || !watches.resource.namespaced {
            return Ok(());
        }
        let declared = revision.rights.iter().filter(|it| it.verb == "delete" || it.verb == "*");
        let mut names = BTreeSet::from_iter(declared.map(|it| (it.group.clone(), it.resource.clone())));
        for kind in self.records.inventory.kinds() {
            names.extend(watches.child_resource(&kind).await?.map(|it| (kind.group().to_owned(), it.plural.clone())));
        }
        for name in &names - &self.kinds_checked {
            let Some(resource) = client.discover_plural(&name.0, &name.1).await? else {
                self.kinds_checked.insert(name);
                continue;
            };
            let left = match leftovers(watches, &resource, &reconciler.created).await {
                Err(error) if !error.is_transient() => Vec::new(),
                left => left?,
            };
            if !left.is_empty() {
                let message = format!(
                    "the parents of these have gone, perhaps while this Reconciler was not there; delete them by hand \
                     unless they are wanted: of kind {}, {}",
                    resource.kind.kind,
                    in_words(&left)
                );
                tracing::warn!(reason = Reason::ChildrenLeft.as_str(), "{}", text::message(&message));
                self.records.events.warn(
                    &self.resource.kind,
                    reconciler,
                    &Failure::terminal(Reason::ChildrenLeft, message),
                );
            }
            self.kinds_checked.insert(name);
        }
        Ok(())
    }
}

/// Those that were made no later than `since`.
async fn leftovers(watches: &Watches, resource: &Resource, since: &str) -> Result<Vec<Key>> {
    let (client, label) = (&watches.context.cache.client, watches.context.id.label());
    let is_remote = |child: &Object| {
        child.mark.as_ref().is_some_and(|it| !it.policy.retain && it.parent.namespace != child.key.namespace)
    };
    let (labelled, resource) =
        (Query::labelled("", Selector::equals(RECONCILER_LABEL, label)), resource.clone().abridged());
    let mut children = labelled.list(client, &resource, |it| is_remote(it) && *it.created <= *since).await?;
    if !children.is_empty() {
        let parents = Query::all_in("").list(client, &Resource::clone(&watches.resource).abridged(), |_| true).await?;
        let parents = HashSet::<_>::from_iter(parents.into_iter().map(|it| it.key));
        children.retain(|child| child.mark.as_ref().is_some_and(|it| !parents.contains(&it.parent)));
    }
    Ok(children.into_iter().map(|child| child.key).collect())
}
