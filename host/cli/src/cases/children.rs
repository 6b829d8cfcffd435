//! `ensure` and pruning in a test case. The decisions come from the host's own `rules`, so a case treats a child as a
//! cluster would; this module gathers their inputs from the store and applies their results.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use trimtab_controller::rules::{
    ChildAction, ChildFailures, Content, ExistingChild, MarkedChild, Protection, PruneAction, PruneScope, Relation,
    child_action, claim_owners, protection, prune_action,
};
use trimtab_core::{
    ApiError, Kind, Reply, child,
    marks::ChildPolicy,
    options::{self, Update},
    sent::{child_target, document},
};
use trimtab_kube::Object;

use super::{
    cluster::CaseCluster,
    store::{Id, fold_string_data},
};
use crate::objects::text;

#[derive(Default)]
pub struct Children {
    /// The children that the case lists, as it lists them.
    pub given: BTreeMap<Id, Value>,
    /// Every child, as it was last ensured or else given.
    pub current: BTreeMap<Id, Value>,
    /// Ensured or kept in this run, and so not to be pruned.
    pub wanted: BTreeSet<Id>,
    /// Ensured in this run in a way that may change them.
    pub ensured: BTreeSet<Id>,
    /// Retained and no longer wanted. Ensuring one makes it a child again.
    pub released: BTreeSet<Id>,
    policies: BTreeMap<Id, ChildPolicy>,
    pub failures: ChildFailures<Id>,
}

impl CaseCluster {
    pub fn add_given_child(&mut self, id: &Id, child: Value) {
        self.children.given.insert(id.clone(), child.clone());
        self.children.current.insert(id.clone(), child.clone());
        let annotations = serde_json::from_value(child["metadata"]["annotations"].clone()).unwrap_or_default();
        self.put_child(id, child, ChildPolicy::read(&annotations));
    }

    pub fn ensure(&mut self, child: &str, options: &str) -> Result<Reply, ApiError> {
        let mut child = document(child)?;
        let options = options::parse::<options::Ensure>(options)?;
        let target = child_target(&child)?;
        let policy = ChildPolicy { retain: options.retain, prunable: options.prunable };
        let (id, (parent_kind, parent)) = (self.locate(&target)?, self.parent.clone());
        if self.is_remote(&id) && !options.retain {
            // The host puts a finalizer on the parent of such a child.
            self.need(&parent_kind, None, &parent.key.name, &["patch"]);
        }
        let before = self.children.current.get(&id).cloned();
        let nulls = self.store.kinds.nulls(&target.kind);
        let create_only = options.create_only_pointers(&target.kind)?;
        let enforced = |child: &Value| {
            let mut child = child.clone();
            nulls.leave_out(&mut child);
            fold_string_data(&target.kind, &mut child);
            create_only.iter().for_each(|pointer| child::remove_field(&mut child, pointer));
            child
        };
        let differs = |one: &Value, other: &Value| enforced(one) != enforced(other);
        let is_repeat = options.update != Update::Never && !self.children.ensured.insert(id.clone());
        if is_repeat && before.as_ref().is_some_and(|it| differs(it, &child)) {
            return Err(child::ensured_twice().during(format_args!("ensuring {id}")));
        }
        self.children.failures.begin_ensure(id.clone());
        self.children.wanted.insert(id.clone());
        if options.update == Update::ApplyOrRecreate {
            // There is no server to refuse a change, but one might.
            self.need(&target.kind, None, &target.name, &["delete"]);
        }
        let mut desired = child.clone();
        nulls.leave_out(&mut desired);
        if self.store.kinds.has_status_subresource(&target.kind) {
            child::set_field(&mut desired, "/status", None);
        }
        // A given child stands for one that the guest has made, with what the cluster has added since.
        let mut live = self.children.given.get(&id).cloned().unwrap_or_default();
        json_patch::merge(&mut live, &desired);
        let content = match &before {
            Some(before) if !differs(before, &child) => Content::InPlace,
            Some(before) if !differs(before, &live) => Content::Drifted,
            _ => Content::Changed,
        };
        while let Some(stored) = self.store.objects.get(&id).cloned() {
            match child_action(&self.inspect(&id, policy, content)?, options.update, &options.take_from) {
                ChildAction::Refuse(refusal) => return Err(refusal.during(format_args!("ensuring {id}"))),
                ChildAction::Leave => return Ok(self.found(&id)),
                ChildAction::Link => {
                    self.children.current.entry(id.clone()).or_insert_with(|| child.clone());
                    self.put_child(&id, stored, policy);
                }
                ChildAction::Recreate if self.may_delete(&id, policy) => {
                    self.delete_child(&id);
                    live = desired.clone();
                }
                ChildAction::Recreate | ChildAction::Update if create_only.is_empty() => break,
                ChildAction::Recreate | ChildAction::Update => {
                    for it in [&mut live, &mut child] {
                        fold_string_data(&target.kind, it);
                        create_only.iter().for_each(|at| child::set_field(it, at, stored.pointer(at).cloned()));
                    }
                    break;
                }
            }
        }
        self.children.current.insert(id.clone(), child);
        Ok(self.put_child(&id, live, policy))
    }

