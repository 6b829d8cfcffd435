//! Keeps the last runs of a Reconciler that failed, and hands over a run that someone has asked for.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use trimtab_core::{
    Ambience, Invocation, Outcome, RunError,
    limits::Bytes,
    queue::Key,
    recording::{Ending, Exchange, MAX_SIZE, RecordedRevision, Recording, VERSION},
};

use crate::supervisor::{Origin, Revision};

/// Objects whose last failure is kept.
const KEPT: usize = 10;
/// All of those together. Any run may turn out to fail, so this is also what each holds while it runs.
pub(crate) const MAX_KEPT: Bytes = Bytes::mib(4);

/// A recording that has yet to get its module.
pub(crate) struct Take {
    pub recording: Recording,
    pub origin: Origin,
    pub size: usize,
}

impl Take {
    pub fn new(
        revision: &Revision,
        invocation: Invocation,
        (calls, size): (Vec<Exchange>, usize),
        ambience: Ambience,
        result: &Result<Outcome, RunError>,
    ) -> Self {
        let (ending, origin) = (Ending::of(result), revision.origin.lock().clone());
        let size = size + invocation.object.len() + ending.status.as_ref().map_or(0, String::len);
        let recording = Recording {
            trimtab_recording: VERSION,
            title: String::new(),
            revision: RecordedRevision {
                id: revision.id.clone(),
                digest: revision.digest.to_string(),
                image: origin.image(),
            },
            masked: false,
            module: None,
            invocation,
            ambience,
            calls,
            ending,
        };
        Self { recording, origin, size }
    }

    /// For one that is to be kept.
    pub fn titled(mut self, title: String) -> Arc<Self> {
        self.recording.title = title;
        Arc::new(self)
    }
}

/// `None` is a run that was too large.
pub(crate) type Commission = oneshot::Sender<Option<Arc<Take>>>;

#[derive(Default)]
pub(crate) struct Takes {
    /// Oldest first.
    failed: Mutex<VecDeque<(Key, Arc<Take>)>>,
    wanted: Mutex<Option<(Key, Commission)>>,
}

impl Takes {
    /// Asks for the next run of `key` to begin.
    pub fn commission(&self, key: Key) -> oneshot::Receiver<Option<Arc<Take>>> {
        let (sender, receiver) = oneshot::channel();
        *self.wanted.lock() = Some((key, sender));
        receiver
    }

    /// Whoever is waiting for the run of `key` that is about to begin, and how much of it to note.
    pub fn begin(&self, key: &Key) -> (Option<Commission>, Bytes) {
        let commission = self.wanted.lock().take_if(|(wanted, _)| wanted == key).map(|(_, commission)| commission);
        let limit = if commission.is_some() { MAX_SIZE } else { MAX_KEPT };
        (commission, limit)
    }

    pub fn keep_failure(&self, key: &Key, take: Option<Arc<Take>>) {
        let mut failed = self.failed.lock();
        failed.retain(|(of, _)| of != key);
        failed.extend(take.filter(|take| take.size <= MAX_KEPT.0).map(|take| (key.clone(), take)));
        while failed.len() > KEPT || failed.iter().map(|(_, take)| take.size).sum::<usize>() > MAX_KEPT.0 {
            failed.pop_front();
        }
    }

    /// The error lists the objects that have one.
    pub fn failure(&self, key: &Key) -> Result<Arc<Take>, Vec<String>> {
        let failed = self.failed.lock();
        let found = failed.iter().find(|(of, _)| of == key).map(|(_, take)| take.clone());
        found.ok_or_else(|| failed.iter().map(|(of, _)| of.to_string()).collect())
    }
}
