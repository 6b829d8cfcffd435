//! The dispatcher on a paused clock, with runs that do as a script says.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::{
    sync::{
        Semaphore,
        mpsc::{UnboundedSender, unbounded_channel},
        oneshot,
    },
    task::JoinHandle,
    time::{Instant, sleep},
};
use trimtab_core::{
    Cluster, Description, Digest, Failure, Guest, Invocation, Key, Kind, Limits, Outcome, Ran, RunError, WasiInputs,
    queue::Priority,
};
use trimtab_kube::Object;

use super::{
    canary::{CanaryStats, Share},
    dispatch::{Command, Dispatcher, Shared, Worker},
    routing::{Canary, Routing},
};
use crate::{
    context::{RunConfig, Wake},
    reconcile::{ObjectState, RunReport, RunResult},
    revision::{Origin, Revision},
    services::Metrics,
};

const RUN: Duration = Duration::from_millis(10);
const RESYNC: Duration = Duration::from_secs(600);
const SECOND: Duration = Duration::from_secs(1);

struct NeverCalled;

#[async_trait]
impl Guest for NeverCalled {
    async fn describe(&self, _: &str, _: &Limits) -> Result<Description, RunError> {
        unreachable!()
    }

    async fn run(&self, _: Invocation, _: Option<WasiInputs>, _: &mut dyn Cluster) -> Ran<Outcome> {
        unreachable!()
    }
}

fn config(id: &str) -> Arc<RunConfig> {
    let revision = Revision {
        id: id.into(),
        digest: Digest::of(b""),
        module: String::new(),
        guest: Arc::new(NeverCalled),
        origin: Origin::ConfigMap("".into()).into(),
        config: "".into(),
        controller: String::new(),
        kind: Kind::new("", ""),
        finalizes: false,
        webhooks: Default::default(),
        versions: Default::default(),
        _pin: None,
        label_selector: Default::default(),
        usual_limits: Limits::default(),
        rights: Arc::default(),
    };
    let limits = Limits { concurrency: 2, ..Limits::default() };
    Arc::new(RunConfig {
        revision: revision.into(),
        limits,
        adopt: Default::default(),
        egress: None,
        only_finalizes: false,
    })
}

/// Gives a run's report, by its revision.
type Script = fn(&str) -> RunReport;

#[derive(Clone)]
struct Scripted {
    script: Script,
    /// The object and revision of each, and when it began.
    runs: Arc<Mutex<Vec<(String, Instant)>>>,
}

impl Worker for Scripted {
    async fn run(&self, key: &Key, config: &RunConfig, state: ObjectState) -> RunReport {
        let deselected = "!".repeat(state.deselections as usize);
        self.runs.lock().push((format!("{}@{}{deselected}", key.name, config.revision.id), Instant::now()));
        sleep(RUN).await;
        (self.script)(&config.revision.id)
    }

    fn warn(&self, _: &Object, _: &Failure) {}
}

struct Bench {
    worker: Scripted,
    active: Arc<RunConfig>,
    slots: Arc<Semaphore>,
    wakes: UnboundedSender<Wake>,
    commands: UnboundedSender<Command>,
    task: JoinHandle<()>,
}

impl Bench {
    fn start(slots: usize, script: Script) -> Self {
        let (worker, active) = (Scripted { script, runs: Arc::default() }, config("old"));
        let (slots, metrics) = (Arc::new(Semaphore::new(slots)), Metrics::new(&Key::new("", "test")));
        let (failing, supervisor) = Default::default();
        let shared = Shared { slots: slots.clone(), resync: RESYNC, metrics, failing, supervisor };
        let ((wakes, woken), (commands, inbox)) = (unbounded_channel(), unbounded_channel());
        let routing = Routing { active: active.clone(), canary: None };
        let task = tokio::spawn(Dispatcher::new(worker.clone(), routing, shared).run(woken, inbox));
        Self { worker, active, slots, wakes, commands, task }
    }

    fn wake(&self, names: &str) {
        for name in names.split(' ') {
            self.wakes.send(Wake::Object(Key::new("", name), Priority::Change, None)).ok().unwrap();
        }
    }

    /// Gives every object to a canary, or none.
    fn route(&self, canary: Option<Option<Arc<RunConfig>>>) {
        let canary = canary.map(|config| Canary { bound: u32::MAX, config });
        self.commands.send(Command::Route(Routing { active: self.active.clone(), canary })).ok().unwrap();
    }

    /// The runs that have begun since this was last called, once `time` has passed.
    async fn runs_after(&self, time: Duration) -> Vec<String> {
        sleep(time).await;
        self.worker.runs.lock().drain(..).map(|(run, _)| run).collect()
    }

    async fn stats(&self, share: Share) -> CanaryStats {
        let (sender, stats) = oneshot::channel();
        self.commands.send(Command::Count(share, sender)).ok().unwrap();
        stats.await.unwrap()
    }
}

fn converging(_: &str) -> RunReport {
    RunResult::Converged.into()
}

fn failing(_: &str) -> RunReport {
    RunResult::Failed(Failure::new("Own", "", false)).into()
}

