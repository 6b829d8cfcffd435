//! The other side of the seam for a case: a cluster in memory, which notes what the guest does wrong.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use serde_json::{Value, json};
use trimtab_controller::{
    Right,
    rules::{Access, access_of},
    undeclared,
};
use trimtab_core::{
    ApiError, Call, CallError, Cluster, Kind, Reason, Reply, Target, WriteVerb,
    marks::ChildPolicy,
    options::{self, PatchType},
    sent::{document, target_of},
};
use trimtab_kube::Selector;

use super::{
    case::Event,
    store::{Id, Store},
    web::Web,
};
use crate::objects::text;

pub struct World {
    pub store: Store,
    pub web: Web,
    pub parent: (Kind, Id),
    rights: Vec<Right>,
    /// Each as it was given.
    pub given_children: BTreeMap<Id, Value>,
    /// Each as it was last ensured, or else given.
    pub children: BTreeMap<Id, Value>,
    /// Those that this run has ensured or kept.
    pub wanted: BTreeSet<Id>,
    /// Those that this run has ensured, and may have changed.
    pub ensured: BTreeSet<Id>,
    pub policies: BTreeMap<Id, ChildPolicy>,
    /// The first `ensure` or `keep` of this run that failed.
    pub failed_child: Option<ApiError>,
    pub events: Vec<Event>,
    pub log: Vec<String>,
    /// What would go wrong on a cluster.
    pub faults: BTreeSet<String>,
}

impl World {
    pub fn new(store: Store, web: Web, rights: Vec<Right>, parent: (Kind, Id), children: BTreeMap<Id, Value>) -> Self {
        let (given_children, (policies, wanted, ensured, failed_child, events, log, faults)) =
            (children.clone(), Default::default());
        let mut world = Self {
            store,
            web,
            parent,
            rights,
            given_children,
            children,
            policies,
            wanted,
            ensured,
            failed_child,
            events,
            log,
            faults,
        };
        for (id, child) in world.children.clone() {
            let annotations = serde_json::from_value(child["metadata"]["annotations"].clone()).unwrap_or_default();
            world.put_child(&id, child, ChildPolicy::read(&annotations));
        }
        world
    }

    /// Notes a right that the guest does not declare. The call goes on, so that all of them show.
    pub fn need(&mut self, kind: &Kind, subresource: Option<&str>, name: &str, verbs: &[&str]) {
        let lacking =
            undeclared(&self.rights, [kind.group(), &self.store.kinds.plural(kind), name], subresource, verbs);
        self.faults.extend(lacking.map(|right| format!("it uses a right that it does not declare: {right}")));
    }

    pub fn remove(&mut self, id: &Id) {
        for objects in [&mut self.store.objects, &mut self.children, &mut self.given_children] {
            objects.remove(id);
        }
    }

    pub fn put(&mut self, id: &Id, object: Value) -> Reply {
        let unknown = self.store.put(id, object).into_iter();
        self.faults.extend(unknown.map(|field| format!("it gives {id} {field}")));
        self.found(id)
    }

    pub fn found(&self, id: &Id) -> Reply {
        self.store.objects.get(id).map_or(Reply::Nothing, |object| Reply::One(object.to_string().into()))
    }

    fn listed(&self, kind: &Kind, belongs: impl Fn(&Id, &Value) -> bool) -> Vec<trimtab_core::Json> {
        let all = self.store.objects.iter().filter(|(id, object)| kind.is(&id.group, &id.kind) && belongs(id, object));
        all.map(|(_, object)| object.to_string().into()).collect()
    }

