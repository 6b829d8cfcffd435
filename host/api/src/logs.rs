//! How `trimtab logs` gets a guest's log from the host.
//!
//! The command sets an annotation on the Reconciler and the host answers in its status, so RBAC alone says who may ask.
//! Whoever can read the Reconciler can read the answer.

use std::{fmt, str::FromStr};

use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The value of the annotation that asks for `status.logs`: `ID` or `ID@TIME`.
#[derive(Clone, Debug, PartialEq)]
pub struct LogRequest {
    /// Tells one request from the next.
    pub id: String,
    /// Only later lines are wanted.
    pub after: Option<Timestamp>,
}

impl LogRequest {
    /// The annotation's name.
    pub const ANNOTATION: &str = "trimtab.dev/logs-request";
    const MAX_ID: usize = 64;
}

impl FromStr for LogRequest {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (id, after) = text.split_once('@').map_or((text, None), |(id, after)| (id, Some(after)));
        let after = after.map(str::parse).transpose().map_err(drop)?;
        if id.len() > Self::MAX_ID { Err(()) } else { Ok(Self { id: id.to_owned(), after }) }
    }
}

impl fmt::Display for LogRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.after {
            Some(after) => write!(f, "{}@{after}", self.id),
            None => f.write_str(&self.id),
        }
    }
}

/// The guest's recent log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Logs {
    /// The request that this answers.
    pub request: String,
    /// Oldest first.
    pub lines: Vec<LogLine>,
}

/// What a guest logged, or why one of its runs failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogLine {
    /// In RFC 3339. No two lines have the same.
    pub time: String,
    /// debug, info, warn or error.
    pub level: String,
    /// The object that the run was for.
    pub object: String,
    /// With control characters escaped.
    pub message: String,
    /// The guest's structured fields, as JSON text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fields: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn whatever_parses_as_a_request_prints_as_the_same_request(
            text in r"(a|@|9999|.){0,3}(@2026-01-02T03:04:05\.000000006Z)?",
        ) {
            let request = text.parse::<LogRequest>();
            proptest::prop_assume!(request.is_ok());
            assert_eq!(request.as_ref().unwrap().to_string().parse(), request);
        }
    }
}
