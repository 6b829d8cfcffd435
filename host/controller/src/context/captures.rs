//! Keeps recordings of a Reconciler's last failed runs, and hands over the recording of a run that someone has asked
//! for. They are in memory and bounded in size, so a restart loses them. They hold secrets unmasked: the exporter
//! checks who asks.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use trimtab_core::{
    Invocation, Key, Outcome, Ran,
    limits::Bytes,
    memory::{Account, Charge},
    recording::{Ending, Exchange, MAX_SIZE, RecordedRevision, Recording},
};

use crate::revision::{Origin, Revision};

/// Objects whose last failure is kept.
const KEPT: usize = 10;
/// The size of all kept failures. Any run may turn out to fail, so each also records up to this much.
pub(crate) const MAX_KEPT: Bytes = Bytes::mib(4);

/// A recording that has yet to get its module.
pub(crate) struct Capture {
    pub recording: Recording,
    pub origin: Origin,
    pub size: usize,
}

impl Capture {
    /// `calls` come with their size.
    pub fn new(of: &Revision, invocation: Invocation, calls: (Vec<Exchange>, usize), ran: &mut Ran<Outcome>) -> Self {
        let (ending, origin) = (Ending::of(invocation.hook, &ran.result), of.origin.lock().clone());
        let texts =
            [Some(&*invocation.object), invocation.old.as_deref(), ending.status.as_deref(), ending.object.as_deref()];
        let size = calls.1 + texts.into_iter().flatten().map(str::len).sum::<usize>();
        let recording = Recording {
            trimtab_recording: Recording::format_for(invocation.hook),
            title: String::new(),
            revision: RecordedRevision { id: of.id.clone(), digest: of.digest.to_string(), image: origin.image() },
            masked: false,
            module: None,
            wasi_inputs: std::mem::take(&mut ran.wasi_inputs),
            calls: calls.0,
            invocation,
            ending,
        };
        Self { recording, origin, size }
    }

    pub fn titled(mut self, title: String) -> Arc<Self> {
        self.recording.title = title;
        Arc::new(self)
    }
}

/// `None` is a run that was too large.
pub(crate) type CaptureRequest = oneshot::Sender<Option<Arc<Capture>>>;

pub(crate) struct Captures {
    memory: Account,
    /// Oldest first.
    failed: Mutex<VecDeque<(Key, Arc<Capture>, Charge)>>,
    wanted: Mutex<Option<(Key, CaptureRequest)>>,
}

impl Captures {
    pub fn new(memory: Account) -> Self {
        Self { memory, failed: Mutex::default(), wanted: Mutex::default() }
    }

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

    pub fn keep_failure(&self, key: &Key, capture: Option<Arc<Capture>>) {
        let mut failed = self.failed.lock();
        failed.retain(|(of, ..)| of != key);
        let kept = capture.filter(|capture| capture.size <= MAX_KEPT.0);
        failed.extend(kept.and_then(|it| Some((key.clone(), it.clone(), self.memory.reserve(it.size).ok()?))));
        while failed.len() > KEPT || failed.iter().map(|(_, capture, _)| capture.size).sum::<usize>() > MAX_KEPT.0 {
            failed.pop_front();
        }
    }

    /// The error lists the objects that have one.
    pub fn failure(&self, key: &Key) -> Result<Arc<Capture>, Vec<String>> {
        let failed = self.failed.lock();
        let found = failed.iter().find(|(of, ..)| of == key).map(|(_, capture, _)| capture.clone());
        found.ok_or_else(|| failed.iter().map(|(of, ..)| of.to_string()).collect())
    }
}
