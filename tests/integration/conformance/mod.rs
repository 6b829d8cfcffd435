//! Other projects' own CRDs, examples and cases, on a node. `make conformance` runs them.

mod ansible;
mod lifecycle;
mod olm;
mod operators;

use crate::support::*;

/// The objects in a file of the data, without their namespaces.
fn documents(path: &str) -> Vec<Value> {
    let file = std::fs::read_to_string(data(path).expect("run this with `make conformance`")).unwrap();
    let mut documents: Vec<Value> = serde_saphyr::from_multiple(&file).unwrap();
    for metadata in documents.iter_mut().filter_map(|document| document.get_mut("metadata")?.as_object_mut()) {
        metadata.remove("namespace");
    }
    documents
}

/// The names in a folder of the data, in order.
fn entries(path: &str) -> Vec<String> {
    let entries = std::fs::read_dir(data(path).expect("run this with `make conformance`")).unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    assert!(!names.is_empty(), "{path} is empty");
    names
}

/// Whether `live` has all that `wanted` has. A list's entries keep their order, but others may come between.
fn includes(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_), Value::Object(wanted)) => {
            wanted.iter().all(|(field, wanted)| includes(&live[field], wanted))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            let mut live = live.iter();
            wanted.iter().all(|wanted| live.any(|live| includes(live, wanted)))
        }
        _ => live == wanted,
    }
}
