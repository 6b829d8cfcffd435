//! What one identity sees of the cluster.
//!
//! A *view* is the part of a watch that someone has asked for: one name, or one selector. Only views hold objects, so a
//! thousand runs that each read their own Secret share one watch, and the Secrets that nobody reads take no memory.
//! Both end with their last [`Subscription`].
//!
//! A view has three sources: the list that fills it, the watch, and the answers to our own writes. They race, and one
//! rule settles it: the highest resourceVersion wins. That is how a run sees earlier writes without waiting for the
//! watch. It assumes that the versions of one kind are numbers that rise.

mod usage;
mod view;
mod views;
mod watch;
mod write;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use http::Method;
use parking_lot::Mutex;
use trimtab_core::{ApiError, Key, Kind, Reason, limits::Bytes};

pub use self::{
    usage::Allowance,
    view::View,
    write::{Throttle, Verb, Write, Written},
};
use self::{
    usage::Usage,
    watch::{Watch, WatchHandle},
};
use crate::{
    Result,
    client::{Client, Request, Resource},
    object::Object,
    selector::Selector,
};

/// Which objects of a kind are wanted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    /// An empty namespace means all.
    Many {
        namespace: String,
        labels: Selector,
        fields: String,
    },
    One(Key),
}

impl Query {
    pub fn all_in(namespace: &str) -> Self {
        Self::labelled(namespace, Selector::default())
    }

    pub fn labelled(namespace: &str, labels: Selector) -> Self {
        Self::Many { namespace: namespace.to_owned(), labels, fields: String::new() }
    }

    pub fn namespace(&self) -> &str {
        match self {
            Self::Many { namespace, .. } => namespace,
            Self::One(key) => &key.namespace,
        }
    }

    /// Only the server can evaluate a field selector, so such a view needs a watch of its own.
    pub fn has_fields(&self) -> bool {
        matches!(self, Self::Many { fields, .. } if !fields.is_empty())
    }

    /// Whether it has `object`, as far as the host can tell.
    pub fn selects(&self, object: &Object) -> bool {
        match self {
            Self::Many { namespace, labels, .. } => {
                (namespace.is_empty() || **namespace == *object.key.namespace) && labels.matches(&object.labels)
            }
            Self::One(key) => *key == object.key,
        }
    }

    /// What each of its objects must have: labels, with their values if those are fixed, and a namespace or a name.
    fn terms(&self) -> Vec<(&str, Option<&str>)> {
        match self {
            Self::Many { namespace, labels, .. } => labels.required().chain([("", Some(&**namespace))]).collect(),
            Self::One(key) => vec![(&key.namespace, Some(&key.name))],
        }
    }

    /// Roughly the memory that following it takes, before any object.
    fn size(&self) -> usize {
        1024 + match self {
            // A parsed selector takes far more than its text.
            Self::Many { labels, fields, .. } => 64 * labels.to_string().len() + 4 * fields.len(),
            Self::One(key) => key.name.len(),
        }
    }

    /// Asks the server, past any cache, and returns the objects that `keep` holds of.
    pub async fn list(
        &self,
        client: &Client,
        resource: &Resource,
        mut keep: impl FnMut(&Object) -> bool,
    ) -> Result<Vec<Object>> {
        let (mut kept, mut memory) = (Vec::new(), client.memory.charge());
        let each = |object: Object| {
            if keep(&object) {
                memory.grow(object.size())?;
                kept.push(object);
            }
            Ok(())
        };
        client.list(resource, self.request(resource)?, each).await.map(|_| kept)
    }

    pub fn request(&self, resource: &Resource) -> Result<Request> {
        let request =
            Request::new(Method::GET, resource.collection_path(self.namespace())?).abridged(resource.is_abridged);
        Ok(match self {
            Self::Many { labels, fields, .. } => request.with("labelSelector", labels).with("fieldSelector", fields),
            Self::One(key) => {
                let name = key.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
                request.with("fieldSelector", format!("metadata.name={name}"))
            }
        })
    }
}

/// What a listener is told. It is called under a lock, so it must only pass the word on.
pub enum Change<'a> {
    /// An object entered the view, changed or left. `version` is that of the change, if known.
    Object { old: Option<&'a Object>, new: Option<&'a Object>, version: Option<u64> },
    /// Anything may have changed: the watch had a gap, was refused, or is allowed again.
    Relist,
}

