//! Takes secrets out of a recording.
//!
//! Secrets are recognized by where they are: in a Secret, in a token request or review, or under a sensitive name in an
//! HTTP message. [`Copies`] then masks them elsewhere. A secret gets the same stand-in wherever it occurs, plain or in
//! base64, so a guest that only passes one on still replays exactly.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{Copies, Exchange, Recording};
use crate::{Call, Headers, Reply, marks};

const SENSITIVE_WORDS: [&str; 8] = ["auth", "cookie", "credential", "key", "passw", "secret", "signature", "token"];

impl Recording {
    /// Masks the values of Secrets, tokens, credentials in HTTP requests and responses, and the random seed.
    pub fn mask(&mut self) -> Result<(), String> {
        let mut secrets = Secrets::default();
        secrets.hide_in_place(self);
        Copies::new(&secrets)?.hide(self);
        (self.wasi_inputs.seed, self.masked) = (Default::default(), true);
        Ok(())
    }
}

/// The secrets found so far, each with its stand-in.
#[derive(Default)]
pub(super) struct Secrets(pub BTreeMap<Vec<u8>, String>);

fn is_sensitive(name: &str) -> bool {
    SENSITIVE_WORDS.iter().any(|word| name.to_ascii_lowercase().contains(word))
}

/// Applies `change` to JSON text. Text that is not JSON, or that `change` leaves alone, stays the same byte for byte.
pub(super) fn edit(text: &str, change: impl FnOnce(&mut Value)) -> String {
    let Ok(original) = serde_json::from_str::<Value>(text) else { return text.into() };
    let mut edited = original.clone();
    change(&mut edited);
    if edited == original { text.into() } else { edited.to_string() }
}

/// The fields of the map at `pointer`, if there is one.
fn fields_at<'a>(value: &'a mut Value, pointer: &str) -> impl Iterator<Item = (&'a String, &'a mut Value)> {
    value.pointer_mut(pointer).and_then(Value::as_object_mut).into_iter().flatten()
}

impl Secrets {
    fn stand_in(&mut self, secret: &[u8]) -> String {
        let next = format!("masked-{}-", self.0.len() + 1);
        if secret.is_empty() { String::new() } else { self.0.entry(secret.into()).or_insert(next).clone() }
    }

    fn hide_text(&mut self, value: &mut Value) {
        if let Value::String(text) = value {
            *text = self.stand_in(text.as_bytes());
        }
    }

    fn hide_encoded(&mut self, value: &mut Value) {
        if let Value::String(text) = value {
            let secret = BASE64_STANDARD.decode(&text).unwrap_or(text.as_bytes().into());
            *text = BASE64_STANDARD.encode(self.stand_in(&secret));
        }
    }

    fn hide_at(&mut self, value: &mut Value, pointer: &str) {
        value.pointer_mut(pointer).into_iter().for_each(|text| self.hide_text(text));
    }

    pub fn hide_in_place(&mut self, recording: &mut Recording) {
        let (invocation, ending) = (&mut recording.invocation, &mut recording.ending);
        [&mut invocation.object]
            .into_iter()
            .chain(&mut invocation.old)
            .for_each(|it| *it = self.in_document(it).into());
        ending.object.iter_mut().for_each(|it| *it = self.in_document(it));
        for Exchange { call, answer } in &mut recording.calls {
            match call {
                Call::Ensure { child: text, .. } | Call::Write { object: text, .. } => *text = self.in_document(text),
                Call::Patch { target, patch, .. } if target.kind.is("", "Secret") => {
                    *patch = edit(patch, |it| self.in_patch(it))
                }
                Call::Http { request, options } => {
                    self.in_message(&mut request.headers, &mut request.body);
                    *options = edit(options, |it| self.hide_at(it, "/clientKey"));
                    if let Some((start, query)) = request.url.split_once('?') {
                        request.url = format!("{start}?{}", self.in_form(query));
                    }
                }
                _ => {}
            }
            match answer {
                Ok(Reply::One(text)) => *text = self.in_document(text).into(),
                Ok(Reply::Many { items, .. }) => {
                    items.iter_mut().for_each(|text| *text = self.in_document(text).into())
                }
                Ok(Reply::Http(response)) => {
                    self.in_message(&mut response.headers, &mut response.body);
                    self.in_message(&mut response.trailers, &mut Vec::new());
                }
                _ => {}
            }
        }
    }

