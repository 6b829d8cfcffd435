//! Keeps a replica from writing once another may have taken its place.

use std::sync::Arc;

use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

/// Open until a time that each renewal of the lease moves on. It starts closed.
#[derive(Clone)]
pub(crate) struct Fence(Arc<watch::Sender<Instant>>);

impl Default for Fence {
    fn default() -> Self {
        Self(Arc::new(watch::Sender::new(Instant::now())))
    }
}

impl Fence {
    pub fn open_until(&self, deadline: Instant) {
        self.0.send_replace(deadline);
    }

    pub fn is_open(&self) -> bool {
        *self.0.borrow() > Instant::now()
    }

    /// Starts `write` once the fence is open, and drops it if that closes: a request that is stuck
    /// behind a broken link must not arrive when the link is mended.
    pub async fn pass<T>(&self, write: impl Future<Output = T>) -> Option<T> {
        let mut deadline = self.0.subscribe();
        deadline.wait_for(|deadline| *deadline > Instant::now()).await.ok()?;
        let closed = async {
            while self.is_open() {
                let deadline = *deadline.borrow();
                sleep_until(deadline).await;
            }
        };
        tokio::select! {
            biased;
            () = closed => None,
            written = write => Some(written),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{future::pending, time::Duration};

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_write_waits_for_the_fence_to_open_and_is_dropped_when_it_closes() {
        let fence = Fence::default();
        let mut waiting = Box::pin(fence.pass(async { "sent" }));
        assert_eq!((&mut waiting).now_or_never(), None);
        fence.open_until(Instant::now() + Duration::from_secs(3600));
        assert_eq!(waiting.await, Some("sent"));

        fence.open_until(Instant::now() + Duration::from_millis(500));
        assert_eq!(fence.pass(pending::<()>()).await, None);
    }
}
