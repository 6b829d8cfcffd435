//! The task that owns a controller's queue: it starts runs, and schedules each object's next one.
//!
//! An object has one run at a time. A run is given its revision and its object's state only once it has a slot, so
//! nothing that was decided while it waited is out of date.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, future::OptionFuture};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
    task::JoinSet,
};
use tracing::{Instrument, field::Empty};
use trimtab_core::{
    Failure, Key, RunError,
    queue::{Priority, Queue},
};
use trimtab_kube::{Object, Subscription};

use super::{CanaryStats, DeletionStats, Routing, Share, canary::Health, deletions::ObjectClaims, schedule::History};
use crate::{
    context::{RunConfig, Wake, Wakes},
    reconcile::{ObjectState, RunReport, RunResult, rules::Consent},
    services::Metrics,
};

pub(super) enum Command {
    Route(Routing),
    Count(Share, oneshot::Sender<CanaryStats>),
    Allow(Arc<Consent>),
    /// With the objects that have children, which need not be selected.
    CountDeletions(HashSet<Key>, oneshot::Sender<DeletionStats>),
    Stop,
    /// Stop, without waiting for the runs under way.
    Abort,
}

/// Makes the runs.
pub(super) trait Worker: Clone + Send + Sync + 'static {
    fn run(&self, key: &Key, config: &RunConfig, state: ObjectState) -> impl Future<Output = RunReport> + Send;
    fn warn(&self, object: &Object, failure: &Failure);
}

/// What a dispatcher shares with the rest of the host.
pub(super) struct Shared {
    /// The namespace's share of runs at once.
    pub slots: Arc<Semaphore>,
    pub resync: Duration,
    pub metrics: Arc<Metrics>,
    pub failing: Arc<Mutex<BTreeMap<Key, Failure>>>,
    /// Notified when that changes, of every failure during a canary, and when the [`DeletionStats`] have news.
    pub supervisor: Arc<Notify>,
}

#[derive(Default)]
struct Tracked {
    rank: u32,
    state: ObjectState,
    history: History,
    /// What its last run read. Holding these is what wakes it.
    reads: Vec<Subscription>,
    /// Whether a run has begun with the config that it has now, and whether one has ended.
    has_begun: bool,
    has_run: bool,
    /// Its last run had no hook that was due.
    is_left_alone: bool,
    /// It is resting from a hot loop, and nothing has asked for another run.
    is_unasked: bool,
}

pub(super) struct Dispatcher<W> {
    worker: W,
    routing: Routing,
    consent: Arc<Consent>,
    shared: Shared,
    queue: Queue,
    objects: HashMap<Key, Tracked>,
    /// Each run returns with the count of deselections that it was started with.
    runs: JoinSet<(Key, u32, RunReport)>,
    is_stopping: bool,
}

/// By tokio's clock, which tests can pause.
fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

impl<W: Worker> Dispatcher<W> {
    pub fn new(worker: W, routing: Routing, shared: Shared) -> Self {
        let (consent, queue, objects, runs, is_stopping) = Default::default();
        Self { worker, routing, consent, shared, queue, objects, runs, is_stopping }
    }

    pub async fn run(mut self, mut wakes: Wakes, mut commands: mpsc::UnboundedReceiver<Command>) {
        // It lasts from one turn of the loop to the next, so as to keep its place in the line for slots.
        let mut request = None;
        while !(self.is_stopping && self.runs.is_empty()) {
            let concurrency = self.routing.active.limits.concurrency;
            let (has_room, due) = (!self.is_stopping && self.runs.len() < concurrency, self.queue.next_due());
            let needs_slot = has_room && (self.queue.waiting() > 0 || due.is_some_and(|due| due <= now()));
            request =
                needs_slot.then(|| request.take().unwrap_or_else(|| self.shared.slots.clone().acquire_owned().boxed()));
            let timer = due.filter(|_| has_room && !needs_slot).map(|due| tokio::time::sleep_until(due.into()));
            self.shared.metrics.dispatching(self.queue.waiting(), self.runs.len(), concurrency);

            let (mut command, mut ended, mut slot) = (None, None, None);
            tokio::select! {
                Some(wake) = wakes.recv() => self.wake(wake),
                Some(it) = commands.recv() => command = Some(it),
                Some(it) = self.runs.join_next() => ended = it.ok(),
                Some(it) = OptionFuture::from(request.as_mut()) => (slot, request) = (it.ok(), None),
                Some(()) = OptionFuture::from(timer) => {}
                else => break,
            }
            // First, so that a count knows of every object, and `finish` of the wake-ups that the run itself caused.
            (0..wakes.len()).flat_map(|_| wakes.try_recv()).for_each(|wake| self.wake(wake));
            command.into_iter().chain(std::iter::from_fn(|| commands.try_recv().ok())).for_each(|it| self.obey(it));
            ended.into_iter().for_each(|(key, deselections, report)| self.finish(key, deselections, report));
            slot.filter(|_| !self.is_stopping).into_iter().for_each(|slot| self.start(slot));
        }
        self.shared.metrics.dispatching(0, 0, self.routing.active.limits.concurrency);
    }

