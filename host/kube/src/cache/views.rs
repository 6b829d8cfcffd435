//! The views of one feed, and the routing of changes to them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use trimtab_core::queue::Key;

use super::{Listener, Query, Usage, View, view::FillState};
use crate::object::Object;

/// Longer than any watch lags.
const REMEMBER_DELETED: Duration = Duration::from_secs(600);

pub(super) struct Views {
    views: BTreeMap<Query, View>,
    subscriptions: u64,
    /// The watch has delivered everything after this version, so no older list can fill a view.
    since: u64,
    /// How far the watch has come.
    progress: u64,
    deleted: Deleted,
    usage: Arc<Usage>,
}

/// What we deleted, by key and UID. The answer to a delete has no version to order it by.
#[derive(Default)]
struct Deleted(HashMap<(Key, String), Instant>);

impl Deleted {
    fn has(&self, object: &Object) -> bool {
        !self.0.is_empty() && self.0.contains_key(&(object.key.clone(), object.uid.clone()))
    }
}

impl Views {
    pub fn new(usage: Arc<Usage>) -> Self {
        Self {
            views: BTreeMap::new(),
            subscriptions: 0,
            since: u64::MAX,
            progress: 0,
            deleted: Deleted::default(),
            usage,
        }
    }

    pub fn subscribe(&mut self, query: Query, listener: Listener) -> u64 {
        self.subscriptions += 1;
        // Each subscriber keeps a copy of what it wants.
        self.usage.used.fetch_add(query.size(), Ordering::Relaxed);
        let view = self.views.entry(query).or_insert_with(|| View::new(self.usage.clone()));
        view.listeners.insert(self.subscriptions, listener);
        self.subscriptions
    }

    pub fn unsubscribe(&mut self, query: &Query, id: u64) {
        self.usage.used.fetch_sub(query.size(), Ordering::Relaxed);
        let Some(view) = self.views.get_mut(query) else { return };
        view.listeners.remove(&id);
        if view.listeners.is_empty() {
            self.views.remove(query);
        }
    }

    pub fn has(&self, query: &Query) -> bool {
        self.views.contains_key(query)
    }

    pub fn view(&mut self, query: &Query) -> Option<&mut View> {
        self.views.get_mut(query)
    }

    pub fn filled(&self, query: &Query) -> Option<&View> {
        self.views.get(query).filter(|view| matches!(view.state, FillState::Filled(_)))
    }

    pub fn progress(&self) -> u64 {
        self.progress
    }

    /// The watch begins at `version`.
    pub fn begin(&mut self, version: u64) {
        (self.since, self.progress) = (version, version);
    }

    /// Nothing that is held can be trusted any more.
    pub fn reset(&mut self) {
        self.since = u64::MAX;
        self.wake();
    }

    pub fn wake(&mut self) {
        self.views.values_mut().for_each(View::reset);
    }

    pub fn fill(&mut self, query: &Query, version: u64, listed: Vec<Object>) {
        if let Some(view) =
            self.views.get_mut(query).filter(|view| view.state == FillState::Filling && version >= self.since)
        {
            view.fill(version, listed.into_iter().filter(|object| !self.deleted.has(object)));
        }
    }

    pub fn advance(&mut self, version: u64) {
        self.progress = self.progress.max(version);
    }

    pub fn tidy(&mut self) {
        self.deleted.0.retain(|_, when| when.elapsed() < REMEMBER_DELETED);
        self.views.values_mut().for_each(|view| view.tidy(self.progress));
    }

    /// An event of the watch. `present` is false when the object was deleted, or left the feed.
    pub fn watched(&mut self, object: &Arc<Object>, present: bool) {
        let Some(version) = object.version() else { return };
        self.advance(version);
        let present = present && !self.deleted.has(object);
        self.route(&object.key, |query, view| {
            view.observe(&object.key, version, (present && selects(query, object)).then_some(object), false);
        });
    }

    /// The answer to a write, or to a live read.
    pub fn answered(&mut self, object: &Arc<Object>) {
        let Some(version) = object.version().filter(|_| !self.deleted.has(object)) else { return };
        let ahead = version > self.progress;
        self.route(&object.key, |query, view| {
            if !ahead {
                view.prefer(object);
            } else if query.has_fields() {
                // Only the server can tell whether the object belongs, so it has to be asked again.
                if !view.covers(&object.key, version) {
                    view.reset();
                }
            } else {
                view.observe(&object.key, version, selects(query, object).then_some(object), true);
            }
        });
    }

    pub fn deleted(&mut self, key: &Key, uid: &str) {
        self.deleted.0.insert((key.clone(), uid.to_owned()), Instant::now());
        self.route(key, |_, view| view.remove(key, uid));
    }

