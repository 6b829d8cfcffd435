//! `ensure`, `keep` and `children`.
//!
//! Every write here carries a precondition, so that what was decided about one version of an
//! object is never done to another.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::{Value, json};
use trimtab_api::ReconcilerId;
use trimtab_core::{
    ApiError, Failure, Key, Kind, Reason, Reply, Target, child,
    marks::{self, ChildPolicy},
    options::{self, Delete, Update},
    sent,
};
use trimtab_kube::{Object, Resource, Result, Verb, Write, Written};

use super::{
    Run,
    desired::Desired,
    replicas::ScaleTarget,
    rules::{ChildAction, ChildFailures, ExistingChild, Relation, child_action, has_room},
    service,
};
use crate::services::Fact;

/// How often to read a child afresh when a write finds it changed.
pub(super) const ATTEMPTS: usize = 6;

/// Group, kind and key: the same for every version of one object.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ChildId(pub String, pub String, pub Key);

impl ChildId {
    pub fn new(kind: &Kind, key: &Key) -> Self {
        Self(kind.group().to_owned(), kind.kind.clone(), key.clone())
    }
}

/// What a run has asked of its children so far.
#[derive(Default)]
pub(super) struct Children {
    /// Those that were ensured or kept.
    pub wanted: HashSet<ChildId>,
    pub kept: HashSet<ChildId>,
    pub failures: ChildFailures<ChildId>,
    /// By label, the other Reconcilers that have been looked for, and the ID of each that has gone.
    pub others: HashMap<String, Option<ReconcilerId>>,
    /// The Services that wait for another child to give up a port or an address.
    pub postponed: Vec<Desired>,
    /// Those whose `replicas` the guest has stopped setting.
    pub unscaled: Vec<Desired>,
    /// What the autoscalers among them are for.
    pub scale_targets: Vec<ScaleTarget>,
    /// For each namespace that was looked at, the UIDs of what a volume claim would go with.
    pub claim_owners: HashMap<Arc<str>, HashSet<String>>,
    /// One was ensured for which the parent must bear the finalizer, though a watch may have yet to show it.
    pub needs_finalizer: bool,
    /// If this is set, `ensure` changes nothing, and only notes here the options that it was given.
    pub only_asked: Option<HashMap<ChildId, ChildPolicy>>,
    /// Those that `children` has listed, and that are yet to be taken.
    adoptable: HashMap<ChildId, Arc<Object>>,
    /// The hash of each that was ensured, and may be changed.
    ensured: HashMap<ChildId, String>,
    /// The kinds that `children` was asked for.
    listed: HashSet<Kind>,
}