    fn wake(&mut self, wake: Wake) {
        let all = self.objects.keys().cloned();
        let (keys, priority, version) = match &wake {
            Wake::Object(key, priority, version) => (vec![key.clone()], *priority, *version),
            Wake::Deselected(key) => (vec![key.clone()], Priority::Change, None),
            Wake::Namespace(it) => (all.filter(|key| key.namespace == *it).collect(), Priority::Routine, None),
            Wake::All => (all.collect(), Priority::Routine, None),
        };
        for key in keys {
            self.queue.push(&key, priority, version);
            let tracked = track(&mut self.objects, &key);
            tracked.state.deselections += u32::from(matches!(wake, Wake::Deselected(_)));
            tracked.is_unasked = false;
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Route(routing) => {
                for (key, it) in
                    self.objects.iter_mut().filter(|(_, it)| self.routing.of(it.rank) != routing.of(it.rank))
                {
                    (it.has_begun, it.has_run) = (false, false);
                    self.queue.push(key, Priority::Routine, None);
                }
                self.routing = routing;
            }
            Command::Count(share, answer) => {
                let served = self.objects.iter().filter(|(_, it)| !it.is_left_alone);
                let all =
                    served.map(|(key, it)| Health { key, rank: it.rank, has_run: it.has_run, history: &it.history });
                drop(answer.send(CanaryStats::of(all.collect(), share, now())));
            }
            Command::Allow(consent) => {
                let may_allow_more = consent.approvals != self.consent.approvals;
                let waiting =
                    self.objects.iter().filter(|(_, it)| may_allow_more && !it.state.claims.pending.is_empty());
                waiting.for_each(|(key, _)| self.queue.push(key, Priority::Routine, None));
                self.consent = consent;
            }
            Command::CountDeletions(parents, answer) => {
                let all = self.objects.iter().map(|(key, it)| ObjectClaims {
                    key,
                    has_run: it.has_run,
                    is_left_alone: it.is_left_alone,
                    claims: &it.state.claims,
                });
                drop(answer.send(DeletionStats::of(all, parents)));
            }
            Command::Stop => self.is_stopping = true,
            Command::Abort => {
                self.is_stopping = true;
                self.runs.abort_all();
            }
        }
    }

    fn start(&mut self, slot: OwnedSemaphorePermit) {
        let Some((key, waited)) = self.queue.pop(now()) else { return };
        let tracked = track(&mut self.objects, &key);
        // Its revision is being loaded, and the routing that follows will queue it again.
        let Some(config) = self.routing.of(tracked.rank).cloned() else { return self.queue.finish(key, &[], None) };
        if !std::mem::replace(&mut tracked.has_begun, true) {
            tracked.history.forgive();
        }
        if std::mem::take(&mut tracked.is_unasked) {
            tracked.history.breaker.reset();
        }
        self.shared.metrics.queue_wait.observe(waited.as_secs_f64());
        // Without a parent, each run is a trace of its own.
        let span = tracing::error_span!(
            parent: None, "run",
            reconciler = %self.shared.metrics.controller, revision = %config.revision.id,
            outcome = Empty, object = %key,
        );
        tracked.state.consent = self.consent.clone();
        let (worker, state) = (self.worker.clone(), tracked.state.clone());
        let run = async move {
            let (_slot, deselections) = (slot, state.deselections);
            // A bug must cost one run, not leave its object marked as running for ever.
            let report = AssertUnwindSafe(worker.run(&key, &config, state)).catch_unwind().await;
            let bug = |_| RunResult::Failed(RunError::Host("it has a bug".into()).into()).into();
            (key, deselections, report.unwrap_or_else(bug))
        };
        self.runs.spawn(run.instrument(span));
    }

    fn finish(&mut self, key: Key, deselections: u32, report: RunReport) {
        let (tracked, now) = (track(&mut self.objects, &key), now());
        let next = tracked.history.after_run(&report, self.shared.resync, now);
        let before = (tracked.has_run, tracked.state.claims.has_converged);
        tracked.has_run |= tracked.has_begun && !matches!(report.result, RunResult::Unreadable(_));
        tracked.reads = report.reads;
        tracked.is_left_alone = matches!(report.result, RunResult::NotDue | RunResult::Gone);
        tracked.state.writes = report.writes_left.or(tracked.state.writes.take());
        tracked.state.finalizing = report.finalizing.unwrap_or(tracked.state.finalizing);
        next.warning.zip(report.object).inspect(|(warning, (_, object))| self.worker.warn(object, warning));

        let earlier = report.claims.map(|claims| std::mem::replace(&mut tracked.state.claims, claims));
        let ObjectState { claims, consent, .. } = &tracked.state;
        let is_awaited =
            self.consent.has_pending || self.consent.last_converged.as_ref().is_none_or(|it| !it.except.is_empty());
        if earlier.is_some_and(|it| it.pending != claims.pending)
            || (is_awaited && before != (tracked.has_run, claims.has_converged))
        {
            self.shared.supervisor.notify_one();
        }
        // An approval may have come during the run.
        if !claims.pending.is_empty() && consent.approvals != self.consent.approvals {
            self.queue.push(&key, Priority::Routine, None);
        }

        let (problem, mut failing) = (tracked.history.problem(), self.shared.failing.lock());
        let former = match problem.clone() {
            Some(problem) => failing.insert(key.clone(), problem),
            None => failing.remove(&key),
        };
        if former != problem || (problem.is_some() && self.routing.canary.is_some()) {
            self.shared.supervisor.notify_one();
        }
        if let Some(pause) = next.pause {
            tracked.is_unasked = next.wait > pause && self.queue.cause(&key, &report.written).is_none();
            return self.queue.hold(key, now + pause);
        }
        // A deselection that came during the run is for the next one.
        let is_gone = report.result == RunResult::Gone && deselections == tracked.state.deselections;
        if is_gone {
            self.objects.remove(&key);
        }
        self.queue.finish(key, &report.written, (!is_gone).then(|| (now + next.wait, next.priority)));
    }
}

fn track<'a>(objects: &'a mut HashMap<Key, Tracked>, key: &Key) -> &'a mut Tracked {
    objects.entry(key.clone()).or_insert_with(|| Tracked { rank: key.rank(), ..Tracked::default() })
}
