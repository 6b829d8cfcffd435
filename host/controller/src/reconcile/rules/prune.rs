//! Which children are pruned. A child is deleted only if [`prune_action`] says so and it has no [`protection`].
//!
//! [`after_hook`](super::after_hook) decides whether a run prunes at all, and with which scope.

use std::collections::HashSet;

use serde_json::Value;
use trimtab_core::{Kind, marks::ChildPolicy};
use trimtab_kube::Object;

/// Which children go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PruneScope {
    /// Those that the run neither ensured nor kept.
    Unwanted,
    /// The unwanted ones that are not retained, since the parent is being let go.
    Deselected,
    /// Those that the garbage collector cannot reach, unless they are retained.
    Remote,
}

/// An object whose marks name the parent.
pub struct MarkedChild {
    /// Its [`Relation`](super::Relation) is `Own`.
    pub is_own: bool,
    pub is_deleting: bool,
    /// The run has ensured or kept it.
    pub is_wanted: bool,
    /// No owner reference can reach from it to the parent.
    pub is_remote: bool,
    pub policy: ChildPolicy,
}

/// What becomes of a child.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PruneAction {
    /// Nothing.
    Leave,
    /// It goes.
    Delete,
    /// It stays, and is no child until it is ensured again.
    Release,
}

/// Decides on one child.
pub fn prune_action(scope: PruneScope, child: &MarkedChild) -> PruneAction {
    let ChildPolicy { retain, prunable } = child.policy;
    let is_due = match scope {
        PruneScope::Unwanted => !child.is_wanted,
        PruneScope::Deselected => !child.is_wanted && !retain,
        PruneScope::Remote => child.is_remote && !retain,
    };
    match is_due && child.is_own && !child.is_deleting {
        false => PruneAction::Leave,
        true if retain && !prunable => PruneAction::Release,
        true => PruneAction::Delete,
    }
}

/// Whether a child must stay, since data that no run can bring back would go with it.
#[derive(Debug, PartialEq)]
pub enum Protection {
    /// It may be deleted.
    None,
    /// It holds data.
    Always,
    /// It must stay if it is among the [`claim_owners`] of its namespace.
    IfItOwnsAClaim,
}

/// A protected child is not made anew either.
pub fn protection(kind: &Kind, child: &Value, policy: ChildPolicy) -> Protection {
    let spec = &child["spec"];
    let takes_its_claims = spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        && !spec["volumeClaimTemplates"][0].is_null();
    match (kind.group(), kind.kind.as_str()) {
        _ if policy.prunable => Protection::None,
        // The claims that a pod owns are its ephemeral volumes.
        ("", "Pod") => Protection::None,
        ("", "Namespace" | "PersistentVolume" | "PersistentVolumeClaim") => Protection::Always,
        ("apiextensions.k8s.io", "CustomResourceDefinition") => Protection::Always,
        ("apps", "StatefulSet") if takes_its_claims => Protection::Always,
        _ => Protection::IfItOwnsAClaim,
    }
}

/// The UIDs of whatever owns one of `claims`, itself or through one of `stateful_sets`.
pub fn claim_owners(claims: &[Object], stateful_sets: &[Object]) -> HashSet<String> {
    let owners_of = |object: &Object| Vec::from_iter(object.owners.iter().map(|owner| owner.uid.clone()));
    let direct = HashSet::from_iter(claims.iter().flat_map(owners_of));
    &direct | &stateful_sets.iter().filter(|set| direct.contains(&set.uid)).flat_map(owners_of).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{PruneAction::*, PruneScope::*, *};

    #[test]
    fn each_scope_takes_only_own_children_and_only_those_that_it_is_for() {
        for (facts, expected) in [
            ("", [Delete, Delete, Leave]),
            ("wanted", [Leave; 3]),
            ("retained", [Release, Leave, Leave]),
            ("retained prunable", [Delete, Leave, Leave]),
            ("retained unproven", [Leave; 3]),
            ("remote", [Delete; 3]),
            ("remote wanted", [Leave, Leave, Delete]),
            ("remote retained", [Release, Leave, Leave]),
            ("remote deleting", [Leave; 3]),
            ("remote unproven", [Leave; 3]),
        ] {
            let [is_wanted, retain, prunable, is_remote, is_deleting, is_unproven] =
                ["wanted", "retained", "prunable", "remote", "deleting", "unproven"].map(|fact| facts.contains(fact));
            let policy = ChildPolicy { retain, prunable };
            let child = MarkedChild { is_own: !is_unproven, is_deleting, is_wanted, is_remote, policy };
            assert_eq!([Unwanted, Deselected, Remote].map(|scope| prune_action(scope, &child)), expected, "{facts}");
        }
    }

    #[test]
    fn what_holds_data_is_protected_unless_it_is_prunable() {
        let set = |when: &str, claims: Value| json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": when}, "volumeClaimTemplates": claims}});
        for (api_version, kind, child, expected) in [
            ("v1", "Namespace", json!({}), Protection::Always),
            ("v1", "PersistentVolume", json!({}), Protection::Always),
            ("v1", "PersistentVolumeClaim", json!({}), Protection::Always),
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition", json!({}), Protection::Always),
            ("apps/v1", "StatefulSet", set("Delete", json!([{}])), Protection::Always),
            ("apps/v1", "StatefulSet", set("Retain", json!([{}])), Protection::IfItOwnsAClaim),
            ("apps/v1", "StatefulSet", set("Delete", json!([])), Protection::IfItOwnsAClaim),
            ("example.org/v1", "Namespace", json!({}), Protection::IfItOwnsAClaim),
            ("v1", "Pod", json!({}), Protection::None),
        ] {
            let of =
                |prunable| protection(&Kind::new(api_version, kind), &child, ChildPolicy { retain: false, prunable });
            assert_eq!([of(false), of(true)], [expected, Protection::None], "{kind} {child}");
        }
    }

    #[test]
    fn a_claim_is_owned_directly_or_through_its_stateful_set() {
        let owned = |uid: &str, owner: &str| {
            let owners = json!([{"apiVersion": "", "kind": "", "name": "", "uid": owner}]);
            Object::parse(&json!({"metadata": {"uid": uid, "ownerReferences": owners}}).to_string(), &Kind::new("", ""))
                .unwrap()
        };
        let owners = claim_owners(&[owned("claim", "set")], &[owned("set", "database"), owned("stateless", "web")]);
        assert_eq!(owners, ["set", "database"].map(String::from).into());
    }
}
