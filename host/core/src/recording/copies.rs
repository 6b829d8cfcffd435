//! Finds secrets wherever else they have got to, such as a log line or another object.

use std::collections::BTreeMap;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{
    Exchange, Recording,
    mask::{Secrets, edit},
};
use crate::{Call, CallError, Headers, Json, Reply, Target};

/// A shorter secret, such as `admin`, is masked only where it is known to be one.
const SHORTEST_SOUGHT: usize = 6;
/// A longer one is found elsewhere only where it is a whole value.
const LONGEST_SOUGHT: usize = 16 << 10;
/// Of JSON in a string of JSON. Each level may be 128 deep, and takes that much stack.
const MAX_NESTING: usize = 3;

/// The search for some secrets, each with its stand-in.
pub struct Copies {
    finder: AhoCorasick,
    stand_ins: Vec<Vec<u8>>,
    long: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Copies {
    pub(super) fn new(secrets: &Secrets) -> Result<Self, String> {
        let sought = secrets.0.iter().filter(|(secret, _)| secret.len() >= SHORTEST_SOUGHT);
        let forms = sought.flat_map(|(secret, stand_in)| {
            let encoded =
                [secret.as_slice(), stand_in.as_bytes()].map(|bytes| BASE64_STANDARD.encode(bytes).into_bytes());
            [
                [secret.trim_ascii().to_vec(), stand_in.clone().into_bytes()],
                [secret.clone(), stand_in.clone().into_bytes()],
                encoded,
            ]
        });
        let (patterns, stand_ins): (Vec<_>, Vec<_>) =
            forms.filter(|[it, _]| it.len() >= SHORTEST_SOUGHT).map(|[it, stand_in]| (it, stand_in)).unzip();
        let (short, long): (Vec<_>, Vec<_>) =
            patterns.into_iter().zip(stand_ins).partition(|(it, _)| it.len() <= LONGEST_SOUGHT);
        let finder =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(short.iter().map(|(it, _)| it));
        Ok(Self {
            finder: finder.map_err(|error| error.to_string())?,
            stand_ins: short.into_iter().map(|(_, it)| it).collect(),
            long: long.into_iter().collect(),
        })
    }

    /// Of the secrets in `recording`, and in `documents`, which are objects as JSON.
    pub fn of<'a>(recording: Option<Recording>, documents: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let mut secrets = Secrets::default();
        recording.into_iter().for_each(|mut it| secrets.hide_in_place(&mut it));
        documents.for_each(|text| drop(secrets.in_document(text)));
        Self::new(&secrets)
    }

