//! `ensure` and pruning for a case, by the host's rules.

use serde_json::{Value, json};
use trimtab_core::{
    ApiError, Kind, Reply,
    options::{self, Update},
    sent::{child_target, document},
};

use super::{store::Id, world::World};
use crate::objects::text;

impl World {
    pub fn ensure(&mut self, child: &str, options: &str) -> Result<Reply, ApiError> {
        let (child, options) = (document(child)?, options::parse::<options::Ensure>(options)?);
        let target = child_target(&child)?;
        let (id, (parent_kind, parent)) = (self.locate(&target)?, self.parent.clone());
        self.need(&target.kind, None, "", &["list", "watch", "create", "patch"], None);
        if self.is_remote(&id) && !options.retain {
            // For the finalizer that the host puts on it.
            self.need(&parent_kind, None, &parent.key.name, &["patch"], None);
        }
        let (exists, before) = (self.store.objects.contains_key(&id), self.children.get(&id).cloned());
        if exists && before.is_none() && options.take_from.is_empty() {
            return Err(ApiError::new(409, "NotOwned", format!("{id} exists and is no child of this object")));
        }
        self.wanted.insert(id.clone());
        self.prunable.extend(options.prunable.then(|| id.clone()));
        if exists && (options.update == Update::Never || before.as_ref() == Some(&child)) {
            return Ok(self.found(&id));
        }
        let mut desired = child.clone();
        if let Some(fields) = desired.as_object_mut().filter(|_| self.store.kinds.has_status_subresource(&target.kind))
        {
            fields.remove("status");
        }
        // A given child stands for one that the guest has made, with what the cluster has added since.
        let mut live = self.given_children.get(&id).cloned().unwrap_or_default();
        json_patch::merge(&mut live, &desired);
        if exists && options.update == Update::Recreate && before.as_ref() != Some(&live) {
            self.need(&target.kind, None, &target.name, &["delete"], None);
            self.store.objects.remove(&id);
            self.given_children.remove(&id);
            live = desired;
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
        let kind = |id: &Id, child: &Value| Kind::new(text(child, "/apiVersion"), &id.kind);
        let goes = |id: &Id, child: &mut Value| {
            prunes && !wanted.contains(id) && (!kind(id, child).is_precious() || self.prunable.contains(id))
        };
        for (id, child) in Vec::from_iter(self.children.extract_if(.., goes)) {
            self.need(&kind(&id, &child), None, &id.key.name, &["delete"], None);
            self.store.objects.remove(&id);
            self.given_children.remove(&id);
        }
    }
}
