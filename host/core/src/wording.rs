//! The API server's own words, for the refusals that no code, reason or cause tells apart.
//!
//! Kubernetes does not promise them. `api_server_facts.rs` provokes each, so a release that changes one fails there.

/// An apply does not fit the schema, which comes back as an internal error.
pub const UNFIT_APPLY: &str = "typed patch";
/// An apply took the last field out of a custom resource's map.
pub const NULL_MAP: &str = r#"must be of type object: "null""#;
/// A value in a Secret's `data` is not encoded.
pub const NOT_BASE64: &str = "illegal base64";
/// A webhook said no.
pub const WEBHOOK_DENIAL: &str = "denied the request";
/// An admission policy said no.
pub const POLICY_DENIAL: &str = "denied request";
/// A ResourceQuota is full.
pub const OVER_QUOTA: &str = "exceeded quota";
/// Another Service has the port or the address.
pub const ALLOCATED: &str = "already allocated";
/// RBAC lacks a rule.
pub const NO_RIGHT: &str = "\" cannot ";
/// RBAC lacks the rule to impersonate.
pub const NO_IMPERSONATION: &str = " cannot impersonate";
/// The caller may not update the finalizers of an owner.
pub const NO_BLOCKING: &str = "cannot set blockOwnerDeletion";
/// The server has yet to learn of an owner's kind.
pub const UNKNOWN_OWNER: &str = "cannot find RESTMapping";
/// A CRD's conversion webhook has not answered, or has failed.
pub const CONVERSION_FAILED: &str = "conversion webhook for";
