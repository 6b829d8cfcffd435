//! The work queue, which decides which object runs next.
//!
//! An object is queued at most once, and never runs twice at the same time. A change during its run brings one more
//! run, unless the change is the run's own write. The queue sets no timers: the caller polls again at
//! [`Queue::next_due`], and must end every run with [`Queue::finish`] or [`Queue::hold`].

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use crate::Key;

/// Why an object should run, in order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// The object itself is new or has changed, and someone may be waiting to see the result.
    Edit,
    /// A child or something that it read has changed, or the guest asked for this time.
    Change,
    /// A start, a swap, a retry or a resync.
    Routine,
}

/// The wait after `failures` failures in a row: from 200 ms, doubling up to `longest`.
pub fn backoff(failures: u32, longest: Duration) -> Duration {
    let wait = Duration::from_millis(200).saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
    jittered(wait.min(longest))
}

/// Up to a tenth less than `wait`, so that what failed together does not return together.
pub fn jittered(wait: Duration) -> Duration {
    wait.mul_f64(1.0 - fastrand::f64() / 10.0)
}

#[derive(Debug)]
enum State {
    /// Ready to run, with its sequence number and the time at which it began to wait.
    Waiting(Priority, u64, Instant),
    /// Holds the requests for another run that came meanwhile, each with the resourceVersion that caused it.
    Running(Vec<(Priority, Option<u64>)>),
    Sleeping(Instant, Priority),
    /// Sleeping, and `push` does not wake it early.
    Held(Instant),
}

/// Holds each object at most once. The most urgent go first, and namespaces take turns.
#[derive(Debug, Default)]
pub struct Queue {
    states: HashMap<Key, State>,
    by_priority: BTreeMap<Priority, RoundRobin>,
    timers: BTreeSet<(Instant, Key)>,
    last_sequence: u64,
    waiting: usize,
    /// How many have been taken since the last turn of each priority.
    passed_over: [u32; 3],
}

impl Queue {
    /// This many may go ahead of less urgent work, which would otherwise starve: a swap has to
    /// reach every object even while some are edited without pause.
    const MAX_AHEAD: u32 = 8;
    /// More causes than this during one run are not told apart.
    const MAX_CAUSES: usize = 256;

    /// Asks for a run. `version` is the resourceVersion whose arrival is the cause, if one is.
    pub fn push(&mut self, key: &Key, priority: Priority, version: Option<u64>) {
        match self.states.get_mut(key) {
            Some(State::Running(causes)) => {
                if causes.len() >= Self::MAX_CAUSES {
                    *causes = vec![(Priority::Change, None)];
                }
                causes.push((priority, version));
            }
            Some(State::Waiting(waiting, ..)) if *waiting <= priority => {}
            Some(State::Held(_)) => {}
            _ => self.enqueue(key.clone(), priority),
        }
    }

    /// Takes the next object that is due, with how long it has waited. It is not given out again
    /// until [`finish`](Self::finish).
    pub fn pop(&mut self, now: Instant) -> Option<(Key, Duration)> {
        while let Some((_, key)) = self.timers.first().filter(|(due, _)| *due <= now).cloned() {
            let priority = match self.states.get(&key) {
                Some(State::Sleeping(_, priority)) => *priority,
                _ => Priority::Routine,
            };
            self.enqueue(key, priority);
        }
        let mut order = [Priority::Edit, Priority::Change, Priority::Routine];
        order.sort_by_key(|it| {
            std::cmp::Reverse(Some(self.passed_over[*it as usize]).filter(|it| *it >= Self::MAX_AHEAD))
        });
        let (priority, key) =
            order.into_iter().find_map(|priority| Some((priority, self.by_priority.get_mut(&priority)?.pop()?)))?;
        self.passed_over[priority as usize] = 0;
        self.passed_over[priority as usize + 1..].iter_mut().for_each(|it| *it = it.saturating_add(1));
        self.waiting -= 1;
        match self.states.insert(key.clone(), State::Running(Vec::new())) {
            Some(State::Waiting(.., since)) => Some((key, now.saturating_duration_since(since))),
            _ => Some((key, Duration::ZERO)),
        }
    }

    /// How many objects could run now.
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// What has asked for another run of `key` during this one, other than its own writes: the versions in `written`.
    pub fn cause(&self, key: &Key, written: &[u64]) -> Option<Priority> {
        let Some(State::Running(causes)) = self.states.get(key) else { return None };
        causes.iter().filter(|(_, version)| version.is_none_or(|v| !written.contains(&v))).map(|(it, _)| *it).min()
    }

    /// Ends a run. The object runs again at once if there is a [`cause`](Self::cause); otherwise at `next`, if given.
    pub fn finish(&mut self, key: Key, written: &[u64], next: Option<(Instant, Priority)>) {
        let cause = self.cause(&key, written);
        self.states.remove(&key);
        if let Some(priority) = cause {
            self.enqueue(key, priority);
        } else if let Some((due, priority)) = next {
            self.timers.insert((due, key.clone()));
            self.states.insert(key, State::Sleeping(due, priority));
        }
    }

    /// Ends a run, and has the next one come at `until`, whatever asks for it sooner.
    pub fn hold(&mut self, key: Key, until: Instant) {
        self.timers.insert((until, key.clone()));
        self.states.insert(key, State::Held(until));
    }

