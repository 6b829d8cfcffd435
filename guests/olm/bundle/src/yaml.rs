//! Reads manifests as Kubernetes does.
//!
//! That is libyaml's grammar, which allows more than the standard, with the scalars of YAML 1.1:
//! `0644` is a number, and `yes` is true. The library has the grammar, and this adds the scalars.

use std::{cell::Cell, fmt};

use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::{Error, Result};

/// What aliases may add to a file, in bytes or so.
const MAX_COPIED: usize = 8 << 20;

/// The documents of a YAML stream or of concatenated JSON, without the empty ones.
pub fn documents(text: &str) -> Result<Vec<Value>> {
    let text = text.trim_start_matches('\u{feff}');
    // YAML cannot read all JSON, such as surrogate pairs, or indenting by tabs.
    if text.trim_start().starts_with('{')
        && let Ok(documents) = serde_json::Deserializer::from_str(text).into_iter().collect()
    {
        return Ok(documents);
    }
    let room = Cell::new(2 * text.len() + MAX_COPIED);
    let read =
        serde_norway::Deserializer::from_str(text).map(|document| Node { text, room: &room }.deserialize(document));
    let documents = read.filter(|document| !matches!(document, Ok(Value::Null)));
    documents
        .collect::<std::result::Result<_, _>>()
        .map_err(|error| Error(format!("it is not valid YAML or JSON: {error}")))
}

#[derive(Clone, Copy)]
struct Node<'a> {
    text: &'a str,
    room: &'a Cell<usize>,
}

type Read<E> = std::result::Result<Value, E>;

impl Node<'_> {
    fn spend<E: serde::de::Error>(self, size: usize) -> std::result::Result<(), E> {
        let left = self.room.get().checked_sub(size).ok_or_else(|| E::custom("its aliases expand to too much"))?;
        self.room.set(left);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Read<D::Error> {
        self.spend(1)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold, with no tag")
    }

    fn visit_unit<E>(self) -> Read<E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Read<E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Read<E> {
        Ok(truth.into())
    }

    fn visit_i64<E>(self, number: i64) -> Read<E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Read<E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Read<E> {
        Ok(real(number))
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Read<E> {
        self.spend(text.len())?;
        Ok(text.into())
    }

    /// It is a slice of the file, so what comes before it shows whether it was quoted.
    fn visit_borrowed_str<E: serde::de::Error>(self, text: &'de str) -> Read<E> {
        let before = self.text.get(..text.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr()));
        let is_plain = before.is_some_and(|before| !before.ends_with(['"', '\'']) && !before.ends_with("!!str "));
        is_plain.then(|| scalar(text)).flatten().map_or_else(|| self.visit_str(text), Ok)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Read<A::Error> {
        std::iter::from_fn(|| entries.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Read<A::Error> {
        let mut fields = Map::new();
        while let Some(entry) = entries.next_entry_seed(self, self)? {
            match entry {
                (Value::String(key), merged) if key == "<<" && (merged.is_object() || merged.is_array()) => {
                    let sources = merged.as_array().map_or(std::slice::from_ref(&merged), Vec::as_slice);
                    for (key, value) in sources.iter().filter_map(Value::as_object).flatten() {
                        fields.entry(key).or_insert_with(|| value.clone());
                    }
                }
                (Value::String(key), value) => drop(fields.insert(key, value)),
                (Value::Array(_) | Value::Object(_), _) => {
                    return Err(A::Error::custom(
                        "a key is a list or a mapping, as in a template that was not rendered",
                    ));
                }
                (key, value) => drop(fields.insert(key.to_string(), value)),
            }
        }
        Ok(fields.into())
    }
}

/// What YAML 1.1 makes of a scalar that 1.2 takes for text.
fn scalar(text: &str) -> Option<Value> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false.into()),
        _ => number(text),
    }
}

fn number(text: &str) -> Option<Value> {
    text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)).then_some(())?;
    let text = text.replace('_', "");
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let (digits, radix) =
        prefixes.into_iter().find_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix)))?;
    let is_whole = !digits.starts_with(['+', '-']);
    if let Some(whole) = i64::from_str_radix(digits, radix).ok().filter(|_| is_whole) {
        return Some(if text.starts_with('-') { -whole } else { whole }.into());
    }
    text.parse::<f64>().ok().filter(|number| number.is_finite()).map(real)
}

/// Kubernetes writes 1.0 as 1, so an integer field takes it.
fn real(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < 1e15 { (number as i64).into() } else { number.into() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn manifests_are_read_as_kubernetes_reads_them() {
        let cases = [
            (
                "[0644, 0, -0x1f, 1_000, 09, 1.0, .5, 1e3, 1.2.3, -, +-1, 1:30]",
                json!([[420, 0, -31, 1000, 9, 1, 0.5, 1000, "1.2.3", "-", "+-1", "1:30"]]),
            ),
            ("[yes, 'yes', !!str 1, ~, 2024-01-01, -inf]", json!([[true, "yes", "1", null, "2024-01-01", "-inf"]])),
            ("\u{feff}---\r\na: 1\r\n---\r\n# none\r\n---\r\nb: |\r\n  x\r\n", json!([{"a": 1}, {"b": "x\n"}])),
            ("a: |-\n  no\nb: |\n  010", json!([{"a": "no", "b": "010"}])),
            (
                "a: &a {x: 1, z: 1}\nb: {z: 2, <<: *a}\na: again\n1: one",
                json!([{"a": "again", "b": {"x": 1, "z": 2}, "1": "one"}]),
            ),
            ("a:\n  b: 'less\nindented'\n  c: [\n1]", json!([{"a": {"b": "less indented", "c": [1]}}])),
            ("{\n\t\"a\": \"\\ud83d\\ude00\"} {\"b\": 2}", json!([{"a": "😀"}, {"b": 2}])),
        ];
        for (text, expected) in cases {
            assert_eq!(json!(documents(text).unwrap()), expected, "{text}");
        }
    }

    #[test]
    fn what_would_take_too_much_is_refused() {
        let bomb =
            (1..30).fold("a0: &a0 [x]\n".to_owned(), |text, n| format!("{text}a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
        let copies = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(20));
        for (text, mention) in
            [(bomb, "repetition limit"), (copies, "too much"), ("[".repeat(200) + &"]".repeat(200), "recursion limit")]
        {
            let error = documents(&text).unwrap_err();
            assert!(error.0.contains(mention), "{error}");
        }
    }

    #[test]
    fn no_text_makes_the_reader_panic() {
        let parts = "-| |\n|\t|: |a|[|]|{|}|,|!|!<|&a|*a|>|\"|'|\\|\\x|\\u|%|%YAML |%TAG |%C3|?|#|é|\0|\r|---|...|9|+|\u{85}|\u{2028}|\u{feff}|<<";
        let parts = Vec::from_iter(parts.split('|').chain(["|"]));
        let mut random = fastrand::Rng::with_seed(6);
        let texts = (0..300_000)
            .map(|_| String::from_iter((0..random.usize(..12)).map(|_| parts[random.usize(..parts.len())])));
        assert!(texts.filter(|text| documents(text).is_ok()).count() > 10_000);
    }
}
