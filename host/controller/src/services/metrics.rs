//! The metrics of one Reconciler. No label comes from a guest or an object, so their number is fixed.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, Result,
    core::Collector, exponential_buckets, proto::MetricFamily,
};
use trimtab_api::{ReconcilerStatus, ServingState};
use trimtab_core::{Key, Spent, limits::Bytes};

pub(super) const SECONDS: [f64; 14] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 300.0];

const OUTCOMES: [&str; 6] = ["converged", "progressing", "outdated", "failed", "terminal", "crashed"];

/// Gives the bytes and the watches of a cache.
type CacheSize = Box<dyn Fn() -> Option<(Bytes, usize)> + Send>;

/// Keeps them among those that the host serves.
pub(crate) struct Registered(pub Arc<Metrics>);

pub(crate) struct Metrics {
    /// `namespace/name`, or a ClusterReconciler's name.
    pub controller: String,
    queue_depth: IntGauge,
    pub queue_wait: Histogram,
    active_runs: IntGauge,
    concurrency: IntGauge,
    pub writes_sent: IntCounter,
    pub writes_skipped: IntCounter,
    pub swaps: IntCounter,
    registry: Registry,
    outcomes: IntCounterVec,
    results: IntCounterVec,
    errors: IntCounter,
    duration: Histogram,
    cpu: Histogram,
    memory: Histogram,
    ready: IntGauge,
    serving: IntGauge,
    failing: IntGauge,
    revision: IntGaugeVec,
    cache_bytes: IntGauge,
    watches: IntGauge,
    cache_size: Mutex<Option<CacheSize>>,
}

pub(super) struct Builder<'a> {
    pub registry: Registry,
    pub controller: &'a str,
}

impl Builder<'_> {
    pub fn opts(&self, name: &str, help: &str) -> Opts {
        let opts = Opts::new(name, help).const_label("controller", self.controller);
        // client-go's queues have this label too, and dashboards select by it.
        if name.starts_with("workqueue_") { opts.const_label("name", self.controller) } else { opts }
    }

    pub fn add<T: Collector + Clone + 'static>(&self, metric: T) -> Result<T> {
        self.registry.register(Box::new(metric.clone())).map(|()| metric)
    }

    fn gauge(&self, name: &str, help: &str) -> Result<IntGauge> {
        self.add(IntGauge::with_opts(self.opts(name, help))?)
    }

    fn counter(&self, name: &str, help: &str) -> Result<IntCounter> {
        self.add(IntCounter::with_opts(self.opts(name, help))?)
    }

    /// Each of `values` shows from the start, as 0.
    fn counters(&self, name: &str, help: &str, label: &str, values: &[&str]) -> Result<IntCounterVec> {
        let counters = self.add(IntCounterVec::new(self.opts(name, help), &[label])?)?;
        values.iter().for_each(|value| counters.with_label_values(&[value]).reset());
        Ok(counters)
    }

    fn histogram(&self, name: &str, help: &str, buckets: &[f64]) -> Result<Histogram> {
        self.add(Histogram::with_opts(HistogramOpts::from(self.opts(name, help)).buckets(buckets.to_vec()))?)
    }
}

impl Metrics {
    pub fn new(reconciler: &Key) -> Arc<Self> {
        Arc::new(Self::build(reconciler.to_string()).expect("the names and buckets are constants, and valid"))
    }

