//! Reconciles the objects of one Reconciler.

mod canary;
mod dispatch;
mod routing;

use std::sync::Arc;

use tokio::sync::{
    Notify,
    mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    oneshot, watch,
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use trimtab_api::FailingObjects;

use self::dispatch::{Command, Dispatcher};
pub(crate) use self::{
    canary::{CanaryStats, Share},
    routing::{Canary, Routing},
};
use crate::{
    context::{Wake, Watches},
    reconcile::Reconcile,
};

/// The handle of a dispatcher's task. Dropping it ends that.
pub(crate) struct Controller {
    pub watches: Arc<Watches>,
    routing: Routing,
    commands: UnboundedSender<Command>,
    failing: watch::Receiver<Option<FailingObjects>>,
    task: AbortOnDropHandle<()>,
}

impl Controller {
    pub fn start(
        reconcile: Reconcile,
        wakes: UnboundedReceiver<Wake>,
        routing: Routing,
        failing_changed: Arc<Notify>,
    ) -> Self {
        let ((publish, failing), (commands, inbox)) = (watch::channel(None), unbounded_channel());
        let watches = reconcile.watches.clone();
        let dispatcher = Dispatcher::new(reconcile, routing.clone(), publish, failing_changed);
        let task = AbortOnDropHandle::new(tokio::spawn(dispatcher.run(wakes, inbox).in_current_span()));
        Self { watches, routing, commands, failing, task }
    }

    pub fn is_running(&self) -> bool {
        !self.task.is_finished()
    }

    /// Each object that this gives another revision or config runs again. The watches stay as they are.
    pub fn route(&mut self, routing: Routing) {
        if self.routing != routing {
            let _ = self.commands.send(Command::Route(routing.clone()));
            self.routing = routing;
        }
    }

    pub fn failing(&self) -> Option<FailingObjects> {
        self.failing.borrow().clone()
    }

    /// `None` if it has stopped.
    pub async fn stats(&self, share: Share) -> Option<CanaryStats> {
        let (sender, stats) = oneshot::channel();
        self.commands.send(Command::Count(share, sender)).ok()?;
        stats.await.ok()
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
