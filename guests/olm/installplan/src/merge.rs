//! The patch that takes an existing object to a manifest, and leaves others' fields alone.
//!
//! An apply would not do. It cannot remove a port that OLM or a user wrote, and its first write needs
//! more than the right to create. So each object notes the fields that its manifest set.

use olm_api::{items, text};
use serde_json::Map;
use trimtab_sdk::{Value, json};

const FIELDS: &str = "olm.trimtab.dev/fields";

/// Notes which fields `manifest` sets, so that the next version's patch can remove those it does not.
pub fn note_fields(manifest: &mut Value) {
    let mut fields = outline(manifest);
    // The server moves these.
    if let Some(Value::Object(keys)) = fields.as_object_mut().and_then(|fields| fields.remove("stringData")) {
        fields["data"] = fields["data"].as_object().cloned().unwrap_or_default().into_iter().chain(keys).collect();
    }
    manifest["metadata"]["annotations"][FIELDS] = json!(fields.to_string());
}

fn outline(value: &Value) -> Value {
    value.as_object().map_or(json!(0), |fields| fields.iter().map(|(name, value)| (name, outline(value))).collect())
}

pub fn patch(live: &Value, wanted: &Value) -> Value {
    let mut patch = wanted.clone();
    if wanted["metadata"]["annotations"][FIELDS].is_string() {
        drop_fields(
            &mut patch,
            &serde_json::from_str(text(&live["metadata"]["annotations"][FIELDS])).unwrap_or_default(),
        );
    }
    // A selector that kept another version's labels would match nothing.
    for selector in ["/spec/selector", "/spec/podSelector"] {
        if let (Some(theirs), Some(ours)) = (live.pointer(selector), patch.pointer_mut(selector)) {
            drop_fields(ours, &outline(theirs));
        }
    }
    let is_account = wanted["kind"] == "ServiceAccount";
    let shared = ["/metadata/ownerReferences", "/metadata/finalizers", "/secrets", "/imagePullSecrets"];
    for list in shared.into_iter().filter(|list| is_account || list.starts_with("/metadata")) {
        let (Some(theirs), Some(ours)) = (live.pointer(list), patch.pointer_mut(list)) else { continue };
        let is_same = |a: &Value, b: &Value| a == b || (a["uid"].is_string() && a["uid"] == b["uid"]);
        let new = items(ours).iter().filter(|entry| !items(theirs).iter().any(|known| is_same(known, entry)));
        *ours = items(theirs).iter().chain(new).cloned().collect();
    }
    // What was decided about this version must not be done to another.
    patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
    patch
}

/// Sets each of `earlier` that `patch` lacks to null.
fn drop_fields(patch: &mut Value, earlier: &Value) {
    let (Some(patch), Some(earlier)) = (patch.as_object_mut(), earlier.as_object()) else { return };
    for (name, inner) in earlier {
        // Others may have added to a map.
        let is_shared = ["labels", "annotations", "data", "binaryData"].contains(&name.as_str()) && inner.is_object();
        drop_fields(patch.entry(name).or_insert(if is_shared { Map::new().into() } else { Value::Null }), inner);
    }
}

/// Whether `live` already has the content of `wanted`, whatever its metadata and the server's defaults.
pub fn is_alike(live: &Value, wanted: &Value) -> bool {
    fn has(live: &Value, wanted: &Value) -> bool {
        match wanted {
            Value::Object(fields) => fields.iter().all(|(name, wanted)| has(&live[name], wanted)),
            Value::Array(wanted) => {
                wanted.len() == items(live).len() && items(live).iter().zip(wanted).all(|(a, b)| has(a, b))
            }
            _ => live == wanted,
        }
    }
    // A rule with fewer fields grants more, so there nothing may be left out.
    wanted.as_object().into_iter().flatten().all(|(name, wanted)| match name.as_str() {
        "metadata" => true,
        "rules" => items(&live[name]) == items(wanted),
        _ => has(&live[name], wanted),
    })
}

/// A null in a manifest means nothing, but in a patch it removes.
pub fn without_nulls(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name, without_nulls(value))).collect()
}
