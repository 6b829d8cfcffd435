//! A token bucket. The caller passes in the time and does any waiting, so nothing here blocks.

use std::time::{Duration, Instant};

/// Allows a burst, and a steady rate after it.
#[derive(Clone, Debug)]
pub struct Bucket {
    interval: Duration,
    burst: Duration,
    /// When the bucket will be full again.
    full_at: Instant,
}

impl Bucket {
    /// A full bucket.
    pub fn new(burst: u32, per_second: u32, now: Instant) -> Self {
        let interval = Duration::from_secs(1) / per_second.max(1);
        Self { interval, burst: interval * burst.max(1), full_at: now }
    }

    /// Takes a token, or says how long until there is one.
    pub fn take(&mut self, now: Instant) -> Result<(), Duration> {
        let full_at = self.full_at.max(now) + self.interval;
        let wait = (full_at - now).saturating_sub(self.burst);
        if !wait.is_zero() {
            return Err(wait);
        }
        self.full_at = full_at;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_then_only_the_rate() {
        let start = Instant::now();
        let mut bucket = Bucket::new(3, 10, start);
        let mut passed = |at| (0..100).filter(|_| bucket.take(start + Duration::from_millis(at)).is_ok()).count();
        assert_eq!([passed(0), passed(99), passed(200), passed(60_000)], [3, 0, 2, 3]);
    }
}
