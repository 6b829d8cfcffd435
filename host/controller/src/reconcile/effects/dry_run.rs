//! The effects of a shadow run. Each write is a server-side dry run, whose result the run's later reads see in place of
//! the cluster's. Nothing is logged, recorded or sent over HTTP.
//!
//! The server cannot build one dry run on another. Where the run would need that, it ends as undecided instead of
//! guessing.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use serde_json::{Map, Value, json};
use trimtab_core::{
    ApiError, HttpRequest, HttpResponse, Key, Kind, RunError,
    memory::Charge,
    options::{self, Delete},
};
use trimtab_kube::{Object, Resource, Result, Verb, Write, Written};

use super::{Belongs, Effects};
use crate::{context::ReconcilerContext, reconcile::ensure::ChildId};

pub(crate) struct DryRun<'a> {
    context: &'a ReconcilerContext,
    changes: BTreeMap<ChildId, ObjectDiff>,
    /// Of those.
    memory: Charge,
    /// Why dry runs cannot tell how the run would go on. It ends there.
    pub undecided: Option<String>,
    /// The refusals that the run has met with, even those that the guest ignored.
    pub refusals: Refusals,
}

#[derive(Default)]
pub(crate) struct Refusals {
    /// The first for which a right was lacking.
    pub forbidden: Option<ApiError>,
    /// The first that was nobody's fault, which makes the run worthless.
    pub outage: Option<ApiError>,
    /// A write found its object changed, perhaps by the active revision a moment ago.
    pub has_conflict: bool,
    /// One was a 500, which may pass by itself.
    pub has_server_error: bool,
}

/// What would become of one object. `None` is that it does not exist.
#[derive(Clone)]
pub(crate) struct ObjectDiff {
    pub kind: Kind,
    pub key: Key,
    pub before: Option<Arc<Object>>,
    pub after: Option<Arc<Object>>,
}

impl ObjectDiff {
    fn is_void(&self) -> bool {
        let content = |object: &Option<Arc<Object>>| object.as_ref().map(|object| object.read::<Value>().ok());
        content(&self.before) == content(&self.after)
    }

    /// One that is made anew counts, since what it held is lost.
    pub fn is_deletion(&self) -> bool {
        self.before.as_ref().is_some_and(|before| self.after.as_ref().is_none_or(|after| after.uid != before.uid))
    }
}

impl<'a> DryRun<'a> {
    pub fn new(context: &'a ReconcilerContext) -> Self {
        Self {
            context,
            changes: BTreeMap::new(),
            memory: context.quota.memory.charge(),
            undecided: None,
            refusals: Refusals::default(),
        }
    }

    /// Without those that would leave their object as it is.
    pub fn diffs(&self) -> Vec<ObjectDiff> {
        self.changes.values().filter(|change| !change.is_void()).cloned().collect()
    }

    /// Ends the run as undecided. The guest never sees the error.
    fn give_up(&mut self, why: String) -> ApiError {
        ApiError::bad_request(self.undecided.get_or_insert(why).clone())
    }

    /// The server knows nothing of an earlier dry run, so its refusal of a second one proves nothing.
    fn refused(&mut self, id: &ChildId, error: ApiError) -> ApiError {
        let is_made_or_gone = self.changes.get(id).is_some_and(|it| it.before.is_none() || it.after.is_none());
        if is_made_or_gone && !error.is_forbidden() && !error.is_transient() {
            return self.give_up(format!("{} {} is written twice, and a dry run cannot build on another", id.1, id.2));
        }
        error
    }
}

