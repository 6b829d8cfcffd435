//! Reconciles the objects of one Reconciler.

mod canary;
mod config;
mod context;
mod dispatch;
mod reconcile;
mod shadow_run;
mod status;
mod watches;

use std::sync::Arc;

use tokio::sync::{Notify, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use trimtab_api::{FailingObjects, For};
use trimtab_core::Failure;

use self::dispatch::{Dispatcher, Message};
pub(crate) use self::{
    canary::{CanaryStats, Share},
    config::{Canary, Routing, RunConfig},
    context::{ReconcilerContext, Records},
    shadow_run::ShadowRun,
    watches::Watches,
};
pub use self::{shadow_run::ShadowOutcome, status::without_nulls};

pub(crate) struct Controller {
    watches: Watches,
    routing: Routing,
    failing: watch::Receiver<Option<FailingObjects>>,
    task: Option<AbortOnDropHandle<()>>,
}

/// A runner whose watches are open, and which has yet to run anything.
pub(crate) struct Prepared {
    watches: Watches,
    messages: mpsc::UnboundedReceiver<Message>,
}

impl Prepared {
    /// Looks again for objects that bear the finalizer, which a runner that was still at work may
    /// have added since.
    pub async fn rescan(&self) -> Result<(), Failure> {
        Ok(self.watches.queue_all().await?)
    }

    pub fn watches(&self) -> Watches {
        self.watches.clone()
    }

    pub fn start(self, routing: Routing, failing_changed: Arc<Notify>) -> Controller {
        let (publish, failing) = watch::channel(None);
        let dispatcher = Dispatcher::new(self.watches.clone(), routing.clone(), publish, failing_changed);
        let task = tokio::spawn(dispatcher.run(self.messages).in_current_span());
        Controller { watches: self.watches, routing, failing, task: Some(AbortOnDropHandle::new(task)) }
    }
}

impl Controller {
    /// Opens the watches. `broken` is notified if the runner has to be replaced.
    pub async fn prepare(
        context: Arc<ReconcilerContext>,
        target: For,
        broken: Arc<Notify>,
    ) -> Result<Prepared, Failure> {
        let (sender, messages) = mpsc::unbounded_channel();
        Ok(Prepared { watches: Watches::open(context, target, sender, broken).await?, messages })
    }

    pub fn watches(&self) -> Watches {
        self.watches.clone()
    }

    /// Whether it has seen every change since it started.
    pub fn is_sound(&self) -> bool {
        !self.watches.is_broken() && self.task.as_ref().is_some_and(|task| !task.is_finished())
    }

    pub fn is_good_for(&self, target: &For) -> bool {
        self.is_sound() && self.watches.target == *target
    }

    /// Each object whose plan is news runs again under it. The watches stay as they are.
    pub fn switch_to(&mut self, routing: Routing) {
        if self.routing != routing {
            self.watches.send(Message::Routing(routing.clone()));
            self.routing = routing;
        }
    }

    pub fn failing(&self) -> Option<FailingObjects> {
        self.failing.borrow().clone()
    }

    /// Starts no more runs, and waits for those under way.
    pub async fn stop(&mut self) {
        self.end(Message::Stop).await;
    }

    /// Cuts the runs under way short, and returns once none can send another request.
    pub async fn abort(&mut self) {
        self.end(Message::Abort).await;
    }

    async fn end(&mut self, how: Message) {
        self.watches.send(how);
        if let Some(task) = &mut self.task {
            let _ = task.await;
        }
        self.task = None;
    }
}
