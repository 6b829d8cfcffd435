//! Replays a recording, and finds where the new run diverges from it. Nothing here reaches a cluster.
//!
//! A module with a fix in it may make other calls. Each gets the recorded answer to an equal call if there is one.
//! Otherwise a write succeeds as it was sent, and a read ends the run.

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

use super::{Ending, Exchange, Recording};
use crate::{Call, CallError, Cluster, Reply, RunError, budget::Budgets};

/// A [`Cluster`] that answers from a recording.
pub struct Playback<'a> {
    recording: &'a Recording,
    is_used: Vec<bool>,
    /// What is left for calls that depart from the recording, with which a guest could otherwise fill the memory.
    budgets: Budgets,
    /// The calls of this run so far.
    pub calls: Vec<Exchange>,
}

/// Where a run first differs from its recording. Each side is what it did there, as JSON.
#[derive(Debug)]
pub struct Divergence {
    /// How many calls matched before the divergence.
    pub after: usize,
    /// The recording's call, or its ending.
    pub recorded: Value,
    /// The replay's call, or its ending.
    pub replayed: Value,
}

impl<'a> Playback<'a> {
    /// Starts at the first call.
    pub fn new(recording: &'a Recording, budgets: Budgets) -> Self {
        Self { recording, budgets, is_used: vec![false; recording.calls.len()], calls: Vec::new() }
    }

    /// `None` if the replay, which ended in `ending`, matches the recording.
    pub fn divergence(&self, ending: &Ending) -> Option<Divergence> {
        let (recorded, replayed) = (&self.recording.calls, &self.calls);
        let after = recorded.iter().zip(replayed).take_while(|(a, b)| self.is_same(&a.call, &b.call)).count();
        let step = |calls: &[Exchange], end| calls.get(after).map_or_else(|| expanded(end), |it| expanded(&it.call));
        let is_whole = after == recorded.len().max(replayed.len()) && self.is_same(&self.recording.ending, ending);
        (!is_whole).then(|| Divergence {
            after,
            recorded: step(recorded, &self.recording.ending),
            replayed: step(replayed, ending),
        })
    }

    /// Compares byte for byte, or as JSON if the recording is masked, since masking serializes documents anew.
    fn is_same<T: PartialEq + Serialize>(&self, recorded: &T, replayed: &T) -> bool {
        recorded == replayed || (self.recording.masked && expanded(recorded) == expanded(replayed))
    }

    fn answer(&mut self, call: &Call) -> Result<Reply, CallError> {
        let all = &self.recording.calls;
        let at_same_position = Some(self.calls.len())
            .filter(|at| all.get(*at).is_some_and(|it| !self.is_used[*at] && self.is_same(&it.call, call)));
        let is_equal = |at: &usize| all[*at].call == *call;
        if at_same_position.is_none() {
            let (address, content) = call.sizes();
            let left = self.budgets.calls.checked_sub(1).zip(self.budgets.transfer.0.checked_sub(address + content));
            (self.budgets.calls, self.budgets.transfer.0) =
                left.ok_or_else(|| RunError::Budget("calls that are not in the recording".into()))?;
        }
        // A read may be answered twice. A write's answer, such as a conflict, is used up.
        let is_write = matches!(call, Call::Write { .. } | Call::Patch { .. } | Call::Delete { .. });
        let found = at_same_position
            .or_else(|| (0..all.len()).filter(|at| !self.is_used[*at]).find(is_equal))
            .or_else(|| (0..all.len()).rfind(is_equal).filter(|_| !is_write));
        if let Some(at) = found {
            self.is_used[at] = true;
            return all[at].answer.clone();
        }
        match call {
            Call::Ensure { child: sent, .. } | Call::Write { object: sent, .. } | Call::Patch { patch: sent, .. } => {
                Ok(Reply::One(sent.as_str().into()))
            }
            Call::Keep { .. } | Call::Delete { .. } | Call::Log { .. } | Call::Event { .. } | Call::TakeWarnings => {
                Ok(Reply::Nothing)
            }
            _ => Err(RunError::Host(format!("the recording has no answer to this {}", call.name())).into()),
        }
    }
}

#[async_trait]
impl Cluster for Playback<'_> {
    async fn call(&mut self, call: Call) -> Result<Reply, CallError> {
        let answer = self.answer(&call);
        self.calls.push(Exchange { call, answer: answer.clone() });
        answer
    }
}

/// `step` as JSON, with the documents that it holds as strings parsed too.
fn expanded(step: &impl Serialize) -> Value {
    fn expand(value: Value) -> Value {
        match value {
            Value::String(text) if text.starts_with(['{', '[']) => {
                serde_json::from_str(&text).unwrap_or(Value::String(text))
            }
            Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, expand(value))).collect(),
            other => other,
        }
    }
    expand(serde_json::to_value(step).unwrap_or_default())
}
