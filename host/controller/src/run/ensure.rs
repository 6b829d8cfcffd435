//! `ensure`, `keep` and `children`.
//!
//! Every write here carries a precondition, so that what was decided about one version of an
//! object is never done to another.

use std::sync::Arc;

use serde_json::{Value, json};
use trimtab_core::{
    ApiError, Kind, Reply, Target, marks,
    options::{self, Delete, Update},
    queue::Key,
    sent,
};

use super::{ChildId, Run, desired::Desired};
use crate::{
    cache::{Verb, Write},
    client::Resource,
    marks::{Claim, Policy, not_owned},
    object::Object,
};

/// How often to read a child afresh when a write finds it changed.
pub(super) const ATTEMPTS: usize = 6;

impl Run<'_> {
    pub(super) async fn ensure(&mut self, child: &str, options: &str) -> Result<Reply, ApiError> {
        let desired = self.desired(child, options).await?;
        self.wanted.insert(ChildId::new(&desired.resource.kind, &desired.key));
        let live = self.ensure_desired(&desired).await.map_err(|mut error| {
            if error.is_rejection() {
                error.message =
                    format!("the API server refused it; fix the module, or the object that it was made from: {error}");
            }
            error.during(format_args!("ensuring {} {}", desired.resource.kind.kind, desired.key))
        })?;
        if self.writes_sent == 0 && self.shadow.is_none() {
            self.stage.tenant.meter.writes_skipped.inc();
        }
        Ok(Reply::One(live.json.clone()))
    }

    pub(super) async fn keep(&mut self, child: &Target, _: options::Empty) -> Result<Reply, ApiError> {
        let (resource, key) = self.locate(child).await?;
        self.wanted.insert(ChildId::new(&resource.kind, &key));
        if self.stage.tenant.ledger.kinds().contains(&resource.kind)
            && let Some(live) = self.stage.children(&resource)?.get(&key).await?
            && self.family().claim(&resource.kind, &live) == Claim::Unlinked
            && !self.parent.deleting
        {
            let policy = live.mark.as_ref().map(|mark| mark.policy).unwrap_or_default();
            self.link(&resource, &live, policy).await?;
        }
        Ok(Reply::Nothing)
    }

    pub(super) async fn children(&mut self, kind: &Kind, _: options::Empty) -> Result<Reply, ApiError> {
        let resource = self.resource(kind).await?;
        self.listed.insert(resource.kind.clone());
        let marked = self.stage.children(&resource)?.read(|view| view.marked_for(&self.parent.key)).await?;
        let marked = self
            .seen_all(kind, marked, |live, _| live.mark.as_ref().is_some_and(|mark| mark.parent == self.parent.key));
        let children =
            marked.iter().filter(|live| matches!(self.family().claim(kind, live), Claim::Own | Claim::Unlinked));
        Ok(Reply::Many { items: children.map(|live| live.json.clone()).collect(), next: None })
    }

    async fn desired(&self, child: &str, options: &str) -> Result<Desired, ApiError> {
        let child = sent::document(child)?;
        let (resource, key) = self.locate(&sent::child_target(&child)?).await?;
        Desired::new(resource, key, child, options::parse(options)?)
    }

    async fn ensure_desired(&mut self, desired: &Desired) -> Result<Arc<Object>, ApiError> {
        let (resource, key, tenant) = (&desired.resource, &desired.key, &self.stage.tenant);
        let mut live = self.seen(&resource.kind, key, self.stage.children(resource)?.get(key).await?);
        if live.is_none() {
            self.check_room_for_child().await?;
        }
        // Someone else's object, found in the way by an earlier run, need not be run into again.
        if live.is_none() && tenant.cache.follows(resource, key) {
            live = self.read_one(resource, key).await?;
        }
        if self.shadow.is_none() {
            tenant.ledger.record_kind(&resource.kind).await?;
            // Until the kind was recorded, the end of a shadow run may have closed its watch.
            self.stage.children(resource)?;
        }
        if self.family().is_remote(key) && !desired.policy.retain {
            self.hold_parent().await?;
        }
        for _ in 1..ATTEMPTS {
            match self.converge(desired, live).await {
                Err(error) if error.is_conflict() || error.reason == "AlreadyExists" => {}
                result => return result,
            }
            live = tenant.cache.refresh(resource, key).await?;
        }
        self.converge(desired, live).await
    }

    /// Counts what the parent has, not what this run asks for, as a guest that never converges
    /// would otherwise heap children up.
    async fn check_room_for_child(&self) -> Result<(), ApiError> {
        let (mut count, limit) = (0, self.stage.tenant.host.settings.children_per_object);
        for children in self.stage.all_children() {
            count += children.read(|view| view.count_marked_for(&self.parent.key)).await.unwrap_or(0);
        }
        let message = || format!("over the budget of {limit} children for one object (--max-children); make fewer");
        if count < limit { Ok(()) } else { Err(ApiError::new(413, "BudgetExceeded", message())) }
    }

    async fn converge(&mut self, desired: &Desired, live: Option<Arc<Object>>) -> Result<Arc<Object>, ApiError> {
        let Some(mut live) = live else { return self.apply(desired, None).await };
        let is_linked = match self.family().claim(&desired.resource.kind, &live) {
            Claim::Foreign(_) if self.family().may_take(&desired.resource.kind, &live, &desired.take_from) => false,
            Claim::Foreign(why) => {
                // So that the parent runs again when the obstacle changes or goes.
                self.read_one(&desired.resource, &desired.key).await?;
                return Err(not_owned(&why));
            }
            _ if live.deleting => return Err(being_deleted()),
            // Linking it again would have it deleted with a parent that was meant to leave it.
            Claim::Unlinked if self.parent.deleting => return Ok(live),
            Claim::Unlinked | Claim::Adoptable => false,
            Claim::Own => {
                live.mark.as_ref().is_some_and(|mark| mark.policy == desired.policy)
                    && live
                        .labels
                        .get(marks::RECONCILER_LABEL)
                        .is_some_and(|label| label == self.stage.tenant.id.label())
            }
        };
        if !is_linked {
            live = self.link(&desired.resource, &live, desired.policy).await?;
        }
        match (desired.update, desired.was_applied(&live)) {
            (Update::Never, _) => Ok(live),
            _ if desired.is_in_place(&live, &self.stage.tenant.manager) => Ok(live),
            (Update::Recreate, Some(false)) => self.recreate(desired, &live).await,
            // An adopted child may be as wanted already, which only trying can tell.
            (Update::Recreate, None) => match self.apply(desired, Some(&live)).await {
                Err(error) if error.code == 422 => self.recreate(desired, &live).await,
                result => result,
            },
            _ => self.apply(desired, Some(&live)).await,
        }
    }

    async fn apply(&mut self, desired: &Desired, live: Option<&Object>) -> Result<Arc<Object>, ApiError> {
        let mut body = desired.body(&self.family());
        // An apply would silently take over an object that the labelled watch cannot see. No object
        // has version 1, so this one fails if there is any, and creates if there is none.
        body["metadata"]["resourceVersion"] = json!(live.map_or("1", |live| &live.resource_version));
        if let Some(live) = live {
            body["metadata"]["uid"] = json!(live.uid);
        }
        let mut applied = self.write_child(Verb::FORCE_APPLY, &desired.resource, &desired.key, &body).await?;
        if live.is_some() {
            let mut managed = applied.managed_fields();
            if managed.take_back(&self.stage.tenant.manager, marks::SEAL) {
                let patch =
                    json!({"metadata": {"resourceVersion": applied.resource_version, "managedFields": managed}});
                applied = self.write_child(Verb::MERGE, &desired.resource, &desired.key, &patch).await?;
            }
        }
        applied.settle(&desired.hash);
        Ok(applied)
    }

    async fn recreate(&mut self, desired: &Desired, live: &Object) -> Result<Arc<Object>, ApiError> {
        let (resource, key, body) = (&desired.resource, &desired.key, desired.body(&self.family()));
        // The old one must not go for a new one that the server will refuse.
        match self.try_to_create(desired, &body).await {
            // A Service gets its ports and addresses before it is validated.
            Err(error) if error.message.contains("already allocated") => {
                let old = live.read().unwrap_or_default();
                self.try_to_create(desired, &without_allocations_of(&old, body.clone())).await?;
            }
            tried => tried?,
        }
        self.delete_child(resource, live).await?;
        match self.remake_in_shadow(&resource.kind, key, body) {
            Some(remade) => Ok(remade),
            None => self.apply(desired, None).await,
        }
    }

    /// A create is validated before its name is found taken. A quota counts the old object too.
    async fn try_to_create(&mut self, desired: &Desired, body: &Value) -> Result<(), ApiError> {
        let tenant = &self.stage.tenant;
        let create = Write::new(Verb::Create, &desired.resource, &desired.key, &tenant.manager, body);
        self.count_write();
        match tenant.cache.write(Write { dry_run: true, ..create }).await {
            Err(error) if error.code != 409 && !error.message.contains("exceeded quota") => Err(error),
            _ => Ok(()),
        }
    }

    /// Ties an existing object to the parent, and changes nothing else about it.
    async fn link(&mut self, resource: &Resource, live: &Object, policy: Policy) -> Result<Arc<Object>, ApiError> {
        let tenant = &self.stage.tenant;
        // The garbage collector may have just cut this link, for a deletion that our cache has yet to see.
        let parent = tenant.cache.refresh(&self.stage.resource, &self.parent.key).await?;
        if !parent.is_some_and(|parent| parent.uid == self.parent.uid && parent.deleting == self.parent.deleting) {
            return Err(ApiError::new(410, "ParentDeleted", "its parent has been deleted"));
        }
        let family = self.family();
        let mut metadata = json!({
            "uid": live.uid,
            "resourceVersion": live.resource_version,
            "labels": {marks::RECONCILER_LABEL: family.id.label()},
            "annotations": family.annotations(&resource.kind, &live.key, policy),
            "ownerReferences": family.owners(&live.key, policy, &live.owners),
        });
        let mut managed = live.managed_fields();
        if managed.inherit(&self.adopt.field_managers, &tenant.manager, "")
            || managed.begin(&tenant.manager, &resource.kind.api_version, marks::RECONCILER_LABEL)
        {
            metadata["managedFields"] = json!(managed);
        }
        self.write_child(Verb::MERGE, resource, &live.key, &json!({"metadata": metadata})).await
    }

    pub(super) async fn delete_child(&mut self, resource: &Resource, live: &Object) -> Result<(), ApiError> {
        let only_this = Delete {
            uid: Some(live.uid.clone()),
            resource_version: Some(live.resource_version.clone()),
            ..Delete::default()
        };
        self.count_write();
        self.send_delete(&self.stage.tenant.cache.client, resource, &live.key, only_this).await
    }

    async fn write_child(
        &mut self,
        verb: Verb,
        resource: &Resource,
        key: &Key,
        body: &Value,
    ) -> Result<Arc<Object>, ApiError> {
        let tenant = &self.stage.tenant;
        self.count_write();
        let written = self.send_write(Write::new(verb, resource, key, &tenant.manager, body)).await?;
        // The guest is shown the result, so it needs no further run: unless it has read this kind.
        if !self.listed.contains(&resource.kind) && !self.reads.keys().any(|(read, _)| read.kind == resource.kind) {
            self.written.extend(written.object.version());
        }
        self.warned(written.warnings);
        Ok(written.object)
    }
}

/// A Service that leaves it to the server to choose what `old` holds.
fn without_allocations_of(old: &Value, mut new: Value) -> Value {
    let (old, spec) = (&old["spec"], &mut new["spec"]);
    let ports = old["ports"].as_array().into_iter().flatten().map(|port| &port["nodePort"]);
    let held = Vec::from_iter(ports.chain([&old["healthCheckNodePort"], &old["clusterIP"], &old["clusterIPs"]]));
    let release = |fields: &mut Value, names: &[&str]| {
        let Some(fields) = fields.as_object_mut() else { return };
        fields.retain(|name, value| !names.contains(&name.as_str()) || *value == "None" || !held.contains(&&*value));
    };
    release(spec, &["healthCheckNodePort", "clusterIP", "clusterIPs"]);
    spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten().for_each(|it| release(it, &["nodePort"]));
    new
}

fn being_deleted() -> ApiError {
    ApiError::new(409, "ChildTerminating", "it is being deleted, and is made anew once its finalizers let it go")
}
