//! Reads and writes YAML, and so reads JSON too. Where parsers differ, as on octal numbers and block scalars, it
//! follows kubectl.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// What is wrong with a document.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Writes each of `objects` as a document of its own.
pub fn documents(objects: &[Value]) -> Result<String, Error> {
    let documents = objects.iter().map(|object| {
        let options = serde_saphyr::ser_options! { prefer_block_scalars: fits_blocks(object) };
        serde_saphyr::to_string_with_options(object, options).map(|text| format!("---\n{text}"))
    });
    documents.collect::<Result<_, _>>().map_err(|error| Error(error.to_string()))
}

/// kubectl misreads a block of text that starts with a tab, or that has what YAML 1.1 takes for a line break.
fn fits_blocks(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            !text.trim_start_matches([' ', '\n']).starts_with('\t')
                && !text.contains(['\u{85}', '\u{2028}', '\u{2029}'])
        }
        Value::Array(items) => items.iter().all(fits_blocks),
        Value::Object(fields) => fields.values().all(fits_blocks),
        _ => true,
    }
}

/// The documents in `text` that are not empty. An error names the line.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Error> {
    // kubectl reads a file mode such as 0644 as octal.
    let options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| Error(error.to_string()))
}

/// The one document in `text`, or `None` if it is empty.
pub fn parse_one<T: DeserializeOwned>(text: &str) -> Result<Option<T>, Error> {
    let mut documents = parse(text)?;
    let last = documents.pop();
    if documents.is_empty() { Ok(last) } else { Err(Error("it holds several YAML documents; keep one".into())) }
}

/// Replaces each `List` with its items.
pub fn flatten(objects: Vec<Value>) -> Vec<Value> {
    let items = |mut object: Value| match object["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) {
        true if object["items"].is_array() => {
            flatten(serde_json::from_value(object["items"].take()).unwrap_or_default())
        }
        _ => vec![object],
    };
    objects.into_iter().flat_map(items).collect()
}
