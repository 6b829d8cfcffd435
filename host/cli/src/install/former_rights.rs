//! Keeps the rights of the active revision, and of those that `trimtab rollback` offers, when an update asks for fewer.
//!
//! The active one goes on until the new one has proved itself, and the new one needs them to prune the kinds that it has
//! dropped. An annotation on each role says which revision asked for what.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// JSON: by revision, the entries that it asked for.
const ASKED_BY: &str = "trimtab.dev/rights-by-revision";

pub struct Revisions {
    pub new: String,
    /// Those that the host keeps.
    pub former: Vec<String>,
}

/// Where an object lists what it grants.
fn grants_in(object: &Value) -> Option<&'static str> {
    match object["kind"].as_str()? {
        "Role" | "ClusterRole" => Some("/rules"),
        "ClusterReconciler" => Some("/spec/egress"),
        _ => None,
    }
}

/// The rules or destinations of `live` that the revisions that are now kept have asked for, and `wanted` lacks. They are
/// added to it.
pub fn keep_former(wanted: &mut Value, live: &Value, revisions: &Revisions) -> Vec<Value> {
    let Some(pointer) = grants_in(wanted) else { return Vec::new() };
    let entries = |object: &Value| object.pointer(pointer).and_then(Value::as_array).cloned().unwrap_or_default();
    let (asked, granted) = (entries(wanted), entries(live));
    let noted = live["metadata"]["annotations"][ASKED_BY].as_str().unwrap_or_default();
    let mut noted: BTreeMap<String, Vec<Value>> = serde_json::from_str(noted).unwrap_or_default();
    // One that came by another way, such as a tag that moved, may need all that there is.
    let former = revisions.former.iter().map(|id| (id.clone(), noted.remove(id).unwrap_or_else(|| granted.clone())));
    let all = BTreeMap::from_iter(former.chain([(revisions.new.clone(), asked.clone())]));
    // Only from what is granted: an administrator may have taken one away, and the annotation is no consent.
    let is_needed = |entry: &Value| !asked.contains(entry) && all.values().any(|it| it.contains(entry));
    let kept = Vec::from_iter(granted.iter().filter(|it| is_needed(it)).cloned());
    if !kept.is_empty() {
        trimtab_core::child::set_field(wanted, pointer, Some([asked, kept.clone()].concat().into()));
    }
    if all.values().any(|it| !it.is_empty()) {
        wanted["metadata"]["annotations"][ASKED_BY] = json!(json!(all).to_string());
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_right_stays_just_as_long_as_a_revision_that_asked_for_it_is_kept() {
        let mut live = json!({"kind": "Role", "rules": ["unnoted"]});
        for (new, asked, former, granted) in [
            ("a", "jobs", "first", "jobs unnoted"),
            ("never-active", "secrets", "a first", "secrets jobs unnoted"),
            ("b", "pods", "a first", "pods jobs unnoted"),
            ("b", "pods", "b a", "pods jobs"),
            ("c", "pods", "b", "pods"),
        ] {
            let mut wanted = json!({"kind": "Role", "rules": [asked]});
            let revisions = Revisions { new: new.into(), former: former.split(' ').map(String::from).collect() };
            keep_former(&mut wanted, &live, &revisions);
            assert_eq!(wanted["rules"], Value::from_iter(granted.split(' ')), "{new} after {former}");
            live = wanted;
        }
    }
}
