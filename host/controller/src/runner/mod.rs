//! Reconciles the objects of one Reconciler.

mod canary;
mod dispatch;
mod pass;
mod plan;
mod stage;
mod status;
mod tenant;
mod trial;

use std::sync::Arc;

use tokio::sync::{Notify, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use trimtab_api::{FailingObjects, For};
use trimtab_core::Failure;

use self::dispatch::{Dispatcher, Message};
pub(crate) use self::{
    canary::{Census, Share},
    plan::{Canary, Plan, Plans},
    stage::Stage,
    tenant::{Records, Tenant},
    trial::Trial,
};
pub use self::{status::without_nulls, trial::Tried};

pub(crate) struct Runner {
    stage: Stage,
    plans: Plans,
    failing: watch::Receiver<Option<FailingObjects>>,
    task: Option<AbortOnDropHandle<()>>,
}

/// A runner whose watches are open, and which has yet to run anything.
pub(crate) struct Prepared {
    stage: Stage,
    messages: mpsc::UnboundedReceiver<Message>,
}

impl Prepared {
    /// Looks again for objects that bear the finalizer, which a runner that was still at work may
    /// have added since.
    pub async fn rescan(&self) -> Result<(), Failure> {
        Ok(self.stage.queue_all().await?)
    }

    pub fn stage(&self) -> Stage {
        self.stage.clone()
    }

    pub fn start(self, plans: Plans, failing_changed: Arc<Notify>) -> Runner {
        let (publish, failing) = watch::channel(None);
        let dispatcher = Dispatcher::new(self.stage.clone(), plans.clone(), publish, failing_changed);
        let task = tokio::spawn(dispatcher.run(self.messages).in_current_span());
        Runner { stage: self.stage, plans, failing, task: Some(AbortOnDropHandle::new(task)) }
    }
}

impl Runner {
    /// Opens the watches. `broken` is notified if the runner has to be replaced.
    pub async fn prepare(tenant: Arc<Tenant>, target: For, broken: Arc<Notify>) -> Result<Prepared, Failure> {
        let (sender, messages) = mpsc::unbounded_channel();
        Ok(Prepared { stage: Stage::open(tenant, target, sender, broken).await?, messages })
    }

    pub fn stage(&self) -> Stage {
        self.stage.clone()
    }

    /// Whether it has seen every change since it started.
    pub fn is_sound(&self) -> bool {
        !self.stage.is_broken() && self.task.as_ref().is_some_and(|task| !task.is_finished())
    }

    pub fn is_good_for(&self, target: &For) -> bool {
        self.is_sound() && self.stage.target == *target
    }

    /// Each object whose plan is news runs again under it. The watches stay as they are.
    pub fn switch_to(&mut self, plans: Plans) {
        if self.plans != plans {
            self.stage.send(Message::Plans(plans.clone()));
            self.plans = plans;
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
        self.stage.send(how);
        if let Some(task) = &mut self.task {
            let _ = task.await;
        }
        self.task = None;
    }
}
