//! What a Reconciler must remember about its own doings, kept on the Reconciler itself.
//!
//! Both facts are written before the deed, and in metadata, since a restore from backup drops status.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use serde_json::json;
use trimtab_api::ReconcilerId;
use trimtab_core::{ApiError, Kind, Reason, queue::Key};
use trimtab_kube::{Object, Verb, Write};

use super::Services;
use crate::config::{MANAGER, reconciler_resource};

/// Lists the kinds in which there may be children to prune, as in `apps/v1/Deployment,v1/Service`.
const CHILD_KINDS: &str = "trimtab.dev/child-kinds";
/// Says that objects may bear the Reconciler's finalizer, and keeps it until they are released.
pub(crate) const RELEASE_FINALIZER: &str = "trimtab.dev/release";
const MAX_KINDS: usize = 256;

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
    services: Arc<Services>,
    id: ReconcilerId,
    uid: String,
    facts: Mutex<Facts>,
    writing: tokio::sync::Mutex<()>,
}

impl Inventory {
    pub fn new(services: Arc<Services>, id: ReconcilerId, reconciler: &Object) -> Self {
        Self {
            services,
            id,
            uid: reconciler.uid.clone(),
            facts: Facts::of(reconciler).into(),
            writing: Default::default(),
        }
    }

    pub fn kinds(&self) -> BTreeSet<Kind> {
        self.facts.lock().kinds.clone()
    }

    pub async fn record_kind(&self, kind: &Kind) -> Result<(), ApiError> {
        if self.facts.lock().kinds.contains(kind) {
            return Ok(());
        }
        self.amend(false, |facts| facts.kinds.extend([kind.clone()])).await
    }

    pub async fn record_finalizer(&self) -> Result<(), ApiError> {
        if self.facts.lock().finalizes {
            return Ok(());
        }
        self.amend(false, |facts| facts.finalizes = true).await
    }

    /// Writes back whatever an edit of the Reconciler, such as `kubectl replace`, has dropped.
    pub async fn repair(&self, reconciler: &Object) -> Result<(), ApiError> {
        let live = Facts::of(reconciler);
        let lost = {
            let mut facts = self.facts.lock();
            facts.kinds.extend(live.kinds.iter().cloned());
            facts.finalizes |= live.finalizes;
            *facts != live
        };
        if lost { self.amend(true, |_| {}).await } else { Ok(()) }
    }

    async fn amend(&self, even_if_known: bool, change: impl FnOnce(&mut Facts)) -> Result<(), ApiError> {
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
        let resource = reconciler_resource(self.id.scope());
        let body = json!({
            "apiVersion": resource.kind.api_version,
            "kind": resource.kind.kind,
            "metadata": {
                "name": self.id.name(),
                "uid": self.uid,
                "annotations": {CHILD_KINDS: kinds.join(",")},
                "finalizers": Vec::from_iter(facts.finalizes.then_some(RELEASE_FINALIZER)),
            },
        });
        let key = Key::new(self.id.namespace().unwrap_or_default(), self.id.name());
        let written = self.services.cache.write(Write::new(Verb::FORCE_APPLY, &resource, &key, MANAGER, &body)).await;
        written.map_err(|error| {
            ApiError::new(503, Reason::HostFault, error.message).during(format_args!("updating {}", self.id))
        })?;
        *self.facts.lock() = facts;
        Ok(())
    }
}
