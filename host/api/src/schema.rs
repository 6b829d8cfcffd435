//! The schema rules that several fields share. The duration pattern admits only what both CEL and `humantime` can
//! parse.

use schemars::{Schema, SchemaGenerator, json_schema};

pub(crate) const SUBDOMAIN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
pub(crate) const LABEL: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const DURATION: &str = r"^([0-9]{1,6}(ms|s|m|h)){1,3}$";

pub(crate) fn duration(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 24,
        "x-kubernetes-validations": [{
            "rule": format!("self.matches('{DURATION}') && duration(self) > duration('0s')"),
            "message": "must be a duration above zero, such as 500ms, 30s or 1m30s",
        }],
    })
}
