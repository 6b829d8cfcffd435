//! The names of the label and the annotations on a child.

/// Lets the watch find the child.
pub const RECONCILER_LABEL: &str = "trimtab.dev/reconciler";
/// Binds the other marks to this one object.
pub const SEAL: &str = "trimtab.dev/seal";
/// Of the desired object that was last applied.
pub const HASH: &str = "trimtab.dev/hash";
/// The parent's namespace and name.
pub const PARENT: &str = "trimtab.dev/parent";
/// The parent's UID.
pub const PARENT_UID: &str = "trimtab.dev/parent-uid";
/// The option of `ensure`.
pub const RETAIN: &str = "trimtab.dev/retain";
/// The option of `ensure`.
pub const PRUNABLE: &str = "trimtab.dev/prunable";
/// All but the label.
pub const ANNOTATIONS: [&str; 6] = [SEAL, HASH, PARENT, PARENT_UID, RETAIN, PRUNABLE];
/// The annotations of a Secret that hold its values, or a hash that they can be guessed from.
pub const TELLING: [&str; 2] = ["kubectl.kubernetes.io/last-applied-configuration", HASH];
