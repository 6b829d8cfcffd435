//! What the Reconcilers of one namespace share, so that making more of them gains a tenant nothing. Runs and writes
//! over the quota wait, and log lines and Events are dropped. Each ClusterReconciler has a quota of its own.

use std::{sync::Arc, time::Instant};

use tokio::sync::{Mutex, Semaphore};
use trimtab_core::{memory::Account, rate::Bucket};
use trimtab_kube::Allowance;

use crate::config::Settings;

const LOOKUPS: usize = 8;
const LOG_BURST: u32 = 5000;
const LOG_LINES_PER_SECOND: u32 = 200;
const EVENT_BURST: u32 = 500;
const EVENTS_PER_SECOND: u32 = 10;
const ANSWER_BURST: u32 = 10;
const ANSWERS_PER_SECOND: u32 = 2;

pub(crate) struct NamespaceQuota {
    pub memory: Account,
    /// For the ServiceAccounts, roles and bindings that the host watches on its behalf.
    pub watched_for_it: Allowance,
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
    pub writes: Rate,
    /// A tiny request for logs or a recording brings on a large write.
    pub answers: Rate,
    pub log_lines: Rate,
    pub events: Rate,
}

impl NamespaceQuota {
    pub fn new(settings: &Settings, tenant: &str) -> Self {
        let memory = settings.memory.account(tenant);
        Self {
            watched_for_it: Allowance::new(settings.cache.bytes, memory.clone()),
            memory,
            runs: Semaphore::new(settings.runs_per_namespace).into(),
            loading: Arc::default(),
            downloading: Mutex::default(),
            reporting: Mutex::default(),
            arriving: Mutex::default(),
            lookups: Semaphore::new(LOOKUPS).into(),
            writes: Rate::new(settings.write_rate, settings.write_rate),
            answers: Rate::new(ANSWER_BURST, ANSWERS_PER_SECOND),
            log_lines: Rate::new(LOG_BURST, LOG_LINES_PER_SECOND),
            events: Rate::new(EVENT_BURST, EVENTS_PER_SECOND),
        }
    }
}

/// A token bucket that tasks share.
pub(crate) struct Rate {
    bucket: parking_lot::Mutex<Bucket>,
    line: Mutex<()>,
}

impl Rate {
    pub fn new(burst: u32, per_second: u32) -> Self {
        Self { bucket: Bucket::new(burst, per_second, Instant::now()).into(), line: Mutex::default() }
    }

    pub fn allows(&self) -> bool {
        self.bucket.lock().take(Instant::now()).is_ok()
    }

    /// Waits for a token, in order of arrival.
    pub async fn wait(&self) {
        let (_first, take) = (self.line.lock().await, || self.bucket.lock().take(Instant::now()));
        while let Err(wait) = take() {
            tokio::time::sleep(wait).await;
        }
    }
}
