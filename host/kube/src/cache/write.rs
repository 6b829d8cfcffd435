//! Writes, whose answers go into the cache before the caller has them. So a read that follows a write sees it, through
//! the same version of the API. A dry run's answer never goes in.

use std::sync::Arc;

use async_trait::async_trait;
use http::Method;
use serde_json::{Value, json};
use trimtab_core::{
    ApiError, Key,
    options::{Delete, PatchType},
    wording,
};

use super::Cache;
use crate::{
    Result,
    client::{Answer, Client, Request, Resource},
    object::{Object, unreadable},
};

/// Paces and counts the writes of one cache, dry runs included.
#[async_trait]
pub trait Throttle: Send + Sync {
    async fn before_write(&self, request: &Request);
}

#[derive(Clone, Copy, Debug)]
pub enum Verb {
    Apply {
        force: bool,
    },
    Create,
    Replace,
    /// A replace that is sent as a patch, since a guest need not have the right to update its children.
    Overwrite,
    Patch(PatchType),
}

impl Verb {
    pub const FORCE_APPLY: Self = Self::Apply { force: true };
    pub const MERGE: Self = Self::Patch(PatchType::Merge);
}

#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub verb: Verb,
    pub resource: &'a Resource,
    pub key: &'a Key,
    pub manager: &'a str,
    pub body: &'a Value,
    pub subresource: Option<&'a str>,
    pub dry_run: bool,
    /// Who sends it, if not the cache's own identity.
    pub client: Option<&'a Client>,
}

pub struct Written {
    pub object: Arc<Object>,
    pub warnings: Vec<String>,
    /// False for a dry run, and for a write that found its object as it wanted it.
    pub has_changed: bool,
}

impl<'a> Write<'a> {
    pub fn new(verb: Verb, resource: &'a Resource, key: &'a Key, manager: &'a str, body: &'a Value) -> Self {
        Self { verb, resource, key, manager, body, subresource: None, dry_run: false, client: None }
    }

    /// When an apply takes the last field out of a custom resource's map, the server makes the map
    /// null and then refuses that. Dropping the map and applying it again gets there.
    fn empties_a_map(&self, refusal: &ApiError) -> bool {
        let is_apply = matches!(self.verb, Verb::Apply { .. });
        is_apply && refusal.message.contains(wording::NULL_MAP) && without_empty_maps(self.body) != *self.body
    }

    fn request(&self) -> Result<Request> {
        let path = match (self.verb, self.subresource) {
            (Verb::Create, None) => self.resource.collection_path(&self.key.namespace)?,
            (_, subresource) => self.resource.object_path(self.key, subresource)?,
        };
        let (method, content_type) = match self.verb {
            Verb::Create => (Method::POST, "application/json"),
            Verb::Replace => (Method::PUT, "application/json"),
            Verb::Apply { .. } => (Method::PATCH, "application/apply-patch+yaml"),
            Verb::Patch(PatchType::Merge) => (Method::PATCH, "application/merge-patch+json"),
            Verb::Patch(PatchType::Json) | Verb::Overwrite => (Method::PATCH, "application/json-patch+json"),
            Verb::Patch(PatchType::Strategic) => (Method::PATCH, "application/strategic-merge-patch+json"),
        };
        let (validation, patch) = match self.verb {
            // This only spares the server a second parse, for duplicate keys, which ours cannot have.
            Verb::Apply { .. } => ("Ignore", None),
            Verb::Overwrite => ("Strict", Some(json!([{"op": "replace", "path": "", "value": self.body}]))),
            _ => ("", None),
        };
        Ok(Request::new(method, path)
            .with("fieldManager", self.manager)
            .with("force", if matches!(self.verb, Verb::Apply { force: true }) { "true" } else { "" })
            .with("fieldValidation", validation)
            .with("dryRun", if self.dry_run { "All" } else { "" })
            .body(content_type, patch.as_ref().unwrap_or(self.body)))
    }
}

fn without_empty_maps(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| (name.clone(), without_empty_maps(value)));
            fields.filter(|(_, value)| *value != json!({})).collect()
        }
        Value::Array(items) => items.iter().map(without_empty_maps).collect(),
        other => other.clone(),
    }
}

impl Cache {
    pub async fn write(&self, write: Write<'_>) -> Result<Written> {
        match self.write_once(&write).await {
            Err(error) if write.empties_a_map(&error) => {
                let emptied = self.write_once(&Write { body: &without_empty_maps(write.body), ..write }).await;
                if write.dry_run {
                    return emptied.map_err(|_| error);
                }
                let mut body = write.body.clone();
                body["metadata"]["resourceVersion"] = json!(emptied.map_err(|_| error)?.object.resource_version);
                self.write_once(&Write { body: &body, ..write }).await
            }
            written => written,
        }
    }