    pub fn deleted_if_held(&mut self, key: &Key, uid: &str) {
        let mut is_held = false;
        self.route(key, |_, view| is_held |= view.get(key).is_some_and(|held| held.uid == uid));
        if is_held {
            self.deleted(key, uid);
        }
    }

    /// Visits the views that `key` could be in.
    fn route(&mut self, key: &Key, mut visit: impl FnMut(&Query, &mut View)) {
        for (query, view) in self.views.iter_mut().take_while(|(query, _)| matches!(query, Query::Many { .. })) {
            if query.namespace().is_empty() || query.namespace() == &*key.namespace {
                visit(query, view);
            }
        }
        let named = Query::One(key.clone());
        if let Some(view) = self.views.get_mut(&named) {
            visit(&named, view);
        }
    }
}

fn selects(query: &Query, object: &Object) -> bool {
    match query {
        Query::Many { labels, .. } => labels.matches(&object.labels),
        Query::One(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use trimtab_core::{Kind, limits::Bytes};

    use super::*;
    use crate::selector::Selector;

    fn object(name: &str, version: u64, app: &str) -> Object {
        let metadata =
            json!({"name": name, "uid": name, "resourceVersion": version.to_string(), "labels": {"app": app}});
        Object::parse(&json!({"metadata": metadata}).to_string(), &Kind::new("v1", "Node")).unwrap()
    }

    fn query() -> Query {
        Query::labelled("", Selector::equals("app", "web"))
    }

    fn filling() -> Views {
        let mut views = Views::new(Arc::new(Usage { used: 0.into(), limit: Bytes::mib(1) }));
        views.subscribe(query(), Arc::new(|_| {}));
        views.begin(1);
        views.view(&query()).unwrap().state = FillState::Filling;
        views
    }

    fn held(views: &Views) -> Vec<String> {
        let all = views.filled(&query()).unwrap().all();
        all.iter().map(|object| format!("{}@{}", object.key, object.resource_version)).collect()
    }

    #[test]
    fn a_lagging_watch_cannot_undo_a_write() {
        let mut views = filling();
        views.fill(
            &query(),
            2,
            vec![object("edited", 2, "web"), object("left", 2, "web"), object("deleted", 2, "web")],
        );
        views.answered(&object("edited", 10, "web").into());
        views.answered(&object("left", 11, "db").into());
        views.deleted(&Key::new("", "deleted"), "deleted");
        for (version, name) in (3..).zip(["edited", "left", "deleted"]) {
            views.watched(&object(name, version, "web").into(), true);
            views.tidy();
        }
        assert_eq!(held(&views), ["edited@10"]);
    }

    #[test]
    fn a_slow_answer_cannot_revive_what_the_watch_saw_go() {
        let mut views = filling();
        views.fill(&query(), 2, Vec::new());
        views.watched(&object("a", 3, "web").into(), true);
        views.watched(&object("a", 4, "web").into(), false);
        views.answered(&object("a", 3, "web").into());
        assert!(held(&views).is_empty());
    }

    #[test]
    fn a_slow_list_cannot_undo_what_happened_meanwhile() {
        let mut views = filling();
        views.watched(&object("gone-before", 2, "web").into(), true);
        views.watched(&object("edited", 6, "web").into(), true);
        views.watched(&object("gone-after", 7, "web").into(), false);
        views.fill(&query(), 5, vec![object("edited", 3, "web"), object("gone-after", 4, "web")]);
        assert_eq!(held(&views), ["edited@6"]);
    }

    #[test]
    fn deleting_the_wrong_name_does_not_hide_the_object_with_that_uid() {
        let mut views = filling();
        views.deleted(&Key::new("", "misspelt"), "a");
        views.fill(&query(), 2, vec![object("a", 2, "web")]);
        assert_eq!(held(&views), ["a@2"]);
    }

    #[test]
    fn a_uid_that_no_view_holds_is_not_remembered() {
        let mut views = filling();
        views.fill(&query(), 2, vec![object("a", 2, "web")]);
        views.deleted_if_held(&Key::new("", "a"), "made-up");
        assert_eq!((views.deleted.0.len(), held(&views).len()), (0, 1));
        views.deleted_if_held(&Key::new("", "a"), "a");
        assert_eq!((views.deleted.0.len(), held(&views).len()), (1, 0));
    }

    #[test]
    fn every_subscriber_of_a_view_counts_against_the_budget() {
        let mut views = filling();
        let second = views.subscribe(query(), Arc::new(|_| {}));
        assert_eq!(views.usage.used.load(Ordering::Relaxed), 2 * query().size());
        views.unsubscribe(&query(), second);
        assert_eq!(views.usage.used.load(Ordering::Relaxed), query().size());
    }

    #[test]
    fn a_list_from_before_a_gap_fills_nothing() {
        let mut views = filling();
        views.begin(9);
        views.fill(&query(), 5, Vec::new());
        assert!(views.filled(&query()).is_none());
    }
}
