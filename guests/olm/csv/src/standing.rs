//! A CSV's phase, with its reason.

use olm_api::{csv, now};

const HISTORY: usize = 20;
const MAX_MESSAGE: usize = 4096;

pub struct Standing {
    pub phase: &'static str,
    pub reason: &'static str,
    pub message: String,
}

impl Standing {
    pub fn new(phase: &'static str, reason: &'static str, message: impl Into<String>) -> Self {
        Self { phase, reason, message: message.into() }
    }

    pub fn failed(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new("Failed", reason, message)
    }

    /// Times move only if something else does.
    pub fn note_in(&self, status: &mut csv::Status) {
        let (old, message) = (&status.standing, &self.message[..self.message.floor_char_boundary(MAX_MESSAGE)]);
        let is_new = old.phase != self.phase || old.reason != self.reason;
        if !is_new && old.message == message {
            return;
        }
        status.standing = csv::Standing {
            last_transition_time: old
                .last_transition_time
                .clone()
                .filter(|_| old.phase == self.phase)
                .or_else(|| Some(now())),
            last_update_time: Some(now()),
            phase: self.phase.into(),
            reason: self.reason.into(),
            message: message.into(),
        };
        status.conditions.extend(is_new.then(|| status.standing.clone()));
        status.conditions.drain(..status.conditions.len().saturating_sub(HISTORY));
    }
}

/// Whether a CSV has passed its checks, and so makes its Deployments.
pub fn is_admitted(phase: &str, reason: &str) -> bool {
    matches!(
        (phase, reason),
        ("InstallReady" | "Installing" | "Succeeded", _)
            | ("Failed", "ComponentUnhealthy" | "InstallCheckFailed" | "InstallComponentFailed")
    )
}
