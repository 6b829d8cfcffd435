//! A guest's clocks and randomness. They are recorded on every run, and a replay is given the recorded ones.
//!
//! A replay that reads a clock more often than the recording did sees time run on from the last reading.

use std::{
    sync::Arc,
    time::{Duration, Instant, UNIX_EPOCH},
};

use parking_lot::Mutex;
use rand::{SeedableRng, rngs::ChaCha20Rng};
use trimtab_core::WasiInputs;
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtxBuilder};

pub(crate) struct WasiSources {
    seed: [u8; 32],
    hash_seed: [u8; 16],
    wall: Clock,
    monotonic: Clock,
}

impl WasiSources {
    pub(crate) fn new(replaying: Option<WasiInputs>) -> Self {
        let WasiInputs { seed, hash_seed, wall_clock, monotonic_clock } = replaying.unwrap_or_else(|| WasiInputs {
            seed: rand::random(),
            hash_seed: rand::random(),
            ..WasiInputs::default()
        });
        let wall = Clock::new(wall_clock, nanoseconds(UNIX_EPOCH.elapsed().unwrap_or_default()));
        Self { seed, hash_seed, wall, monotonic: Clock::new(monotonic_clock, 0) }
    }

    pub(crate) fn install(&self, wasi: &mut WasiCtxBuilder) {
        // ChaCha20's output for a seed is fixed for good, which recordings rely on.
        let [secure, mut insecure] = [self.seed; 2].map(ChaCha20Rng::from_seed);
        insecure.set_stream(1);
        wasi.secure_random(secure).insecure_random(insecure).insecure_random_seed(u128::from_le_bytes(self.hash_seed));
        wasi.wall_clock(self.wall.clone()).monotonic_clock(self.monotonic.clone());
    }

    pub(crate) fn into_inputs(self) -> WasiInputs {
        let [wall_clock, monotonic_clock] =
            [self.wall, self.monotonic].map(|clock| std::mem::take(&mut clock.0.lock().taken));
        WasiInputs { seed: self.seed, hash_seed: self.hash_seed, wall_clock, monotonic_clock }
    }
}

#[derive(Clone)]
struct Clock(Arc<Mutex<Readings>>);

struct Readings {
    to_replay: std::vec::IntoIter<u64>,
    taken: Vec<u64>,
    /// An instant and the reading at it, from which time runs on once `to_replay` is used up.
    anchor: (Instant, u64),
}

impl Clock {
    fn new(recorded: Vec<u64>, start: u64) -> Self {
        let readings = Readings { to_replay: recorded.into_iter(), taken: Vec::new(), anchor: (Instant::now(), start) };
        Self(Arc::new(readings.into()))
    }

    fn read(&self) -> u64 {
        let mut readings = self.0.lock();
        let now = match readings.to_replay.next() {
            Some(recorded) => {
                readings.anchor = (Instant::now(), recorded);
                recorded
            }
            None => readings.anchor.1.saturating_add(nanoseconds(readings.anchor.0.elapsed())),
        };
        if readings.taken.len() < WasiInputs::MAX_READINGS {
            readings.taken.push(now);
        }
        now
    }
}

impl HostWallClock for Clock {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.read())
    }
}

impl HostMonotonicClock for Clock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.read()
    }
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