    fn list(&mut self, kind: &Kind, options: options::List) -> Result<Reply, ApiError> {
        options.is_live()?;
        let place = self.store.id(&Target { kind: kind.clone(), namespace: options.namespace, name: String::new() });
        let labels = Selector::parse(&options.label_selector).map_err(ApiError::bad_request)?;
        let all = self.listed(kind, |id, object| {
            (options.all_namespaces || id.key.namespace == place.key.namespace)
                && labels.matches(&serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default())
                && options.field_selector.split_terminator(',').all(|term| has_field(object, term))
        });
        let start: usize = options.next.and_then(|token| token.parse().ok()).unwrap_or(0);
        let end = options.limit.map_or(all.len(), |limit| start.saturating_add(limit.max(1) as usize));
        Ok(Reply::Many {
            next: (end < all.len()).then(|| end.to_string()),
            items: all.into_iter().take(end).skip(start).collect(),
        })
    }

    /// As the host finds the object that a guest names.
    pub fn locate(&self, target: &Target) -> Result<Id, ApiError> {
        let has_none = self.parent.1.key.namespace.is_empty() && target.namespace.as_deref().is_none_or(str::is_empty);
        match has_none && self.store.kinds.is_namespaced(&target.kind) {
            true => Err(ApiError::bad_request(format!("name a namespace for {}", target.kind))),
            false => Ok(self.store.id(target)),
        }
    }

    fn write(&mut self, verb: WriteVerb, object: &str, options: options::Write) -> Result<Reply, ApiError> {
        let mut object = document(object)?;
        let mut target = target_of(&object)?;
        if target.name.is_empty() {
            target.name = format!("{}{:05}", text(&object, "/metadata/generateName"), self.store.objects.len());
        }
        let (id, subresource) = (self.locate(&target)?, options.subresource.as_deref());
        let live = self.store.objects.get(&id).cloned();
        if verb == WriteVerb::Apply && live.is_none() && options.account.is_none() {
            self.need(&target.kind, subresource, &target.name, &["create"]);
        }
        match (verb, live) {
            (WriteVerb::Create, Some(_)) if subresource.is_none() => {
                return Err(ApiError::new(409, Reason::AlreadyExists, format!("{id} already exists")));
            }
            (WriteVerb::Replace, None) => return Err(not_found(&id)),
            (_, Some(mut live)) => {
                check_preconditions(&id, &live, &object["metadata"])?;
                if verb == WriteVerb::Apply {
                    json_patch::merge(&mut live, &object);
                    object = live;
                }
            }
            _ => {}
        }
        Ok(self.carry_out(&id, object, &options))
    }

    fn patch(&mut self, target: &Target, patch: &str, options: options::Write) -> Result<Reply, ApiError> {
        let (id, patch) = (self.locate(target)?, document(patch)?);
        let mut live = self.store.objects.get(&id).cloned().ok_or_else(|| not_found(&id))?;
        check_preconditions(&id, &live, &patch["metadata"])?;
        let invalid = |why: String| ApiError::new(422, Reason::Invalid, why);
        if options.patch_type == PatchType::Json {
            let operations: json_patch::Patch =
                serde_json::from_value(patch).map_err(|error| invalid(error.to_string()))?;
            json_patch::patch(&mut live, &operations).map_err(|error| invalid(error.to_string()))?;
        } else {
            json_patch::merge(&mut live, &patch);
        }
        target_of(&live)?;
        Ok(self.carry_out(&id, live, &options))
    }

    /// A review, or a subresource such as an eviction, only gets its answer.
    fn carry_out(&mut self, id: &Id, mut object: Value, options: &options::Write) -> Reply {
        let is_review = id.group.ends_with(".k8s.io") && id.kind.ends_with("Review");
        let (kind, old) = (id.kind_of(&object), self.store.objects.get(id));
        match options.subresource.as_deref() {
            _ if options.dry_run || is_review => return Reply::One(object.to_string().into()),
            None if self.store.kinds.has_status_subresource(&kind) => {
                object["status"] = old.map_or(Value::Null, |it| it["status"].clone())
            }
            None | Some("status") => {}
            Some(_) => return Reply::One(object.to_string().into()),
        }
        self.put(id, object)
    }

    fn delete(&mut self, target: &Target, options: options::Delete) -> Result<Reply, ApiError> {
        let id = self.locate(target)?;
        if let Some(live) = self.store.objects.get(&id) {
            check_preconditions(&id, live, &json!({"uid": options.uid, "resourceVersion": options.resource_version}))?;
        }
        if !options.dry_run {
            self.remove(&id);
        }
        Ok(Reply::Nothing)
    }

