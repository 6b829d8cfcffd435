//! Parses the documents that a guest sends. The controller and `trimtab test` both use it, so they refuse the same
//! ones.
//!
//! Only the size, the syntax and the fields that identify an object are checked. The rest is left to the API server.

use std::fmt::Display;

use serde_json::Value;

use crate::{ApiError, Kind, Reason, Target, limits::MAX_DOCUMENT};

/// Parses JSON of a bounded size.
pub fn document(json: &str) -> Result<Value, ApiError> {
    if json.len() > MAX_DOCUMENT.0 {
        return Err(invalid(format_args!("is over the limit of {MAX_DOCUMENT}")));
    }
    serde_json::from_str(json).map_err(|error| invalid(format_args!("is not JSON: {error}")))
}

/// Refuses a document. `fault` completes the sentence "what the guest sent ...".
pub fn invalid(fault: impl Display) -> ApiError {
    ApiError::new(400, Reason::InvalidOutput, format!("fix the module: what the guest sent {fault}"))
}

/// The kind, namespace and name of `object`. The name may be empty, for `generateName`.
pub fn target_of(object: &Value) -> Result<Target, ApiError> {
    let metadata = &object["metadata"];
    let (Some(api_version), Some(kind), true) =
        (object["apiVersion"].as_str(), object["kind"].as_str(), metadata.is_object())
    else {
        return Err(invalid("lacks an apiVersion, a kind or metadata"));
    };
    Ok(Target {
        kind: Kind::new(api_version, kind),
        namespace: metadata["namespace"].as_str().map(str::to_owned),
        name: metadata["name"].as_str().unwrap_or_default().to_owned(),
    })
}

/// [`target_of`] for a child, which must have a name and no controller of its own.
pub fn child_target(child: &Value) -> Result<Target, ApiError> {
    let (target, owners) = (target_of(child)?, child["metadata"]["ownerReferences"].as_array());
    if target.name.is_empty() {
        return Err(invalid("has no metadata.name, which is how a child is found again"));
    }
    if owners.into_iter().flatten().any(|owner| owner["controller"] == true) {
        return Err(invalid("names a controller in ownerReferences, which only the host may"));
    }
    Ok(target)
}
