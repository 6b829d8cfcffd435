//! What a Reconciler must remember of its own work: which kinds it has children of, and whether objects bear its
//! finalizer.
//!
//! Each fact is written to the Reconciler before the write that makes it true, so a crash never leaves a child that
//! pruning would not look for. It is in metadata, since a restore from backup drops status. Only the Reconciler's
//! holder may write it.

use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use serde_json::json;
use trimtab_api::ReconcilerId;
use trimtab_core::{ApiError, Key, Kind, Reason};
use trimtab_kube::{Cache, Object, Result, Verb, Write};

use crate::config::{MANAGER, reconciler_resource};

/// Lists the kinds in which there may be children to prune, as in `apps/v1/Deployment,v1/Service`.
pub(crate) const CHILD_KINDS: &str = "trimtab.dev/child-kinds";
/// Says that objects may bear the Reconciler's finalizer, and keeps it until they are released.
pub(crate) const RELEASE_FINALIZER: &str = "trimtab.dev/release";
const MAX_KINDS: usize = 256;

/// What a run is about to do.
pub(crate) enum Fact<'a> {
    HasChildOf(&'a Kind),
    HoldsAnObject,
}

#[derive(Clone, Default)]
struct Facts {
    /// Each once, at the version that was last ensured.
    kinds: Vec<Kind>,
    finalizes: bool,
}

impl Facts {
    fn of(reconciler: &Object) -> Self {
        let (listed, mut facts) = (reconciler.annotations().remove(CHILD_KINDS).unwrap_or_default(), Self::default());
        for (api_version, kind) in listed.split(',').filter_map(|entry| entry.trim().rsplit_once('/')).take(MAX_KINDS) {
            facts.add(&Kind::new(api_version, kind));
        }
        Self { finalizes: reconciler.has_finalizer(RELEASE_FINALIZER), ..facts }
    }

    fn has(&self, kind: &Kind) -> bool {
        self.kinds.iter().any(|it| it.is_like(kind))
    }

    fn add(&mut self, kind: &Kind) {
        self.kinds.extend((!self.has(kind)).then(|| kind.clone()));
    }
}

pub(crate) struct Inventory {
    key: Key,
    uid: String,
    facts: Mutex<Facts>,
    /// Some kind had children before it was recorded, so an earlier Reconciler of this name made those.
    pub has_inherited: AtomicBool,
    writing: tokio::sync::Mutex<()>,
}

impl Inventory {
    pub fn of(reconciler: &Object) -> Self {
        let (key, uid) = (reconciler.key.clone(), reconciler.uid.clone());
        Self { key, uid, facts: Facts::of(reconciler).into(), has_inherited: false.into(), writing: Default::default() }
    }

    pub fn is_of(&self, reconciler: &Object) -> bool {
        self.uid == reconciler.uid
    }

    pub fn kinds(&self) -> Vec<Kind> {
        self.facts.lock().kinds.clone()
    }

    /// No child has been made and no object held.
    pub fn is_empty(&self) -> bool {
        let facts = self.facts.lock();
        facts.kinds.is_empty() && !facts.finalizes
    }

    pub fn has(&self, kind: &Kind) -> bool {
        self.facts.lock().has(kind)
    }

    /// Writes only what is news. Another version of a kind is not, or two revisions could rewrite it in turn.
    pub async fn record(&self, host: &Cache, fact: Fact<'_>) -> Result<()> {
        let is_known = || match fact {
            Fact::HasChildOf(kind) => {
                self.facts.lock().kinds.iter_mut().find(|it| it.is_like(kind)).map(|it| it.clone_from(kind)).is_some()
            }
            Fact::HoldsAnObject => self.facts.lock().finalizes,
        };
        if is_known() {
            return Ok(());
        }
        let _writing = self.writing.lock().await;
        let mut facts = self.facts.lock().clone();
        match fact {
            _ if is_known() => return Ok(()),
            Fact::HasChildOf(kind) => facts.add(kind),
            Fact::HoldsAnObject => facts.finalizes = true,
        }
        self.write(host, facts).await
    }

    /// Writes back whatever an edit of the Reconciler, such as `kubectl replace`, has dropped. A kind is let go if
    /// `may_watch` denies it: nothing of it can be pruned, and it would hold up deletions for ever.
    pub async fn repair(
        &self,
        host: &Cache,
        reconciler: &Object,
        may_watch: impl AsyncFn(&Kind) -> bool,
    ) -> Result<()> {
        let (_writing, live) = (self.writing.lock().await, Facts::of(reconciler));
        let (known, mut facts) = (self.facts.lock().clone(), Facts::default());
        for kind in known.kinds.iter().chain(&live.kinds) {
            if live.has(kind) || may_watch(kind).await {
                facts.add(kind);
            }
        }
        facts.finalizes = known.finalizes || live.finalizes;
        if (facts.kinds.len(), facts.finalizes) != (live.kinds.len(), live.finalizes) {
            return self.write(host, facts).await;
        }
        *self.facts.lock() = facts;
        Ok(())
    }

    async fn write(&self, host: &Cache, mut facts: Facts) -> Result<()> {
        facts.kinds.sort();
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
