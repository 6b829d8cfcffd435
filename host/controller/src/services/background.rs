//! Work that a supervisor starts, and looks in on when it is woken. A panic in it becomes a failure.

use std::sync::Arc;

use tokio::sync::{Notify, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use trimtab_core::{Failure, RunError};

/// Dropping it ends the work.
pub(crate) struct Background<T> {
    result: oneshot::Receiver<T>,
    _task: AbortOnDropHandle<()>,
}

impl<T: Send + 'static> Background<T> {
    pub fn start(waker: Arc<Notify>, work: impl Future<Output = T> + Send + 'static) -> Self {
        let (sender, result) = oneshot::channel();
        let task = async move {
            let _ = sender.send(work.await);
            waker.notify_one();
        };
        Self { result, _task: AbortOnDropHandle::new(tokio::spawn(task.in_current_span())) }
    }

    /// `None` while it runs. Call it no more once it has given a result.
    pub fn take_result(&mut self) -> Option<Result<T, Failure>> {
        let ended = Some(self.result.try_recv()).filter(|it| !matches!(it, Err(oneshot::error::TryRecvError::Empty)));
        Some(ended?.map_err(|_| RunError::Host("it has a bug".into()).into()))
    }
}