    pub fn in_document(&mut self, text: &str) -> String {
        edit(text, |object| match object["kind"].as_str().unwrap_or_default() {
            "Secret" if object["apiVersion"] == "v1" => self.in_secret(object),
            "TokenRequest" | "TokenReview" => {
                self.hide_at(object, "/spec/token");
                self.hide_at(object, "/status/token");
            }
            _ => {}
        })
    }

    fn in_secret(&mut self, secret: &mut Value) {
        fields_at(secret, "/data").for_each(|(_, value)| self.hide_encoded(value));
        fields_at(secret, "/stringData").for_each(|(_, value)| self.hide_text(value));
        fields_at(secret, "/metadata/annotations")
            .filter(|(name, _)| marks::TELLING.contains(&name.as_str()))
            .for_each(|(_, value)| self.hide_text(value));
    }

    fn in_patch(&mut self, patch: &mut Value) {
        let Value::Array(operations) = patch else { return self.in_secret(patch) };
        for operation in operations {
            let path = operation["path"].as_str().unwrap_or_default().to_owned();
            let hide = match path.split('/').nth(1) {
                Some("data") => Self::hide_encoded,
                Some("stringData") => Self::hide_text,
                _ => continue,
            };
            match operation.get_mut("value") {
                Some(Value::Object(values)) => values.values_mut().for_each(|value| hide(self, value)),
                value => value.into_iter().for_each(|value| hide(self, value)),
            }
        }
    }

    fn in_message(&mut self, headers: &mut Headers, body: &mut Vec<u8>) {
        for (name, value) in headers.iter_mut().filter(|(name, _)| is_sensitive(name)) {
            // A scheme is kept, so that a token from a Secret gets the stand-in that it has there.
            *value = match value.split_once(' ').filter(|_| name.to_ascii_lowercase().ends_with("authorization")) {
                Some((scheme, credential)) => format!("{scheme} {}", self.stand_in(credential.as_bytes())),
                None => self.stand_in(value.as_bytes()),
            };
        }
        let Ok(text) = str::from_utf8(body) else { return };
        let mut content_types = headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        let is_form = content_types.any(|(_, value)| value.contains("urlencoded"));
        *body = if is_form { self.in_form(text) } else { edit(text, |it| self.in_fields(it, false)) }.into();
    }

    fn in_form(&mut self, form: &str) -> String {
        let pairs = form.split('&').map(|pair| match pair.split_once('=').filter(|(name, _)| is_sensitive(name)) {
            Some((name, value)) => format!("{name}={}", self.stand_in(value.as_bytes())),
            None => pair.into(),
        });
        Vec::from_iter(pairs).join("&")
    }

    /// All the text under a sensitive name is a secret.
    fn in_fields(&mut self, value: &mut Value, is_secret: bool) {
        match value {
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(name, it)| self.in_fields(it, is_secret || is_sensitive(name)))
            }
            Value::Array(entries) => entries.iter_mut().for_each(|it| self.in_fields(it, is_secret)),
            _ if is_secret => self.hide_text(value),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_under_a_sensitive_name_in_a_body_is_masked() {
        let mut body = br#"{"tokens": ["abc"], "secret": {"value": "def"}, "plain": "ghi"}"#.to_vec();
        Secrets::default().in_message(&mut Vec::new(), &mut body);
        assert_eq!(body, br#"{"plain":"ghi","secret":{"value":"masked-1-"},"tokens":["masked-2-"]}"#);
    }
}
