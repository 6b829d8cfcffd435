//! Takes values out of the API server's words, and leaves each field's path and what is wrong with it.
//!
//! The server quotes whatever it finds fault with, up to a whole Secret. A guest may repeat a refusal
//! anywhere, so this happens before the guest or anything else has seen it.

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use trimtab_core::{ApiError, wording};

const MASK: &str = "***";
/// Each is followed by a colon and a value.
const QUOTING: [&str; 4] = ["Invalid value", "Unsupported value", "Duplicate value", "Not found"];
const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
/// Shorter text also turns up in a message by chance.
const SHORTEST: usize = 8;
const SHORTEST_OF_A_SECRET: usize = 4;

/// Knows what one request sent.
pub(super) struct Redactor {
    sent: Value,
    values: Option<AhoCorasick>,
}

impl Redactor {
    pub fn new(path: &str, body: &[u8]) -> Self {
        let sent: Value = serde_json::from_slice(body).unwrap_or_default();
        let is_secret = path.starts_with("/api/v1/") && path.split('/').nth(5) == Some("secrets");
        let mut values = Vec::new();
        gather(&sent, &mut values);
        // The object's own name is in every message about it.
        values.retain(|value| !path.split('/').any(|part| part == value) && sent["metadata"]["name"] != **value);
        values.retain(|value| sent["apiVersion"] != **value && sent["kind"] != **value);
        if is_secret {
            let decoded = values.iter().filter_map(|it| String::from_utf8(BASE64_STANDARD.decode(it).ok()?).ok());
            values.extend(Vec::from_iter(decoded));
            values.retain(|value| value.len() >= SHORTEST_OF_A_SECRET);
        } else {
            values.retain(|value| value.len() >= SHORTEST && !is_constant(value));
        }
        // As it stands between quotes.
        values.extend(Vec::from_iter(values.iter().map(|value| value.escape_debug().to_string().replace("\\'", "'"))));
        Self { sent, values: AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(values).ok() }
    }

    pub fn refusal(&self, mut error: ApiError) -> ApiError {
        let mut details = error.read_details();
        let mut faults = Vec::new();
        for cause in details.get_mut("causes").and_then(Value::as_array_mut).into_iter().flatten() {
            let Some(message) = cause["message"].as_str() else { continue };
            // What follows the first line is a diff of two whole specs.
            let message = self.text(message.lines().next().unwrap_or_default());
            faults.push(format!("{}: {message}", cause["field"].as_str().unwrap_or_default()));
            cause["message"] = message.into();
        }
        error.details = error.details.map(|_| details.to_string());
        error.message = match error.message.split_once(" is invalid: ") {
            Some((object, _)) if !error.is_denial() && !faults.is_empty() => {
                let object = if object.trim() == r#""""# { "the request" } else { object };
                format!("{object} is invalid: {}", faults.join("; "))
            }
            _ => self.text(&error.message),
        };
        if let Some(key) = self.key_that_is_not_base64().filter(|_| error.message.contains(wording::NOT_BASE64)) {
            error.message += &format!(" of {key}");
        }
        error
    }

    /// Any message, a webhook's own words included.
    pub fn text(&self, text: &str) -> String {
        let text = without_quoted_values(text);
        let Some(values) = &self.values else { return MASK.into() };
        let mut masked = String::new();
        values.replace_all_with(&text, &mut masked, |_, _, masked| {
            masked.push_str(MASK);
            true
        });
        without_objects(&masked)
    }

    /// The server does not say which it is.
    fn key_that_is_not_base64(&self) -> Option<String> {
        ["binaryData", "data"].into_iter().find_map(|field| {
            let is_plain = |value: &Value| value.as_str().is_some_and(|it| BASE64_STANDARD.decode(it).is_err());
            let (key, _) = self.sent[field].as_object()?.iter().find(|(_, value)| is_plain(value))?;
            Some(format!("{field}.{key}"))
        })
    }
}

fn gather(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::String(text) => texts.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| gather(item, texts)),
        Value::Object(fields) => fields.values().for_each(|field| gather(field, texts)),
        _ => {}
    }
}

/// Such as `RollingUpdate`, which the server's explanations name.
fn is_constant(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_uppercase()) && text.chars().all(|c| c.is_ascii_alphabetic())
}

fn without_quoted_values(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some((before, after)) = text.split_once(": ") {
        kept += before;
        // A CRD's schema goes on with the type that it found, or with a value that is not in a format.
        let is_format =
            before.contains(" must be of type ") && !TYPES.iter().any(|it| after.starts_with(&format!("\"{it}\"")));
        if is_format || QUOTING.iter().any(|words| before.ends_with(words)) {
            text = &after[length_of_value(after)..];
        } else {
            kept += ": ";
            text = after;
        }
    }
    kept += text;
    // An apply that does not fit the schema ends with the value as Go prints it, which has no quotes to go by.
    kept.truncate(kept.find(", got &").unwrap_or(kept.len()));
    kept
}

/// The length of the value that `text` starts with, in Go's notation or as JSON, or all if it has no end.
fn length_of_value(text: &str) -> usize {
    let (mut depth, mut is_quoted, mut is_escaped) = (0_usize, false, false);
    for (at, c) in text.char_indices() {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth = depth.saturating_sub(1),
            ':' | ',' if depth == 0 && text[at + 1..].starts_with(' ') => return at,
            _ => {}
        }
    }
    text.len()
}

