//! Checks the object that `mutate` or `convert` has returned, for what the API server would take and silently damage.

use std::collections::{HashMap, HashSet};

use serde_json::{Number, Value};

use crate::RunError;

/// Neither may make `given` another object.
pub fn check_returned(given: &Value, returned: &mut Value) -> Result<(), RunError> {
    let identity = ["/kind", "/metadata/name", "/metadata/namespace", "/metadata/uid"];
    if let Some(field) = identity.into_iter().find(|at| given.pointer(at) != returned.pointer(at)) {
        let field = field[1..].replace('/', ".");
        return Err(RunError::Output(format!("its webhook must return the whole object, with the same {field}")));
    }
    check_metadata(&returned["metadata"])?;
    restore_numbers(given, returned)
}

/// The API server drops the whole of a field of metadata that it cannot read, such as every label for one number.
fn check_metadata(metadata: &Value) -> Result<(), RunError> {
    let is_map: fn(&Value) -> bool = |it| it.as_object().is_some_and(|all| all.values().all(Value::is_string));
    let is_list: fn(&Value) -> bool = |it| it.as_array().is_some_and(|all| all.iter().all(Value::is_string));
    let is_owners: fn(&Value) -> bool = |it| {
        let fits = |(name, value): (&String, &Value)| match name.as_str() {
            "controller" | "blockOwnerDeletion" => value.is_boolean() || value.is_null(),
            _ => value.is_string(),
        };
        it.as_array().is_some_and(|all| all.iter().all(|it| it.as_object().is_some_and(|it| it.iter().all(fits))))
    };
    for (field, fits, form) in [
        ("labels", is_map, "a map of strings"),
        ("annotations", is_map, "a map of strings"),
        ("finalizers", is_list, "a list of strings"),
        ("ownerReferences", is_owners, "a list of owner references"),
    ] {
        if !metadata[field].is_null() && !fits(&metadata[field]) {
            return Err(RunError::Output(format!("its webhook must return metadata.{field} as {form}")));
        }
    }
    Ok(())
}

/// JavaScript rounds an integer above 2^53 just by reading it. One that has gone, where its rounded form is new, is put
/// back.
fn restore_numbers(given: &Value, returned: &mut Value) -> Result<(), RunError> {
    let (before, after) = (large_integers(given), large_integers(returned));
    let mut originals = HashMap::<String, Vec<&Number>>::new();
    for exact in before.iter().filter(|it| !after.contains(*it)) {
        originals.entry(rounded(exact)).or_default().push(exact);
    }
    if originals.is_empty() {
        return Ok(());
    }
    // One that was there as it is may be meant.
    for kept in &before {
        originals.entry(kept.to_string()).and_modify(|all| all.push(kept));
    }
    restore(given, returned, &originals)
}

/// `given` is what was in the same place.
fn restore(given: &Value, returned: &mut Value, originals: &HashMap<String, Vec<&Number>>) -> Result<(), RunError> {
    match returned {
        Value::Number(number) => match originals.get(&number.to_string()).map(Vec::as_slice) {
            None => {}
            Some([only]) => *number = (*only).clone(),
            Some(several) => {
                let message = || format!("its webhook has rounded a large integer to {number}; keep those as strings");
                let unmoved = given.as_number().filter(|it| several.contains(it));
                *number = unmoved.ok_or_else(|| RunError::Output(message()))?.clone();
            }
        },
        Value::Array(all) => all.iter_mut().enumerate().try_for_each(|(at, it)| restore(&given[at], it, originals))?,
        Value::Object(all) => all.iter_mut().try_for_each(|(name, it)| restore(&given[name], it, originals))?,
        _ => {}
    }
    Ok(())
}

fn rounded(exact: &Number) -> String {
    exact.as_f64().unwrap_or_default().to_string()
}

fn large_integers(value: &Value) -> HashSet<Number> {
    let (mut found, mut rest) = (HashSet::new(), vec![value]);
    while let Some(value) = rest.pop() {
        match value {
            Value::Number(number) if number.as_i128().is_some_and(|it| it.abs() >= 1 << 53) => {
                found.insert(number.clone());
            }
            Value::Array(all) => rest.extend(all),
            Value::Object(all) => rest.extend(all.values()),
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_webhook_cannot_return_another_object_or_a_part_of_its_own() {
        let given = json!({"kind": "A", "metadata": {"name": "one"}});
        for mut other in [json!({"kind": "A", "metadata": {"name": "two"}}), json!({"spec": {}}), json!([])] {
            assert!(check_returned(&given, &mut other).is_err(), "{other}");
        }
    }

    #[test]
    fn metadata_that_the_api_server_would_drop_is_refused() {
        for (metadata, is_fine) in [
            (json!({"labels": {"a": "1"}, "annotations": null, "finalizers": []}), true),
            (json!({"ownerReferences": [{"name": "a", "controller": true}]}), true),
            (json!({"labels": {"a": 1}}), false),
            (json!({"annotations": {"a": true}}), false),
            (json!({"finalizers": "a.org/one"}), false),
            (json!({"ownerReferences": [{"controller": "true"}]}), false),
        ] {
            assert_eq!(check_returned(&json!({}), &mut json!({"metadata": metadata})).is_ok(), is_fine, "{metadata}");
        }
    }

    #[test]
    fn a_large_integer_that_was_only_rounded_is_put_back_wherever_it_has_gone() {
        const EVEN: i64 = 1 << 53;
        for (given, mut returned, expected) in [
            (json!({"a": EVEN + 1, "b": 1}), json!({"a": EVEN, "b": 2}), Some(json!({"a": EVEN + 1, "b": 2}))),
            (json!({"a": -EVEN - 1}), json!({"b": [-EVEN, -EVEN]}), Some(json!({"b": [-EVEN - 1, -EVEN - 1]}))),
            (
                json!([2, 1_234_567_890_123_456_789_i64]),
                json!([1_234_567_890_123_456_800_i64]),
                Some(json!([1_234_567_890_123_456_789_i64])),
            ),
            (json!([EVEN + 1, EVEN]), json!([EVEN, EVEN]), Some(json!([EVEN + 1, EVEN]))),
            (json!({"a": [EVEN + 1, EVEN]}), json!({"b": [EVEN, EVEN]}), None),
            // These are from a language that rounds nothing.
            (json!([EVEN + 1]), json!([EVEN + 1, EVEN]), Some(json!([EVEN + 1, EVEN]))),
            (json!([EVEN]), json!([EVEN + 1]), Some(json!([EVEN + 1]))),
        ] {
            assert_eq!(check_returned(&given, &mut returned).ok().map(|()| returned), expected, "{given}");
        }
    }
}
