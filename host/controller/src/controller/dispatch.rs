//! The task that owns a runner's queue: it starts passes, and schedules each object's next one.

use std::{
    collections::{BTreeMap, HashMap},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::FutureExt;
use tokio::{
    sync::{Notify, mpsc::UnboundedReceiver, oneshot, watch},
    task::JoinSet,
};
use tracing::{Instrument, field::Empty};
use trimtab_api::{FailingObject, FailingObjects};
use trimtab_core::{
    Failure, Reason, RunError,
    breaker::Breaker,
    queue::{Key, Priority, Queue, backoff, jittered},
};
use trimtab_kube::Subscription;

use super::{CanaryStats, Routing, Share, canary::Health};
use crate::{
    context::Wake,
    reconcile::{ObjectState, Reconcile, RunReport, RunResult},
};

const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// A crash backs off as this many failures do: for about three seconds, not a fifth of one.
const CRASH: u32 = 5;
/// How often to look again at what cannot be watched, such as a right that is still missing.
const POLL: Duration = Duration::from_secs(15);
/// A guest that asks to run again at once still lets others have the queue.
const SHORTEST_REQUEUE: Duration = Duration::from_millis(100);
/// So many failures in a row are no passing fault.
const SURELY: u32 = 3;
const FAILING_SHOWN: usize = 10;

pub(super) enum Command {
    Route(Routing),
    Count(Share, oneshot::Sender<CanaryStats>),
    Stop,
    /// Stop, without waiting for the passes under way.
    Abort,
}

#[derive(Default)]
struct Tracked {
    state: ObjectState,
    failures: u32,
    breaker: Breaker,
    /// The generation that its last run left it at.
    generation: i64,
    /// What its last run read. Holding these is what wakes it.
    reads: Vec<Subscription>,
    /// Counts the changes of its plan.
    epoch: u32,
    /// That in which its last pass began, once one has ended.
    ran_in: Option<u32>,
    /// Its last pass had no hook to run.
    is_left_alone: bool,
    is_looping: bool,
}

pub(super) struct Dispatcher {
    reconcile: Reconcile,
    routing: Routing,
    queue: Queue,
    objects: HashMap<Key, Tracked>,
    failing: BTreeMap<Key, Failure>,
    publish: watch::Sender<Option<FailingObjects>>,
    failing_changed: Arc<Notify>,
    stopping: bool,
    runs: JoinSet<(Key, (u32, u32), RunReport)>,
}

impl Dispatcher {
    pub fn new(
        reconcile: Reconcile,
        routing: Routing,
        publish: watch::Sender<Option<FailingObjects>>,
        failing_changed: Arc<Notify>,
    ) -> Self {
        Self {
            routing,
            queue: Queue::default(),
            objects: HashMap::new(),
            failing: BTreeMap::new(),
            stopping: false,
            runs: JoinSet::new(),
            reconcile,
            publish,
            failing_changed,
        }
    }

    pub async fn run(mut self, mut wakes: UnboundedReceiver<Wake>, mut commands: UnboundedReceiver<Command>) {
        let metrics = self.reconcile.live.records.metrics.clone();
        while !(self.stopping && self.runs.is_empty()) {
            let mut has_room = false;
            while !self.stopping && self.runs.len() < self.routing.active.limits.concurrency && !has_room {
                match self.queue.pop(Instant::now()) {
                    Some((key, waited)) => {
                        metrics.queue_wait.observe(waited.as_secs_f64());
                        let reconcile = self.reconcile(key);
                        self.runs.spawn(reconcile);
                    }
                    None => has_room = true,
                }
            }
            metrics.queue_depth.set(self.queue.waiting() as i64);
            metrics.active_runs.set(self.runs.len() as i64);
            metrics.concurrency.set(self.routing.active.limits.concurrency as i64);
            let due = self.queue.next_due().filter(|_| has_room);
            let mut command = None;
            let ended = tokio::select! {
                            Some(message) = wakes.recv() => {
                                self.handle(message);
                                None
                            }
                            Some(it) = commands.recv() => {
            command = Some(it);
            None
            }
            Some(ended) = self.runs.join_next() => ended.ok(),
                            () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now).into()), if due.is_some() => None,
                        };
            // Before `finish`, so that it can recognise the wake-ups caused by the pass's own writes.
            for _ in 0..wakes.len() {
                wakes.try_recv().into_iter().for_each(|message| self.handle(message));
            }
            command.into_iter().for_each(|command| self.obey(command));
            if let Some((key, epoch, report)) = ended {
                self.finish(key, epoch, report);
            }
        }
        metrics.queue_depth.set(0);
        metrics.active_runs.set(0);
    }

    fn handle(&mut self, message: Wake) {
        match message {
            Wake::Object(key, priority, version) => {
                self.queue.push(&key, priority, version);
                // A census must know of it before its first pass.
                self.objects.entry(key).or_default();
            }
            Wake::Namespace(namespace) => self.wake(|key| key.namespace == namespace),
            Wake::All => self.wake(|_| true),
            Wake::Deselected(key) => {
                self.queue.push(&key, Priority::Change, None);
                self.objects.entry(key).or_default().state.deselections += 1;
            }
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Route(routing) => {
                for (key, tracked) in self.objects.iter_mut().filter(|(key, _)| self.routing.of(key) != routing.of(key))
                {
                    (tracked.failures, tracked.epoch) = (0, tracked.epoch.wrapping_add(1));
                    tracked.breaker.reset();
                    self.queue.push(key, Priority::Routine, None);
                }
                self.routing = routing;
            }
            Command::Count(share, answer) => drop(answer.send(self.stats(share))),
            Command::Stop => self.stopping = true,
            Command::Abort => {
                self.stopping = true;
                self.runs.abort_all();
            }
        }
    }

    fn wake(&mut self, which: impl Fn(&Key) -> bool) {
        self.objects.keys().filter(|key| which(key)).for_each(|key| self.queue.push(key, Priority::Routine, None));
    }

    fn stats(&self, share: Share) -> CanaryStats {
        let all = self.objects.iter().filter(|(_, tracked)| !tracked.is_left_alone).map(|(key, tracked)| {
            let (failure, is_current) = (self.failing.get(key), tracked.ran_in == Some(tracked.epoch));
            let is_failing_surely =
                is_current && failure.is_some_and(|it| it.is_terminal() || tracked.failures >= SURELY);
            Health {
                key,
                rank: key.rank(),
                is_current,
                failure,
                is_failing_surely,
                is_looping: is_current && tracked.is_looping,
            }
        });
        CanaryStats::take(all.collect(), share)
    }

    fn reconcile(&mut self, key: Key) -> impl Future<Output = (Key, (u32, u32), RunReport)> + use<> {
        let tracked = self.objects.entry(key.clone()).or_default();
        let (state, epoch) = (tracked.state.clone(), (tracked.epoch, tracked.state.deselections));
        let (reconcile, config) = (self.reconcile.clone(), self.routing.of(&key).cloned());
        let revision = config.as_ref().map_or("", |config| &config.revision.id);
        // Without a parent, each run is a trace of its own.
        let span = tracing::error_span!(
            parent: None, "run",
            reconciler = %reconcile.live.records.metrics.controller, revision = %revision, outcome = Empty, object = %key,
        );
        async move {
            let Some(config) = config else { return (key, epoch, RunReport::from(RunResult::NotDue)) };
            let _slot = reconcile.live.context.quota.runs.acquire().await;
            // A bug must cost one pass, not leave its object marked as running for ever.
            let report = AssertUnwindSafe(reconcile.run(&key, &config, state)).catch_unwind().await;
            (
                key,
                epoch,
                report.unwrap_or_else(|_| {
                    RunReport::from(RunResult::Failed(RunError::Host("it has a bug".into()).into()))
                }),
            )
        }
        .instrument(span)
    }

    fn finish(&mut self, key: Key, (epoch, deselections): (u32, u32), report: RunReport) {
        let tracked = self.objects.entry(key.clone()).or_default();
        (tracked.ran_in, tracked.is_left_alone) =
            (Some(epoch), matches!(report.result, RunResult::NotDue | RunResult::Gone));
        let resync = jittered(self.reconcile.live.context.settings.resync);
        let longest = if report.awaits_setup { POLL } else { LONGEST_BACKOFF };
        tracked.failures = match report.result {
            RunResult::Failed(_) | RunResult::Crashed(_) | RunResult::Outdated => tracked
                .failures
                .saturating_add(1)
                .max(if matches!(report.result, RunResult::Crashed(_)) { CRASH } else { 0 }),
            _ => 0,
        };
        let (wait, priority) = match (&report.result, report.requeue_after) {
            (RunResult::Outdated, _) => (backoff(tracked.failures, POLL), Priority::Change),
            (_, Some(wait)) => (wait.max(SHORTEST_REQUEUE), Priority::Change),
            (RunResult::Failed(failure) | RunResult::Crashed(failure), _) if !failure.is_terminal() => {
                (backoff(tracked.failures, longest), Priority::Routine)
            }
            _ => (resync, Priority::Routine),
        };
        let wait = wait.min(if report.untracked { jittered(POLL).min(resync) } else { resync });
        tracked.reads = report.reads;
        tracked.state.writes = report.writes_left.or(tracked.state.writes.take());

        // A new spec excuses the writes, unless the run rewrote the spec itself.
        let (found_at, left_at) =
            report.object.as_ref().map_or((0, 0), |(found_at, object)| (*found_at, object.generation));
        if std::mem::replace(&mut tracked.generation, left_at) != found_at && found_at == left_at {
            tracked.breaker.reset();
        }
        let pause = tracked.breaker.after_run(report.has_written, Instant::now());
        tracked.is_looping = pause.is_some();
        if let Some(pause) = pause {
            let cause = report.rewrite.as_deref().unwrap_or(
                "look for a timestamp or random value in what the guest writes, or another controller that undoes it",
            );
            let message = format!("every run writes, and brings on another, so this object is being slowed; {cause}");
            let failure = Failure::transient(Reason::HotLoop, message);
            report.object.as_ref().inspect(|(_, object)| {
                self.reconcile.live.records.events.warn(&self.reconcile.watches.resource.kind, object, &failure)
            });
            self.set_failing(&key, Some(report.result.failure().cloned().unwrap_or(failure)));
            return self.queue.hold(key, Instant::now() + pause);
        }

        // A stray notice that came during the pass is for the next one.
        let gone = report.result == RunResult::Gone && deselections == tracked.state.deselections;
        if gone {
            self.objects.remove(&key);
        }
        match report.result {
            RunResult::Failed(failure) | RunResult::Crashed(failure) => self.set_failing(&key, Some(failure)),
            RunResult::Outdated => {}
            _ => self.set_failing(&key, None),
        }
        self.queue.finish(key, &report.written, (!gone).then(|| (Instant::now() + wait, priority)));
    }

    fn set_failing(&mut self, key: &Key, failure: Option<Failure>) {
        if self.failing.get(key) == failure.as_ref() {
            return;
        }
        match failure {
            Some(failure) => self.failing.insert(key.clone(), failure),
            None => self.failing.remove(key),
        };
        let objects = self.failing.iter().take(FAILING_SHOWN).map(|(key, failure)| FailingObject {
            name: key.to_string(),
            reason: failure.reason().to_owned(),
            message: failure.message().to_owned(),
        });
        let failing = FailingObjects { count: self.failing.len() as i64, objects: objects.collect() };
        self.publish.send_replace(Some(failing).filter(|failing| failing.count > 0));
        self.failing_changed.notify_one();
    }
}
