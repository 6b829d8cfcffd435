//! The reads that runs and webhooks have in common. Every kind and namespace that a guest names is resolved here, which
//! keeps a Reconciler in its namespace whatever rights its ServiceAccount has.

use std::sync::Arc;

use http::Method;
use serde_json::json;
use trimtab_core::{ApiError, Key, Kind, Reason, Reply, options};
use trimtab_kube::{Client, Object, Query, Request, Resource, Result, Selector};

use super::ReconcilerContext;

impl ReconcilerContext {
    pub async fn resource(&self, kind: &Kind) -> Result<Arc<Resource>> {
        let resource = self.cache.client.resolve(kind).await?;
        if !resource.namespaced && self.id.namespace().is_some() {
            return Err(self.out_of_reach(format_args!("{kind} is cluster-scoped")));
        }
        Ok(resource)
    }

    /// The default is that of `parent`.
    pub fn namespace<'a>(&self, resource: &Resource, asked: Option<&'a str>, parent: &'a Key) -> Result<&'a str> {
        let namespace = asked.filter(|asked| !asked.is_empty()).unwrap_or(&parent.namespace);
        match self.id.namespace() {
            _ if !resource.namespaced => Ok(""),
            Some(own) if own != namespace => Err(self.out_of_reach(format_args!("{namespace:?} is another namespace"))),
            _ if namespace.is_empty() => Err(ApiError::bad_request(format!("name a namespace for {}", resource.kind))),
            _ => Ok(namespace),
        }
    }

    /// What a `list` asks for.
    pub fn query(&self, resource: &Resource, options: &options::List, parent: &Key) -> Result<Query> {
        let namespace = match options.all_namespaces {
            false => self.namespace(resource, options.namespace.as_deref(), parent)?,
            true if self.reach().is_empty() => "",
            true => return Err(self.out_of_reach(format_args!("allNamespaces was asked for"))),
        };
        let labels = Selector::parse(&options.label_selector)
            .map_err(|why| ApiError::bad_request(format!("invalid labelSelector: {why}")))?;
        Ok(Query::Many { namespace: namespace.to_owned(), labels, fields: options.field_selector.clone() })
    }

    /// Every page, from the server.
    pub async fn list_whole(&self, client: &Client, resource: &Resource, request: Request) -> Result<Vec<Arc<Object>>> {
        let (mut items, mut room, mut memory) = (Vec::new(), self.settings.budgets.transfer.0, client.memory.charge());
        let message = "the list is over the budget of --max-transfer; list live, in pages";
        let keep = |object: Object| {
            room = room
                .checked_sub(object.json.len())
                .ok_or_else(|| ApiError::new(413, Reason::BudgetExceeded, message))?;
            memory.grow(object.size())?;
            items.push(Arc::new(object));
            Ok(())
        };
        client.list(resource, request, keep).await.map(|_| items)
    }

    pub async fn discover(&self, kind: &Kind) -> Result<Reply> {
        let Some(resource) = self.cache.client.discover(kind).await? else { return Ok(Reply::Nothing) };
        let Resource { plural, namespaced, verbs, subresources, .. } = &*resource;
        let json = json!({"resource": plural, "namespaced": namespaced, "verbs": verbs, "subresources": subresources});
        Ok(Reply::One(json.to_string().into()))
    }

    pub async fn server_version(&self) -> Result<Reply> {
        let request = Request::new(Method::GET, "/version".into());
        Ok(Reply::One(self.cache.client.send(&request).await?.body.into()))
    }

    fn out_of_reach(&self, what: std::fmt::Arguments<'_>) -> ApiError {
        let own = self.reach();
        ApiError::forbidden(format!("{what}, and this Reconciler stays in {own:?}; use a ClusterReconciler"))
    }
}
