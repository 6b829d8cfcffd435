//! Reads and writes YAML, of which JSON is a part.

use anyhow::{Result, anyhow};
use serde_json::Value;

pub fn documents(objects: &[Value]) -> Result<String> {
    let documents = objects.iter().map(|object| Ok(format!("---\n{}", serde_saphyr::to_string(object)?)));
    documents.collect()
}

/// The documents in `text` that are not empty.
pub fn parse(text: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(text).map_err(|error| anyhow!("{error}"))?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}
