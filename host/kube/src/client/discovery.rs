//! Finds how a kind is served. Only its own group is asked, so a broken API elsewhere does no harm.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trimtab_core::{ApiError, Kind, Reason, child::Nulls, text};

use super::{
    Client, Request, Resource,
    resource::{group_path, segment},
};
use crate::{Result, object::unreadable};

const TRUST_PRESENCE: Duration = Duration::from_secs(300);
const TRUST_ABSENCE: Duration = Duration::from_millis(500);
const MAX_GROUPS: usize = 1024;

#[derive(Default)]
pub(super) struct Known {
    /// By `apiVersion`.
    resources: Fetched<String, Vec<Arc<Resource>>>,
    nulls: Fetched<Kind, Arc<Nulls>>,
}

/// Each with when it was fetched.
type Fetched<K, V> = Mutex<HashMap<K, (Instant, V)>>;

impl Client {
    pub async fn discover(&self, kind: &Kind) -> Result<Option<Arc<Resource>>> {
        let find = |all: &[Arc<Resource>]| all.iter().find(|resource| resource.kind == *kind).cloned();
        if let Some((fetched, all)) = self.discovery.resources.lock().get(&kind.api_version) {
            let found = find(all);
            if fetched.elapsed() < if found.is_some() { TRUST_PRESENCE } else { TRUST_ABSENCE } {
                return Ok(found);
            }
        }
        let listed = self.document::<APIResourceList>(group_path(&kind.api_version)?).await?;
        let all = listed.map(|list| resources(&kind.api_version, &list)).unwrap_or_default();
        let found = find(&all);
        let mut known = self.discovery.resources.lock();
        if known.len() >= MAX_GROUPS {
            known.clear();
        }
        known.insert(kind.api_version.clone(), (Instant::now(), all));
        Ok(found)
    }

    /// [`discover`](Self::discover), where not being served is an error.
    pub async fn resolve(&self, kind: &Kind) -> Result<Arc<Resource>> {
        self.discover(kind).await?.ok_or_else(|| not_served(kind))
    }

    /// [`discover`](Self::discover), trusting nothing that is remembered.
    pub async fn discover_afresh(&self, kind: &Kind) -> Result<Option<Arc<Resource>>> {
        self.discovery.resources.lock().remove(&kind.api_version);
        self.discover(kind).await
    }

    /// The OpenAPI schema that is published for `kind`.
    pub async fn schema(&self, kind: &Kind) -> Result<Option<Value>> {
        let document = self.document::<Value>(format!("/openapi/v3{}", group_path(&kind.api_version)?)).await?;
        let schemas = document.as_ref().and_then(|it| it["components"]["schemas"].as_object());
        let is_it = |schema: &&Value| {
            let named = &schema["x-kubernetes-group-version-kind"][0];
            named["kind"] == kind.kind && named["group"] == kind.group()
        };
        Ok(schemas.and_then(|all| all.values().find(is_it)).cloned())
    }

    /// Where a null means something in an object of `kind`.
    pub async fn nulls(&self, kind: &Kind) -> Result<Arc<Nulls>> {
        if kind.is_built_in() {
            return Ok(Arc::default());
        }
        if let Some((_, nulls)) = self.discovery.nulls.lock().get(kind).filter(|(at, _)| at.elapsed() < TRUST_PRESENCE)
        {
            return Ok(nulls.clone());
        }
        // That of a new CRD takes a moment to appear.
        let Some(schema) = self.schema(kind).await? else { return Ok(Nulls::everywhere().into()) };
        let nulls = Arc::new(serde_json::from_value::<Nulls>(schema).map_err(unreadable)?);
        let mut known = self.discovery.nulls.lock();
        known.retain(|_, (at, _)| at.elapsed() < TRUST_PRESENCE);
        known.insert(kind.clone(), (Instant::now(), nulls.clone()));
        Ok(nulls)
    }

    /// `kind` at its own version, or else at any other that is served.
    pub async fn discover_any_version(&self, kind: &Kind) -> Result<Option<Arc<Resource>>> {
        let exact = self.discover(kind).await?;
        if exact.is_some() || kind.group().is_empty() {
            return Ok(exact);
        }
        let group = self.document::<APIGroup>(format!("/apis/{}", segment("group", kind.group())?)).await?;
        for version in group.into_iter().flat_map(|group| group.versions) {
            if let Some(found) = self.discover(&Kind::new(version.group_version, &kind.kind)).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The resource that an RBAC rule names, at its group's preferred version. A wildcard names none.
    pub async fn discover_plural(&self, group: &str, plural: &str) -> Result<Option<Arc<Resource>>> {
        let api_version = match group {
            _ if group == "*" || plural.contains(['*', '/']) => None,
            "" => Some("v1".to_owned()),
            _ => {
                let group = self.document::<APIGroup>(format!("/apis/{}", segment("group", group)?)).await?;
                group.and_then(|it| it.preferred_version).map(|it| it.group_version)
            }
        };
        let Some(api_version) = api_version else { return Ok(None) };
        let listed = self.document::<APIResourceList>(group_path(&api_version)?).await?;
        Ok(listed.and_then(|list| resources(&api_version, &list).into_iter().find(|it| it.plural == plural)))
    }

    /// Notes that `resource` is no longer served, and returns the error that says so.
    pub fn vanished(&self, resource: &Resource) -> ApiError {
        self.discovery.resources.lock().remove(&resource.kind.api_version);
        not_served(&resource.kind)
    }

    async fn document<T: DeserializeOwned>(&self, path: String) -> Result<Option<T>> {
        match self.send(&Request::new(Method::GET, path)).await {
            Ok(answer) => serde_json::from_str(&answer.body).map_err(unreadable),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }
}

fn resources(api_version: &str, list: &APIResourceList) -> Vec<Arc<Resource>> {
    let subresources = |plural: &str| {
        let all = list.resources.iter().filter_map(|resource| resource.name.split_once('/'));
        all.filter(|(owner, _)| *owner == plural).map(|(_, name)| name.to_owned()).collect()
    };
    let mut main = Vec::from_iter(list.resources.iter().filter(|resource| !resource.name.contains('/')));
    // One kind may have several, as OpenShift's Template has. The one that holds objects comes first.
    main.sort_by_key(|it| {
        ["get", "list", "watch"].iter().filter(|verb| !it.verbs.iter().any(|it| it == *verb)).count()
    });
    main.into_iter()
        .map(|resource| {
            Arc::new(Resource {
                kind: Kind::new(api_version, &resource.kind),
                plural: resource.name.clone(),
                namespaced: resource.namespaced,
                verbs: resource.verbs.clone(),
                subresources: subresources(&resource.name),
                is_abridged: false,
            })
        })
        .collect()
}

fn not_served(kind: &Kind) -> ApiError {
    let kind = text::printable(&kind.to_string(), 400);
    let message = format!("the cluster does not serve {kind}; install its CRD, or correct the name");
    ApiError::new(404, Reason::KindNotServed, message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn of_two_resources_of_one_kind_the_one_that_can_be_read_is_found() {
        let resource = |name, verbs| json!({"name": name, "singularName": "", "kind": "Template", "namespaced": true, "verbs": verbs});
        let all =
            [resource("processedtemplates", json!(["create"])), resource("templates", json!(["get", "list", "watch"]))];
        let list = serde_json::from_value(json!({"groupVersion": "a/v1", "resources": all})).unwrap();
        assert_eq!(resources("a/v1", &list)[0].plural, "templates");
    }
}
