//! A circuit breaker for hot loops: it slows an object whose every run writes, and whose every write brings another
//! run.
//!
//! It never stops the object. The pause between runs doubles up to a cap, and ends with the first run that writes
//! nothing.

use std::time::{Duration, Instant};

use crate::rate::Bucket;

/// This many runs may write in quick succession, and then one a second.
const BURST: u32 = 60;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// The breaker of one object.
#[derive(Debug, Default)]
pub struct Breaker {
    writing_runs: Option<Bucket>,
    pause: Option<Duration>,
}

impl Breaker {
    /// Records a run, and returns how long the next must wait if the breaker is open.
    pub fn after_run(&mut self, wrote: bool, now: Instant) -> Option<Duration> {
        let bucket = self.writing_runs.get_or_insert_with(|| Bucket::new(BURST, 1, now));
        self.pause = match self.pause {
            _ if !wrote => None,
            Some(pause) => Some((pause * 2).min(LONGEST_PAUSE)),
            None => bucket.take(now).is_err().then_some(FIRST_PAUSE),
        };
        self.pause
    }

    /// Closes the breaker and refills its burst, for when a new desired state makes writes expected.
    pub fn reset(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_opens_after_a_burst_and_closes_once_nothing_is_written() {
        let (mut breaker, now) = (Breaker::default(), Instant::now());
        let pauses: Vec<_> = (0..66).filter_map(|_| breaker.after_run(true, now)).map(|it| it.as_secs()).collect();
        assert_eq!(pauses, [1, 2, 4, 8, 10, 10]);
        assert_eq!(breaker.after_run(false, now), None);
    }

    #[test]
    fn a_write_every_second_never_opens_it() {
        let (mut breaker, start) = (Breaker::default(), Instant::now());
        assert!((0..1000).all(|second| breaker.after_run(true, start + Duration::from_secs(second)).is_none()));
    }
}
