//! Work that a supervisor starts, and looks in on when it is woken. A panic in it becomes a failure.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use tokio::sync::{Notify, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use trimtab_core::{Failure, RunError};

/// Dropping it ends the work.
pub(crate) struct Background<T> {
    result: oneshot::Receiver<Option<T>>,
    _task: AbortOnDropHandle<()>,
}

impl<T: Send + 'static> Background<T> {
    pub fn start(waker: Arc<Notify>, work: impl Future<Output = T> + Send + 'static) -> Self {
        let (sender, result) = oneshot::channel();
        let task = async move {
            let _ = sender.send(AssertUnwindSafe(work).catch_unwind().await.ok());
            waker.notify_one();
        };
        Self { result, _task: AbortOnDropHandle::new(tokio::spawn(task.in_current_span())) }
    }

    /// `None` while it runs. Call it no more once it has given a result.
    pub fn take_result(&mut self) -> Option<Result<T, Failure>> {
        Some(self.result.try_recv().ok()?.ok_or_else(|| RunError::Host("it has a bug".into()).into()))
    }
}
