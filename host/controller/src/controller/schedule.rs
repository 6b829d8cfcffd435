//! What the controller remembers of an object, and when it runs that next.
//!
//! An object always has a next run, at the resync if nothing asks for one sooner. Only an object that is gone has none.

use std::time::{Duration, Instant};

use trimtab_core::{
    Failure, Reason,
    breaker::Breaker,
    queue::{Priority, backoff, jittered},
};

use crate::reconcile::{RunReport, RunResult};

const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// A crash backs off as this many failures do: for about three seconds, not a fifth of one.
const CRASH: u32 = 5;
/// How often to look again at what cannot be watched, such as a right that is still missing.
const POLL: Duration = Duration::from_secs(15);
/// A guest that asks to run again at once still lets others have the queue.
const SHORTEST_REQUEUE: Duration = Duration::from_millis(100);
/// So many failures in a row are no transient fault.
const PERSISTENT: u32 = 3;
/// So many outdated runs in a row are reported. A few are normal for an object that others write too.
const STARVED: u32 = 5;

/// How an object's runs have gone.
#[derive(Default)]
pub(super) struct History {
    /// Why the last run that came to an end failed, or else the hot loop that the object is in.
    pub failure: Option<Failure>,
    pub is_looping: bool,
    /// Since when every run that came to an end has failed or was progressing.
    pub unconverged_since: Option<Instant>,
    /// What keeps its runs from coming to an end. It is not the guest's failure, so it is not held against a canary.
    obstacle: Option<Failure>,
    /// Runs in a row that failed, and that were outdated or could not read their object.
    failures: u32,
    inconclusive: u32,
    pub breaker: Breaker,
    /// The generation that its last run left it at.
    generation: i64,
}

pub(super) struct NextRun {
    pub wait: Duration,
    pub priority: Priority,
    /// For a hot loop: how long the object must rest, whatever asks for a run.
    pub pause: Option<Duration>,
    /// An Event for what no single run can see.
    pub warning: Option<Failure>,
}

impl History {
    pub fn after_run(&mut self, report: &RunReport, resync: Duration, now: Instant) -> NextRun {
        (self.failures, self.inconclusive) = match report.result {
            RunResult::Outdated | RunResult::Unreadable(_) => (self.failures, self.inconclusive.saturating_add(1)),
            RunResult::Crashed(_) => (self.failures.saturating_add(1).max(CRASH), 0),
            RunResult::Failed(_) => (self.failures.saturating_add(1), 0),
            _ => (0, 0),
        };
        self.unconverged_since = match report.result {
            RunResult::Outdated | RunResult::Unreadable(_) => self.unconverged_since,
            RunResult::Progressing | RunResult::Failed(_) | RunResult::Crashed(_) => {
                self.unconverged_since.or(Some(now))
            }
            RunResult::Converged | RunResult::NotDue | RunResult::Gone => None,
        };
        let (resync, longest) = (jittered(resync), if report.awaits_setup { POLL } else { LONGEST_BACKOFF });
        let (wait, priority) = match (report.requeue_after, report.result.failure()) {
            _ if self.inconclusive > 0 => (backoff(self.inconclusive, POLL), Priority::Change),
            (Some(wait), _) => (wait.max(SHORTEST_REQUEUE), Priority::Change),
            (_, Some(failure)) if !failure.is_terminal() => (backoff(self.failures, longest), Priority::Routine),
            _ => (resync, Priority::Routine),
        };
        let wait = wait.min(if report.untracked { jittered(POLL).min(resync) } else { resync });

        let starved = "the object has changed during each of its last runs, so no status is written and nothing is \
                       pruned; have it written less often, or make the runs shorter";
        self.obstacle = match &report.result {
            RunResult::Unreadable(why) => Some(why.clone()),
            _ => (self.inconclusive >= STARVED).then(|| Failure::transient(Reason::Outdated, starved)),
        };

        // A new spec excuses the writes, unless the run rewrote the spec itself.
        let (found_at, left_at) = report.object.as_ref().map_or((0, 0), |(found_at, it)| (*found_at, it.generation));
        if std::mem::replace(&mut self.generation, left_at) != found_at && found_at == left_at {
            self.breaker.reset();
        }
        let pause = self.breaker.after_run(report.has_written, now);
        let hot_loop = pause.map(|_| {
            let usual =
                "look for a timestamp or random value in what the guest writes, or another controller that undoes it";
            let cause = report.rewrite.as_deref().unwrap_or(usual);
            let message = format!("every run writes, and brings on another, so this object is being slowed; {cause}");
            Failure::transient(Reason::HotLoop, message)
        });
        let earlier = self.failure.take().filter(|_| self.inconclusive > 0 && !self.is_looping);
        (self.failure, self.is_looping) =
            (report.result.failure().cloned().or(hot_loop.clone()).or(earlier), pause.is_some());
        NextRun { wait, priority, pause, warning: hot_loop.or(self.obstacle.clone()) }
    }

    /// What the Reconciler's status shows of it.
    pub fn problem(&self) -> Option<Failure> {
        self.obstacle.clone().or(self.failure.clone())
    }