    fn build(controller: String) -> Result<Self> {
        let new = Builder { registry: Registry::new(), controller: &controller };
        let writes = "Writes for objects and children: sent, or skipped because nothing would change.";
        let writes = new.counters("trimtab_writes_total", writes, "result", &["sent", "skipped"])?;
        let results = ["success", "error", "requeue", "requeue_after"];
        let revision = new.opts("trimtab_revision_info", "1, for the active revision.");
        let cpu = "CPU time of a guest's runs, with its host calls.";
        let memory = "Memory of a guest's runs, at its largest.";
        Ok(Self {
            queue_depth: new.gauge("workqueue_depth", "Objects that are waiting for a run.")?,
            queue_wait: new.histogram("workqueue_queue_duration_seconds", "How long objects waited.", &SECONDS)?,
            active_runs: new.gauge("controller_runtime_active_workers", "Runs under way.")?,
            concurrency: new.gauge("controller_runtime_max_concurrent_reconciles", "Runs allowed at once.")?,
            writes_sent: writes.with_label_values(&["sent"]),
            writes_skipped: writes.with_label_values(&["skipped"]),
            swaps: new.counter("trimtab_swaps_total", "Revisions that were activated.")?,
            outcomes: new.counters("trimtab_runs_total", "Runs, by how they ended.", "outcome", &OUTCOMES)?,
            results: new.counters("controller_runtime_reconcile_total", "Runs, by result.", "result", &results)?,
            errors: new.counter("controller_runtime_reconcile_errors_total", "Runs that failed.")?,
            duration: new.histogram("controller_runtime_reconcile_time_seconds", "How long runs took.", &SECONDS)?,
            cpu: new.histogram("trimtab_guest_cpu_seconds", cpu, &exponential_buckets(0.0001, 4.0, 10)?)?,
            memory: new.histogram("trimtab_guest_memory_bytes", memory, &exponential_buckets(1_048_576.0, 2.0, 10)?)?,
            ready: new.gauge("trimtab_reconciler_ready", "1 if the condition Ready holds.")?,
            serving: new.gauge("trimtab_reconciler_serving", "1 if the condition Serving holds.")?,
            failing: new.gauge("trimtab_failing_objects", "Objects whose last run failed.")?,
            revision: new.add(IntGaugeVec::new(revision, &["revision", "digest"])?)?,
            cache_bytes: new.gauge("trimtab_cache_bytes", "Cached objects, as --max-cached counts them.")?,
            watches: new.gauge("trimtab_watches", "Open watches.")?,
            cache_size: Mutex::default(),
            registry: new.registry,
            controller,
        })
    }

    pub fn follow(&self, cache_size: CacheSize) {
        *self.cache_size.lock() = Some(cache_size);
    }

    /// `outcome` is one of [`OUTCOMES`].
    pub fn ran(&self, outcome: &str, has_requeue_time: bool, duration: Duration) {
        let result = match outcome {
            "converged" | "progressing" if has_requeue_time => "requeue_after",
            "converged" | "progressing" => "success",
            "outdated" => "requeue",
            _ => "error",
        };
        self.errors.inc_by((result == "error").into());
        self.results.with_label_values(&[result]).inc();
        self.outcomes.with_label_values(&[outcome]).inc();
        self.duration.observe(duration.as_secs_f64());
    }

    pub fn dispatching(&self, waiting: usize, running: usize, allowed: usize) {
        self.queue_depth.set(waiting as i64);
        self.active_runs.set(running as i64);
        self.concurrency.set(allowed as i64);
    }

    pub fn spent(&self, spent: Spent) {
        self.cpu.observe(spent.cpu_time.as_secs_f64());
        self.memory.observe(spent.memory.0 as f64);
    }

    pub fn reported(&self, state: &ServingState, status: &ReconcilerStatus) {
        self.ready.set(matches!(state, ServingState::Ready | ServingState::Suspended).into());
        self.serving.set(matches!(state, ServingState::Ready | ServingState::Degraded(_)).into());
        self.failing.set(status.failing.as_ref().map_or(0, |failing| failing.count));
        // So that no scrape comes between the two.
        let _gathering = self.cache_size.lock();
        self.revision.reset();
        if let Some(active) = &status.active {
            self.revision.with_label_values(&[&active.revision, &active.digest]).set(1);
        }
    }

    pub fn gather(&self) -> Vec<MetricFamily> {
        let cache_size = self.cache_size.lock();
        let (bytes, watches) = cache_size.as_ref().and_then(|ask| ask()).unwrap_or_default();
        self.cache_bytes.set(bytes.0 as i64);
        self.watches.set(watches as i64);
        self.registry.gather()
    }
}