    /// When the next sleeping object is due.
    pub fn next_due(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    fn enqueue(&mut self, key: Key, priority: Priority) {
        self.last_sequence += 1;
        let mut since = Instant::now();
        match self.states.remove(&key) {
            Some(State::Sleeping(due, _) | State::Held(due)) => {
                self.timers.remove(&(due, key.clone()));
                since = since.min(due);
            }
            Some(State::Waiting(former, sequence, earlier)) => {
                self.by_priority.entry(former).or_default().remove(&key, sequence);
                (self.waiting, since) = (self.waiting - 1, earlier);
            }
            _ => {}
        }
        self.waiting += 1;
        self.states.insert(key.clone(), State::Waiting(priority, self.last_sequence, since));
        self.by_priority.entry(priority).or_default().push(key, self.last_sequence);
    }
}

/// The waiting objects of one priority: in order of arrival, one namespace after another.
#[derive(Debug, Default)]
struct RoundRobin {
    waiting: HashMap<Arc<str>, BTreeMap<u64, Key>>,
    turns: VecDeque<Arc<str>>,
}

impl RoundRobin {
    fn push(&mut self, key: Key, sequence: u64) {
        let queue = self.waiting.entry(key.namespace.clone()).or_insert_with(|| {
            self.turns.push_back(key.namespace.clone());
            BTreeMap::new()
        });
        queue.insert(sequence, key);
    }

    fn remove(&mut self, key: &Key, sequence: u64) {
        if let Some(queue) = self.waiting.get_mut(&key.namespace) {
            queue.remove(&sequence);
        }
    }

    fn pop(&mut self) -> Option<Key> {
        while let Some(namespace) = self.turns.pop_front() {
            if let Some((_, key)) = self.waiting.get_mut(&namespace).and_then(BTreeMap::pop_first) {
                self.turns.push_back(namespace);
                return Some(key);
            }
            self.waiting.remove(&namespace);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::{Priority::*, *};

    fn key(text: &str) -> Key {
        let (namespace, name) = text.split_once('/').unwrap();
        Key::new(namespace, name)
    }

    fn drain(queue: &mut Queue) -> Vec<String> {
        std::iter::from_fn(|| queue.pop(Instant::now())).map(|(key, _)| key.to_string()).collect()
    }

    fn running(text: &str) -> Queue {
        let mut queue = Queue::default();
        queue.push(&key(text), Change, None);
        assert_eq!(drain(&mut queue), [text]);
        queue
    }

    #[test]
    fn an_edit_goes_ahead_of_a_crowd_that_a_shared_read_has_woken() {
        let (mut queue, edited) = (Queue::default(), Key::new("", "edited"));
        (0..2000).for_each(|n| queue.push(&Key::new("", &n.to_string()), Priority::Change, None));
        (0..100).for_each(|_| drop(queue.pop(Instant::now())));
        queue.push(&edited, Priority::Edit, None);
        assert_eq!(queue.pop(Instant::now()).unwrap().0, edited);
    }

    #[test]
    fn an_object_changed_during_its_run_runs_once_more_afterwards() {
        let mut queue = running("a/x");
        queue.push(&key("a/x"), Change, Some(7));
        queue.push(&key("a/x"), Change, Some(8));
        assert!(drain(&mut queue).is_empty());
        queue.finish(key("a/x"), &[8], None);
        assert_eq!(drain(&mut queue), ["a/x"]);
    }

    #[test]
    fn a_runs_own_writes_do_not_wake_it() {
        let mut queue = running("a/x");
        queue.push(&key("a/x"), Change, Some(7));
        queue.finish(key("a/x"), &[7], None);
        assert!(drain(&mut queue).is_empty());
    }

    #[test]
    fn changes_overtake_routine_work() {
        let mut queue = Queue::default();
        for name in ["a/1", "a/2", "a/3"] {
            queue.push(&key(name), Routine, None);
        }
        queue.push(&key("a/3"), Change, None);
        assert_eq!(queue.waiting(), 3);
        assert_eq!(drain(&mut queue), ["a/3", "a/1", "a/2"]);
        assert_eq!(queue.waiting(), 0);
    }

    #[test]
    fn endless_changes_do_not_starve_routine_work() {
        let mut queue = Queue::default();
        queue.push(&key("a/routine"), Routine, None);
        for n in 0..100 {
            queue.push(&key(&format!("a/{n}")), Change, None);
        }
        assert_eq!(drain(&mut queue).iter().position(|name| name == "a/routine"), Some(8));
    }

    #[test]
    fn namespaces_take_turns() {
        let mut queue = Queue::default();
        for name in ["a/1", "a/2", "a/3", "b/1", "b/2"] {
            queue.push(&key(name), Change, None);
        }
        assert_eq!(drain(&mut queue), ["a/1", "b/1", "a/2", "b/2", "a/3"]);
    }

    #[test]
    fn a_timer_fires_when_due_and_a_change_cancels_it() {
        let due = Instant::now() + Duration::from_secs(60);
        let mut queue = running("a/x");
        queue.finish(key("a/x"), &[], Some((due, Routine)));
        assert_eq!(queue.pop(due - Duration::from_secs(1)), None);
        assert_eq!(queue.pop(due).unwrap().0, key("a/x"));

        queue.finish(key("a/x"), &[], Some((due, Routine)));
        queue.push(&key("a/x"), Change, None);
        assert_eq!(queue.next_due(), None);
        assert_eq!(drain(&mut queue), ["a/x"]);
    }

    #[test]
    fn backoff_doubles_up_to_its_cap() {
        for (failures, millis) in [(1, 200), (2, 400), (5, 3_200), (u32::MAX, 60_000)] {
            let wait = backoff(failures, Duration::from_secs(60)).as_millis();
            assert!((millis * 9 / 10..=millis).contains(&wait), "{failures} failures: {wait} ms");
        }
    }
}
