//! Masks the copies of known secrets, such as in a log line or another object.
//!
//! A secret is found as it is, trimmed, in base64 or escaped in JSON. One that the guest has transformed in any other
//! way is missed, and so is a very short one.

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
const MIN_PATTERN: usize = 6;
/// A longer secret is found elsewhere only where it is a whole value.
const MAX_PATTERN: usize = 16 << 10;
/// How often JSON inside a JSON string is parsed in turn. Each level may be 128 deep, and takes that much stack.
const MAX_NESTING: usize = 3;

/// Replaces a set of secrets with their stand-ins, wherever they occur.
pub struct Copies {
    finder: AhoCorasick,
    stand_ins: Vec<Vec<u8>>,
    long: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Copies {
    pub(super) fn new(secrets: &Secrets) -> Result<Self, String> {
        let mut forms: Vec<(Vec<u8>, Vec<u8>)> = Vec::new();
        for (secret, stand_in) in secrets.0.iter().filter(|(secret, _)| secret.len() >= MIN_PATTERN) {
            forms.push((secret.trim_ascii().into(), stand_in.clone().into()));
            forms.push((secret.clone(), stand_in.clone().into()));
            forms.push((BASE64_STANDARD.encode(secret).into(), BASE64_STANDARD.encode(stand_in).into()));
        }
        forms.retain(|(pattern, _)| pattern.len() >= MIN_PATTERN);
        let long = forms.extract_if(.., |(pattern, _)| pattern.len() > MAX_PATTERN).collect();
        let (patterns, stand_ins): (Vec<_>, Vec<_>) = forms.into_iter().unzip();
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns);
        Ok(Self { finder: finder.map_err(|error| error.to_string())?, stand_ins, long })
    }

    /// Searches for the secrets in `recording`, and in `documents`, which are objects as JSON.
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

    /// `text` with its secrets replaced. JSON may escape a secret, so JSON text is also searched value by value.
    pub fn in_text(&self, text: &str) -> String {
        self.in_nested(text, MAX_NESTING)
    }

    /// Like [`Self::in_text`], for JSON whose shape must stay: only string values are searched.
    pub fn in_document(&self, json: &str) -> String {
        edit(json, |value| self.in_values(value, MAX_NESTING))
    }

    fn in_nested(&self, text: &str, levels_left: usize) -> String {
        let plain = self.in_plain(text);
        let may_be_json = levels_left > 0 && plain.trim_start().starts_with(['{', '[']);
        if may_be_json { edit(&plain, |value| self.in_values(value, levels_left - 1)) } else { plain }
    }

    fn in_values(&self, value: &mut Value, levels_left: usize) {
        match value {
            Value::String(text) => *text = self.in_nested(text, levels_left),
            Value::Array(entries) => entries.iter_mut().for_each(|it| self.in_values(it, levels_left)),
            Value::Object(fields) => fields.values_mut().for_each(|it| self.in_values(it, levels_left)),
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
        [&mut invocation.object, &mut invocation.config].into_iter().chain(&mut invocation.old).for_each(shared);
        ending.status.iter_mut().chain(&mut ending.object).for_each(document);
        [&mut ending.reason, &mut ending.message].into_iter().chain(&mut ending.warnings).for_each(text);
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
                Call::Log { message, fields, .. } => [message, fields].into_iter().for_each(text),
                Call::Event { reason, message, options } => [reason, message, options].into_iter().for_each(text),
                Call::Http { request, options } => {
                    text(&mut request.url);
                    document(options);
                    message(&mut request.headers, &mut request.body);
                }
                Call::ServerVersion | Call::TakeWarnings => {}
            }
            match answer {
                Ok(Reply::One(it)) => shared(it),
                // The items may be warnings, which are plain text.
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
