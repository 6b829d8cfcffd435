//! Compares JSON schemas.

use super::*;

pub fn entries(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn is_within(few: &Value, all: &Value) -> bool {
    entries(few).iter().all(|entry| entries(all).contains(entry))
}

/// Where `new` would refuse, drop or change something that `old` took.
pub fn schema_breaks(old: &Value, new: &Value, path: &str) -> Vec<String> {
    let (Some(before), Some(after)) = (old.as_object(), new.as_object()) else {
        return Vec::from_iter((old != new).then(|| path.to_owned()));
    };
    let breaks_of = |key: &String| {
        let (old, new) = (&old[key], &new[key]);
        let holds = match key.as_str() {
            "properties" => {
                let fields = old.as_object().into_iter().flatten();
                return fields
                    .flat_map(|(name, it)| schema_breaks(it, &new[name], &format!("{path}.{name}")))
                    .collect();
            }
            "items" | "additionalProperties" => return schema_breaks(old, new, &format!("{path}.*")),
            "description" => true,
            "required" | "x-kubernetes-validations" => is_within(new, old),
            "enum" => new.is_null() || (!old.is_null() && is_within(old, new)),
            "format" | "pattern" => new.is_null() || old == new,
            _ if key.starts_with("max") => new.is_null() || (!old.is_null() && new.as_f64() >= old.as_f64()),
            _ if key.starts_with("min") => new.as_f64() <= old.as_f64(),
            _ => old == new,
        };
        Vec::from_iter((!holds).then(|| format!("{key} of {path}")))
    };
    std::collections::BTreeSet::from_iter(before.keys().chain(after.keys())).into_iter().flat_map(breaks_of).collect()
}
