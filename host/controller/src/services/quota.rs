//! What the Reconcilers of one namespace share, so that making more of them gains a tenant nothing. Runs and writes
//! over the quota wait, and log lines and Events are dropped. All ClusterReconcilers count as one namespace.

use std::{sync::Arc, time::Instant};

use tokio::sync::{Mutex, Semaphore};
use trimtab_core::rate::Bucket;

use crate::config::Settings;

const LOOKUPS: usize = 8;
const LOG_BURST: u32 = 5000;
const LOG_LINES_PER_SECOND: u32 = 200;
const EVENT_BURST: u32 = 500;
const EVENTS_PER_SECOND: u32 = 10;
const LOG_ANSWER_BURST: u32 = 10;
const LOG_ANSWERS_PER_SECOND: u32 = 2;

pub(crate) struct NamespaceQuota {
    pub runs: Arc<Semaphore>,
    /// Held from unpacking a module until it is loaded, since all that time it takes memory.
    pub loading: Arc<Mutex<()>>,
    /// Held while a module is downloaded. A slow registry must not hold up modules that are at hand.
    pub downloading: Mutex<()>,
    /// Held while an Event is sent.
    pub reporting: Mutex<()>,
    /// Held while a new Reconciler waits to start, so that a namespace has one in that queue.
    pub arriving: Mutex<()>,
    /// Host names being resolved, each of which takes a thread.
    pub lookups: Arc<Semaphore>,
    writes: Mutex<Bucket>,
    log_answers: Mutex<Bucket>,
    log_lines: parking_lot::Mutex<Bucket>,
    events: parking_lot::Mutex<Bucket>,
}

impl NamespaceQuota {
    pub fn new(settings: &Settings) -> Self {
        let now = Instant::now();
        Self {
            runs: Semaphore::new(settings.runs_per_namespace).into(),
            loading: Arc::default(),
            downloading: Mutex::default(),
            reporting: Mutex::default(),
            arriving: Mutex::default(),
            lookups: Semaphore::new(LOOKUPS).into(),
            writes: Bucket::new(settings.write_rate, settings.write_rate, now).into(),
            log_answers: Bucket::new(LOG_ANSWER_BURST, LOG_ANSWERS_PER_SECOND, now).into(),
            log_lines: Bucket::new(LOG_BURST, LOG_LINES_PER_SECOND, now).into(),
            events: Bucket::new(EVENT_BURST, EVENTS_PER_SECOND, now).into(),
        }
    }

    pub async fn pace_write(&self) {
        pace(&self.writes).await;
    }

    /// A tiny request for logs brings on a large write.
    pub async fn pace_log_answer(&self) {
        pace(&self.log_answers).await;
    }

    pub fn may_log(&self) -> bool {
        self.log_lines.lock().take(Instant::now()).is_ok()
    }

    pub fn may_record_event(&self) -> bool {
        self.events.lock().take(Instant::now()).is_ok()
    }
}

/// Waits for a token, in order of arrival.
pub(crate) async fn pace(bucket: &Mutex<Bucket>) {
    let mut bucket = bucket.lock().await;
    while let Err(wait) = bucket.take(Instant::now()) {
        tokio::time::sleep(wait).await;
    }
}
