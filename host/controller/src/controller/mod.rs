//! Runs the objects of one Reconciler: the queue, retries, and which objects a canary has.
//!
//! Every object that is woken gets a run, and never two at once, whatever the revision. A swap changes only the
//! [`Routing`], so the queue, the watches and each object's budgets stay. This layer never loads a module: it is handed
//! revisions that are ready.

mod canary;
mod deletions;
mod dispatch;
mod routing;
mod schedule;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use trimtab_api::{FailingObject, FailingObjects, LastConverged};
use trimtab_core::{Failure, Key};
use trimtab_kube::Object;

use self::dispatch::{Command, Dispatcher, Shared, Worker};
pub(crate) use self::{
    canary::{CanaryStats, Share},
    deletions::DeletionStats,
    routing::{Canary, Routing},
};
use crate::{
    context::{RunConfig, Wakes, Watches},
    reconcile::{ObjectState, Reconcile, RunReport, rules::Consent},
    revision::Revision,
};

const FAILING_SHOWN: usize = 10;

/// The handle of a dispatcher's task. Dropping it ends that.
pub(crate) struct Controller {
    pub watches: Arc<Watches>,
    routing: Routing,
    commands: mpsc::UnboundedSender<Command>,
    failing: Arc<Mutex<BTreeMap<Key, Failure>>>,
    task: AbortOnDropHandle<()>,
}

impl Controller {
    /// `supervisor` is notified when there is news of failing objects.
    pub fn start(
        reconcile: Reconcile,
        wakes: Wakes,
        routing: Routing,
        consent: Consent,
        supervisor: Arc<Notify>,
    ) -> Self {
        let (watches, failing, (commands, inbox)) =
            (reconcile.watches.clone(), Arc::default(), mpsc::unbounded_channel());
        let (slots, metrics) = (watches.context.quota.runs.clone(), reconcile.live.records.metrics.clone());
        let resync = watches.context.settings.resync;
        let shared = Shared { slots, resync, metrics, failing: Arc::clone(&failing), supervisor };
        let _ = commands.send(Command::Allow(consent.into()));
        let dispatcher = Dispatcher::new(reconcile, routing.clone(), shared).run(wakes, inbox);
        Self {
            watches,
            routing,
            commands,
            failing,
            task: AbortOnDropHandle::new(tokio::spawn(dispatcher.in_current_span())),
        }
    }

    pub fn is_running(&self) -> bool {
        !self.task.is_finished()
    }

    pub fn serves_target_of(&self, revision: &Revision) -> bool {
        self.routing.active.revision.has_target_of(revision)
    }

    /// Each object that this gives another revision or config runs again. The watches stay as they are.
    pub fn route(&mut self, routing: Routing) {
        if self.routing != routing {
            let _ = self.commands.send(Command::Route(routing.clone()));
            self.routing = routing;
        }
    }

    /// Whether the objects up to this rank, if any, have been given to that revision.
    pub fn has_routed(&self, canary: Option<(u32, Option<&Arc<Revision>>)>) -> bool {
        let routed = self.routing.canary.as_ref().map(|it| (it.bound, it.config.as_ref().map(|it| &it.revision.id)));
        routed == canary.map(|(bound, revision)| (bound, revision.map(|it| &it.id)))
    }

    pub fn failing(&self) -> Option<FailingObjects> {
        let failing = self.failing.lock();
        let objects = failing.iter().take(FAILING_SHOWN).map(|(key, failure)| FailingObject {
            name: key.to_string(),
            reason: failure.reason().to_owned(),
            message: failure.message().to_owned(),
        });
        (!failing.is_empty()).then(|| FailingObjects { count: failing.len() as i64, objects: objects.collect() })
    }

    /// `None` if it has stopped.
    pub async fn stats(&self, share: Share) -> Option<CanaryStats> {
        let (sender, stats) = oneshot::channel();
        self.commands.send(Command::Count(share, sender)).ok()?;
        stats.await.ok()
    }

    /// The objects with a deletion that waits run again, if this may approve it.
    pub fn allow(&self, consent: Consent) {
        let _ = self.commands.send(Command::Allow(consent.into()));
    }

    /// `None` if it has stopped. `known` is what status says so far.
    pub async fn deletions(&self, known: Option<&LastConverged>) -> Option<DeletionStats> {
        let change = self.watches.target.id_with(&self.routing.active.revision.id);
        let has_canary = self.routing.canary.is_some();
        // An object that is not selected has no runs, so only its children tell that it has yet to converge.
        let is_moot = has_canary || known.is_some_and(|it| it.change == change && it.except.is_empty());
        let parents = match is_moot || self.watches.selects_all() {
            true => Some(HashSet::new()),
            false => self.watches.parents_of_children().await.ok(),
        };
        let (is_partial, (sender, stats)) = (parents.is_none(), oneshot::channel());
        self.commands.send(Command::CountDeletions(parents.unwrap_or_default(), sender)).ok()?;
        Some(DeletionStats { change, has_canary, is_partial, ..stats.await.ok()? })
    }

    /// Starts no more runs, and waits for those under way.
    pub async fn stop(&self) {
        let _ = self.commands.send(Command::Stop);
        self.commands.closed().await;
    }

    /// Cuts the runs under way short, and returns once none can send another request.
    pub async fn abort(&self) {
        let _ = self.commands.send(Command::Abort);
        self.commands.closed().await;
    }
}

impl Worker for Reconcile {
    fn run(&self, key: &Key, config: &RunConfig, state: ObjectState) -> impl Future<Output = RunReport> + Send {
        self.run(key, config, state)
    }

    fn warn(&self, object: &Object, failure: &Failure) {
        self.live.records.events.warn(&self.watches.resource.kind, object, failure);
    }
}
