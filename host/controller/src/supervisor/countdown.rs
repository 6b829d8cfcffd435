//! How long a removal waits for objects to be deleted, and for those to be finalized. It goes by this replica's clock
//! from when it first looked, so a restart of the host costs the objects no time.

use std::time::{Duration, Instant};

/// Helm and kubectl delete one object after another, in no useful order. After this long without another, they are done.
pub(super) const QUIET: Duration = Duration::from_secs(10);
/// However many objects there are, a removal ends after this many timeouts.
const MAX_TIMEOUTS: u32 = 12;

/// The objects that bear a Reconciler's finalizer.
#[derive(Clone, Copy)]
pub(super) struct Held {
    /// Those that are deleted, or whose namespace is.
    pub going: usize,
    pub staying: usize,
}

pub(super) struct Countdown {
    timeout: Duration,
    began: Instant,
    last_deletion: Instant,
    last_progress: Instant,
    /// The lowest counts so far. Only a new low is progress, so making more objects gains no time.
    fewest: usize,
    fewest_staying: usize,
}

impl Countdown {
    pub fn new(timeout: Duration, now: Instant) -> Self {
        let (fewest, fewest_staying) = (usize::MAX, usize::MAX);
        Self { timeout, began: now, last_deletion: now, last_progress: now, fewest, fewest_staying }
    }

    /// Until when to wait, unless the counts fall. `None` is to wait no longer.
    pub fn next(&mut self, Held { going, staying }: Held, now: Instant) -> Option<Instant> {
        if staying < self.fewest_staying {
            (self.fewest_staying, self.last_deletion, self.last_progress) = (staying, now, now);
        }
        if going + staying < self.fewest {
            (self.fewest, self.last_progress) = (going + staying, now);
        }
        let waits = [(staying, self.last_deletion + QUIET), (going, self.last_progress + self.timeout)];
        let until = waits.into_iter().filter(|(count, _)| *count > 0).map(|(_, until)| until).max()?;
        Some(until.min(self.began + self.timeout.max(QUIET) * MAX_TIMEOUTS)).filter(|until| *until > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each look is at a second, with how many are going and staying. Returns until which second the last one waits.
    fn after(looks: &[(u64, usize, usize)]) -> Option<u64> {
        let start = Instant::now();
        let mut countdown = Countdown::new(Duration::from_secs(100), start);
        let look = |&(at, going, staying)| countdown.next(Held { going, staying }, start + Duration::from_secs(at));
        Vec::from_iter(looks.iter().map(look)).pop()?.map(|until| (until - start).as_secs())
    }

    #[test]
    fn a_removal_waits_while_objects_are_being_deleted_or_finalized() {
        for (looks, until) in [
            (&[(0, 0, 0)][..], None),
            (&[(0, 0, 5)], Some(10)),
            (&[(0, 0, 5), (10, 0, 5)], None),
            (&[(0, 0, 5), (9, 0, 4)], Some(19)),
            (&[(0, 0, 5), (9, 1, 4)], Some(109)),
            (&[(0, 2, 0), (99, 1, 0)], Some(199)),
            (&[(0, 2, 0), (100, 2, 0)], None),
            (&[(0, 2, 3), (50, 0, 3)], None),
        ] {
            assert_eq!(after(looks), until, "{looks:?}");
        }
    }

    #[test]
    fn neither_new_objects_nor_a_trickle_hold_it_for_ever() {
        assert_eq!(after(&[(0, 1, 0), (50, 1, 9), (60, 10, 0), (70, 1, 0)]), Some(100));
        let trickle = Vec::from_iter((0..14).map(|n| (n * 90, 20 - n as usize, 0)));
        assert_eq!(after(&trickle), Some(1200));
    }
}
