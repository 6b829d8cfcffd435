//! The states of a rollout, and the one function that moves between them.
//!
//! ```text
//!        Changed                  Checked, with an objection
//! Idle ──────────> Checking ──┬───────────────────────────────> Held
//!  ^                          ├── under manual approval ──────> AwaitingApproval
//!  ├────── nothing against it ┤
//!  └── last step ── Canary <──┘ under that strategy, or if the shadow run could not tell
//!                     └── does worse than the active revision ─> Rejected
//! ```
//!
//! `Changed` leads from every state back to `Checking`, so an approval or a new push is judged like any other spec.
//! [`step`] is pure. All that must outlast the process is the [`CandidateStatus`], which the next holder starts from.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use trimtab_api::{
    CanaryStatus, CandidateStatus, Finding, OnUndecided, Phase, RevisionStatus, Rollout, ShadowStatus, Strategy,
};
use trimtab_core::{Failure, Reason};

use super::shadow_report::SHOWN;
use crate::controller::{CanaryStats, Share};

/// How often a canary's objects are counted while some have yet to run.
pub(super) const POLL: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum RolloutState {
    /// The spec asks for the active revision.
    Idle,
    /// What the spec asks for has yet to pass its check. An `earlier` canary keeps its objects meanwhile. It can be
    /// rejected, but does not grow.
    Checking {
        earlier: Option<CandidateStatus>,
    },
    /// With the objection.
    Held(CandidateStatus, String),
    AwaitingApproval(CandidateStatus),
    Canary(CandidateStatus),
    Rejected(CandidateStatus),
}

pub(super) enum Input {
    /// The spec, the module's ConfigMap or the ServiceAccount is not as it was checked.
    Changed,
    /// The check has found the active revision.
    Current,
    /// The check has found another.
    Checked {
        candidate: CandidateStatus,
        objection: Option<String>,
        may_have_canary: bool,
    },
    /// `is_withdrawn` if that is final, or the spec is known to ask for something other than the candidate.
    CheckFailed {
        is_withdrawn: bool,
    },
    /// Time has passed, or an object has failed.
    Tick,
    Counted {
        share: Share,
        stats: CanaryStats,
        may_grow: bool,
    },
}

#[derive(Debug, PartialEq)]
pub(super) enum Action {
    /// Make what was checked the active revision.
    Activate,
    /// Answer with [`Input::Counted`].
    Count(Share),
    TickAfter(Duration),
}

type Step = (RolloutState, Option<Action>);

pub(super) fn step(state: RolloutState, input: Input, policy: &Rollout, now: Timestamp) -> Step {
    use RolloutState::*;
    match (state, input) {
        (state, Input::Changed) => (Checking { earlier: state.candidate().cloned() }, None),
        (_, Input::Current) => (Idle, Some(Action::Activate)),
        (state, Input::Checked { candidate, objection, may_have_canary }) => {
            admit(resume(candidate, state.candidate()), objection, may_have_canary, policy)
        }
        // Only a rejection is remembered, so that the revision is not tried again.
        (state, Input::CheckFailed { is_withdrawn: true }) => {
            (Checking { earlier: state.candidate().filter(|it| it.phase == Phase::Rejected).cloned() }, None)
        }
        (state, Input::Tick) => {
            let first = || next_step(policy, None).filter(|_| matches!(state, Canary(_)));
            let count = state.canary().map(|step| Share::UpTo(bound_of(step))).or_else(first);
            (state, count.map(Action::Count))
        }
        (Canary(it), Input::Counted { share: Share::UpTo(_), stats, .. }) if is_doing_worse(&it, &stats, policy) => {
            (Rejected(reject(it, stats, policy)), None)
        }
        (Checking { earlier: Some(it) }, Input::Counted { stats, .. }) if is_doing_worse(&it, &stats, policy) => {
            (Checking { earlier: Some(reject(it, stats, policy)) }, None)
        }
        (Canary(candidate), Input::Counted { share, stats, may_grow: true }) => {
            grow(candidate, share, &stats, policy, now)
        }
        (state, _) => (state, None),
    }
}

