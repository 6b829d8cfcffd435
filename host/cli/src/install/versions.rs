//! Refuses a CRD that would lose data between its versions. With no conversion the API server only changes an object's
//! `apiVersion`, and then drops the fields that the other version lacks.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde_json::Value;
use trimtab_core::text::printable;

use crate::objects::{text, title};

pub fn check(crd: &Value) -> Result<()> {
    let Some(difference) = difference(crd) else { return Ok(()) };
    bail!(
        "{} has no conversion, and {}, so objects would lose data and nothing was installed; give the module a convert, or its versions the \
         same fields, or pass --allow-unconverted",
        title(crd),
        printable(&difference, 512)
    )
}

fn difference(crd: &Value) -> Option<String> {
    if crd["spec"]["conversion"]["strategy"] == "Webhook" {
        return None;
    }
    // Every object passes through the stored version, even if that is not served.
    let used = crd["spec"]["versions"].as_array()?.iter().filter(|it| it["served"] == true || it["storage"] == true);
    let versions = Vec::from_iter(used.map(|it| (text(it, "/name"), fields(&it["schema"]["openAPIV3Schema"], ""))));
    let mut neighbours = versions.windows(2).flat_map(|pair| [(&pair[0], &pair[1]), (&pair[1], &pair[0])]);
    neighbours.find_map(|((one, ours), (other, theirs))| {
        ours.difference(theirs).next().map(|field| format!("{one} has {field} where {other} has not"))
    })
}

/// Each field below `schema` with its type, other than those that every object has.
fn fields(schema: &Value, path: &str) -> BTreeSet<String> {
    let is_own = |name: &str| !path.is_empty() || !["apiVersion", "kind", "metadata"].contains(&name);
    let named = schema["properties"].as_object().into_iter().flatten().filter(|(name, _)| is_own(name));
    let unnamed = [&schema["items"], &schema["additionalProperties"]].into_iter().filter(|it| it.is_object());
    let inner =
        named.map(|(name, it)| (format!("{path}.{name}"), it)).chain(unnamed.map(|it| (format!("{path}.*"), it)));
    let mut all = BTreeSet::new();
    for (path, inner) in inner {
        all.insert(format!("{path} ({})", inner["type"].as_str().unwrap_or("of any type")));
        all.extend(fields(inner, &path));
    }
    if schema["x-kubernetes-preserve-unknown-fields"] == true {
        all.insert(format!("free-form fields in {}", if path.is_empty() { "." } else { path }));
    }
    all
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn versions_differ_by_the_names_and_types_of_their_fields_unless_they_are_converted_or_unused() {
        let size = json!({"properties": {"size": {"type": "string"}}});
        let version = |name: &str, spec: &Value| json!({"name": name, "served": true, "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}});
        let crd = |spec: &Value| json!({"spec": {"versions": [version("v1", &size), version("v2", spec)]}});
        for (spec, expected) in [
            (json!({"properties": {"size": {"type": "string", "description": "How big.", "default": "1Gi"}}}), None),
            (
                json!({"properties": {"storage": {"type": "string"}}}),
                Some("v1 has .spec.size (string) where v2 has not"),
            ),
            (json!({"properties": {"size": {"type": "integer"}}}), Some("v1 has .spec.size (string) where v2 has not")),
            (
                json!({"properties": {"size": {"type": "string"}, "zones": {"type": "array"}}}),
                Some("v2 has .spec.zones (array) where v1 has not"),
            ),
            (
                json!({"properties": {"size": {"type": "string"}}, "x-kubernetes-preserve-unknown-fields": true}),
                Some("v2 has free-form fields in .spec where v1 has not"),
            ),
        ] {
            let mut crd = crd(&spec);
            assert_eq!(difference(&crd).as_deref(), expected, "{spec}");
            crd["spec"]["versions"][1]["served"] = json!(false);
            assert_eq!(difference(&crd), None, "{spec}");
            crd["spec"]["versions"][1]["storage"] = json!(true);
            assert_eq!(difference(&crd).as_deref(), expected, "{spec}");
            crd["spec"]["conversion"] = json!({"strategy": "Webhook"});
            assert_eq!(difference(&crd), None, "{spec}");
        }
    }
}
