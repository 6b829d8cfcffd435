//! `ensure` and pruning for a case, by the host's rules.

use serde_json::{Value, json};
use trimtab_core::{
    ApiError, Kind, Reason, Reply, child,
    options::{self, Update},
    sent::{child_target, document},
};

use super::{
    store::{Id, fold_string_data},
    world::World,
};
use crate::objects::text;

impl World {
    pub fn ensure(&mut self, child: &str, options: &str) -> Result<Reply, ApiError> {
        let (mut child, options) = (document(child)?, options::parse::<options::Ensure>(options)?);
        let target = child_target(&child)?;
        let (id, (parent_kind, parent)) = (self.locate(&target)?, self.parent.clone());
        self.need(&target.kind, None, "", &["list", "watch", "create", "patch"], None);
        if self.is_remote(&id) && !options.retain {
            // For the finalizer that the host puts on it.
            self.need(&parent_kind, None, &parent.key.name, &["patch"], None);
        }
        let (stored, before) = (self.store.objects.get(&id).cloned(), self.children.get(&id).cloned());
        if stored.is_some() && before.is_none() && options.take_from.is_empty() {
            return Err(ApiError::new(409, Reason::NotOwned, format!("{id} exists and is no child of this object")));
        }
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
        let may_change = options.update != Update::Never;
        if may_change && !self.ensured.insert(id.clone()) && before.as_ref().is_some_and(|it| differs(it, &child)) {
            return Err(child::ensured_twice().during(format_args!("ensuring {id}")));
        }
        self.wanted.insert(id.clone());
        self.prunable.extend(options.prunable.then(|| id.clone()));
        if options.update == Update::ApplyOrRecreate {
            // There is no server to refuse a change, but one might.
            self.need(&target.kind, None, &target.name, &["delete"], None);
        }
        if stored.is_some() && (!may_change || before.as_ref().is_some_and(|it| !differs(it, &child))) {
            return Ok(self.found(&id));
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
        if let Some(stored) = &stored {
            let may_delete = options.prunable || !child::holds_data(&target.kind, stored);
            if options.update == Update::Recreate && may_delete && before.is_none_or(|it| differs(&it, &live)) {
                self.need(&target.kind, None, &target.name, &["delete"], None);
                self.store.objects.remove(&id);
                self.given_children.remove(&id);
                live = desired;
            } else if !create_only.is_empty() {
                [live, child] = [live, child].map(|it| {
                    let mut it = as_stored(&target.kind, &it);
                    create_only.iter().for_each(|at| child::set_field(&mut it, at, stored.pointer(at).cloned()));
                    it
                });
            }
        }
        self.children.insert(id.clone(), child);
        Ok(self.put(&id, if options.retain { live } else { self.linked(&id, live) }))
    }

    /// With the owner reference that the host gives it, where one can reach the parent.
    pub fn linked(&self, id: &Id, mut child: Value) -> Value {
        let (kind, parent) = &self.parent;
        if let Some(object) = self.store.objects.get(parent).filter(|_| !self.is_remote(id)) {
            let owner = json!({
                "apiVersion": kind.api_version, "kind": kind.kind, "name": &*parent.key.name, "uid": object["metadata"]["uid"],
                "controller": true, "blockOwnerDeletion": true,
            });
            let others = child["metadata"]["ownerReferences"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|it| it["controller"] != true);
            child["metadata"]["ownerReferences"] = others.cloned().chain([owner]).collect();
        }
        child
    }

    fn is_remote(&self, child: &Id) -> bool {
        let home = &self.parent.1.key.namespace;
        !home.is_empty() && child.key.namespace != *home
    }

    pub fn end_run(&mut self, prunes: bool) {
        let wanted = std::mem::take(&mut self.wanted);
        self.ensured.clear();
        let kind = |id: &Id, child: &Value| Kind::new(text(child, "/apiVersion"), &id.kind);
        let goes = |id: &Id, child: &mut Value| {
            prunes
                && !wanted.contains(id)
                && (!child::holds_data(&kind(id, child), child) || self.prunable.contains(id))
        };
        for (id, child) in Vec::from_iter(self.children.extract_if(.., goes)) {
            self.need(&kind(&id, &child), None, &id.key.name, &["delete"], None);
            self.store.objects.remove(&id);
            self.given_children.remove(&id);
        }
    }
}

fn as_stored(kind: &Kind, child: &Value) -> Value {
    let mut child = child.clone();
    if kind.is("", "Secret") {
        fold_string_data(&mut child);
    }
    child
}
