//! One object's change as `trimtab diff` prints it. The values of a Secret are masked, and metadata that only the
//! server or the host keeps track of is left out.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use trimtab_controller::PreviewDiff;
use trimtab_core::{Key, marks};

use crate::{objects::SERVER_METADATA, show};

pub const ACTIONS: [&str; 4] = ["create", "change", "replace", "delete"];
const ANNOTATIONS: [&str; 2] = [marks::PARENT_UID, marks::SEAL];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PrintedChange {
    pub action: &'static str,
    api_version: String,
    kind: String,
    name: String,
    /// The object whose run makes the change.
    parent: String,
    before: Option<Value>,
    after: Option<Value>,
}

impl PrintedChange {
    /// `None` if nothing of note would change.
    pub fn of(parent: &Key, PreviewDiff { kind, key, mut before, mut after }: PreviewDiff) -> Option<Self> {
        let [create, change, replace, delete] = ACTIONS;
        let action = match (&before, &after) {
            (None, _) => create,
            (_, None) => delete,
            (Some(old), Some(new)) if old["metadata"]["uid"] != new["metadata"]["uid"] => replace,
            _ => change,
        };
        before.iter_mut().chain(&mut after).for_each(tidy);
        if action == change && before == after {
            return None;
        }
        if kind.is("", "Secret") {
            mask(&mut before, &mut after);
        }
        let (name, parent) = (key.to_string(), parent.to_string());
        Some(Self { action, api_version: kind.api_version, kind: kind.kind, name, parent, before, after })
    }

    pub fn text(&self) -> Result<String> {
        let title = format!("{} {}", self.kind, self.name);
        let sides = [self.before.as_ref(), self.after.as_ref()];
        show::difference([&title, &format!("{title} ({})", self.action)], sides)
    }
}

fn tidy(object: &mut Value) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return };
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.retain(|name, _| !ANNOTATIONS.iter().chain(&marks::TELLING).any(|it| it == name));
    }
    metadata.retain(|name, value| !SERVER_METADATA.contains(&name.as_str()) && *value != json!({}));
}

/// Masks a Secret's values as kubectl does, so that the diff still shows which keys change.
fn mask(before: &mut Option<Value>, after: &mut Option<Value>) {
    let originals = [before.clone(), after.clone()].map(Option::unwrap_or_default);
    for (secret, other, word) in [(before, &originals[1], "before"), (after, &originals[0], "after")] {
        for field in ["data", "stringData"] {
            let entries = secret.as_mut().and_then(|it| it.get_mut(field)?.as_object_mut());
            for (key, value) in entries.into_iter().flatten() {
                let differs = other[field].get(key).is_some_and(|theirs| theirs != value);
                *value = json!(if differs { format!("*** ({word})") } else { "***".into() });
            }
        }
    }
}
