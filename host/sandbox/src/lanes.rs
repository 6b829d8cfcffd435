//! The threads that guests run on, and the clock that interrupts them.
//!
//! Guests never run on the controller's threads. Each starts in the quick lane. The few that
//! compute for longer move to the slow lane, whose threads yield to everything else.

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::Poll,
    thread::{self, Thread},
    time::Duration,
};

use rustix::time::{ClockId, clock_gettime};
use tokio::{
    runtime::{Builder, Runtime},
    sync::Semaphore,
    time::{Instant, timeout_at},
};
use trimtab_core::{Limits, RunError};
use wasmtime::Engine;

/// How long a guest computes before it yields.
const TICK: Duration = Duration::from_millis(1);
/// The CPU time after which a run moves to the slow lane.
const QUICK: Duration = Duration::from_millis(10);

pub(crate) struct Lanes {
    quick: Lane,
    slow: Lane,
    instances: Semaphore,
    running: Arc<AtomicUsize>,
    ticker: Thread,
}

impl Lanes {
    pub(crate) fn start(engine: Engine, instances: u32) -> io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let watched = Arc::downgrade(&running);
        let ticker = thread::Builder::new().name("epoch".into()).spawn(move || {
            while let Some(running) = watched.upgrade().map(|running| running.load(Ordering::Acquire)) {
                if running == 0 {
                    thread::park_timeout(Duration::from_secs(10));
                } else {
                    thread::sleep(TICK);
                    engine.increment_epoch();
                }
            }
        })?;
        Ok(Self {
            quick: Lane::start("guest", || {})?,
            slow: Lane::start("guest-slow", lower_thread_priority)?,
            instances: Semaphore::new(instances as usize),
            running,
            ticker: ticker.thread().clone(),
        })
    }

    /// Runs `work`, which makes one instance, within the CPU and wall-clock limits.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        limits: &Limits,
        work: impl Future<Output = Result<T, RunError>> + Send + 'static,
    ) -> Result<T, RunError> {
        let _instance = self.instances.acquire().await;
        let _ticking = self.tick();
        let deadline = Instant::now() + limits.timeout;
        let mut work = Metered { work: Box::pin(work), used: Duration::ZERO };
        for (lane, allowance) in [(&self.quick, QUICK.min(limits.cpu_time)), (&self.slow, limits.cpu_time)] {
            if work.used > allowance {
                break;
            }
            let stint = lane.spawn(async move { (timeout_at(deadline, work.until(allowance)).await, work) });
            match stint.await? {
                (Ok(Some(result)), _) => return result,
                (Ok(None), unfinished) => work = unfinished,
                (Err(_), _) => return Err(RunError::Timeout(limits.timeout)),
            }
        }
        Err(RunError::CpuTime(limits.cpu_time))
    }

    fn tick(&self) -> Ticking<'_> {
        if self.running.fetch_add(1, Ordering::AcqRel) == 0 {
            self.ticker.unpark();
        }
        Ticking(&self.running)
    }
}

struct Ticking<'a>(&'a AtomicUsize);

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::AcqRel);
    }
}

/// A future, and the CPU time that polling it has taken. A busy machine adds nothing to that.
struct Metered<T> {
    work: Pin<Box<dyn Future<Output = T> + Send>>,
    used: Duration,
}

impl<T> Metered<T> {
    /// The result, or `None` once more than `allowance` is used.
    async fn until(&mut self, allowance: Duration) -> Option<T> {
        poll_fn(|context| {
            let before = thread_cpu_time();
            let poll = self.work.as_mut().poll(context);
            self.used += thread_cpu_time().saturating_sub(before);
            match poll {
                Poll::Pending if self.used > allowance => Poll::Ready(None),
                poll => poll.map(Some),
            }
        })
        .await
    }
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

fn lower_thread_priority() {
    // Only Linux keeps a niceness for each thread. Elsewhere this would slow the whole process.
    if cfg!(target_os = "linux") {
        let _ = rustix::process::nice(10);
    }
}

struct Lane(Option<Runtime>);

impl Lane {
    fn start(name: &str, on_thread_start: fn()) -> io::Result<Self> {
        let mut builder = Builder::new_multi_thread();
        // One poll can take a whole tick, so look for new work and due timers after each.
        builder.thread_name(name).enable_time().global_queue_interval(1).event_interval(1);
        Ok(Self(Some(builder.on_thread_start(on_thread_start).build()?)))
    }

    async fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Result<T, RunError> {
        let runtime = self.0.as_ref().ok_or_else(|| RunError::Host("it is stopping".into()))?;
        let task = tokio_util::task::AbortOnDropHandle::new(runtime.spawn(work));
        task.await.map_err(|error| RunError::Host(error.to_string()))
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        // A runtime's own `drop` blocks, which async code may not.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
