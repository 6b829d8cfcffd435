//! The label and annotations on a child, and what they prove.
//!
//! A mark alone proves nothing. Kubernetes copies a Service's labels to its Endpoints and a
//! Deployment's annotations to its ReplicaSets, people copy whole objects, and orphan deletion
//! leaves marks behind. So a mark is sealed to the one child that it was written for, and a child
//! is only [`Relation::Own`] when the parent's UID, the owner reference and managedFields agree.

use std::{collections::HashMap, sync::Arc};

use serde_json::{Value, json};
use trimtab_api::{Adopt, AdoptPolicy, ReconcilerId};
use trimtab_core::{
    Key, Kind, fingerprint,
    marks::{ChildPolicy, Mark, PARENT, PARENT_UID, PRUNABLE, RECONCILER_LABEL, RETAIN, SEAL},
};
use trimtab_kube::{Object, OwnerReference};

use super::rules::Relation;

fn seal(reconciler: &str, parent: &Key, kind: &Kind, child: &Key) -> String {
    fingerprint(&[reconciler, &parent.to_string(), kind.group(), &kind.kind, &child.to_string()])
}

/// One parent under one Reconciler.
pub(crate) struct Ownership<'a> {
    pub id: &'a ReconcilerId,
    pub kind: &'a Kind,
    pub parent: &'a Object,
    pub adopt: &'a Adopt,
    /// By label, the other Reconcilers that have been looked for, and the ID of each that has gone.
    pub others: &'a HashMap<String, Option<ReconcilerId>>,
}

impl Ownership<'_> {
    /// Whether no owner reference can reach from `child` to the parent.
    pub fn is_remote(&self, child: &Key) -> bool {
        !self.parent.key.namespace.is_empty() && child.namespace != self.parent.key.namespace
    }

    pub fn relation(&self, kind: &Kind, live: &Object) -> Relation {
        let sealed_for = |label: &str, parent: &Key| {
            live.mark.as_ref().filter(|it| it.parent == *parent && it.seal == seal(label, parent, kind, &live.key))
        };
        let ours = sealed_for(self.id.label(), &self.parent.key);
        let controller = live.controller();
        if let Some(other) = controller.filter(|owner| owner.uid != self.parent.uid) {
            let OwnerReference { kind, name, .. } = other;
            return Relation::Foreign(match ours.is_some() && *name == *self.parent.key.name {
                true => {
                    format!("belongs to an earlier {kind} of this name; it is made anew once that one's is collected")
                }
                false => format!("is controlled by {kind} {name}; delete it, or have the child take another name"),
            });
        }
        let written_by_us = live.has_manager(&self.id.field_manager());
        if let Some(mark) = ours {
            let linked = controller.is_some() || mark.policy.retain || self.is_remote(&live.key);
            let is_proven = linked && written_by_us && mark.parent_uid == self.parent.uid;
            return if is_proven { Relation::Own } else { Relation::Unlinked };
        }
        if controller.is_some() && written_by_us {
            return Relation::Unlinked;
        }
        let label = live.labels.get(RECONCILER_LABEL);
        let theirs = label.zip(live.mark.as_ref()).and_then(|(label, mark)| sealed_for(label, &mark.parent));
        let from_predecessor = self.adopt.field_managers.iter().any(|manager| live.has_manager(manager));
        let rival = self.other_reconciler(kind, live);
        match (theirs, self.adopt.policy) {
            _ if rival.and_then(|label| self.others.get(label)?.as_ref()).is_some() => Relation::Adoptable,
            _ if rival.is_some() && !from_predecessor => Relation::Foreign(format!(
                "is this object's child under another Reconciler labelled {0}; if this one replaces it, delete that one, \
                 or add trimtab/{0} to spec.adopt.fieldManagers",
                rival.unwrap_or_default()
            )),
            (Some(mark), _) if !from_predecessor || mark.parent != self.parent.key => Relation::Foreign(format!(
                "is a child of {} under the Reconciler labelled {}; delete it, or have the child take another name",
                mark.parent,
                label.map_or("", String::as_str)
            )),
            (_, AdoptPolicy::Orphans) => Relation::Adoptable,
            (_, AdoptPolicy::Never) => Relation::Foreign(
                "exists and was not made by this Reconciler; delete it, or set spec.adopt.policy to Orphans".into(),
            ),
        }
    }

    /// The label of the other Reconciler under which `live` is sealed to this very parent.
    pub fn other_reconciler<'o>(&self, kind: &Kind, live: &'o Object) -> Option<&'o str> {
        let label = live.labels.get(RECONCILER_LABEL).filter(|label| *label != self.id.label())?;
        let mark = live.mark.as_ref().filter(|mark| mark.parent_uid == self.parent.uid)?;
        (mark.seal == seal(label, &self.parent.key, kind, &live.key)).then_some(label)
    }

    /// The object beside the parent, under the same Reconciler, whose child `live` provably is.
    pub fn other_parent(&self, kind: &Kind, live: &Object) -> Option<Arc<str>> {
        let is_proof = |mark: &&Mark| {
            mark.parent.namespace == self.parent.key.namespace
                && mark.seal == seal(self.id.label(), &mark.parent, kind, &live.key)
                && live.controller().is_none_or(|owner| owner.uid == mark.parent_uid)
        };
        live.mark.as_ref().filter(is_proof).map(|mark| mark.parent.name.clone())
    }

    /// Whether `live` is a child that has lost all its marks, as by `kubectl replace`. `former` is the mark
    /// that an object of its UID was last seen with.
    pub fn was_stripped(&self, kind: &Kind, live: &Object, former: Option<Mark>) -> bool {
        let is_ours = |mark: Mark| mark.seal == seal(self.id.label(), &self.parent.key, kind, &live.key);
        live.mark.is_none()
            && live.controller().is_none()
            && former.map_or_else(|| live.managed_fields().has_apply_by(&self.id.field_manager()), is_ours)
    }

    /// Whether `live` was this very parent's child, and has lost its owner reference.
    pub fn has_cut_loose(&self, kind: &Kind, live: &Object) -> bool {
        let was_owned =
            live.mark.as_ref().is_some_and(|mark| mark.parent_uid == self.parent.uid && !mark.policy.retain);
        was_owned
            && live.controller().is_none()
            && !self.is_remote(&live.key)
            && self.relation(kind, live) == Relation::Unlinked
    }

    /// The annotations that tie `child` to the parent. Those that must be absent are null.
    pub fn annotations(&self, kind: &Kind, child: &Key, policy: ChildPolicy) -> Value {
        json!({
            PARENT: self.parent.key.to_string(),
            PARENT_UID: self.parent.uid,
            SEAL: seal(self.id.label(), &self.parent.key, kind, child),
            RETAIN: policy.retain.then_some("true"),
            PRUNABLE: policy.prunable.then_some("true"),
        })
    }

    /// `others` but an earlier parent, and this one if the garbage collector is to delete `child` with it.
    pub fn owners(&self, child: &Key, policy: ChildPolicy, others: &[OwnerReference]) -> Vec<OwnerReference> {
        let parent = (!policy.retain && !self.is_remote(child)).then(|| OwnerReference {
            api_version: self.kind.api_version.clone(),
            kind: self.kind.kind.clone(),
            name: self.parent.key.name.to_string(),
            uid: self.parent.uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        });
        let stays = |owner: &&OwnerReference| owner.uid != self.parent.uid && owner.controller != Some(true);
        others.iter().filter(stays).cloned().chain(parent).collect()
    }
}