pub type Listener = Arc<dyn Fn(&Change<'_>) + Send + Sync>;

/// What one cache may hold.
#[derive(Clone, Copy, Debug)]
pub struct CacheLimits {
    /// Watches, each of which the API server must serve.
    pub watches: usize,
    /// Objects, as JSON.
    pub bytes: Bytes,
}

impl CacheLimits {
    /// For the host's own caches.
    pub const NONE: Self = Self { watches: usize::MAX, bytes: Bytes(usize::MAX) };
}

impl Default for CacheLimits {
    fn default() -> Self {
        Self { watches: 200, bytes: Bytes::mib(512) }
    }
}

fn over_budget(budget: std::fmt::Arguments<'_>) -> ApiError {
    let message = format!("over the budget of {budget}; select fewer objects, or ask an administrator to raise it");
    ApiError::new(413, Reason::BudgetExceeded, message)
}

type OpenWatches = HashMap<(Arc<Resource>, Query), Weak<WatchHandle>>;

pub struct Cache {
    pub client: Client,
    watches: Mutex<OpenWatches>,
    max_watches: usize,
    /// The newest version of each kind that a write has returned.
    written: Mutex<HashMap<Kind, u64>>,
    throttle: Option<Box<dyn Throttle>>,
    allowance: Allowance,
}

impl Cache {
    pub fn new(client: Client, limits: CacheLimits, throttle: Option<Box<dyn Throttle>>) -> Self {
        let allowance = Allowance::new(limits.bytes, client.memory.clone());
        let (watches, written) = Default::default();
        Self { client, watches, written, max_watches: limits.watches, throttle, allowance }
    }

    /// What it holds, and through how many watches.
    pub fn size(&self) -> (Bytes, usize) {
        let watches = self.watches.lock().values().filter(|watch| watch.strong_count() > 0).count();
        (self.allowance.used(), watches)
    }

    /// Follows `view` through a watch of `watch`, which must cover it.
    pub fn subscribe(
        &self,
        resource: &Arc<Resource>,
        watch: Query,
        view: Query,
        listener: Listener,
    ) -> Result<Subscription> {
        self.allowance.check(view.size())?;
        self.open(resource, [watch, view], listener, None)
    }

    /// The same, for a view that the host has on one tenant's behalf.
    pub fn subscribe_within(
        &self,
        resource: &Arc<Resource>,
        watch_and_view: [Query; 2],
        listener: Listener,
        allowance: &Allowance,
    ) -> Result<Subscription> {
        self.open(resource, watch_and_view, listener, Some(Usage::new(allowance)))
    }

    fn open(
        &self,
        resource: &Arc<Resource>,
        [watch, view]: [Query; 2],
        listener: Listener,
        usage: Option<Arc<Usage>>,
    ) -> Result<Subscription> {
        let key = (resource.clone(), watch);
        let mut watches = self.watches.lock();
        let watch = match watches.get(&key).and_then(Weak::upgrade) {
            Some(watch) => watch,
            None => {
                watches.retain(|_, watch| watch.strong_count() > 0);
                if watches.len() >= self.max_watches {
                    return Err(over_budget(format_args!("{} watches (--max-watches)", self.max_watches)));
                }
                let watch =
                    Watch::start(self.client.clone(), resource.clone(), key.1.clone(), Usage::new(&self.allowance));
                watches.insert(key, Arc::downgrade(&watch));
                watch
            }
        };
        drop(watches);
        let id = watch.views.lock().subscribe(view.clone(), listener, usage);
        Ok(Subscription { watch, view, id })
    }

    /// Follows `query` through a watch of exactly that.
    pub fn watch(&self, resource: &Arc<Resource>, query: Query, listener: Listener) -> Result<Subscription> {
        self.subscribe(resource, query.clone(), query, listener)
    }

    pub fn watches_of(&self, resource: &Resource) -> usize {
        self.open_for(resource).len()
    }

    /// Whether someone follows this one object by name.
    pub fn follows(&self, resource: &Resource, key: &Key) -> bool {
        let query = Query::One(key.clone());
        self.open_for(resource).iter().any(|watch| watch.views.lock().has(&query))
    }

    fn open_for(&self, resource: &Resource) -> Vec<Arc<WatchHandle>> {
        let all = self.watches.lock();
        all.iter().filter(|((of, _), _)| of.kind == resource.kind).filter_map(|(_, watch)| watch.upgrade()).collect()
    }
}

/// Keeps a view and its watch alive, and a listener on them.
pub struct Subscription {
    watch: Arc<WatchHandle>,
    view: Query,
    id: u64,
}

impl Subscription {
    /// Looks at the view once it is filled. A view that is not never answers "absent".
    pub async fn read<T>(&self, look: impl Fn(&View) -> T) -> Result<T> {
        for _ in 0..8 {
            if let Some(view) = self.watch.views.lock().filled(&self.view) {
                return Ok(look(view));
            }
            self.watch.fill(&self.view).await?;
        }
        Err(ApiError::new(503, Reason::CacheNotSynced, "the watch keeps breaking off; the host will try again"))
    }

    pub async fn get(&self, key: &Key) -> Result<Option<Arc<Object>>> {
        self.read(|view| view.get(key)).await
    }

    /// `None` too while the view is not filled.
    pub fn get_now(&self, key: &Key) -> Option<Arc<Object>> {
        self.watch.views.lock().filled(&self.view)?.get(key)
    }

    pub async fn all(&self) -> Result<Vec<Arc<Object>>> {
        self.read(View::all).await
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.watch.views.lock().unsubscribe(&self.view, self.id);
    }
}
