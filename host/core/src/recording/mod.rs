//! One run of a guest with all its inputs, so that it can be replayed with no cluster.
//!
//! [`Recorder`] captures the calls and [`Playback`] answers from them. A [`Recording`] holds whatever the guest saw,
//! Secrets included, until it is masked. Its JSON is a file format that users keep, so serialized names cannot change.
#![expect(missing_docs, reason = "the names say it")]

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
use crate::{Call, CallError, Hook, Invocation, Outcome, Reason, Reply, RunError, Verdict, WasiInputs, limits::Bytes};

/// The newest version of the format. Later releases must go on reading each.
const VERSION: u64 = 2;
/// The most that a recording's calls and answers may come to.
pub const MAX_SIZE: Bytes = Bytes::mib(64);

/// A whole run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Recording {
    /// The version of the format.
    pub trimtab_recording: u64,
    /// Names the Reconciler, the object and the time, for people to read.
    pub title: String,
    pub revision: RecordedRevision,
    pub masked: bool,
    pub invocation: Invocation,
    #[serde(rename = "ambience")]
    pub wasi_inputs: WasiInputs,
    pub calls: Vec<Exchange>,
    pub ending: Ending,
    /// The module, gzipped and in base64, unless it is in a registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
}

/// The revision that ran, with the digest of its module.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordedRevision {
    /// As in a Reconciler's status.
    pub id: String,
    pub digest: String,
    /// The image by digest, if the module came from a registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
}

/// One call of the guest, and its answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exchange {
    pub call: Call,
    #[serde(with = "Untagged")]
    pub answer: Result<Reply, CallError>,
}

/// Serializes a reply or an error under its own variant's name, with no `Ok` or `Err` around it.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Result", untagged, expecting = "an answer is none of nothing, one, many, http, refused and halt")]
enum Untagged<T, E> {
    Ok(T),
    Err(E),
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Ending {
    /// `converged`, `progressing`, `failed` or `crashed`. A webhook has `allowed` and `refused` for the first three.
    pub verdict: String,
    /// Whether a failure is not to be retried.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub terminal: bool,
    /// Empty, like `message`, unless the run failed or crashed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The status that the guest returned, as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requeue_after_ms: Option<u64>,
    /// What `mutate` returned, as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Ending {
    /// Summarizes the result of a run.
    pub fn of(hook: Hook, result: &Result<Outcome, RunError>) -> Self {
        let [passed, failed] =
            if let Hook::Webhook(_) = hook { ["allowed", "refused"] } else { ["converged", "failed"] };
        let (verdict, reason, message) = match result.as_ref().map(|outcome| &outcome.verdict) {
            Ok(Verdict::Converged) => (passed, "", String::new()),
            Ok(Verdict::Progressing) => ("progressing", "", String::new()),
            Ok(Verdict::Failed(it)) => (failed, it.reason(), it.message().into()),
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
            object: outcome.and_then(|it| Some(it.object.as_ref()?.to_string())),
            warnings: outcome.map(|it| it.warnings.clone()).unwrap_or_default(),
        }
    }

    /// Whether the host or its load ended the run, which a replay cannot reproduce.
    pub fn is_circumstantial(&self) -> bool {
        let reasons = [Reason::TimeoutExceeded, Reason::CpuLimitExceeded, Reason::HostFault];
        self.verdict == "crashed" && reasons.iter().any(|reason| reason.as_str() == self.reason)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    trimtab_recording: Option<u64>,
}

impl Recording {
    /// The oldest format that can hold a call of `hook`.
    pub fn format_for(hook: Hook) -> u64 {
        if let Hook::Webhook(_) = hook { 2 } else { 1 }
    }

    /// Whether `bytes` look like a recording, of any version and perhaps damaged.
    pub fn is_one(bytes: &[u8]) -> bool {
        let text = String::from_utf8_lossy(bytes);
        text.trim_start_matches('\u{feff}').trim_start().starts_with('{') && text.contains("\"trimtabRecording\"")
    }

    /// Reads a file's contents. The error says what is wrong with it.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let damaged = |error| format!("it is damaged or cut short ({error}); record the run again");
        match serde_json::from_slice::<Head>(bytes).map_err(damaged)?.trimtab_recording {
            Some(1..=VERSION) => serde_json::from_slice(bytes).map_err(damaged),
            Some(other) => {
                Err(format!("it is of format {other}, and this trimtab reads up to format {VERSION}; use a newer one"))
            }
            None => Err("it is not a recording; make one with `trimtab record`".into()),
        }
    }
}
