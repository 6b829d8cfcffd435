//! What a Reconciler must remember about its own doings, kept on the Reconciler itself.
//!
//! Both facts are written before the deed, and in metadata, since a restore from backup drops status.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde_json::json;
use trimtab_api::ReconcilerId;
use trimtab_core::{ApiError, Kind, Reason, queue::Key};
use trimtab_kube::{Cache, Object, Verb, Write};

use crate::config::{MANAGER, reconciler_resource};

/// Lists the kinds in which there may be children to prune, as in `apps/v1/Deployment,v1/Service`.
const CHILD_KINDS: &str = "trimtab.dev/child-kinds";
/// Says that objects may bear the Reconciler's finalizer, and keeps it until they are released.
pub(crate) const RELEASE_FINALIZER: &str = "trimtab.dev/release";
const MAX_KINDS: usize = 256;

/// What a run is about to do.
pub(crate) enum Fact<'a> {
    HasChildOf(&'a Kind),
    HoldsAnObject,
}

#[derive(Clone, Default, PartialEq)]
struct Facts {
    kinds: BTreeSet<Kind>,
    finalizes: bool,
}

impl Facts {
    fn of(reconciler: &Object) -> Self {
        let listed = reconciler.annotations().remove(CHILD_KINDS).unwrap_or_default();
        let kinds = listed.split(',').filter_map(|entry| entry.trim().rsplit_once('/')).take(MAX_KINDS);
        Self {
            kinds: kinds.map(|(api_version, kind)| Kind::new(api_version, kind)).collect(),
            finalizes: reconciler.has_finalizer(RELEASE_FINALIZER),
        }
    }
}

pub(crate) struct Inventory {
    key: Key,
    uid: String,
    facts: Mutex<Facts>,
    writing: tokio::sync::Mutex<()>,
}

impl Inventory {
    pub fn of(reconciler: &Object) -> Self {
        let (key, uid) = (reconciler.key.clone(), reconciler.uid.clone());
        Self { key, uid, facts: Facts::of(reconciler).into(), writing: Default::default() }
    }

    pub fn kinds(&self) -> BTreeSet<Kind> {
        self.facts.lock().kinds.clone()
    }

    /// Writes only what is news.
    pub async fn record(&self, host: &Cache, fact: Fact<'_>) -> Result<(), ApiError> {
        match fact {
            Fact::HasChildOf(kind) if !self.facts.lock().kinds.contains(kind) => {
                self.amend(host, false, |facts| facts.kinds.extend([kind.clone()])).await
            }
            Fact::HoldsAnObject if !self.facts.lock().finalizes => {
                self.amend(host, false, |it| it.finalizes = true).await
            }
            _ => Ok(()),
        }
    }

    /// Writes back whatever an edit of the Reconciler, such as `kubectl replace`, has dropped.
    pub async fn repair(&self, host: &Cache, reconciler: &Object) -> Result<(), ApiError> {
        let live = Facts::of(reconciler);
        let lost = {
            let mut facts = self.facts.lock();
            facts.kinds.extend(live.kinds.iter().cloned());
            facts.finalizes |= live.finalizes;
            *facts != live
        };
        if lost { self.amend(host, true, |_| {}).await } else { Ok(()) }
    }

    async fn amend(&self, host: &Cache, even_if_known: bool, change: impl FnOnce(&mut Facts)) -> Result<(), ApiError> {
        let _writing = self.writing.lock().await;
        let mut facts = self.facts.lock().clone();
        change(&mut facts);
        if !even_if_known && facts == *self.facts.lock() {
            return Ok(());
        }
        if facts.kinds.len() > MAX_KINDS {
            let message = format!("over the limit of {MAX_KINDS} kinds of child; split the work between Reconcilers");
            return Err(ApiError::new(413, Reason::BudgetExceeded, message));
        }
        let kinds: Vec<_> = facts.kinds.iter().map(|kind| format!("{}/{}", kind.api_version, kind.kind)).collect();
        let id = ReconcilerId::of(&self.key);
        let resource = reconciler_resource(id.scope());
        let body = json!({
            "apiVersion": resource.kind.api_version,
            "kind": resource.kind.kind,
            "metadata": {
                "name": id.name(),
                "uid": self.uid,
                "annotations": {CHILD_KINDS: kinds.join(",")},
                "finalizers": Vec::from_iter(facts.finalizes.then_some(RELEASE_FINALIZER)),
            },
        });
        let written = host.write(Write::new(Verb::FORCE_APPLY, &resource, &self.key, MANAGER, &body)).await;
        written.map_err(|error| {
            ApiError::new(503, Reason::HostFault, error.message).during(format_args!("updating {id}"))
        })?;
        *self.facts.lock() = facts;
        Ok(())
    }
}
