//! The threads that guests run on, and the ticker that interrupts them.
//!
//! Guests never run on the controller's threads. Each starts in the quick thread pool. The few that compute for longer
//! move to the slow pool, whose threads have a low priority. In both, a tenant gets at most half the threads, rounded
//! up, however many runs it has. Time limits are checked only when a guest yields, so a run may overshoot by a few
//! ticks.

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Poll, ready},
    thread::{self, Thread},
    time::Duration,
};

use tokio::{
    runtime::{Builder, Runtime},
    sync::Semaphore,
    time::{Instant, timeout_at},
};
use tokio_util::sync::PollSemaphore;
use trimtab_core::{
    Limits, RunError, WeakMap,
    limits::Bytes,
    memory::{Account, Charge, OverBudget},
};
use wasmtime::Engine;

use crate::{
    SandboxSettings,
    cpu::CpuMeter,
    heap,
    loaded::{LoadedCode, Overrun, Sweeper},
    memory::{MemoryLimit, Pool},
    native::Code,
    priority,
};

/// How long a guest computes before it yields.
pub(crate) const TICK: Duration = Duration::from_millis(1);
/// The tick while every run waits for a call. Ticking fast would take 3% of the host's CPU time.
const IDLE_TICK: Duration = Duration::from_millis(4);
/// How often free memory goes back to the system.
const TRIM_INTERVAL: Duration = Duration::from_secs(5);
/// The CPU time after which a run moves to the slow thread pool.
const QUICK_CPU_TIME: Duration = Duration::from_millis(10);

/// No guest needs so long between two chances to yield, not even to fill all its memory.
const OVERRUN: Duration = Duration::from_secs(1);

/// This many runs of a tenant may take any free instance. Further runs, of all tenants together, leave a quarter free.
const FIRST_RUNS: usize = 2;

pub(crate) struct Executor {
    quick: ThreadPool,
    slow: ThreadPool,
    instances: Semaphore,
    further_runs: Semaphore,
    running: Arc<AtomicUsize>,
    computing: Arc<AtomicUsize>,
    ticker: Thread,
    sweeper: Arc<Sweeper>,
    memory: Arc<Pool>,
    tenant_memory: Bytes,
    tenant_code: Bytes,
    shares: WeakMap<TenantShare>,
}

/// One tenant's share of the executor's threads, instances and memory.
pub(crate) struct TenantShare {
    executor: Arc<Executor>,
    first_runs: Semaphore,
    quick_threads: Arc<Semaphore>,
    slow_threads: Arc<Semaphore>,
    memory: Arc<Pool>,
    pub(crate) code: Arc<Pool>,
    pub(crate) account: Account,
    /// By digest.
    loaded: WeakMap<LoadedCode>,
    /// By digest too. Scripts share their code, but not this.
    pub(crate) overruns: WeakMap<Overrun>,
}

impl Executor {
    pub(crate) fn start(engine: Engine, settings: &SandboxSettings) -> io::Result<Self> {
        let instances = settings.instances as usize;
        let running = Arc::new(AtomicUsize::new(0));
        let (weak_running, sweeper) = (Arc::downgrade(&running), Arc::<Sweeper>::default());
        let (idle, computing) = (sweeper.clone(), Arc::new(AtomicUsize::new(0)));
        let busy = computing.clone();
        let ticker = thread::Builder::new().name("epoch".into()).spawn(move || {
            let mut trimmed = std::time::Instant::now();
            while let Some(running) = weak_running.upgrade().map(|running| running.load(Ordering::Acquire)) {
                if trimmed.elapsed() >= TRIM_INTERVAL {
                    heap::trim();
                    idle.sweep();
                    trimmed = std::time::Instant::now();
                }
                if running == 0 {
                    thread::park_timeout(TRIM_INTERVAL / 2);
                } else {
                    thread::sleep(if busy.load(Ordering::Relaxed) > 0 { TICK } else { IDLE_TICK });
                    engine.increment_epoch();
                }
            }
        })?;
        Ok(Self {
            quick: ThreadPool::start("guest", || {})?,
            slow: ThreadPool::start("guest-slow", priority::lower)?,
            instances: Semaphore::new(instances),
            further_runs: Semaphore::new(instances - instances / 4),
            memory: Arc::new(Pool::new(settings.total_memory, "--max-total-memory")),
            tenant_memory: settings.tenant_memory,
            tenant_code: settings.tenant_code,
            shares: WeakMap::default(),
            running,
            computing,
            sweeper,
            ticker: ticker.thread().clone(),
        })
    }

