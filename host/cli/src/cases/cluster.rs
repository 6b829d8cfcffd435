//! The in-memory `Cluster` that serves a guest's calls in a test case.
//!
//! An undeclared right or an unknown field is noted as a fault and the call goes on, so that one run shows them all. An
//! apply is approximated by a merge patch; there are no field managers.

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_controller::{
    Right,
    rules::{Access, access_of},
    undeclared,
};
use trimtab_core::{
    ApiError, Call, CallError, Cluster, Kind, Reason, Reply, Target, WriteVerb,
    options::{self, PatchType},
    sent::{document, target_of},
};
use trimtab_kube::Selector;

use super::{
    case::Event,
    children::Children,
    http::MockHttp,
    store::{Id, Store},
};
use crate::objects::text;

pub struct CaseCluster {
    pub store: Store,
    pub http: MockHttp,
    pub parent: (Kind, Id),
    rights: Vec<Right>,
    pub children: Children,
    pub events: Vec<Event>,
    pub log: Vec<String>,
    /// What would go wrong on a cluster.
    pub faults: BTreeSet<String>,
}

impl CaseCluster {
    pub fn new(store: Store, http: MockHttp, rights: Vec<Right>, parent: (Kind, Id)) -> Self {
        let children = Children::default();
        Self { store, http, parent, rights, children, events: Vec::new(), log: Vec::new(), faults: BTreeSet::new() }
    }

    /// Notes a fault for each of these rights that the guest does not declare.
    pub fn need(&mut self, kind: &Kind, subresource: Option<&str>, name: &str, verbs: &[&str]) {
        let object = [kind.group(), &self.store.kinds.plural(kind), subresource.unwrap_or_default(), name];
        let lacking = undeclared(&self.rights, object, verbs);
        self.faults.extend(lacking.map(|right| format!("it uses a right that it does not declare: {right}")));
    }

    pub fn remove(&mut self, id: &Id) {
        for objects in [&mut self.store.objects, &mut self.children.current, &mut self.children.given] {
            objects.remove(id);
        }
    }

    pub fn put(&mut self, id: &Id, object: Value) -> Reply {
        let unknown = self.store.put(id, object).into_iter();
        self.faults.extend(unknown.map(|field| format!("it gives {id} {field}")));
        self.found(id)
    }

