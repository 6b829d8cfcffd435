//! Every write of a run passes through here. In a shadow run it becomes a dry run, whose result the
//! run's later reads see in place of the cluster's.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Map, Value, json};
use trimtab_core::{
    ApiError, Failure, Kind,
    options::{Delete, Event},
    queue::Key,
};
use trimtab_kube::{Client, Object, Query, Resource, Verb, Write, Written};

use super::{ChildId, Run};

/// What a shadow run would have done so far.
#[derive(Default)]
pub(crate) struct Shadow {
    changes: BTreeMap<ChildId, ObjectDiff>,
    /// Why dry runs cannot tell how the run would go on. It ends there.
    pub undecided: Option<String>,
    /// The first call that a right was lacking for, even if the guest made light of it.
    pub forbidden: Option<ApiError>,
    /// In a preview, the first call that takes a right which the module does not declare.
    pub undeclared: Option<ApiError>,
    /// The first call that failed through nobody's fault, which makes the run worthless.
    pub outage: Option<ApiError>,
    /// A write found its object changed, perhaps by the active revision a moment ago.
    pub has_conflicted: bool,
    /// A call got a 500, which may pass by itself.
    pub has_met_a_fault: bool,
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

impl Shadow {
    /// Without those that would leave their object as it is.
    pub fn into_changes(self) -> Vec<ObjectDiff> {
        self.changes.into_values().filter(|change| !change.is_void()).collect()
    }

    pub(super) fn note(&mut self, error: &ApiError) {
        let has_made = |kinds: &[&str]| {
            self.changes
                .values()
                .any(|it| it.after.is_some() && !it.is_void() && kinds.contains(&it.kind.kind.as_str()))
        };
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
            409 => self.has_conflicted = true,
            403 => drop(self.forbidden.get_or_insert_with(|| error.clone())),
            // It may be one webhook's answer about one object, so it is compared like any failure.
            500 => self.has_met_a_fault = true,
            429 if error.has_cause("DisruptionBudget") => {}
            0 | 401 | 408 | 429 | 502..=504 => drop(self.outage.get_or_insert_with(|| error.clone())),
            _ => {}
        }
    }