    pub(crate) fn share_of(self: &Arc<Self>, tenant: &Account) -> Arc<TenantShare> {
        let half = thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        self.shares.get(tenant.tenant(), || TenantShare {
            executor: self.clone(),
            account: tenant.clone(),
            loaded: WeakMap::default(),
            overruns: WeakMap::default(),
            first_runs: Semaphore::new(FIRST_RUNS),
            quick_threads: Arc::new(Semaphore::new(half)),
            slow_threads: Arc::new(Semaphore::new(half)),
            memory: Arc::new(Pool::new(self.tenant_memory, "--max-namespace-memory")),
            code: Arc::new(Pool::new(self.tenant_code, "--max-namespace-code")),
        })
    }

    fn keep_ticking(&self) -> CountGuard<'_> {
        if self.running.fetch_add(1, Ordering::AcqRel) == 0 {
            self.ticker.unpark();
        }
        CountGuard(&self.running)
    }
}

impl TenantShare {
    pub(crate) fn load(&self, name: &str, code: Arc<Code>) -> Result<Arc<LoadedCode>, OverBudget> {
        if let Some(loaded) = self.loaded.find(name) {
            return Ok(loaded);
        }
        let new = LoadedCode::new(code, &self.account)?;
        let loaded = self.loaded.get(name, || new);
        self.executor.sweeper.track(&loaded);
        Ok(loaded)
    }

    pub(crate) fn memory_limit(&self, limits: &Limits, charge: Charge, overhead: usize) -> MemoryLimit {
        MemoryLimit::new(limits.memory, [self.memory.clone(), self.executor.memory.clone()], charge, overhead)
    }

    /// Runs `work`, which makes one instance, within the CPU and wall-clock limits.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        limits: &Limits,
        (cpu, code, overrun): (&CpuMeter, &Arc<LoadedCode>, &Arc<Overrun>),
        work: impl Future<Output = Result<T, RunError>> + Send + 'static,
    ) -> Result<T, RunError> {
        let executor = &self.executor;
        overrun.check_rested()?;
        let _permit = tokio::select! {
            biased;
            permit = self.first_runs.acquire() => permit,
            permit = executor.further_runs.acquire() => permit,
        };
        let _instance = executor.instances.acquire().await;
        let _ticking = executor.keep_ticking();
        code.map()?;
        let (deadline, computing) = (Instant::now() + limits.timeout, executor.computing.clone());
        let mut work = Metered {
            work: Box::pin(work),
            cpu: cpu.clone(),
            limit: limits.cpu_time,
            overrun: overrun.clone(),
            computing,
        };
        let stages = [
            (&executor.quick, &self.quick_threads, QUICK_CPU_TIME.min(limits.cpu_time)),
            (&executor.slow, &self.slow_threads, limits.cpu_time),
        ];
        for (pool, threads, allowance) in stages {
            let threads = PollSemaphore::new(threads.clone());
            let stage = pool.spawn(async move { (timeout_at(deadline, work.until(allowance, threads)).await, work) });
            match stage.await? {
                (Ok(Some(result)), _) => return result,
                (Ok(None), unfinished) => work = unfinished,
                (Err(_), _) => return Err(RunError::Timeout(limits.timeout)),
            }
        }
        Err(RunError::CpuTime(limits.cpu_time))
    }
}

struct CountGuard<'a>(&'a AtomicUsize);

impl Drop for CountGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::AcqRel);
    }
}

struct Metered<T> {
    work: Pin<Box<dyn Future<Output = Result<T, RunError>> + Send>>,
    cpu: CpuMeter,
    limit: Duration,
    overrun: Arc<Overrun>,
    computing: Arc<AtomicUsize>,
}

impl<T> Metered<T> {
    /// The result, or `None` once more than `allowance` is used. Each poll takes one of `threads`.
    async fn until(&mut self, allowance: Duration, mut threads: PollSemaphore) -> Option<Result<T, RunError>> {
        poll_fn(|context| {
            if self.cpu.used() > allowance {
                return Poll::Ready(None);
            }
            let _thread = ready!(threads.poll_acquire(context));
            // Another run of the module may have overrun while this one waited for the thread.
            if let Err(resting) = self.overrun.check_rested() {
                return Poll::Ready(Some(Err(resting)));
            }
            self.computing.fetch_add(1, Ordering::Relaxed);
            let (_computing, before) = (CountGuard(&self.computing), self.cpu.used());
            let polled = self.cpu.measure(|| self.work.as_mut().poll(context));
            if self.cpu.used() > self.limit && self.cpu.used() - before > OVERRUN {
                self.overrun.note(self.cpu.used() - before);
                return Poll::Ready(self.overrun.check_rested().err().map(Err));
            }
            polled.map(Some)
        })
        .await
    }
}

struct ThreadPool(Option<Runtime>);

impl ThreadPool {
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

impl Drop for ThreadPool {
    fn drop(&mut self) {
        // A runtime's own `drop` blocks, which async code may not.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
