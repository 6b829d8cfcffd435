//! Writes a status that other controllers write too.
//!
//! Its lists are atomic, so an apply would erase their entries. A patch that carries the
//! resourceVersion cannot.

use serde::Serialize;
use serde_json::Map;
use trimtab_sdk::{Metadata, Patch, prelude::*};

/// Sends the fields in which `new` differs from `old`, and notes the object's new version.
pub fn write_status<S: Serialize>(cx: &Context, kind: Kind, metadata: &mut Metadata, old: &S, new: &S) -> Result<()> {
    let [old, new] = [serde_json::to_value(old)?, serde_json::to_value(new)?];
    let changes = difference(&old, &new);
    if changes.is_empty() {
        return Ok(());
    }
    let patch = json!({"metadata": {"resourceVersion": metadata.resource_version}, "status": changes});
    let written = cx.api(kind).subresource("status").patch(&metadata.name, Patch::Merge(patch))?;
    crate::text(&written["metadata"]["resourceVersion"]).clone_into(&mut metadata.resource_version);
    Ok(())
}

fn difference(old: &Value, new: &Value) -> Map<String, Value> {
    let names = [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    let change = |name: &String| match (&old[name], &new[name]) {
        (old @ Value::Object(_), new @ Value::Object(_)) => difference(old, new).into(),
        (_, new) => new.clone(),
    };
    names.filter(|&name| old[name] != new[name]).map(|name| (name.clone(), change(name))).collect()
}
