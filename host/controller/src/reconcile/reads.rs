//! `get`, `list` and discovery. Unless the guest asks for a live read, the object is woken when the answer changes.
//! Where no watch is to be had, the read goes to the server and the object is polled.

use std::sync::Arc;

use trimtab_core::{ApiError, Failure, Json, Key, Kind, Reason, Reply, Target, options};
use trimtab_kube::{Object, PAGE, Query, Resource, Result, Subscription};

use super::Run;

/// Beyond this many watches of one kind, a ClusterReconciler tries one for the whole cluster.
const WATCHES_BEFORE_WIDENING: usize = 8;

impl Run<'_> {
    pub(super) async fn get(&mut self, target: &Target, options: options::Get) -> Result<Reply> {
        let (resource, key) = self.locate(target).await?;
        let object = if options.live || options.subresource.is_some() || options.account.is_some() {
            let client = self.context.cache.client.acting_as(self.account(options.account.as_ref()).await?);
            client.get(&resource, &key, options.subresource.as_deref()).await?.map(Arc::new)
        } else {
            self.read_one(&resource, &key).await?
        };
        let is_whole = matches!(options.subresource.as_deref(), None | Some("status"));
        let object = if is_whole { self.effects.seen(&resource.kind, &key, object) } else { object };
        Ok(object.map_or(Reply::Nothing, |object| Reply::One(object.json.clone())))
    }

    pub(super) async fn list(&mut self, kind: &Kind, options: options::List) -> Result<Reply> {
        let (resource, is_live) = (self.resource(kind).await?, options.is_live()?);
        let query = self.context.query(&resource, &options, &self.parent.key)?;
        let (client, request) = (
            self.context.cache.client.acting_as(self.account(options.account.as_ref()).await?),
            query.request(&resource)?,
        );
        if is_live {
            let limit = options.limit.unwrap_or(PAGE).clamp(1, PAGE);
            let request = request.with("limit", limit).with("continue", options.next.unwrap_or_default());
            let page = client.page(&resource, &request).await?;
            let stored = page.items.into_iter().map(Arc::new).collect();
            return Ok(Reply::Many {
                items: self.seen_listed(kind, stored, &query, page.next.is_none()),
                next: page.next,
            });
        }
        let objects = match self.tracked(&resource, &query).await? {
            Ok(objects) => objects,
            Err(unwatchable) => {
                let items = self.context.list_whole(&client, &resource, request).await?;
                self.admit_untracked(&resource, &unwatchable);
                items
            }
        };
        Ok(Reply::Many { items: self.seen_listed(kind, objects, &query, true), next: None })
    }

    pub(super) async fn discover(&mut self, kind: &Kind, _: options::Empty) -> Result<Reply> {
        let found = self.context.discover(kind).await?;
        self.report.untracked |= matches!(found, Reply::Nothing);
        Ok(found)
    }

    pub(super) async fn read_one(&mut self, resource: &Arc<Resource>, key: &Key) -> Result<Option<Arc<Object>>> {
        // A name that no path can hold must fail the same way whichever route serves it.
        resource.object_path(key, None)?;
        match self.tracked(resource, &Query::One(key.clone())).await? {
            Ok(mut found) => Ok(found.pop()),
            Err(unwatchable) => {
                let object = self.context.cache.client.get(resource, key, None).await?;
                self.admit_untracked(resource, &unwatchable);
                Ok(object.map(Arc::new))
            }
        }
    }

    /// Reads from the cache, and has the object woken when the answer changes. The inner error says
    /// why no watch is to be had.
    async fn tracked(&mut self, resource: &Arc<Resource>, query: &Query) -> Result<Result<Vec<Arc<Object>>>> {
        let (watches, parent) = (self.watches, &self.parent.key);
        let cache = &watches.context.cache;
        let held: &mut Vec<Subscription> = self.calls.reads.entry((resource.clone(), query.clone())).or_default();
        if let Some(subscription) = held.last()
            && let Ok(objects) = subscription.all().await
        {
            return Ok(Ok(objects));
        }
        let _earlier = std::mem::take(held);

        // From the watch that most can share, to one that rights on a single name allow.
        let is_crowded = watches.context.reach().is_empty() && cache.watches_of(resource) > WATCHES_BEFORE_WIDENING;
        let mut choices = Vec::from_iter((is_crowded && !query.has_fields()).then(|| Query::all_in("")));
        choices.extend((!query.has_fields()).then(|| Query::all_in(query.namespace())));
        choices.extend((query.has_fields() || matches!(query, Query::One(_))).then(|| query.clone()));
        choices.dedup();

        let mut refusal = ApiError::bad_request("there is nothing to watch");
        for watch in choices {
            // A refused watch keeps trying, to wake us when it is allowed. One for each name would be too many.
            let worth_holding = !matches!(watch, Query::One(_));
            refusal = match cache.subscribe(resource, watch, query.clone(), watches.listener_for(parent)) {
                Ok(subscription) => {
                    let result = subscription.all().await;
                    held.extend((result.is_ok() || worth_holding).then_some(subscription));
                    match result {
                        Ok(objects) => return Ok(Ok(objects)),
                        Err(error) if matches!(error.code, 403 | 405) => error,
                        Err(error) => {
                            self.report.untracked = true;
                            return Err(error);
                        }
                    }
                }
                Err(over_budget) => over_budget,
            };
        }
        self.report.untracked = true;
        Ok(Err(refusal))
    }

    /// What the run is to see of a list. Only the server can judge fields, and it has done so for the stored version.
    fn seen_listed(&self, kind: &Kind, stored: Vec<Arc<Object>>, query: &Query, is_last_page: bool) -> Vec<Json> {
        let belongs = |object: &Object, was_listed| {
            let has_labels = matches!(query, Query::Many { labels, .. } if !labels.is_empty());
            let may_join = !query.has_fields() && is_last_page && (object.is_unstored() || has_labels);
            (was_listed || may_join) && query.selects(object)
        };
        self.effects.seen_all(kind, stored, &belongs).iter().map(|object| object.json.clone()).collect()
    }

    fn admit_untracked(&self, resource: &Resource, why: &ApiError) {
        let remedy = if why.is_forbidden() { "grant list and watch on it to fix that" } else { &why.message };
        let message = format!("{} is read live and polled, since it cannot be watched: {remedy}", resource.kind);
        self.warn(&Failure::transient(Reason::ReadNotTracked, message));
    }
}
