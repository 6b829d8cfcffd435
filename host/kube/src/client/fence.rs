//! Keeps a replica from writing once another may have taken its place. A write waits for the fence to open, and is
//! dropped when it closes. One that the server has already received cannot be called back.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

/// A time by both clocks. The steady one stands still while the machine is suspended, and the other
/// can be set back.
#[derive(Clone, Copy)]
pub struct Deadline(Instant, SystemTime);

impl Deadline {
    pub fn after(time: Duration) -> Self {
        Self(Instant::now() + time, SystemTime::now() + time)
    }

    fn is_ahead(&self) -> bool {
        self.0 > Instant::now() && self.1 > SystemTime::now()
    }
}

/// Open until a time that each renewal of the lease moves on. It starts closed.
#[derive(Clone, Default)]
pub struct Fence(Arc<watch::Sender<Option<Deadline>>>);

impl Fence {
    pub fn open_until(&self, deadline: Deadline) {
        self.0.send_replace(Some(deadline));
    }

    pub fn close(&self) {
        self.0.send_replace(None);
    }

    pub fn is_open(&self) -> bool {
        self.closes_at().is_some()
    }

    fn closes_at(&self) -> Option<Instant> {
        self.0.borrow().filter(Deadline::is_ahead).map(|deadline| deadline.0)
    }

    /// Starts `write` once the fence is open, and drops it if that closes: a request that is stuck
    /// behind a broken link must not arrive when the link is mended.
    pub async fn pass<T>(&self, write: impl Future<Output = T>) -> Option<T> {
        self.0.subscribe().wait_for(|deadline| deadline.as_ref().is_some_and(Deadline::is_ahead)).await.ok()?;
        let closed = async {
            while let Some(deadline) = self.closes_at() {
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
    use std::future::pending;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_write_waits_for_the_fence_to_open_and_is_dropped_when_it_closes() {
        let fence = Fence::default();
        let mut waiting = Box::pin(fence.pass(async { "sent" }));
        assert_eq!((&mut waiting).now_or_never(), None);
        fence.open_until(Deadline::after(Duration::from_secs(3600)));
        assert_eq!(waiting.await, Some("sent"));

        fence.open_until(Deadline::after(Duration::from_millis(500)));
        assert_eq!(fence.pass(pending::<()>()).await, None);
    }

    #[test]
    fn time_that_the_machine_slept_through_counts() {
        let fence = Fence::default();
        fence.open_until(Deadline(Instant::now() + Duration::from_secs(3600), SystemTime::now()));
        assert!(!fence.is_open());
    }
}
