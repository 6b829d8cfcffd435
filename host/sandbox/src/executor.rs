//! The threads that guests run on, and the ticker that interrupts them.
//!
//! Guests never run on the controller's threads. Each starts in the quick thread pool. The few that compute for longer
//! move to the slow pool, whose threads have a low priority. In both, a tenant gets at most half the threads, rounded
//! up, however many runs it has. Time limits are checked only when a guest yields, so a run may overshoot by a few
//! ticks.
//!
//! Webhooks have instances, threads and memory of their own, since a run may be waiting for one.

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    sync::{
        Arc, OnceLock,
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
/// The same for a webhook, which someone is waiting for.
const WEBHOOK_CPU_TIME: Duration = Duration::from_millis(200);

/// No guest needs so long between two chances to yield, not even to fill all its memory.
const OVERRUN: Duration = Duration::from_secs(1);

/// This many runs of a tenant may take any free instance. Further runs, of all tenants together, leave a quarter free.
const FIRST_RUNS: usize = 2;

/// What an instance is for. A run's write may wait for admission, and the reads of both for conversion, so none of the
/// three can take an instance from another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lane {
    Runs,
    Admission,
    Conversion,
}

impl Lane {
    const ALL: [Self; 3] = [Self::Runs, Self::Admission, Self::Conversion];

    fn instances(self, runs: u32) -> u32 {
        match self {
            Self::Runs => runs,
            Self::Admission => runs.div_ceil(4),
            Self::Conversion => runs.div_ceil(16),
        }
    }

    /// The instances of all lanes together.
    pub(crate) fn total(runs: u32) -> u32 {
        Self::ALL.iter().map(|lane| lane.instances(runs)).sum()
    }
}

struct Instances {
    all: Semaphore,
    further_runs: Semaphore,
}

pub(crate) struct Executor {
    quick: ThreadPool,
    webhooks: ThreadPool,
    slow: ThreadPool,
    /// By lane.
    instances: [Instances; 3],
    running: Arc<AtomicUsize>,
    computing: Arc<AtomicUsize>,
    ticker: Thread,
    sweeper: Arc<Sweeper>,
    /// Of runs, and of webhooks.
    memory: [Arc<Pool>; 2],
    tenant_memory: Bytes,
    tenant_code: Bytes,
    shares: WeakMap<TenantShare>,
}

/// One tenant's share of the executor's threads, instances and memory.
pub(crate) struct TenantShare {
    executor: Arc<Executor>,
    lane: Lane,
    /// The tenant's shares of the other lanes, once they have been used.
    others: [OnceLock<Arc<Self>>; 3],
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
        let instances = Lane::ALL.map(|lane| lane.instances(settings.instances) as usize);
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
            webhooks: ThreadPool::start("guest-webhook", || {})?,
            slow: ThreadPool::start("guest-slow", priority::lower)?,
            instances: instances
                .map(|all| Instances { all: Semaphore::new(all), further_runs: Semaphore::new(all - all / 4) }),
            memory: [(); 2].map(|()| Arc::new(Pool::new(settings.total_memory, "--max-total-memory"))),
            tenant_memory: settings.tenant_memory,
            tenant_code: settings.tenant_code,
            shares: WeakMap::default(),
            running,
            computing,
            sweeper,
            ticker: ticker.thread().clone(),
        })
    }

    pub(crate) fn share_of(self: &Arc<Self>, tenant: &Account, lane: Lane) -> Arc<TenantShare> {
        let half = thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        self.shares.get(&format!("{} {lane:?}", tenant.tenant()), || TenantShare {
            executor: self.clone(),
            lane,
            others: Default::default(),
            account: if lane == Lane::Runs { tenant.clone() } else { tenant.for_webhooks() },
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
    pub(crate) fn in_lane(&self, lane: Lane) -> &Self {
        let other = || self.executor.share_of(&self.account, lane);
        if lane == self.lane { self } else { self.others[lane as usize].get_or_init(other) }
    }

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
        let all = &self.executor.memory[usize::from(self.lane != Lane::Runs)];
        MemoryLimit::new(limits.memory, [self.memory.clone(), all.clone()], charge, overhead)
    }

    /// Runs `work`, which makes one instance, within the CPU and wall-clock limits.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        limits: &Limits,
        (cpu, code, overrun): (&CpuMeter, &Arc<LoadedCode>, &Arc<Overrun>),
        work: impl Future<Output = Result<T, RunError>> + Send + 'static,
    ) -> Result<T, RunError> {
        let (executor, instances) = (&self.executor, &self.executor.instances[self.lane as usize]);
        overrun.check_rested()?;
        let _permit = tokio::select! {
            biased;
            permit = self.first_runs.acquire() => permit,
            permit = instances.further_runs.acquire() => permit,
        };
        let _instance = instances.all.acquire().await;
        let _ticking = executor.keep_ticking();
        // The code's pages are charged to the tenant's runs, whose lack of room must not stop a webhook.
        code.map().or_else(|over| if self.lane == Lane::Runs { Err(over) } else { Ok(()) })?;
        let (deadline, computing) = (Instant::now() + limits.timeout, executor.computing.clone());
        let mut work = Metered {
            work: Box::pin(work),
            cpu: cpu.clone(),
            limit: limits.cpu_time,
            overrun: overrun.clone(),
            computing,
        };
        let (quick, quick_time) = match self.lane {
            Lane::Runs => (&executor.quick, QUICK_CPU_TIME),
            _ => (&executor.webhooks, WEBHOOK_CPU_TIME),
        };
        let stages = [
            (quick, &self.quick_threads, quick_time.min(limits.cpu_time)),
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