    /// A case has no seals, so a parent's annotation or its owner reference is taken at its word.
    fn inspect(&self, id: &Id, policy: ChildPolicy, content: Content) -> Result<ExistingChild, ApiError> {
        let ((kind, parent), child) = (&self.parent, self.object(id)?);
        let marked = child.mark.as_ref().map(|mark| &mark.parent).filter(|it| it.namespace == parent.key.namespace);
        let controller = child.controller().filter(|it| it.kind == kind.kind).map(|it| (*it.name).into());
        let relation = match self.children.current.contains_key(id) {
            true => Relation::Own,
            false if self.children.released.contains(id) => Relation::Unlinked,
            false => Relation::Foreign("exists and is no child of this object".into()),
        };
        Ok(ExistingChild {
            relation,
            other_parent: marked.map(|it| it.name.clone()).or(controller),
            is_deleting: child.deleting,
            is_parent_deleting: self.object(parent)?.deleting,
            is_marked_as_asked: self.children.policies.get(id) == Some(&policy),
            content,
        })
    }

    /// Stores a child with an owner reference to the parent, unless it is retained or in another namespace.
    fn put_child(&mut self, id: &Id, mut child: Value, policy: ChildPolicy) -> Reply {
        let (kind, parent) = &self.parent;
        let owner = self.store.objects.get(parent).filter(|_| !self.is_remote(id) && !policy.retain).map(|object| {
            json!({
                "apiVersion": kind.api_version, "kind": kind.kind, "name": &*parent.key.name,
                "uid": object["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true,
            })
        });
        let others = child["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let owners = Vec::from_iter(others.filter(|it| it["controller"] != true).cloned().chain(owner));
        child::set_field(&mut child, "/metadata/ownerReferences", (!owners.is_empty()).then(|| owners.into()));
        self.children.policies.insert(id.clone(), policy);
        self.put(id, child)
    }

    fn is_remote(&self, child: &Id) -> bool {
        let home = &self.parent.1.key.namespace;
        !home.is_empty() && child.key.namespace != *home
    }

    pub fn prune(&mut self, scope: PruneScope) {
        for id in Vec::from_iter(self.children.current.keys().cloned()) {
            let policy = self.children.policies[&id];
            let is_deleting = self.object(&id).is_ok_and(|it| it.deleting);
            let (is_wanted, is_remote) = (self.children.wanted.contains(&id), self.is_remote(&id));
            let child = MarkedChild { is_own: true, is_deleting, is_wanted, is_remote, policy };
            match prune_action(scope, &child) {
                PruneAction::Delete if self.may_delete(&id, policy) => self.delete_child(&id),
                PruneAction::Release => {
                    self.need(&id.kind_of(&self.store.objects[&id]), None, &id.key.name, &["patch"]);
                    self.children.current.remove(&id);
                    self.children.released.insert(id);
                }
                _ => {}
            }
        }
    }

    fn may_delete(&self, id: &Id, policy: ChildPolicy) -> bool {
        let ids = |kind| self.store.objects.keys().filter(move |id| id.kind == kind);
        let all = |kind| Vec::from_iter(ids(kind).flat_map(|id| self.object(id)));
        let owners = claim_owners(&all("PersistentVolumeClaim"), &all("StatefulSet"));
        let child = &self.store.objects[id];
        match protection(&id.kind_of(child), child, policy) {
            Protection::IfItOwnsAClaim => !owners.contains(text(child, "/metadata/uid")),
            protection => protection == Protection::None,
        }
    }

    fn delete_child(&mut self, id: &Id) {
        self.need(&id.kind_of(&self.store.objects[id]), None, &id.key.name, &["delete"]);
        self.remove(id);
    }

    fn object(&self, id: &Id) -> Result<Object, ApiError> {
        Object::parse(&self.store.objects.get(id).unwrap_or(&json!({})).to_string(), &Kind::new("", ""))
    }
}
