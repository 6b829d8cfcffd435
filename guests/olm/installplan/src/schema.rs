//! Checks an object against a CRD's schema.
//!
//! That is Kubernetes' own dialect, with `nullable`, int-or-string and defaults, and the libraries for
//! JSON Schema would not fit a ConfigMap. As in OLM, CEL rules are not evaluated. Nor are formats.

use std::collections::HashMap;

use olm_api::items;
use regex_lite::Regex;
use trimtab_sdk::Value;

#[derive(Default)]
pub struct Validator {
    /// `None` for a pattern that only Go can read, which then objects to nothing.
    patterns: HashMap<String, Option<Regex>>,
}

/// A path and what is wrong there. It never quotes the value, which may be another tenant's.
type Verdict = Result<(), String>;

fn demand(holds: bool, complaint: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(format!(" {}", complaint())) }
}

impl Validator {
    pub fn check(&mut self, schema: &Value, value: &Value) -> Verdict {
        // The server drops a null that the schema does not allow.
        if value.is_null() {
            return Ok(());
        }
        let kind = schema["type"].as_str();
        demand(kind.is_none_or(|kind| is_of(kind, value)), || format!("must be of type {}", schema["type"]))?;
        let is_either = is_of("integer", value) || value.is_string();
        demand(schema["x-kubernetes-int-or-string"] != true || is_either, || "must be an integer or a string".into())?;
        let is_listed = |it: &Value| it == value || (it.is_number() && it.as_f64() == value.as_f64());
        let choices = items(&schema["enum"]);
        demand(choices.is_empty() || choices.iter().any(is_listed), || format!("must be one of {}", schema["enum"]))?;
        match value {
            Value::Number(number) => check_number(schema, number.as_f64().unwrap_or_default())?,
            Value::String(text) => self.check_text(schema, text)?,
            Value::Array(entries) => {
                check_size(schema, "Items", entries.len())?;
                for (at, entry) in entries.iter().enumerate() {
                    self.check(&schema["items"], entry).map_err(|why| format!("[{at}]{why}"))?;
                }
            }
            Value::Object(fields) => {
                check_size(schema, "Properties", fields.len())?;
                for name in items(&schema["required"]).iter().filter_map(Value::as_str) {
                    let is_there = fields.contains_key(name) || !schema["properties"][name]["default"].is_null();
                    demand(is_there, || "is required".into()).map_err(|why| format!(".{name}{why}"))?;
                }
                for (name, field) in fields {
                    let inner = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                    self.check(inner, field).map_err(|why| format!(".{name}{why}"))?;
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
        items(&schema["allOf"]).iter().try_for_each(|part| self.check(part, value))?;
        let mut fitting = |keyword: &str| {
            let options = schema[keyword].as_array().filter(|options| !options.is_empty())?;
            Some(options.iter().filter(|option| self.check(option, value).is_ok()).count())
        };
        demand(fitting("anyOf") != Some(0), || "must fit one of anyOf".into())?;
        demand(fitting("oneOf").is_none_or(|count| count == 1), || "must fit exactly one of oneOf".into())?;
        demand(schema.get("not").is_none_or(|not| self.check(not, value).is_err()), || {
            "must not fit the schema under not".into()
        })
    }

    fn check_text(&mut self, schema: &Value, text: &str) -> Verdict {
        check_size(schema, "Length", text.chars().count())?;
        let Some(pattern) = schema["pattern"].as_str() else { return Ok(()) };
        let regex = self.patterns.entry(pattern.to_owned()).or_insert_with(|| Regex::new(pattern).ok());
        demand(regex.as_ref().is_none_or(|regex| regex.is_match(text)), || format!("must match {pattern}"))
    }
}

fn is_of(kind: &str, value: &Value) -> bool {
    match kind {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "number" => value.is_number(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        _ => true,
    }
}

fn check_number(schema: &Value, number: f64) -> Verdict {
    for (keyword, exclusive, sign) in [("minimum", "exclusiveMinimum", 1.0), ("maximum", "exclusiveMaximum", -1.0)] {
        let margin = schema[keyword].as_f64().map(|bound| (number - bound) * sign);
        let is_within = margin.is_none_or(|margin| margin > 0.0 || (margin == 0.0 && schema[exclusive] != true));
        demand(is_within, || format!("is beyond its {keyword} of {}", schema[keyword]))?;
    }
    let times = schema["multipleOf"].as_f64().map(|step| number / step);
    demand(times.is_none_or(|times| (times - times.round()).abs() < 1e-9), || {
        format!("must be a multiple of {}", schema["multipleOf"])
    })
}

fn check_size(schema: &Value, what: &str, size: usize) -> Verdict {
    let [least, most] = ["min", "max"].map(|bound| schema[format!("{bound}{what}")].as_u64());
    demand(least.is_none_or(|least| size as u64 >= least), || format!("is below its min{what}"))?;
    demand(most.is_none_or(|most| size as u64 <= most), || format!("is above its max{what}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_keyword_takes_what_fits_and_names_what_does_not() {
        let text = json!({"type": "string"});
        let cases = [
            (json!({"type": "integer"}), json!(1.0), json!(1.5), " must be of type"),
            (json!({"x-kubernetes-int-or-string": true}), json!("1%"), json!(true), " must be an integer or"),
            (json!({"enum": [1.0, "a"]}), json!(1), json!("b"), " must be one of"),
            (json!({"minimum": 1}), json!(1), json!(0), " is beyond its minimum"),
            (json!({"maximum": 2, "exclusiveMaximum": true}), json!(1), json!(2), " is beyond its maximum"),
            (json!({"multipleOf": 0.1}), json!(0.3), json!(0.35), " must be a multiple"),
            (json!({"maxLength": 1}), json!("é"), json!("ab"), " is above its maxLength"),
            (json!({"pattern": "^a+"}), json!("aab"), json!("ba"), " must match"),
            (json!({"minItems": 1}), json!([1]), json!([]), " is below its minItems"),
            (json!({"items": text}), json!(["a"]), json!(["a", 1]), "[1] must be of type"),
            (
                json!({"required": ["a", "b"], "properties": {"b": {"default": 1}}}),
                json!({"a": 1}),
                json!({}),
                ".a is required",
            ),
            (json!({"additionalProperties": text}), json!({"a": null}), json!({"a": 1}), ".a must be of type"),
            (json!({"allOf": [text]}), json!("a"), json!(1), " must be of type"),
            (json!({"anyOf": [text, {"type": "integer"}]}), json!(1), json!(true), " must fit one"),
            (
                json!({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}),
                json!({"a": 1}),
                json!({"a": 1, "b": 1}),
                " must fit exactly",
            ),
            (json!({"not": text}), json!(1), json!("a"), " must not"),
        ];
        for (schema, good, bad, complaint) in cases {
            let mut validator = Validator::default();
            assert_eq!(validator.check(&schema, &good), Ok(()));
            assert!(validator.check(&schema, &bad).unwrap_err().starts_with(complaint), "{schema}");
        }
    }
}
