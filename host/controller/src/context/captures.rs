//! Keeps the last runs of a Reconciler that failed, and hands over a run that someone has asked for.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use trimtab_core::{
    Invocation, Key, Outcome, RunError, WasiInputs,
    limits::Bytes,
    recording::{Ending, Exchange, MAX_SIZE, RecordedRevision, Recording, VERSION},
};

use crate::revision::{Origin, Revision};

/// Objects whose last failure is kept.
const KEPT: usize = 10;
/// All of those together. Any run may turn out to fail, so this is also what each holds while it runs.
pub(crate) const MAX_KEPT: Bytes = Bytes::mib(4);

/// A recording that has yet to get its module.
pub(crate) struct Capture {
    pub recording: Recording,
    pub origin: Origin,
    pub size: usize,
}

impl Capture {
    pub fn new(
        revision: &Revision,
        invocation: Invocation,
        (calls, size): (Vec<Exchange>, usize),
        wasi_inputs: WasiInputs,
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
            wasi_inputs,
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
pub(crate) type CaptureRequest = oneshot::Sender<Option<Arc<Capture>>>;

#[derive(Default)]
pub(crate) struct Captures {
    /// Oldest first.
    failed: Mutex<VecDeque<(Key, Arc<Capture>)>>,
    wanted: Mutex<Option<(Key, CaptureRequest)>>,
}

impl Captures {
    /// Asks for the next run of `key` to begin.
    pub fn request(&self, key: Key) -> oneshot::Receiver<Option<Arc<Capture>>> {
        let (sender, receiver) = oneshot::channel();
        *self.wanted.lock() = Some((key, sender));
        receiver
    }

    /// Whoever is waiting for the run of `key` that is about to begin, and how much of it to note.
    pub fn begin(&self, key: &Key) -> (Option<CaptureRequest>, Bytes) {
        let request = self.wanted.lock().take_if(|(wanted, _)| wanted == key).map(|(_, request)| request);
        let limit = if request.is_some() { MAX_SIZE } else { MAX_KEPT };
        (request, limit)
    }

    pub fn keep_failure(&self, key: &Key, take: Option<Arc<Capture>>) {
        let mut failed = self.failed.lock();
        failed.retain(|(of, _)| of != key);
        failed.extend(take.filter(|take| take.size <= MAX_KEPT.0).map(|take| (key.clone(), take)));
        while failed.len() > KEPT || failed.iter().map(|(_, take)| take.size).sum::<usize>() > MAX_KEPT.0 {
            failed.pop_front();
        }
    }

    /// The error lists the objects that have one.
    pub fn failure(&self, key: &Key) -> Result<Arc<Capture>, Vec<String>> {
        let failed = self.failed.lock();
        let found = failed.iter().find(|(of, _)| of == key).map(|(_, take)| take.clone());
        found.ok_or_else(|| failed.iter().map(|(of, _)| of.to_string()).collect())
    }
}
