use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

use super::{Ending, Exchange, Recording};
use crate::{Call, CallError, Cluster, Reply, RunError, budget::Budgets};

/// A [`Cluster`] that answers from a recording.
///
/// A module with a fix in it may ask other things. It gets what the recording has for them, a write
/// that is not there succeeds as it was sent, and a read that is not there ends the run.
pub struct Playback<'a> {
    recording: &'a Recording,
    is_used: Vec<bool>,
    /// What is left for calls that the recording lacks, or a guest could fill the memory with them.
    room: Budgets,
    /// What this run has asked, and been told.
    pub calls: Vec<Exchange>,
}

/// Where a run first differs from its recording. Each side is what it did there, as JSON.
#[derive(Debug)]
pub struct Divergence {
    /// How many calls were the same before.
    pub after: usize,
    /// The recording's call, or its ending.
    pub recorded: Value,
    /// This run's.
    pub replayed: Value,
}

impl<'a> Playback<'a> {
    /// Starts at the first call.
    pub fn new(recording: &'a Recording, room: Budgets) -> Self {
        Self { recording, room, is_used: vec![false; recording.calls.len()], calls: Vec::new() }
    }

    /// `None` if the run that ended in `ending` was the recorded one.
    pub fn divergence(&self, ending: &Ending) -> Option<Divergence> {
        let (recorded, replayed) = (&self.recording.calls, &self.calls);
        let after = recorded.iter().zip(replayed).take_while(|(a, b)| self.is_same(&a.call, &b.call)).count();
        let step =
            |calls: &[Exchange], ending| calls.get(after).map_or_else(|| unfolded(ending), |it| unfolded(&it.call));
        let is_whole = after == recorded.len().max(replayed.len()) && self.is_same(&self.recording.ending, ending);
        (!is_whole).then(|| Divergence {
            after,
            recorded: step(recorded, &self.recording.ending),
            replayed: step(replayed, ending),
        })
    }

    /// Byte for byte, unless masking may have written a document anew.
    fn is_same<T: PartialEq + Serialize>(&self, recorded: &T, replayed: &T) -> bool {
        recorded == replayed || (self.recording.masked && unfolded(recorded) == unfolded(replayed))
    }

    fn answer(&mut self, call: &Call) -> Result<Reply, CallError> {
        let all = &self.recording.calls;
        let in_step = Some(self.calls.len())
            .filter(|at| all.get(*at).is_some_and(|it| !self.is_used[*at] && self.is_same(&it.call, call)));
        let like = |at: &usize| all[*at].call == *call;
        if in_step.is_none() {
            let (address, content) = call.sizes();
            let left = self.room.calls.checked_sub(1).zip(self.room.transfer.0.checked_sub(address + content));
            (self.room.calls, self.room.transfer.0) =
                left.ok_or_else(|| RunError::Budget("calls that are not in the recording".into()))?;
        }
        // A read may be answered twice. A write's answer, such as a conflict, is used up.
        let found = in_step.or_else(|| (0..all.len()).filter(|at| !self.is_used[*at]).find(like)).or_else(|| {
            (0..all.len())
                .rfind(like)
                .filter(|_| !matches!(call, Call::Write { .. } | Call::Patch { .. } | Call::Delete { .. }))
        });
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

/// With the documents that it holds as text turned into JSON of their own.
fn unfolded(step: &impl Serialize) -> Value {
    fn unfold(value: Value) -> Value {
        match value {
            Value::String(text) if text.starts_with(['{', '[']) => {
                serde_json::from_str(&text).unwrap_or(Value::String(text))
            }
            Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, unfold(value))).collect(),
            other => other,
        }
    }
    unfold(serde_json::to_value(step).unwrap_or_default())
}
