//! `ensure` and pruning for a case, by the host's rules.

use std::sync::Arc;

use serde_json::{Value, json};
use trimtab_controller::rules::{
    ChildAction, Content, ExistingChild, MarkedChild, Protection, PruneScope, Relation, child_action, claim_owners,
    protection, should_prune,
};
use trimtab_core::{
    ApiError, Kind, Reply, child,
    marks::ChildPolicy,
    options::{self, Update},
    sent::{child_target, document},
};
use trimtab_kube::Object;

use super::{
    store::{Id, fold_string_data},
    world::World,
};
use crate::objects::text;

impl World {
    pub fn ensure(&mut self, child: &str, options: &str) -> Result<Reply, ApiError> {
        let (mut child, options) = (document(child)?, options::parse::<options::Ensure>(options)?);
        let (target, policy) =
            (child_target(&child)?, ChildPolicy { retain: options.retain, prunable: options.prunable });
        let (id, (parent_kind, parent)) = (self.locate(&target)?, self.parent.clone());
        if self.is_remote(&id) && !options.retain {
            // For the finalizer that the host puts on it.
            self.need(&parent_kind, None, &parent.key.name, &["patch"]);
        }
        let before = self.children.get(&id).cloned();
        let nulls = self.store.kinds.nulls(&target.kind);
        let create_only = options.create_only_pointers(&target.kind)?;
        let enforced = |child: &Value| {
            let mut child = child.clone();
            nulls.leave_out(&mut child);
            child = as_stored(&target.kind, &child);
            create_only.iter().for_each(|pointer| child::remove_field(&mut child, pointer));
            child
        };
        let differs = |one: &Value, other: &Value| enforced(one) != enforced(other);
        let is_repeat = options.update != Update::Never && !self.ensured.insert(id.clone());
        if is_repeat && before.as_ref().is_some_and(|it| differs(it, &child)) {
            return Err(child::ensured_twice().during(format_args!("ensuring {id}")));
        }
        self.wanted.insert(id.clone());
        if options.update == Update::ApplyOrRecreate {
            // There is no server to refuse a change, but one might.
            self.need(&target.kind, None, &target.name, &["delete"]);
        }
        let mut desired = child.clone();
        nulls.leave_out(&mut desired);
        if let Some(fields) = desired.as_object_mut().filter(|_| self.store.kinds.has_status_subresource(&target.kind))
        {
            fields.remove("status");
        }
        // A given child stands for one that the guest has made, with what the cluster has added since.
        let mut live = self.given_children.get(&id).cloned().unwrap_or_default();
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
                    self.children.entry(id.clone()).or_insert_with(|| child.clone());
                    self.put_child(&id, stored, policy);
                }
                ChildAction::Recreate if self.may_delete(&id, policy) => {
                    self.delete_child(&id);
                    live = desired.clone();
                }
                ChildAction::Recreate | ChildAction::Update if create_only.is_empty() => break,
                ChildAction::Recreate | ChildAction::Update => {
                    [live, child] = [live, child].map(|it| {
                        let mut it = as_stored(&target.kind, &it);
                        create_only.iter().for_each(|at| child::set_field(&mut it, at, stored.pointer(at).cloned()));
                        it
                    });
                    break;
                }
            }
        }
        self.children.insert(id.clone(), child);
        Ok(self.put_child(&id, live, policy))
    }

    /// A case has no seals, so a parent's annotation or its owner reference is taken at its word.
    fn inspect(&self, id: &Id, policy: ChildPolicy, content: Content) -> Result<ExistingChild, ApiError> {
        let ((kind, parent), child) = (&self.parent, self.object(id)?);
        let marked = child.mark.as_ref().map(|mark| &mark.parent).filter(|it| it.namespace == parent.key.namespace);
        let controller = child.controller().filter(|it| it.kind == kind.kind).map(|it| Arc::from(&*it.name));
        let foreign = || Relation::Foreign("exists and is no child of this object".into());
        Ok(ExistingChild {
            relation: if self.children.contains_key(id) { Relation::Own } else { foreign() },
            other_parent: marked.map(|it| it.name.clone()).or(controller),
            is_deleting: child.deleting,
            is_parent_deleting: self.object(parent)?.deleting,
            is_marked_as_asked: self.policies.get(id) == Some(&policy),
            content,
        })
    }

    /// Stores it with the owner reference that the host gives it, where one can reach the parent.
    pub fn put_child(&mut self, id: &Id, mut child: Value, policy: ChildPolicy) -> Reply {
        let (kind, parent) = &self.parent;
        let owner = self.store.objects.get(parent).filter(|_| !self.is_remote(id) && !policy.retain).map(|object| json!({
            "apiVersion": kind.api_version, "kind": kind.kind, "name": &*parent.key.name, "uid": object["metadata"]["uid"],
            "controller": true, "blockOwnerDeletion": true,
        }));
        let others = child["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let owners = Vec::from_iter(others.filter(|it| it["controller"] != true).cloned().chain(owner));
        child::set_field(&mut child, "/metadata/ownerReferences", (!owners.is_empty()).then(|| owners.into()));
        self.policies.insert(id.clone(), policy);
        self.put(id, child)
    }

    fn is_remote(&self, child: &Id) -> bool {
        let home = &self.parent.1.key.namespace;
        !home.is_empty() && child.key.namespace != *home
    }

    pub fn prune(&mut self, scope: PruneScope) {
        for id in Vec::from_iter(self.children.keys().cloned()) {
            let (policy, is_deleting) = (self.policies[&id], self.object(&id).is_ok_and(|it| it.deleting));
            let (is_wanted, is_remote) = (self.wanted.contains(&id), self.is_remote(&id));
            let child = MarkedChild { is_own: true, is_deleting, is_wanted, is_remote, policy };
            if should_prune(scope, &child) && self.may_delete(&id, policy) {
                self.delete_child(&id);
            }
        }
    }

    fn may_delete(&self, id: &Id, policy: ChildPolicy) -> bool {
        let all = |kind| {
            Vec::from_iter(self.store.objects.keys().filter(|it| it.kind == kind).flat_map(|it| self.object(it)))
        };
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

fn as_stored(kind: &Kind, child: &Value) -> Value {
    let mut child = child.clone();
    if kind.is("", "Secret") {
        fold_string_data(&mut child);
    }
    child
}
