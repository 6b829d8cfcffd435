//! Runs checks in the background, and repeats one for as long as its result may change: after a transient failure,
//! while a right is missing, or to follow a tag. Dropping the [`Attempts`] ends the check under way.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Notify;
use trimtab_api::{CandidateStatus, RevisionStatus};
use trimtab_core::{
    Failure, Reason,
    queue::{backoff, jittered},
};
use trimtab_modules::oci::Image;

use super::check::{Check, Checked};
use crate::{
    loader::{Resolver, Source},
    services::Background,
};

const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// An administrator who has just granted a right is watching.
const RIGHTS_RETRY: Duration = Duration::from_secs(10);

/// The attempts to check one generation of the spec, with one version of its ConfigMap.
#[derive(Default)]
pub(super) struct Attempts {
    pub inputs: (i64, String),
    /// As the last attempt left it.
    pub resolver: Option<Resolver>,
    /// When the next is to start.
    pub due: Option<Instant>,
    /// Why the last attempt failed. That stands while the next runs, so that polling does not show.
    pub failure: Option<Failure>,
    running: Option<(Instant, Background<(Checked, Resolver)>)>,
    failures: u32,
}

impl Attempts {
    /// The first is due at once.
    pub fn new(inputs: (i64, String), resolver: Resolver) -> Self {
        Self { inputs, resolver: Some(resolver), due: Some(Instant::now()), ..Self::default() }
    }

    pub fn start(&mut self, mut check: Check, source: Source, waker: Arc<Notify>) {
        let task = Background::start(waker, async move { (check.run(&source).await, check.resolver) });
        self.running = Some((Instant::now(), task));
    }

    pub fn has_been_running_for(&self, time: Duration) -> bool {
        self.running.as_ref().is_some_and(|(started, _)| started.elapsed() > time)
    }

    /// Whether the spec asks for something other than `candidate`, as far as attempts that failed can tell.
    pub fn supersede(&self, candidate: &CandidateStatus) -> bool {
        let (found, RevisionStatus { revision, image, .. }) = (self.resolver.as_ref(), &candidate.revision);
        match found.map(|it| (&it.id, it.manifest)) {
            Some((Some(id), _)) => id != revision,
            Some((_, Some(manifest))) if !image.as_ref().is_some_and(|it| it.ends_with(&manifest.to_string())) => true,
            _ => candidate.observed_generation != self.inputs.0,
        }
    }

    /// What the attempt under way has found, if it has just ended. That decides when the next is due.
    pub fn collect(&mut self, source: &Source) -> Option<Checked> {
        let checked = self.running.as_mut()?.1.take_result()?.and_then(|(checked, resolver)| {
            self.resolver = Some(resolver);
            checked
        });
        let result = checked.as_ref().map(drop).map_err(Clone::clone);
        let (resolver, now) = (self.resolver.as_ref()?, Instant::now());
        let oci = if let Source::Oci(oci) = source { Some(oci) } else { None };
        // No watch tells of a mended pull secret, or of a signature that is pushed after its image.
        let is_final = oci.is_none() || resolver.result.as_ref() == Some(&result);
        let retry = match &checked {
            Err(failure) if failure.reason() == Reason::MissingRights.as_str() => Some(RIGHTS_RETRY),
            // Each look may count as a pull, and nobody may ever sign it.
            Err(failure) if failure.reason() == Reason::SignatureNotVerified.as_str() => oci.map(|it| it.interval()),
            Err(failure) => (!failure.is_terminal() || !is_final).then_some(LONGEST_RETRY),
            Ok(found) => found.as_ref().filter(|(_, report)| report.may_mend).map(|_| LONGEST_RETRY),
        };
        self.failures = if retry.is_some() { self.failures + 1 } else { 0 };
        let tag = oci.filter(|oci| oci.image.parse::<Image>().is_ok_and(|image| image.digest().is_none()));
        let wait = retry.map(|longest| backoff(self.failures, longest)).or(tag.map(|oci| jittered(oci.interval())));
        self.due = wait.map(|wait| (now + wait).max(oci.map_or(now, |_| *resolver.loader.may_pull_at.lock())));
        (self.running, self.failure) = (None, result.err());
        Some(checked)
    }
}