    fn in_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        self.long.get(bytes).cloned().unwrap_or_else(|| self.finder.replace_all_bytes(bytes, &self.stand_ins))
    }

    fn in_plain(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.in_bytes(text.as_bytes())).into()
    }

    /// `text` with stand-ins. In JSON a secret may be escaped, so that is also searched value by value.
    pub fn in_text(&self, text: &str) -> String {
        self.in_nested(text, MAX_NESTING)
    }

    /// The same for JSON whose shape must stay, so its keys and numbers are no secrets.
    pub fn in_document(&self, json: &str) -> String {
        edit(json, |value| self.in_values(value, MAX_NESTING)).unwrap_or_else(|| json.into())
    }

    fn in_nested(&self, text: &str, room: usize) -> String {
        let plain = self.in_plain(text);
        let may_be_json = room > 0 && plain.trim_start().starts_with(['{', '[']);
        may_be_json.then(|| edit(&plain, |value| self.in_values(value, room - 1))).flatten().unwrap_or(plain)
    }

    fn in_values(&self, value: &mut Value, room: usize) {
        match value {
            Value::String(text) => *text = self.in_nested(text, room),
            Value::Array(entries) => entries.iter_mut().for_each(|it| self.in_values(it, room)),
            Value::Object(fields) => fields.values_mut().for_each(|it| self.in_values(it, room)),
            _ => {}
        }
    }

    pub(super) fn hide(&self, recording: &mut Recording) {
        let text = |text: &mut String| *text = self.in_text(text);
        // What a guest sends need not be JSON.
        let document = |json: &mut String| {
            let is_json = serde_json::from_str::<Value>(json).is_ok();
            *json = if is_json { self.in_document(json) } else { self.in_plain(json) };
        };
        let shared = |json: &mut Json| *json = self.in_document(json).into();
        let message = |headers: &mut Headers, body: &mut Vec<u8>| {
            headers.iter_mut().for_each(|(_, value)| text(value));
            *body = str::from_utf8(body).map_or_else(|_| self.in_bytes(body), |it| self.in_text(it).into());
        };
        let named = |target: &mut Target| target.namespace.iter_mut().chain([&mut target.name]).for_each(text);
        let (invocation, ending) = (&mut recording.invocation, &mut recording.ending);
        [&mut invocation.object, &mut invocation.config].into_iter().for_each(shared);
        ending.status.iter_mut().for_each(document);
        [&mut ending.reason, &mut ending.message].into_iter().for_each(text);
        for Exchange { call, answer } in &mut recording.calls {
            match call {
                Call::Get { target, options }
                | Call::Delete { target, options }
                | Call::Keep { child: target, options } => {
                    named(target);
                    document(options);
                }
                Call::Patch { target, patch, options } => {
                    named(target);
                    [patch, options].into_iter().for_each(document);
                }
                Call::List { options, .. } | Call::Children { options, .. } | Call::Discover { options, .. } => {
                    document(options)
                }
                Call::Ensure { child: object, options } | Call::Write { object, options, .. } => {
                    [object, options].into_iter().for_each(document)
                }
                Call::Log { message, fields: other, .. } | Call::Event { message, reason: other, .. } => {
                    [message, other].into_iter().for_each(text)
                }
                Call::Http { request, options } => {
                    text(&mut request.url);
                    document(options);
                    message(&mut request.headers, &mut request.body);
                }
                Call::ServerVersion | Call::TakeWarnings => {}
            }
            match answer {
                Ok(Reply::One(it)) => shared(it),
                // They may be warnings.
                Ok(Reply::Many { items, .. }) => items.iter_mut().for_each(|it| {
                    *it = if it.starts_with('{') { self.in_document(it) } else { self.in_text(it) }.into();
                }),
                Ok(Reply::Http(response)) => {
                    message(&mut response.headers, &mut response.body);
                    message(&mut response.trailers, &mut Vec::new());
                }
                Err(CallError::Refused(error)) => error.details.iter_mut().chain([&mut error.message]).for_each(text),
                Ok(Reply::Nothing) | Err(CallError::Halt(_)) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn copies_of(values: Value) -> Copies {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "stringData": values}).to_string();
        Copies::of(None, [secret.as_str()].into_iter()).unwrap()
    }

    #[test]
    fn a_secret_is_found_in_json_text_as_a_value_a_key_a_number_or_a_part() {
        let copies = copies_of(json!({"a": "12345678", "b": "with \"quotes\"", "c": r#"{"user": "me"}"#}));
        let texts =
            [r#"{"pin": 12345678}"#, r#"{"12345678": 1}"#, r#"["with \"quotes\""]"#, r#"{"all": {"user": "me"}}"#];
        for text in texts {
            let masked = copies.in_document(&json!({"data": text}).to_string());
            assert!(
                masked.contains("masked-") && ["1234", "quotes", "user"].iter().all(|it| !masked.contains(it)),
                "{masked}"
            );
        }
    }

    #[test]
    fn json_in_json_without_end_does_not_use_up_the_stack() {
        let wrap = |inner: String, _| {
            let escaped = inner.replace('\\', r"\u005c").replace('"', r"\u0022");
            format!("{}\"{escaped}\"{}", "[".repeat(120), "]".repeat(120))
        };
        let deep = (0..200).fold("12345678".to_owned(), wrap);
        assert!(!copies_of(json!({"a": "12345678"})).in_text(&deep).contains("12345678"));
    }
}