    async fn write_once(&self, write: &Write<'_>) -> Result<Written> {
        let known = self.newest_version(write.resource);
        let answer = self.send_paced(write.client.unwrap_or(&self.client), &write.request()?).await?;
        let object = Arc::new(Object::parse(&answer.body, &write.resource.kind)?);
        match write.subresource {
            _ if write.dry_run => {}
            None | Some("status") => self.learn(write.resource, &object),
            // The answer is of another kind, such as a Scale. Without the right to get the object
            // itself, its watch is left to bring the change.
            Some(_) if self.watches_of(write.resource) > 0 => drop(self.refresh(write.resource, write.key).await),
            Some(_) => {}
        }
        Ok(Written {
            has_changed: !write.dry_run && self.is_change(write.resource, &object, known),
            object,
            warnings: answer.warnings,
        })
    }

    /// Deletes an object as `client`, and returns whether that changed anything. One that is not there is no error.
    pub async fn delete(&self, client: &Client, resource: &Resource, key: &Key, options: &Delete) -> Result<bool> {
        let body = json!({
            "propagationPolicy": options.propagation,
            "preconditions": {"uid": options.uid, "resourceVersion": options.resource_version},
            "dryRun": options.dry_run.then_some(["All"]),
        });
        // The server goes by the body, and its audit log by the query.
        let request = Request::new(Method::DELETE, resource.object_path(key, None)?)
            .with("dryRun", if options.dry_run { "All" } else { "" })
            .body("application/json", &body);
        let known = self.newest_version(resource);
        let answer = match self.send_paced(client, &request).await {
            Ok(_) if options.dry_run => return Ok(false),
            Ok(answer) => answer,
            Err(error) if options.dry_run => return self.client.absence(resource, error).map(|()| false),
            Err(error) => {
                self.client.absence(resource, error)?;
                // A guest may make UIDs up, so only one that is held is worth remembering.
                for watch in self.open_for(resource) {
                    options.uid.iter().for_each(|uid| watch.views.lock().deleted_if_held(key, uid));
                }
                return Ok(false);
            }
        };
        // The answer is the object, whether or not it lingers, or else a Status.
        let object = Arc::new(Object::parse(&answer.body, &resource.kind)?);
        if object.uid.is_empty() {
            let status: Value = serde_json::from_str(&answer.body).map_err(unreadable)?;
            self.forget(resource, key, status["details"]["uid"].as_str().unwrap_or_default());
        } else if object.deleting {
            self.learn(resource, &object);
        } else {
            self.forget(resource, key, &object.uid);
        }
        Ok(!object.deleting || self.is_change(resource, &object, known))
    }

    fn newest_version(&self, resource: &Resource) -> u64 {
        let watched = self.open_for(resource).iter().map(|watch| watch.views.lock().progress()).max();
        watched.max(self.written.lock().get(&resource.kind).copied()).unwrap_or(0)
    }

    /// A write that changes nothing returns a version from before it. What is no object, such as a review, has none.
    fn is_change(&self, resource: &Resource, answer: &Object, known: u64) -> bool {
        let Some(version) = answer.version() else { return !answer.resource_version.is_empty() };
        self.written.lock().entry(resource.kind.clone()).and_modify(|it| *it = version.max(*it)).or_insert(version);
        version > known
    }

    /// Reads an object from the server, and lets the views know.
    pub async fn refresh(&self, resource: &Resource, key: &Key) -> Result<Option<Arc<Object>>> {
        let object = self.client.get(resource, key, None).await?.map(Arc::new);
        object.iter().for_each(|object| self.learn(resource, object));
        Ok(object)
    }

    async fn send_paced(&self, client: &Client, request: &Request) -> Result<Answer> {
        if let Some(throttle) = &self.throttle {
            throttle.before_write(request).await;
        }
        client.send(request).await
    }

    fn learn(&self, resource: &Resource, object: &Arc<Object>) {
        if object.gone {
            return self.forget(resource, &object.key, &object.uid);
        }
        self.open_for(resource).iter().for_each(|watch| watch.views.lock().answered(object));
    }

    fn forget(&self, resource: &Resource, key: &Key, uid: &str) {
        self.open_for(resource).iter().for_each(|watch| watch.views.lock().deleted(key, uid));
    }
}