impl Run<'_> {
    pub(super) async fn ensure(&mut self, child: &str, options: &str) -> Result<Reply> {
        let desired = self.desired(child, options).await?;
        if let Some(asked) = &mut self.children.only_asked {
            asked.insert(ChildId::new(&desired.resource.kind, &desired.key), desired.policy);
            let live = self.watches.children(&desired.resource)?.get(&desired.key).await?;
            return Ok(Reply::One(live.map_or(child.into(), |live| live.json.clone())));
        }
        let name = desired.to_string();
        let live = self.ensure_once(desired).await.map_err(|error| error.during(format_args!("ensuring {name}")))?;
        self.report.writes_skipped += u64::from(self.calls.writes_sent == 0);
        Ok(Reply::One(live.json.clone()))
    }

    pub(super) async fn keep(&mut self, child: &Target, _: options::Empty) -> Result<Reply> {
        let (resource, key) = self.locate(child).await?;
        let id = ChildId::new(&resource.kind, &key);
        self.children.wanted.insert(id.clone());
        self.children.kept.insert(id.clone());
        if let Some(refusal) = self.children.failures.pass_over(&id) {
            // No watch tells when a quota or a right allows it.
            self.report.untracked |= !refusal.is(Reason::NotOwned);
            self.warn(&refusal.into());
        } else if self.context.inventory.has(&resource.kind)
            && let Some(live) = self.watches.children(&resource)?.get(&key).await?
            && self.ownership().relation(&resource.kind, &live) == Relation::Unlinked
            && !self.parent.deleting
        {
            self.link(&resource, &live, live.policy()).await?;
        } else if let Some(live) = self.children.adoptable.remove(&id).filter(|_| !self.parent.deleting) {
            self.before_child(&resource, &key, live.policy()).await?;
            self.link(&resource, &live, live.policy()).await?;
        }
        Ok(Reply::Nothing)
    }

    pub(super) async fn children(&mut self, kind: &Kind, _: options::Empty) -> Result<Reply> {
        let resource = self.resource(kind).await?;
        self.children.listed.insert(resource.kind.clone());
        let mut marked = self.watches.children(&resource)?.read(|view| view.marked_for(&self.parent.key)).await?;
        for other in self.adoptable(&resource).await? {
            let Some(whole) = self.context.cache.refresh(&resource, &other.key).await? else { continue };
            marked.retain(|it| it.key != whole.key);
            marked.push(whole.clone());
            if self.ownership().relation(kind, &whole) == Relation::Adoptable {
                self.children.adoptable.insert(ChildId::new(kind, &whole.key), whole);
            }
        }
        marked.sort_by(|one, other| one.key.cmp(&other.key));
        let is_marked = |live: &Object, was_listed| {
            was_listed || live.mark.as_ref().is_some_and(|mark| mark.parent == self.parent.key)
        };
        let marked = self.effects.seen_all(kind, marked, &is_marked);
        let children = marked.iter().filter(|live| match self.ownership().relation(kind, live) {
            Relation::Own | Relation::Unlinked => true,
            Relation::Adoptable => self.children.adoptable.contains_key(&ChildId::new(kind, &live.key)),
            Relation::Foreign(_) => false,
        });
        Ok(Reply::Many { items: children.map(|live| live.json.clone()).collect(), next: None })
    }

    async fn desired(&self, child: &str, options: &str) -> Result<Desired> {
        let child = sent::document(child)?;
        let (resource, key) = self.locate(&sent::child_target(&child)?).await?;
        Desired::new(resource, key, child, options::parse(options)?)
    }

    async fn ensure_once(&mut self, desired: Desired) -> Result<Arc<Object>> {
        let (id, may_change) = (ChildId::new(&desired.resource.kind, &desired.key), desired.update != Update::Never);
        if may_change && self.children.ensured.get(&id).is_some_and(|hash| *hash != desired.hash) {
            return Err(child::ensured_twice());
        }
        self.children.failures.begin_ensure(id.clone());
        self.children.adoptable.remove(&id);
        self.children.wanted.insert(id.clone());
        self.children.scale_targets.extend(desired.scale_target());
        let live = match self.ensure_desired(&desired).await {
            Err(refusal) if may_change && !self.parent.deleting => return self.go_on_without(desired, refusal).await,
            result => result?,
        };
        if may_change
            && self.children.ensured.insert(id, desired.hash.clone()).is_none()
            && desired.has_dropped_replicas(&live, &self.context.manager)
        {
            self.children.unscaled.push(desired);
        }
        Ok(live)
    }

    /// Most guests stop at their first error. Where that would do harm, they get the child as they gave it.
    async fn go_on_without(&mut self, desired: Desired, refusal: ApiError) -> Result<Arc<Object>> {
        let is_going = refusal.has_cause("NamespaceTerminating") && self.ownership().is_remote(&desired.key);
        if !is_going && !service::is_taken(&refusal) {
            return Err(refusal);
        }
        let mut body = self.body(&desired).await?;
        body["metadata"]["namespace"] = json!(&*desired.key.namespace);
        let given = Object::parse(&body.to_string(), &desired.resource.kind)?;
        if is_going {
            let message = format!("{desired} is not made, since its namespace is being deleted");
            self.warn(&Failure::transient(Reason::NamespaceTerminating, message));
        } else if self.awaits_sibling(&desired, &body).await.map_err(blame_module)? {
            self.children.postponed.push(desired);
        } else {
            return Err(refusal);
        }
        Ok(given.into())
    }

    pub(super) async fn ensure_desired(&mut self, desired: &Desired) -> Result<Arc<Object>> {
        let (resource, key, context) = (&desired.resource, &desired.key, self.context);
        let mut live = self.effects.seen(&resource.kind, key, self.watches.children(resource)?.get(key).await?);
        let limit = context.settings.children_per_object;
        if live.is_none()
            && !has_room(self.watches.count_marked_for(&self.parent.key).await, self.children.wanted.len(), limit)
        {
            let message = format!("over the budget of {limit} children for one object (--max-children); make fewer");
            return Err(ApiError::new(413, Reason::BudgetExceeded, message));
        }
        // Someone else's object, found in the way by an earlier run, need not be run into again.
        if live.is_none() && context.cache.follows(resource, key) {
            live = self.read_one(resource, key).await?;
        }
        self.before_child(resource, key, desired.policy).await?;
        if desired.holds_data() && !desired.policy.retain {
            self.hold_parent_for_data(desired).await?;
        }
        for _ in 1..ATTEMPTS {
            let was_there = live.is_some();
            match self.converge(desired, live).await {
                Err(error) if error.is_conflict() || error.is(Reason::AlreadyExists) => {}
                Err(error) if was_there && error.is(Reason::NotFound) => {}
                result => return result,
            }
            live = context.cache.refresh(resource, key).await?;
        }
        self.converge(desired, live).await
    }

    /// What must be written before there is such a child, so that no crash leaves it behind.
    async fn before_child(&mut self, resource: &Arc<Resource>, key: &Key, policy: ChildPolicy) -> Result<()> {
        self.note_inherited(resource).await?;
        self.effects.record(Fact::HasChildOf(&resource.kind)).await?;
        // Until the kind was recorded, the end of a shadow run may have closed its watch.
        self.watches.children(resource)?;
        if self.ownership().is_remote(key) && !policy.retain {
            self.children.needs_finalizer = true;
            self.hold_parent(Some(&resource.kind)).await?;
        }
        Ok(())
    }

    async fn converge(&mut self, desired: &Desired, live: Option<Arc<Object>>) -> Result<Arc<Object>> {
        let Some(mut live) = live else { return self.create(desired).await };
        let (kind, manager) = (&desired.resource.kind, &self.context.manager);
        self.look_for_predecessor(kind, &live).await?;
        let mut existing = self.inspect(desired, &live);
        loop {
            match child_action(&existing, desired.update, &desired.take_from) {
                ChildAction::Refuse(refusal) if refusal.is(Reason::NotOwned) => {
                    // So that the parent runs again when the obstacle changes or goes.
                    return self.read_one(&desired.resource, &desired.key).await.and(Err(refusal));
                }
                ChildAction::Refuse(refusal) => return Err(refusal),
                ChildAction::Leave => return Ok(live),
                ChildAction::Link => live = self.link(&desired.resource, &live, desired.policy).await?,
                ChildAction::Recreate if self.may_delete(kind, &live, desired.policy).await? => {
                    return self.recreate(desired, &live).await;
                }
                ChildAction::Recreate | ChildAction::Update => break,
            }
            let content = desired.compare(&live, manager);
            existing = ExistingChild { relation: Relation::Own, is_marked_as_asked: true, content, ..existing };
        }
        match self.update(desired, live.clone(), &desired.unchanged_fields(&live, manager)).await {
            // It has worked like that, and is not worth failing over or making anew.
            Err(refusal) if refusal.code == 422 && desired.is_in_place_but_for_nulls(&live, manager) => {
                desired.settle(&live, manager);
                Ok(live)
            }
            Err(refusal) if refusal.is_rejection() || refusal.is_denial() => {
                self.after_refusal(desired, &live, refusal).await
            }
            result => result,
        }
    }

    fn inspect(&self, desired: &Desired, live: &Object) -> ExistingChild {
        let (kind, ownership) = (&desired.resource.kind, self.ownership());
        let (relation, other_parent) = match ownership.relation(kind, live) {
            Relation::Foreign(_) if ownership.was_stripped(kind, live, self.watches.former_mark(&live.uid)) => {
                (Relation::Unlinked, None)
            }
            foreign @ Relation::Foreign(_) => (foreign, ownership.other_parent(kind, live)),
            relation => (relation, None),
        };
        let is_labelled = live.labels.get(marks::RECONCILER_LABEL).is_some_and(|label| label == ownership.id.label());
        ExistingChild {
            is_deleting: live.deleting,
            is_parent_deleting: self.parent.deleting,
            is_marked_as_asked: is_labelled && live.policy() == desired.policy,
            content: desired.compare(live, &self.context.manager),
            relation,
            other_parent,
        }
    }

    pub(super) async fn create(&mut self, desired: &Desired) -> Result<Arc<Object>> {
        let mut body = self.body(desired).await?;
        // An apply would silently take over an object that the labelled watch cannot see. No object
        // has version 1, so this one fails if there is any, and creates if there is none.
        body["metadata"]["resourceVersion"] = json!("1");
        let created = self.write_child(desired.write(Verb::FORCE_APPLY, &self.context.manager, &body)).await;
        let created = created.map_err(blame_module)?;
        created.settle(&desired.hash);
        self.report.deletions.claimed.insert(created.uid.clone());
        Ok(created)
    }

    /// The whole object, as it is sent to create it.
    pub(super) async fn body(&self, desired: &Desired) -> Result<Value> {
        let mut body = desired.body(&self.ownership());
        if child::has_nulls(&body) {
            self.context.cache.client.nulls(&desired.resource.kind).await?.leave_out(&mut body);
        }
        Ok(body)
    }

    /// A question to the server, which is no write even in a shadow run.
    pub(super) async fn dry_run(&self, verb: Verb, desired: &Desired, body: &Value) -> Result<Arc<Object>> {
        let write = desired.write(verb, &self.context.manager, body);
        Ok(self.context.cache.write(Write { dry_run: true, ..write }).await?.object)
    }

    pub(super) async fn delete_child(&mut self, resource: &Resource, live: &Object, why: &str) -> Result<()> {
        let only_this = Delete {
            uid: Some(live.uid.clone()),
            resource_version: Some(live.resource_version.clone()),
            ..Delete::default()
        };
        if self.send_delete(resource, &live.key, only_this, None).await? {
            let (kind, revision) = (&resource.kind.kind, &self.config.revision.id);
            let message = format!("deleted {kind} {} under revision {revision}, {why}", live.key);
            self.effects.announce(&self.parent, Reason::ChildDeleted, &message).await;
        }
        Ok(())
    }

    pub(super) async fn write_child(&mut self, write: Write<'_>) -> Result<Arc<Object>> {
        self.send_write(write, None).await.map(|written| self.wrote_child(write.resource, written))
    }

    /// A write that changes only who owns which fields. Returns `live` if that was left out.
    pub(super) async fn write_managers(&mut self, write: Write<'_>, live: Arc<Object>) -> Result<Arc<Object>> {
        let Some(written) = self.effects.write_managers(write).await? else { return Ok(live) };
        self.calls.writes_sent += 1;
        Ok(self.wrote_child(write.resource, written))
    }

    fn wrote_child(&mut self, resource: &Resource, written: Written) -> Arc<Object> {
        // The guest is shown the result, so it needs no further run: unless it has read this kind.
        if !self.children.listed.contains(&resource.kind)
            && !self.calls.reads.keys().any(|(read, _)| read.kind == resource.kind)
        {
            self.report.written.extend(written.object.version());
        }
        self.warned(written.warnings);
        written.object
    }
}

pub(super) fn blame_module(mut error: ApiError) -> ApiError {
    if error.is_rejection() {
        error.message =
            format!("the API server refused it; fix the module, or the object that it was made from: {error}");
    }
    error
}