#[async_trait]
impl Effects for DryRun<'_> {
    async fn write(&mut self, write: Write<'_>, account: Option<Key>) -> Result<Written> {
        let (cache, Write { resource, verb, .. }) = (&self.context.cache, write);
        let (client, id) = (cache.client.acting_as(account), ChildId::new(&resource.kind, write.key));
        let is_whole = matches!(write.subresource, None | Some("status"));
        let earlier = self.changes.get(&id).cloned();
        let tried = cache.write(Write { dry_run: true, client: Some(&client), ..write }).await;
        if write.dry_run {
            return tried;
        }
        let mut written = tried.map_err(|error| self.refused(&id, error))?;
        // What is no object, such as a review, has no name.
        if written.object.key.name.is_empty() || (!is_whole && matches!(verb, Verb::Create)) {
            return Ok(written);
        }
        let (key, subresource) = (written.object.key.clone(), write.subresource.filter(|_| !is_whole));
        let before = match &earlier {
            Some(earlier) if is_whole => earlier.before.clone(),
            _ if written.object.is_unstored() => None,
            // Whoever may write an object need not be allowed to read it.
            _ => {
                let stored = client.get(resource, &key, subresource).await.ok().flatten();
                Some(stored.map_or(written.object.clone(), Arc::new))
            }
        };
        if let Some((before, meanwhile)) = before.as_ref().zip(earlier.and_then(|it| it.after)).filter(|_| is_whole) {
            let content = rebase(&before.read()?, written.object.read()?, meanwhile.read()?);
            written.object = written.object.with_content(&content)?.into();
        }
        let kind = subresource.map_or(resource.kind.clone(), |name| {
            Kind::new(&resource.kind.api_version, format!("{}/{name}", resource.kind.kind))
        });
        self.memory.grow(2 * written.object.size())?;
        let after = Some(written.object.clone()).filter(|object| !object.gone);
        self.changes.insert(ChildId::new(&kind, &key), ObjectDiff { kind, key, before, after });
        Ok(written)
    }

    async fn delete(&mut self, resource: &Resource, key: &Key, options: Delete, account: Option<Key>) -> Result<bool> {
        let (cache, id, was_dry) = (&self.context.cache, ChildId::new(&resource.kind, key), options.dry_run);
        let client = cache.client.acting_as(account);
        let tried = cache.delete(&client, resource, key, &Delete { dry_run: true, ..options }).await;
        if was_dry {
            return tried;
        }
        tried.map_err(|error| self.refused(&id, error))?;
        // Whoever may delete an object need not be allowed to read it.
        let unread = json!({"metadata": {"namespace": &*key.namespace, "name": &*key.name}});
        let found = client.get(resource, key, None).await;
        let found = found.or_else(|_| Object::parse(&unread.to_string(), &resource.kind).map(Some))?.map(Arc::new);
        let before = self.changes.get(&id).map_or(found, |earlier| earlier.before.clone());
        self.changes.insert(id, ObjectDiff { kind: resource.kind.clone(), key: key.clone(), before, after: None });
        Ok(false)
    }

    fn remake(&mut self, kind: &Kind, key: &Key, mut object: Value) -> Option<Arc<Object>> {
        object["metadata"]["namespace"] = json!(&*key.namespace);
        let change = self.changes.get_mut(&ChildId::new(kind, key))?;
        change.after = Object::parse(&object.to_string(), kind).ok().map(Arc::new);
        change.after.clone()
    }

    fn seen(&self, kind: &Kind, key: &Key, stored: Option<Arc<Object>>) -> Option<Arc<Object>> {
        self.changes.get(&ChildId::new(kind, key)).map_or(stored, |it| it.after.clone())
    }

    fn seen_all(&self, kind: &Kind, stored: Vec<Arc<Object>>, belongs: Belongs<'_>) -> Vec<Arc<Object>> {
        let mut all = BTreeMap::from_iter(stored.into_iter().map(|object| (object.key.clone(), object)));
        for change in self.changes.values().filter(|change| change.kind.is_like(kind)) {
            let was_listed = all.remove(&change.key).is_some();
            let after = change.after.clone().filter(|after| belongs(after, was_listed));
            all.extend(after.map(|after| (change.key.clone(), after)));
        }
        all.into_values().collect()
    }

    fn note(&mut self, error: &ApiError) {
        let made = self.changes.values().filter(|it| it.after.is_some() && !it.is_void());
        let has_made = |kinds: &[&str]| made.clone().any(|it| kinds.contains(&it.kind.kind.as_str()));
        let may_follow_from_a_dry_run = match error.code {
            404 => self.changes.values().any(|it| it.before.is_none()) || has_made(&["CustomResourceDefinition"]),
            403 => {
                has_made(&["Namespace", "Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding", "ServiceAccount"])
            }
            _ => false,
        };
        match error.code {
            _ if self.undecided.is_some() => {}
            _ if may_follow_from_a_dry_run => {
                self.undecided = Some(format!("this may depend on an earlier write, which was only a dry run: {error}"))
            }
            409 => self.refusals.has_conflict = true,
            403 => drop(self.refusals.forbidden.get_or_insert_with(|| error.clone())),
            // It may be one webhook's answer about one object, so it is compared like any failure.
            500 => self.refusals.has_server_error = true,
            429 if error.has_cause("DisruptionBudget") => {}
            0 | 401 | 408 | 429 | 502..=504 => drop(self.refusals.outage.get_or_insert_with(|| error.clone())),
            _ => {}
        }
    }

    async fn http(&mut self, _: HttpRequest, _: options::Http) -> Result<HttpResponse> {
        // Even a GET may have an effect.
        Err(self.give_up("it sends an HTTP request, which has no dry run".into()))
    }

    fn require_real_writes(&mut self, why: String) -> Result<()> {
        Err(self.give_up(why))
    }

    fn halt(&self) -> Option<RunError> {
        self.undecided.clone().map(RunError::Host)
    }
}

/// `meanwhile`, with whatever `now` has changed of `base`. Each dry run starts from what is stored.
fn rebase(base: &Value, now: Value, meanwhile: Value) -> Value {
    match (now, meanwhile) {
        (now, meanwhile) if now == *base => meanwhile,
        (Value::Object(mut now), Value::Object(mut meanwhile)) => {
            let names = Vec::from_iter(now.keys().chain(meanwhile.keys()).cloned().collect::<BTreeSet<_>>());
            let take = |fields: &mut Map<String, Value>, name| fields.remove(name).unwrap_or_default();
            let fields = names
                .iter()
                .map(|name| (name.clone(), rebase(&base[name], take(&mut now, name), take(&mut meanwhile, name))));
            fields.filter(|(_, value)| !value.is_null()).collect()
        }
        (now, _) => now,
    }
}