    pub fn is_failing_persistently(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.is_terminal() || self.failures >= PERSISTENT)
    }

    /// Another revision starts with a clean slate, though the last failure shows until it has run.
    pub fn forgive(&mut self) {
        (self.failures, self.breaker, self.unconverged_since) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use trimtab_core::Kind;
    use trimtab_kube::Object;

    use super::{Priority::*, RunResult::*, *};

    const RESYNC: Duration = Duration::from_secs(600);

    fn failure(is_terminal: bool) -> Failure {
        Failure::new("Own", "", is_terminal)
    }

    fn after(history: &mut History, report: &RunReport, times: usize) -> NextRun {
        let now = Instant::now();
        (0..times).map(|_| history.after_run(report, RESYNC, now)).reduce(|_, last| last).unwrap()
    }

    #[test]
    fn the_next_run_follows_from_how_the_last_ones_ended() {
        let asking = |millis, result: RunResult| RunReport {
            requeue_after: Some(Duration::from_millis(millis)),
            ..result.into()
        };
        let failed = || RunReport::from(Failed(failure(false)));
        for (case, report, times, millis, priority) in [
            ("converged", Converged.into(), 1, 600_000, Routine),
            ("progressing", Progressing.into(), 1, 600_000, Routine),
            ("not due", NotDue.into(), 1, 600_000, Routine),
            ("a requeue", asking(5000, Converged), 1, 5000, Change),
            ("a requeue at once", asking(0, Progressing), 1, 100, Change),
            ("a requeue after the resync", asking(900_000, Converged), 1, 600_000, Change),
            ("a failure that names its time", asking(9000, Failed(failure(false))), 4, 9000, Change),
            ("an unwatched read", RunReport { untracked: true, ..Converged.into() }, 1, 15_000, Routine),
            ("a failure", failed(), 1, 200, Routine),
            ("the fourth failure", failed(), 4, 1600, Routine),
            ("endless failures", failed(), 40, 300_000, Routine),
            ("endless refusals", RunReport { awaits_setup: true, ..failed() }, 40, 15_000, Routine),
            ("a terminal failure", Failed(failure(true)).into(), 1, 600_000, Routine),
            ("a crash", Crashed(failure(false)).into(), 1, 3200, Routine),
            ("outdated", asking(9000, Outdated), 1, 200, Change),
            ("endlessly outdated", Outdated.into(), 40, 15_000, Change),
        ] {
            let next = after(&mut History::default(), &report, times);
            assert!((millis * 9 / 10..=millis).contains(&next.wait.as_millis()), "{case}: {:?}", next.wait);
            assert_eq!((next.priority, next.pause), (priority, None), "{case}");
        }
    }

    #[test]
    fn outdated_runs_neither_add_to_the_failures_in_a_row_nor_end_them() {
        let (mut history, failed) = (History::default(), Failed(failure(false)).into());
        after(&mut history, &Outdated.into(), 2);
        after(&mut history, &failed, 2);
        assert!(!history.is_failing_persistently());
        after(&mut history, &Outdated.into(), 1);
        assert_eq!(history.problem(), Some(failure(false)));
        after(&mut history, &failed, 1);
        assert!(history.is_failing_persistently());
    }

    #[test]
    fn an_object_is_unconverged_from_its_first_such_run_until_it_converges_or_gets_another_revision() {
        let (mut history, start) = (History::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        let results = [Outdated, Progressing, Failed(failure(false)), Outdated, Progressing, Converged, Progressing];
        let since = (0..).zip(results).map(|(second, result)| {
            history.after_run(&result.into(), RESYNC, at(second));
            history.unconverged_since.map(|since| (since - start).as_secs())
        });
        assert_eq!(Vec::from_iter(since), [None, Some(1), Some(1), Some(1), Some(1), None, Some(6)]);
        history.forgive();
        assert_eq!(history.unconverged_since, None);
    }

    #[test]
    fn an_object_that_is_always_outdated_is_reported_and_is_not_failing() {
        let mut history = History::default();
        assert_eq!(after(&mut history, &Outdated.into(), 4).warning, None);
        let warning = after(&mut history, &Outdated.into(), 1).warning;
        assert_eq!((warning.as_ref().map(Failure::reason), &history.failure), (Some("Outdated"), &None));
        assert_eq!(history.problem(), warning);
        after(&mut history, &Converged.into(), 1);
        assert_eq!(history.problem(), None);
    }

    #[test]
    fn an_object_that_cannot_be_read_is_reported_and_is_not_failing() {
        let mut history = History::default();
        assert!(after(&mut history, &Unreadable(failure(false)).into(), 40).wait <= POLL);
        assert_eq!((history.problem(), &history.failure), (Some(failure(false)), &None));
        after(&mut history, &Failed(failure(false)).into(), 1);
        assert!(!history.is_failing_persistently());
    }

    #[test]
    fn a_new_spec_ends_a_hot_loop_unless_the_run_wrote_that_spec() {
        let writing = |found_at: i64, left_at: i64| {
            let object = Object::parse(&format!(r#"{{"metadata":{{"generation":{left_at}}}}}"#), &Kind::new("", ""));
            RunReport { has_written: true, object: Some((found_at, object.unwrap().into())), ..Converged.into() }
        };
        let mut history = History::default();
        assert_eq!(after(&mut history, &writing(1, 1), 61).warning.unwrap().reason(), "HotLoop");
        assert!(after(&mut history, &writing(2, 3), 1).pause.is_some() && history.is_looping);
        assert_eq!((after(&mut history, &writing(4, 4), 1).pause, history.problem()), (None, None));
    }
}
