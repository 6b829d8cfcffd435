//! One run of a guest, with all that it was given and told, so that it can be repeated with no cluster.

mod answer;
mod copies;
mod mask;
mod playback;
mod recorder;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{
    copies::Copies,
    playback::{Divergence, Playback},
    recorder::Recorder,
};
use crate::{Call, CallError, Invocation, Outcome, Reason, Reply, RunError, Verdict, WasiInputs, limits::Bytes};

/// The format that is written. A later one must go on reading this one.
pub const VERSION: u64 = 1;
/// The most that a recording's calls and answers may come to.
pub const MAX_SIZE: Bytes = Bytes::mib(64);

/// A whole run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Recording {
    /// The format's [`VERSION`].
    pub trimtab_recording: u64,
    /// Whose run it was, for which object, and when, for people.
    pub title: String,
    /// What ran.
    pub revision: RecordedRevision,
    /// Whether secrets have been taken out.
    pub masked: bool,
    /// What the guest was given.
    pub invocation: Invocation,
    /// Its clocks and randomness.
    #[serde(rename = "ambience")]
    pub wasi_inputs: WasiInputs,
    /// What it asked, and what it was told.
    pub calls: Vec<Exchange>,
    /// How it ended.
    pub ending: Ending,
    /// The module, gzipped and in base64, unless it is in a registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
}

/// Identifies what ran.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordedRevision {
    /// As in a Reconciler's status.
    pub id: String,
    /// Of the module.
    pub digest: String,
    /// The image by digest, if the module came from a registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
}

/// One call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exchange {
    /// What the guest asked.
    pub call: Call,
    /// What it was told.
    #[serde(with = "answer")]
    pub answer: Result<Reply, CallError>,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Ending {
    /// `converged`, `progressing`, `failed` or `crashed`.
    pub verdict: String,
    /// Whether a failure is not to be retried.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub terminal: bool,
    /// Of a failure or a crash.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The same.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// As JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// When it asked to run again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requeue_after_ms: Option<u64>,
}

impl Ending {
    /// What a guest's run has come to.
    pub fn of(result: &Result<Outcome, RunError>) -> Self {
        let (verdict, reason, message) = match result.as_ref().map(|outcome| &outcome.verdict) {
            Ok(Verdict::Converged) => ("converged", "", String::new()),
            Ok(Verdict::Progressing) => ("progressing", "", String::new()),
            Ok(Verdict::Failed(it)) => ("failed", it.reason(), it.message().into()),
            Err(error) => ("crashed", error.reason().as_str(), error.to_string()),
        };
        let outcome = result.as_ref().ok();
        Self {
            verdict: verdict.into(),
            terminal: outcome.is_some_and(|it| matches!(&it.verdict, Verdict::Failed(it) if it.is_terminal())),
            reason: reason.into(),
            message,
            status: outcome.and_then(|it| it.status.clone()).map(|status| Value::Object(status).to_string()),
            requeue_after_ms: outcome.and_then(|it| it.requeue_after?.as_millis().try_into().ok()),
        }
    }

    /// Whether it was the machine's load that ended the run, which no replay repeats.
    pub fn is_circumstantial(&self) -> bool {
        self.verdict == "crashed"
            && [Reason::TimeoutExceeded, Reason::CpuLimitExceeded, Reason::HostFault]
                .map(Reason::as_str)
                .contains(&self.reason.as_str())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    trimtab_recording: Option<u64>,
}

impl Recording {
    /// Whether these are the contents of a recording, of any format and perhaps damaged.
    pub fn is_one(bytes: &[u8]) -> bool {
        let text = String::from_utf8_lossy(bytes);
        text.trim_start_matches('\u{feff}').trim_start().starts_with('{') && text.contains("\"trimtabRecording\"")
    }

    /// Reads a file's contents. The error says what is wrong with it.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let damaged = |error| format!("it is damaged or cut short ({error}); record the run again");
        match serde_json::from_slice::<Head>(bytes).map_err(damaged)?.trimtab_recording {
            Some(VERSION) => serde_json::from_slice(bytes).map_err(damaged),
            Some(other) => {
                Err(format!("it is of format {other}, and this trimtab reads format {VERSION}; use a newer one"))
            }
            None => Err("it is not a recording; make one with `trimtab record`".into()),
        }
    }
}