/// Goes on from `earlier`, if that is about the same revision.
fn resume(mut candidate: CandidateStatus, earlier: Option<&CandidateStatus>) -> CandidateStatus {
    if let Some(earlier) = earlier.filter(|it| it.revision.revision == candidate.revision.revision).cloned() {
        if is_past_shadow(&earlier, candidate.observed_generation) {
            (candidate.phase, candidate.canary, candidate.findings) = (earlier.phase, earlier.canary, earlier.findings);
        }
        candidate.shadow = candidate.shadow.or(earlier.shadow);
    }
    candidate
}

/// A canary goes on through any edit of the spec, and a rejection stands until there is one.
pub(super) fn is_past_shadow(candidate: &CandidateStatus, generation: i64) -> bool {
    candidate.phase == Phase::Canary
        || (candidate.phase == Phase::Rejected && candidate.observed_generation == generation)
}

fn admit(candidate: CandidateStatus, objection: Option<String>, may_have_canary: bool, policy: &Rollout) -> Step {
    let is_approved = policy.approves(&candidate.revision.revision);
    let is_unproven = policy.on_undecided() == OnUndecided::Canary
        && candidate.shadow.as_ref().is_some_and(ShadowStatus::is_inconclusive);
    let needs_canary = match policy.strategy() {
        Strategy::Immediate => false,
        Strategy::Shadow => is_unproven && !is_approved,
        Strategy::Canary => true,
    };
    let without_canary = |phase| CandidateStatus { phase, canary: None, ..candidate.clone() };
    let state = match objection {
        _ if candidate.phase == Phase::Rejected => RolloutState::Rejected(candidate),
        Some(objection) if !is_approved => RolloutState::Held(without_canary(Phase::Held), objection),
        _ if policy.is_manual() && !is_approved => {
            RolloutState::AwaitingApproval(without_canary(Phase::AwaitingApproval))
        }
        _ if may_have_canary && needs_canary => {
            RolloutState::Canary(CandidateStatus { phase: Phase::Canary, ..candidate })
        }
        _ => return (RolloutState::Idle, Some(Action::Activate)),
    };
    (state, None)
}

/// `stats` are of the share that the canary has, or else of the one that it is to get next.
fn grow(mut candidate: CandidateStatus, share: Share, stats: &CanaryStats, policy: &Rollout, now: Timestamp) -> Step {
    let action = match (share, &candidate.canary) {
        (Share::UpTo(_), Some(step)) => {
            let age = step.since.parse().ok().and_then(|since| now.duration_since(since).try_into().ok());
            let is_in_doubt = is_worse(stats, step, stats.share.failing) || converges_less(stats, step, Duration::ZERO);
            match policy.pause().saturating_sub(age.unwrap_or_default()) {
                Duration::ZERO if stats.share.pending > 0 || is_in_doubt => Action::TickAfter(POLL),
                Duration::ZERO => next_step(policy, Some(step)).map_or(Action::Activate, Action::Count),
                // Nothing else tells of an object that passes the deadline.
                pause => Action::TickAfter(pause.min(POLL.max(policy.progress_deadline() / 10))),
            }
        }
        _ if stats.share.objects + stats.rest.objects == 0 => Action::Activate,
        // How the objects do under the active revision must be known before they are taken from it.
        (Share::Percent(percent), reached) if stats.share.pending == 0 => {
            candidate.canary = Some(CanaryStatus {
                percent,
                bound: i64::from(stats.bound).max(reached.as_ref().map_or(0, |step| step.bound)),
                since: now.to_string(),
                failing_before: stats.share.failing,
                looping_before: stats.share.looping,
                unconverged_before: stats.share.unconverged.len() as i64,
            });
            Action::TickAfter(POLL)
        }
        _ => Action::TickAfter(POLL),
    };
    (if action == Action::Activate { RolloutState::Idle } else { RolloutState::Canary(candidate) }, Some(action))
}

fn next_step(policy: &Rollout, reached: Option<&CanaryStatus>) -> Option<Share> {
    policy.steps().iter().copied().find(|percent| reached.is_none_or(|it| *percent > it.percent)).map(Share::Percent)
}

