//! Takes secrets out of a recording.
//!
//! A secret gets the same stand-in wherever it occurs, plain or in base64. So a guest that only passes
//! one on still replays exactly.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{Copies, Exchange, Recording};
use crate::{Call, Headers, Reply, marks};

const TELLING_WORDS: [&str; 8] = ["auth", "cookie", "credential", "key", "passw", "secret", "signature", "token"];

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

/// Each with its stand-in.
#[derive(Default)]
pub(super) struct Secrets(pub BTreeMap<Vec<u8>, String>);

fn is_telling(name: &str) -> bool {
    TELLING_WORDS.iter().any(|word| name.to_ascii_lowercase().contains(word))
}

/// Changes JSON text, which stays as it is, byte for byte, if `change` has nothing to do.
pub(super) fn edit(text: &str, change: impl FnOnce(&mut Value)) -> Option<String> {
    let original: Value = serde_json::from_str(text).ok()?;
    let mut edited = original.clone();
    change(&mut edited);
    (edited != original).then(|| edited.to_string())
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
            *text =
                BASE64_STANDARD.encode(self.stand_in(&BASE64_STANDARD.decode(&text).unwrap_or(text.as_bytes().into())));
        }
    }

    pub fn hide_in_place(&mut self, recording: &mut Recording) {
        let object = &mut recording.invocation.object;
        *object = self.in_document(object).map_or(object.clone(), Into::into);
        for Exchange { call, answer } in &mut recording.calls {
            match call {
                Call::Ensure { child: text, .. } | Call::Write { object: text, .. } => {
                    *text = self.in_document(text).unwrap_or(text.clone())
                }
                Call::Patch { target, patch, .. } if target.kind.is("", "Secret") => {
                    *patch = edit(patch, |it| self.in_patch(it)).unwrap_or(patch.clone())
                }
                Call::Http { request, options } => {
                    self.in_message(&mut request.headers, &mut request.body);
                    *options =
                        edit(options, |it| it.get_mut("clientKey").into_iter().for_each(|key| self.hide_text(key)))
                            .unwrap_or(options.clone());
                    if let Some((start, query)) = request.url.split_once('?') {
                        request.url = format!("{start}?{}", self.in_form(query));
                    }
                }
                _ => {}
            }
            match answer {
                Ok(Reply::One(text)) => *text = self.in_document(text).map_or(text.clone(), Into::into),
                Ok(Reply::Many { items, .. }) => {
                    items.iter_mut().for_each(|text| *text = self.in_document(text).map_or(text.clone(), Into::into))
                }
                Ok(Reply::Http(response)) => {
                    self.in_message(&mut response.headers, &mut response.body);
                    self.in_message(&mut response.trailers, &mut Vec::new());
                }
                _ => {}
            }
        }
    }

    pub fn in_document(&mut self, text: &str) -> Option<String> {
        edit(text, |object| match object["kind"].as_str().unwrap_or_default() {
            "Secret" if object["apiVersion"] == "v1" => self.in_secret(object),
            "TokenRequest" | "TokenReview" => {
                ["/spec/token", "/status/token"]
                    .into_iter()
                    .for_each(|at| object.pointer_mut(at).into_iter().for_each(|it| self.hide_text(it)));
            }
            _ => {}
        })
    }

    fn in_secret(&mut self, secret: &mut Value) {
        for (field, hide) in
            [("data", Self::hide_encoded as fn(&mut Self, &mut Value)), ("stringData", Self::hide_text)]
        {
            secret
                .get_mut(field)
                .and_then(Value::as_object_mut)
                .into_iter()
                .flatten()
                .for_each(|(_, value)| hide(self, value));
        }
        let annotations =
            secret.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut).into_iter().flatten();
        annotations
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
        for (name, value) in headers.iter_mut().filter(|(name, _)| is_telling(name)) {
            // A scheme is kept, so that a token from a Secret gets the stand-in that it has there.
            *value = match value.split_once(' ').filter(|_| name.to_ascii_lowercase().ends_with("authorization")) {
                Some((scheme, credential)) => format!("{scheme} {}", self.stand_in(credential.as_bytes())),
                None => self.stand_in(value.as_bytes()),
            };
        }
        let Ok(text) = str::from_utf8(body) else { return };
        let is_form = headers
            .iter()
            .any(|(name, value)| name.eq_ignore_ascii_case("content-type") && value.contains("urlencoded"));
        let edited = if is_form { Some(self.in_form(text)) } else { edit(text, |it| self.in_fields(it, false)) };
        edited.into_iter().for_each(|edited| *body = edited.into());
    }

    fn in_form(&mut self, form: &str) -> String {
        let pairs = form.split('&').map(|pair| match pair.split_once('=').filter(|(name, _)| is_telling(name)) {
            Some((name, value)) => format!("{name}={}", self.stand_in(value.as_bytes())),
            None => pair.into(),
        });
        Vec::from_iter(pairs).join("&")
    }

    /// All the text under a telling name is a secret.
    fn in_fields(&mut self, value: &mut Value, is_secret: bool) {
        match value {
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(name, it)| self.in_fields(it, is_secret || is_telling(name)))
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
    fn all_under_a_telling_name_in_a_body_is_masked() {
        let mut body = br#"{"tokens": ["abc"], "secret": {"value": "def"}, "plain": "ghi"}"#.to_vec();
        Secrets::default().in_message(&mut Vec::new(), &mut body);
        assert_eq!(body, br#"{"plain":"ghi","secret":{"value":"masked-1-"},"tokens":["masked-2-"]}"#);
    }
}