    /// Ends the run as undecided. The guest never sees the error.
    pub(super) fn give_up(&mut self, why: String) -> ApiError {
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

impl Run<'_> {
    pub async fn send_write(&mut self, write: Write<'_>) -> Result<Written, ApiError> {
        let (cache, id) = (&self.watches.context.cache, ChildId::new(&write.resource.kind, write.key));
        let Some(shadow) = self.shadow.as_mut().filter(|_| !write.dry_run) else { return cache.write(write).await };
        let (client, resource, verb) = (write.client.unwrap_or(&cache.client), write.resource, write.verb);
        let is_whole = matches!(write.subresource, None | Some("status"));
        let earlier = shadow.changes.get(&id).cloned();
        let mut written = match cache.write(Write { dry_run: true, ..write }).await {
            Ok(written) => written,
            Err(error) => return Err(shadow.refused(&id, error)),
        };
        // What is no object, such as a review, has no name.
        if written.object.key.name.is_empty() || (!is_whole && matches!(verb, Verb::Create)) {
            return Ok(written);
        }
        let (key, subresource) = (written.object.key.clone(), write.subresource.filter(|_| !is_whole));
        let before = match &earlier {
            Some(earlier) if is_whole => earlier.before.clone(),
            _ if is_new(&written.object) => None,
            // Whoever may write an object need not be allowed to read it.
            _ => Some(
                client
                    .get(resource, &key, subresource)
                    .await
                    .ok()
                    .flatten()
                    .map_or_else(|| written.object.clone(), Arc::new),
            ),
        };
        if let Some((before, meanwhile)) = before.as_ref().zip(earlier.and_then(|it| it.after)).filter(|_| is_whole) {
            written.object = Arc::new(written.object.with_content(&rebase(
                &before.read()?,
                written.object.read()?,
                meanwhile.read()?,
            ))?);
        }
        let kind = subresource.map_or(resource.kind.clone(), |name| {
            Kind::new(&resource.kind.api_version, format!("{}/{name}", resource.kind.kind))
        });
        let after = Some(written.object.clone()).filter(|object| !object.gone);
        shadow.changes.insert(ChildId::new(&kind, &key), ObjectDiff { kind, key, before, after });
        Ok(written)
    }

    pub(super) async fn send_delete(
        &mut self,
        client: &Client,
        resource: &Resource,
        key: &Key,
        options: Delete,
    ) -> Result<(), ApiError> {
        let (cache, id) = (&self.watches.context.cache, ChildId::new(&resource.kind, key));
        let Some(shadow) = self.shadow.as_mut().filter(|_| !options.dry_run) else {
            return cache.delete_through(client, resource, key, &options).await;
        };
        let tried = cache.delete_through(client, resource, key, &Delete { dry_run: true, ..options }).await;
        tried.map_err(|error| shadow.refused(&id, error))?;
        // Whoever may delete an object need not be allowed to read it.
        let unread = json!({"metadata": {"namespace": &*key.namespace, "name": &*key.name}});
        let found = client
            .get(resource, key, None)
            .await
            .or_else(|_| Object::parse(&unread.to_string(), &resource.kind).map(Some))?
            .map(Arc::new);
        let before = shadow.changes.get(&id).map_or(found, |earlier| earlier.before.clone());
        shadow.changes.insert(id, ObjectDiff { kind: resource.kind.clone(), key: key.clone(), before, after: None });
        Ok(())
    }

    /// Notes that `key`, which the run has deleted, would be made anew as `object`.
    pub(super) fn remake_in_shadow(&mut self, kind: &Kind, key: &Key, mut object: Value) -> Option<Arc<Object>> {
        object["metadata"]["namespace"] = json!(&*key.namespace);
        let change = self.shadow.as_mut()?.changes.get_mut(&ChildId::new(kind, key))?;
        change.after = Object::parse(&object.to_string(), kind).ok().map(Arc::new);
        change.after.clone()
    }

    /// `live`, unless the run's own dry runs have changed it.
    pub(super) fn seen(&self, kind: &Kind, key: &Key, live: Option<Arc<Object>>) -> Option<Arc<Object>> {
        self.shadow
            .as_ref()
            .and_then(|shadow| shadow.changes.get(&ChildId::new(kind, key)))
            .map_or(live, |it| it.after.clone())
    }

    /// The same for a list, which has the objects that `belongs` holds of.
    pub(super) fn seen_all(
        &self,
        kind: &Kind,
        live: Vec<Arc<Object>>,
        belongs: impl Fn(&Object, bool) -> bool,
    ) -> Vec<Arc<Object>> {
        let Some(shadow) = &self.shadow else { return live };
        let mut all = BTreeMap::from_iter(live.into_iter().map(|object| (object.key.clone(), object)));
        for change in shadow.changes.values().filter(|change| change.kind.is(kind.group(), &kind.kind)) {
            let was_listed = all.remove(&change.key).is_some();
            all.extend(
                change
                    .after
                    .clone()
                    .filter(|after| belongs(after, was_listed))
                    .map(|after| (change.key.clone(), after)),
            );
        }
        all.into_values().collect()
    }

    /// The same, for what `want` selects. Only the server can judge fields, and it has for the old version.
    pub(super) fn seen_listed(
        &self,
        kind: &Kind,
        live: Vec<Arc<Object>>,
        query: &Query,
        is_last_page: bool,
    ) -> Vec<Arc<Object>> {
        let Query::Many { namespace, labels, fields } = query else { return live };
        self.seen_all(kind, live, |object, was_listed| {
            let may_join = fields.is_empty() && is_last_page && (is_new(object) || !labels.is_empty());
            (was_listed || may_join)
                && (namespace.is_empty() || *object.key.namespace == **namespace)
                && labels.matches(&object.labels)
        })
    }

    /// A shadow run leaves no Events.
    pub(super) fn record_event(&self, reason: &str, message: &str, options: &Event) {
        if self.shadow.is_none() {
            self.watches.context.events.record(&self.watches.resource.kind, &self.parent, reason, message, options);
        }
    }

    pub fn warn(&self, failure: &Failure) {
        if self.shadow.is_none() {
            self.watches.context.events.warn(&self.watches.resource.kind, &self.parent, failure);
        }
    }
}

/// A dry run that creates leaves the version as it was sent: none, or the one that no object has.
fn is_new(object: &Object) -> bool {
    matches!(object.resource_version.as_str(), "" | "1")
}

/// `meanwhile`, with whatever `now` has changed of `base`. Each dry run starts from what is stored.
fn rebase(base: &Value, now: Value, meanwhile: Value) -> Value {
    match (now, meanwhile) {
        (now, meanwhile) if now == *base => meanwhile,
        (Value::Object(mut now), Value::Object(mut meanwhile)) => {
            let names =
                Vec::from_iter(now.keys().chain(meanwhile.keys()).cloned().collect::<std::collections::BTreeSet<_>>());
            let take = |fields: &mut Map<String, Value>, name| fields.remove(name).unwrap_or_default();
            let fields = names
                .iter()
                .map(|name| (name.clone(), rebase(&base[name], take(&mut now, name), take(&mut meanwhile, name))));
            fields.filter(|(_, value)| !value.is_null()).collect()
        }
        (now, _) => now,
    }
}