/// Cuts from the start of the first object to the end of the last.
fn without_objects(text: &str) -> String {
    // The braces of a pattern, as in `[a-z]{1,3}`, open none.
    let opens = |(at, _): &(usize, &str)| !text[at + 1..].starts_with(|c: char| c.is_ascii_digit() || c == '}');
    let starts = [text.match_indices('{').find(opens).map(|(at, _)| at), text.find("map[")];
    let Some(start) = starts.into_iter().flatten().min() else { return text.into() };
    let rest = text[start..].rfind(['}', ']']).map_or("", |end| &text[start + end + 1..]);
    format!("{}{MASK}{rest}", &text[..start])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::client::status_error;

    const SECRET: &str = "/api/v1/namespaces/team/secrets/database";
    const JOB: &str = "/apis/batch/v1/namespaces/team/jobs/migration";

    fn redacted(path: &str, sent: Value, code: u16, message: &str, causes: &[(&str, &str)]) -> ApiError {
        let causes = Vec::from_iter(causes.iter().map(|(field, message)| json!({"field": field, "message": message})));
        let status = json!({"message": message, "details": {"causes": causes}});
        Redactor::new(path, sent.to_string().as_bytes()).refusal(status_error(code, &status.to_string()))
    }

    #[test]
    fn a_fault_keeps_its_field_and_its_reason_in_each_notation() {
        let values = [
            r#"{"env":[{"value":"hunter2: \"x\", y"}]}"#,
            r#"core.PodSpec{Env:[]core.EnvVar{core.EnvVar{Value:"hunter2}: "}}, A:(*int64)(nil)}"#,
            r#""hunter2: a, b""#,
        ];
        for value in values {
            let fault = format!("Invalid value: {value}: field is immutable");
            let message = format!(r#"Job.batch "migration" is invalid: spec.template: {fault}"#);
            for causes in [&[("spec.template", &*fault)][..], &[]] {
                let error = redacted(JOB, json!({}), 422, &message, causes);
                let wanted = r#"Job.batch "migration" is invalid: spec.template: Invalid value: field is immutable"#;
                assert_eq!(error.message, wanted);
                assert!(!error.details.unwrap().contains("hunter2"));
            }
        }
    }

    #[test]
    fn a_value_is_taken_out_wherever_the_server_or_a_webhook_puts_it() {
        let sent = json!({"metadata": {"name": "migration"}, "a": "hunter2-long", "b": "RollingUpdate"});
        let said = |code, message: &str| redacted(JOB, sent.clone(), code, message, &[]).message;
        let denied = |words: &str| said(403, &format!("denied the request: {words}"))[20..].to_owned();
        assert_eq!(denied("migration has hunter2-long with RollingUpdate"), "migration has *** with RollingUpdate");
        assert_eq!(denied(r#"{"a": {"b": "stored"}} and map[c:[stored]] are bad"#), "*** are bad");
        assert_eq!(denied(r#"cut short: {"a": "stored"#), "cut short: ***");
        assert_eq!(said(500, ".a: expected map, got &{stored}\n: x"), ".a: expected map");
        assert_eq!(said(400, "it must match '[a-z]{1,3}'"), "it must match '[a-z]{1,3}'");

        let diff = [("spec", "Forbidden: pod updates may not change fields\n-  stored")];
        let error = redacted(JOB, json!({}), 422, "Pod \"a\" is invalid: spec: Forbidden: …\n-  stored", &diff);
        assert_eq!(error.message, "Pod \"a\" is invalid: spec: Forbidden: pod updates may not change fields");
    }

    #[test]
    fn a_value_is_taken_out_however_it_is_escaped_and_a_type_is_not() {
        let redactor = Redactor::new(JOB, json!(["one\n\"two\" it's", "abc{def}ghi"]).to_string().as_bytes());
        assert_eq!(redactor.text(r#"no "one\n\"two\" it's" or abc{def}ghi"#), r#"no "***" or ***"#);
        assert_eq!(redactor.text(r#"a in body must be of type byte: "Pin""#), "a in body must be of type byte");
        let of_a_type = r#"a in body must be of type object: "null""#;
        assert_eq!(redactor.text(of_a_type), of_a_type);
    }

    #[test]
    fn a_secrets_values_go_decoded_too_and_the_key_that_is_not_base64_is_named() {
        let sent = json!({"data": {"pin": BASE64_STANDARD.encode("4711"), "user": "plain!"}});
        let said = |message| redacted(SECRET, sent.clone(), 400, message, &[]).message;
        assert_eq!(said("denied the request: 4711 is weak"), "denied the request: *** is weak");
        assert_eq!(said("illegal base64 data at input byte 5"), "illegal base64 data at input byte 5 of data.user");
    }

    proptest::proptest! {
        #[test]
        fn whatever_a_quoted_value_holds_none_of_it_is_left(
            text in r#"(?s)(hunter2|["\\{}\]]|[:,] |Not found|.){0,20}"#,
        ) {
            let value = json!({"list": [text, "hunter2"]});
            let left = Redactor::new(JOB, b"").text(&format!("a: Invalid value: {value}: no"));
            assert_eq!(left, "a: Invalid value: no");
        }
    }
}