#[tokio::test(start_paused = true)]
async fn runs_keep_to_the_concurrency_and_an_object_has_one_at_a_time() {
    let bench = Bench::start(8, converging);
    bench.wake("a b c");
    assert_eq!(bench.runs_after(RUN / 2).await, ["a@old", "b@old"]);
    bench.wake("a a a");
    assert_eq!(bench.runs_after(SECOND).await, ["c@old", "a@old"]);
    assert_eq!(bench.runs_after(RESYNC * 8 / 10).await, [""; 0]);
    assert_eq!(bench.runs_after(RESYNC * 2 / 10).await.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_run_gets_the_revision_and_the_state_that_hold_when_it_has_its_slot() {
    let bench = Bench::start(0, converging);
    bench.route(Some(Some(config("rolled-back"))));
    bench.wake("a");
    assert_eq!(bench.runs_after(SECOND).await, [""; 0]);
    bench.route(None);
    bench.wakes.send(Wake::Deselected(Key::new("", "a"))).ok().unwrap();
    bench.slots.add_permits(1);
    assert_eq!(bench.runs_after(SECOND).await, ["a@old!"]);
}

#[tokio::test(start_paused = true)]
async fn a_stream_of_wake_ups_does_not_cost_it_its_place_in_the_line_for_slots() {
    let bench = Bench::start(0, converging);
    bench.wake("a");
    sleep(RUN).await;
    let _rival = tokio::spawn(bench.slots.clone().acquire_owned());
    sleep(RUN).await;
    bench.wake("b");
    sleep(RUN).await;
    bench.slots.add_permits(1);
    assert_eq!(bench.runs_after(SECOND).await, ["a@old"]);
}

#[tokio::test(start_paused = true)]
async fn failures_back_off_and_a_relist_does_not_start_that_afresh() {
    let bench = Bench::start(8, failing);
    bench.wake("a");
    sleep(2 * SECOND).await;
    let times = Vec::from_iter(bench.worker.runs.lock().drain(..).map(|(_, time)| time));
    let waits = Vec::from_iter(times.windows(2).map(|pair| (pair[1] - pair[0] - RUN).as_millis().div_ceil(101)));
    assert_eq!(waits, [2, 4, 8]);
    bench.wakes.send(Wake::All).ok().unwrap();
    assert_eq!(bench.runs_after(2 * SECOND).await, ["a@old"]);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_is_gone_is_forgotten_and_a_run_that_panics_is_tried_again() {
    let gone = Bench::start(8, |_| RunResult::Gone.into());
    gone.wake("a");
    assert_eq!(gone.runs_after(2 * RESYNC).await, ["a@old"]);

    let buggy = Bench::start(1, |_| panic!("a bug"));
    buggy.wake("a");
    assert_eq!(buggy.runs_after(SECOND / 2).await, ["a@old", "a@old"]);
}

#[tokio::test(start_paused = true)]
async fn a_hot_loop_is_slowed_for_as_long_as_something_asks_for_runs_and_no_longer() {
    let bench = Bench::start(8, |_| RunReport { has_written: true, ..RunResult::Converged.into() });
    for _ in 0..1000 {
        bench.wake("a");
        sleep(2 * RUN).await;
    }
    assert!(bench.runs_after(Duration::ZERO).await.len() < 70);
    assert_eq!(bench.stats(Share::UpTo(u32::MAX)).await.share.looping, 1);
    assert_eq!(bench.runs_after(100 * SECOND).await.len(), 2);
    assert_eq!(bench.stats(Share::UpTo(u32::MAX)).await.share.failing, 0);
}

#[tokio::test(start_paused = true)]
async fn a_canary_is_judged_only_by_runs_of_its_own_revision() {
    let bench = Bench::start(8, |revision| if revision == "old" { failing("") } else { converging("") });
    let counts = async || {
        let share = bench.stats(Share::UpTo(u32::MAX)).await.share;
        [share.objects, share.pending, share.failing, share.failing_persistently]
    };
    bench.wake("a b");
    bench.runs_after(5 * SECOND).await;
    assert_eq!(counts().await, [2, 0, 2, 2]);
    // As after a restart, when its revision has yet to be loaded.
    bench.route(Some(None));
    assert_eq!((bench.runs_after(100 * SECOND).await.len(), counts().await), (0, [2, 2, 2, 0]));
    bench.route(Some(Some(config("new"))));
    assert_eq!((bench.runs_after(SECOND).await.len(), counts().await), (2, [2, 0, 0, 0]));
    assert_eq!(bench.stats(Share::Percent(10)).await.share.objects, 1);
}

#[tokio::test(start_paused = true)]
async fn stopping_waits_for_the_runs_under_way_and_aborting_does_not() {
    for (command, expected) in [(Command::Stop, RUN), (Command::Abort, RUN / 2)] {
        let (bench, began) = (Bench::start(8, converging), Instant::now());
        bench.wake("a b c");
        sleep(RUN / 2).await;
        bench.commands.send(command).ok().unwrap();
        bench.task.await.unwrap();
        assert_eq!((began.elapsed(), bench.worker.runs.lock().len()), (expected, 2));
    }
}
