//! Checks run in the background, and are repeated for as long as their result may change.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{Notify, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use trimtab_core::{
    Digest, Failure, Reason, RunError,
    queue::{backoff, jittered},
};
use trimtab_modules::oci::Image;

use super::{
    check::{Awaited, Check, Checked},
    source::Source,
};

const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// An administrator who has just granted a right is watching.
const RIGHTS_RETRY: Duration = Duration::from_secs(10);

/// The attempts at one generation of the spec and one version of its ConfigMap.
#[derive(Default)]
pub(super) struct Goal {
    pub inputs: Option<(i64, String)>,
    pub running: Option<Attempt>,
    /// Of the last attempt. It stands while the next one runs, so that polling does not show.
    pub verdict: Option<Result<(), Failure>>,
    pub judged: Option<(Digest, Result<(), Failure>)>,
    pub awaited: Option<Awaited>,
    /// The rollout is of a candidate that one of these attempts has found.
    pub has_candidate: bool,
    /// That is held for something that an administrator may soon mend.
    awaits_mending: bool,
    failures: u32,
    pub again_at: Option<Instant>,
}

pub(super) struct Attempt {
    started: Instant,
    ended: oneshot::Receiver<(Result<Option<Checked>, Failure>, Check)>,
    _task: AbortOnDropHandle<()>,
}

impl Goal {
    /// Its first attempt is due at once.
    pub fn new(inputs: (i64, String)) -> Self {
        Self { inputs: Some(inputs), again_at: Some(Instant::now()), ..Self::default() }
    }

    pub fn has_been_loading_for(&self, time: Duration) -> bool {
        self.running.as_ref().is_some_and(|attempt| attempt.started.elapsed() > time)
    }

    /// What the attempt under way has found, if it has just ended.
    pub fn collect(&mut self, source: &Source, may_pull_at: Instant) -> Option<Checked> {
        let checked = match self.running.as_mut()?.ended.try_recv() {
            Ok((checked, check)) => {
                (self.judged, self.awaited) = (check.judged, check.awaited);
                checked
            }
            Err(oneshot::error::TryRecvError::Closed) => Err(RunError::Host("it has a bug".into()).into()),
            Err(oneshot::error::TryRecvError::Empty) => return None,
        };
        if let Ok(Some((_, verdict))) = &checked {
            (self.has_candidate, self.awaits_mending) = (true, verdict.may_mend);
        }
        self.conclude(checked.as_ref().map(drop).map_err(Clone::clone), source, may_pull_at);
        checked.ok()?
    }

    fn conclude(&mut self, verdict: Result<(), Failure>, source: &Source, may_pull_at: Instant) {
        let (is_oci, poll) = match source {
            Source::Oci(oci) => {
                (true, oci.image.parse::<Image>().is_ok_and(|image| image.digest().is_none()).then(|| oci.interval()))
            }
            Source::ConfigMap { .. } => (false, None),
        };
        // No watch tells of a mended pull secret, or of a signature that is pushed after its image.
        let is_final = self.judged.as_ref().is_some_and(|(_, judged)| *judged == verdict);
        let may_mend = verdict
            .as_ref()
            .map_or_else(|failure| !failure.is_terminal() || (is_oci && !is_final), |()| self.awaits_mending);
        self.failures = if may_mend { self.failures + 1 } else { 0 };
        let lacks_rights = verdict.as_ref().is_err_and(|failure| failure.reason() == Reason::MissingRights.as_str());
        let wait = may_mend.then(|| backoff(self.failures, if lacks_rights { RIGHTS_RETRY } else { LONGEST_RETRY }));
        self.again_at = wait.or(poll.map(jittered)).map(|wait| Instant::now() + wait);
        self.again_at = self.again_at.map(|at| if is_oci { at.max(may_pull_at) } else { at });
        (self.running, self.verdict) = (None, Some(verdict));
    }
}

impl Attempt {
    pub fn start(mut check: Check, source: Source, waker: Arc<Notify>) -> Self {
        let (sender, ended) = oneshot::channel();
        let task = async move {
            let _ = sender.send((check.run(source).await, check));
            waker.notify_one();
        };
        Self { started: Instant::now(), ended, _task: AbortOnDropHandle::new(tokio::spawn(task.in_current_span())) }
    }
}