pub(super) fn bound_of(step: &CanaryStatus) -> u32 {
    step.bound.try_into().unwrap_or(0)
}

fn is_doing_worse(candidate: &CandidateStatus, stats: &CanaryStats, policy: &Rollout) -> bool {
    candidate.canary.as_ref().is_some_and(|step| {
        is_worse(stats, step, stats.share.failing_persistently)
            || converges_less(stats, step, policy.progress_deadline())
    })
}

/// Whether more of its objects have not converged for this long than before, and than of the active revision's.
fn converges_less(CanaryStats { share, rest, .. }: &CanaryStats, step: &CanaryStatus, at_least: Duration) -> bool {
    let [ours, theirs] = [share, rest].map(|counts| counts.unconverged_for(at_least).count() as i64);
    ours > step.unconverged_before.max(step.failing_before)
        && (rest.objects == 0 || ours * rest.objects > theirs * share.objects)
}

/// An outage that fails the active revision's objects as much is not the candidate's doing.
fn is_worse(CanaryStats { share, rest, .. }: &CanaryStats, step: &CanaryStatus, failing: i64) -> bool {
    let fails_more =
        failing > step.failing_before && (rest.objects == 0 || failing * rest.objects > rest.failing * share.objects);
    fails_more || share.looping > step.looping_before
}

fn reject(candidate: CandidateStatus, stats: CanaryStats, policy: &Rollout) -> CandidateStatus {
    let deadline = policy.progress_deadline();
    let message =
        format!("it has not converged in {deadline:?}; if that is normal, raise spec.rollout.progressDeadline");
    let late = Failure::terminal(Reason::ProgressDeadlineExceeded, message);
    let late = stats.share.unconverged_for(deadline).map(|key| Finding::new(key, &late));
    CandidateStatus {
        phase: Phase::Rejected,
        findings: stats.failures.into_iter().chain(late).take(SHOWN).collect(),
        ..candidate
    }
}

impl RolloutState {
    /// What `status.candidate` shows.
    pub fn candidate(&self) -> Option<&CandidateStatus> {
        match self {
            Self::Idle => None,
            Self::Checking { earlier } => earlier.as_ref(),
            Self::Held(it, _) | Self::AwaitingApproval(it) | Self::Canary(it) | Self::Rejected(it) => Some(it),
        }
    }

    /// The step that a canary has reached, while it has objects.
    pub fn canary(&self) -> Option<&CanaryStatus> {
        self.candidate().filter(|it| it.phase == Phase::Canary)?.canary.as_ref()
    }

    /// Why a candidate that has been checked is not active, for the condition `Ready`.
    pub fn explain(&self) -> Option<Failure> {
        let CandidateStatus { revision: RevisionStatus { revision: id, .. }, canary, findings, .. } =
            self.candidate()?;
        let percent = canary.as_ref().map_or(0, |step| step.percent);
        let example =
            findings.first().map(|it| format!(" ({}: {}: {})", it.name, it.reason, it.message)).unwrap_or_default();
        let (force, approve) =
            ("run `trimtab promote --force`", "run `trimtab promote`, or set spec.rollout.approvedRevision");
        let (reason, message) = match self {
            Self::Idle | Self::Checking { .. } => return None,
            Self::Held(it, why) if it.is_held_for_deletions() => {
                (Reason::RolloutHeld, format!("is held, since {why}{example}; if that is meant, {approve}"))
            }
            Self::Held(_, why) => {
                (Reason::RolloutHeld, format!("is held, since {why}{example}; mend that, or {force}"))
            }
            Self::AwaitingApproval(_) => (Reason::AwaitingApproval, format!("awaits approval; {approve}")),
            Self::Canary(_) => (Reason::Canary, format!("has {percent}% of the objects")),
            Self::Rejected(_) => {
                let cause = format!("at {percent}% of the objects, where it did worse than the active one{example}");
                (
                    Reason::RolledBack,
                    format!("was rolled back {cause}; push another, or change the spec to try it again"),
                )
            }
        };
        Some(Failure::new(reason.as_str(), &format!("revision {id} {message}"), reason != Reason::Canary))
    }
}