    fn serve(&mut self, call: Call) -> Result<Reply, ApiError> {
        let many = |items| Reply::Many { items, next: None };
        Ok(match call {
            Call::Get { target, options } => {
                options::parse::<options::Get>(&options).and(self.locate(&target)).map(|id| self.found(&id))?
            }
            Call::List { kind, options } => self.list(&kind, options::parse(&options)?)?,
            Call::Children { kind, .. } => many(self.listed(&kind, |id, _| self.children.contains_key(id))),
            Call::Ensure { child, options } => self.ensure(&child, &options)?,
            Call::Keep { child, options } => {
                options::parse::<options::Empty>(&options)?;
                self.wanted.insert(self.locate(&child)?);
                Reply::Nothing
            }
            Call::Write { verb, object, options } => self.write(verb, &object, options::parse(&options)?)?,
            Call::Patch { target, patch, options } => self.patch(&target, &patch, options::parse(&options)?)?,
            Call::Delete { target, options } => self.delete(&target, options::parse(&options)?)?,
            Call::Discover { kind, .. } if !self.store.kinds.is_served(&kind) => Reply::Nothing,
            Call::Discover { kind, .. } => {
                let (kinds, verbs) =
                    (&self.store.kinds, ["create", "delete", "get", "list", "patch", "update", "watch"]);
                let found = json!({"resource": kinds.plural(&kind), "namespaced": kinds.is_namespaced(&kind), "verbs": verbs, "subresources": ["status"]});
                Reply::One(found.to_string().into())
            }
            Call::ServerVersion => Reply::One(r#"{"major":"1","minor":"34","gitVersion":"v1.34.0"}"#.into()),
            Call::TakeWarnings => many(Vec::new()),
            Call::Http { request, options } => {
                options::parse::<options::Http>(&options)?;
                Reply::Http(self.web.answer(&request, &mut self.faults)?)
            }
            Call::Event { reason, message, options } => {
                let event =
                    Event { event_type: options::parse::<options::Event>(&options)?.event_type, reason, message };
                if !self.events.contains(&event) {
                    self.events.push(event);
                }
                Reply::Nothing
            }
            Call::Log { level, message, fields } => {
                self.log.push(format!("{level:?}: {message} {fields}"));
                Reply::Nothing
            }
        })
    }
}

#[async_trait]
impl Cluster for World {
    async fn call(&mut self, call: Call) -> Result<Reply, CallError> {
        if let Some(Access { target, subresource, verbs }) = access_of(&call) {
            self.need(&target.kind, subresource.as_deref(), &target.name, verbs);
        }
        let (is_about_child, reply) = (call.is_about_child(), self.serve(call));
        self.failed_child = self.failed_child.take().or(reply.as_ref().err().filter(|_| is_about_child).cloned());
        Ok(reply?)
    }
}

fn not_found(id: &Id) -> ApiError {
    ApiError::new(404, Reason::NotFound, format!("{id} not found"))
}

fn check_preconditions(id: &Id, live: &Value, sent: &Value) -> Result<(), ApiError> {
    let holds = |field: &&str| sent[*field].is_null() || sent[*field] == live["metadata"][*field];
    ["uid", "resourceVersion"]
        .iter()
        .all(holds)
        .then_some(())
        .ok_or_else(|| ApiError::new(409, Reason::Conflict, format!("{id} has changed")))
}

/// For one term of a field selector.
fn has_field(object: &Value, term: &str) -> bool {
    let (path, value) = term.split_once("==").or(term.split_once('=')).unwrap_or_default();
    let found = match object.pointer(&format!("/{}", path.trim_end_matches('!').replace('.', "/"))) {
        None => String::new(),
        Some(field) => field.as_str().map_or(field.to_string(), String::from),
    };
    (found == value) != path.ends_with('!')
}