    pub fn found(&self, id: &Id) -> Reply {
        self.store.objects.get(id).map_or(Reply::Nothing, reply_with)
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
                && options.field_selector.split_terminator(',').all(|term| matches_field(object, term))
        });
        let start: usize = options.next.and_then(|token| token.parse().ok()).unwrap_or(0);
        let end = options.limit.map_or(all.len(), |limit| start.saturating_add(limit.max(1) as usize));
        Ok(Reply::Many {
            next: (end < all.len()).then(|| end.to_string()),
            items: all.into_iter().take(end).skip(start).collect(),
        })
    }

    /// Resolves a target as the host does: the namespace defaults to the parent's, if that has one.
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
        Ok(self.commit(&id, object, &options))
    }

    fn patch(&mut self, target: &Target, patch: &str, options: options::Write) -> Result<Reply, ApiError> {
        let (id, patch) = (self.locate(target)?, document(patch)?);
        let mut live = self.store.objects.get(&id).cloned().ok_or_else(|| not_found(&id))?;
        check_preconditions(&id, &live, &patch["metadata"])?;
        let invalid = |why: String| ApiError::new(422, Reason::Invalid, why);
        if options.patch_type == PatchType::Json {
            let operations = json_patch::Patch::deserialize(patch).map_err(|error| invalid(error.to_string()))?;
            json_patch::patch(&mut live, &operations).map_err(|error| invalid(error.to_string()))?;
        } else {
            json_patch::merge(&mut live, &patch);
        }
        target_of(&live)?;
        Ok(self.commit(&id, live, &options))
    }

    /// Stores a write. A dry run, a review or a subresource such as an eviction is only echoed back.
    fn commit(&mut self, id: &Id, mut object: Value, options: &options::Write) -> Reply {
        let is_review = id.group.ends_with(".k8s.io") && id.kind.ends_with("Review");
        let (kind, old) = (id.kind_of(&object), self.store.objects.get(id));
        match options.subresource.as_deref() {
            _ if options.dry_run || is_review => return reply_with(&object),
            None if self.store.kinds.has_status_subresource(&kind) => {
                object["status"] = old.map_or(Value::Null, |it| it["status"].clone())
            }
            None | Some("status") => {}
            Some(_) => return reply_with(&object),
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
                options::parse::<options::Get>(&options)?;
                self.found(&self.locate(&target)?)
            }
            Call::List { kind, options } => self.list(&kind, options::parse(&options)?)?,
            Call::Children { kind, .. } => many(self.listed(&kind, |id, _| self.children.current.contains_key(id))),
            Call::Ensure { child, options } => self.ensure(&child, &options)?,
            Call::Keep { child, options } => {
                options::parse::<options::Empty>(&options)?;
                let id = self.locate(&child)?;
                self.children.failures.pass_over(&id);
                self.children.wanted.insert(id);
                Reply::Nothing
            }
            Call::Write { verb, object, options } => self.write(verb, &object, options::parse(&options)?)?,
            Call::Patch { target, patch, options } => self.patch(&target, &patch, options::parse(&options)?)?,
            Call::Delete { target, options } => self.delete(&target, options::parse(&options)?)?,
            Call::Discover { kind, .. } if !self.store.kinds.is_served(&kind) => Reply::Nothing,
            Call::Discover { kind, .. } => reply_with(&json!({
                "resource": self.store.kinds.plural(&kind), "namespaced": self.store.kinds.is_namespaced(&kind),
                "verbs": ["create", "delete", "get", "list", "patch", "update", "watch"], "subresources": ["status"],
            })),
            Call::ServerVersion => Reply::One(r#"{"major":"1","minor":"34","gitVersion":"v1.34.0"}"#.into()),
            Call::TakeWarnings => many(Vec::new()),
            Call::Http { request, options } => {
                options::parse::<options::Http>(&options)?;
                Reply::Http(self.http.answer(&request, &mut self.faults)?)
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
impl Cluster for CaseCluster {
    async fn call(&mut self, call: Call) -> Result<Reply, CallError> {
        if let Some(Access { target, subresource, verbs }) = access_of(&call) {
            self.need(&target.kind, subresource.as_deref(), &target.name, verbs);
        }
        let is_about_child = call.is_about_child();
        let reply = self.serve(call);
        if is_about_child {
            self.children.failures.end_call(reply.as_ref().err());
        }
        Ok(reply?)
    }
}

fn reply_with(object: &Value) -> Reply {
    Reply::One(object.to_string().into())
}

fn not_found(id: &Id) -> ApiError {
    ApiError::new(404, Reason::NotFound, format!("{id} not found"))
}

fn check_preconditions(id: &Id, live: &Value, sent: &Value) -> Result<(), ApiError> {
    let holds = |field: &str| sent[field].is_null() || sent[field] == live["metadata"][field];
    let conflict = || ApiError::new(409, Reason::Conflict, format!("{id} has changed"));
    if holds("uid") && holds("resourceVersion") { Ok(()) } else { Err(conflict()) }
}

/// Whether `object` matches one term of a field selector.
fn matches_field(object: &Value, term: &str) -> bool {
    let (path, value) = term.split_once("==").or(term.split_once('=')).unwrap_or_default();
    let field = object.pointer(&format!("/{}", path.trim_end_matches('!').replace('.', "/")));
    let found = field.map(|it| it.as_str().map_or(it.to_string(), String::from)).unwrap_or_default();
    (found == value) != path.ends_with('!')
}
