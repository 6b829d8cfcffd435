//! The views of one watch, and the routing of changes to them. Each view is indexed by a name, a label or a namespace
//! that its objects must have, so a change does not visit the views that select by another. A version that is older
//! than one already routed is dropped here.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::{Duration, Instant},
};

use trimtab_core::Key;

use super::{Listener, Query, Usage, View, view::FillState};
use crate::object::Object;

/// Longer than any watch lags.
const REMEMBER_DELETED: Duration = Duration::from_secs(600);

/// The hash of a label, a namespace or a name. Two that collide only cost a needless visit.
type Term = u64;

fn term(key: &str, value: Option<&str>) -> Term {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((key, value))
}

pub(super) struct Views {
    /// Each with the one term that it is indexed by: something that every object in it must have.
    views: HashMap<Query, (Term, View)>,
    index: HashMap<Term, HashSet<Query>>,
    /// The terms of the views that may hold each object. It may no longer have those labels.
    holders: HashMap<Key, BTreeSet<Term>>,
    /// The newest version of each object for which an older one may yet come: from the watch, or in a list.
    latest: HashMap<Key, u64>,
    /// Each list that is on its way holds a clone.
    pub listings: Arc<()>,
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
        let (views, index, holders, latest, listings, deleted) = Default::default();
        Self { views, index, holders, latest, listings, subscriptions: 0, since: u64::MAX, progress: 0, deleted, usage }
    }

    /// A new view is charged to `usage`, if that is given.
    pub fn subscribe(&mut self, query: Query, listener: Listener, usage: Option<Arc<Usage>>) -> u64 {
        self.subscriptions += 1;
        // Each subscriber keeps a copy of what it wants.
        self.usage.add(query.size());
        let (_, view) = self.views.entry(query).or_insert_with_key(|query| {
            let terms = query.terms().into_iter().map(|(key, value)| term(key, value));
            let rarest = terms.min_by_key(|term| self.index.get(term).map_or(0, HashSet::len)).unwrap_or_default();
            self.index.entry(rarest).or_default().insert(query.clone());
            (rarest, View::new(usage.unwrap_or_else(|| self.usage.clone())))
        });
        view.listeners.insert(self.subscriptions, listener);
        self.subscriptions
    }

    pub fn unsubscribe(&mut self, query: &Query, id: u64) {
        self.usage.subtract(query.size());
        let Some((term, view)) = self.views.get_mut(query) else { return };
        view.listeners.remove(&id);
        if view.listeners.is_empty() {
            if self.index.get_mut(term).is_some_and(|queries| queries.remove(query) && queries.is_empty()) {
                self.index.remove(term);
            }
            self.views.remove(query);
        }
    }

    pub fn has(&self, query: &Query) -> bool {
        self.views.contains_key(query)
    }

    pub fn view(&mut self, query: &Query) -> Option<&mut View> {
        self.views.get_mut(query).map(|(_, view)| view)
    }

    pub fn filled(&self, query: &Query) -> Option<&View> {
        self.views.get(query).map(|(_, view)| view).filter(|view| matches!(view.state, FillState::Filled(_)))
    }

    pub fn progress(&self) -> u64 {
        self.progress
    }

    /// The watch begins at `version`.
    pub fn begin(&mut self, version: u64) {
        (self.since, self.progress) = (version, version);
        // After a restore of etcd, they may be versions that are yet to come.
        self.latest.clear();
    }

    /// Nothing that is held can be trusted any more.
    pub fn reset(&mut self) {
        self.since = u64::MAX;
        self.wake();
    }

    pub fn wake(&mut self) {
        self.views.values_mut().for_each(|(_, view)| view.reset());
        self.holders.clear();
    }

    pub fn fill(&mut self, query: &Query, version: u64, mut listed: Vec<Object>) {
        let is_due = |(_, view): &&mut (_, View)| view.state == FillState::Filling && version >= self.since;
        let Some((term, view)) = self.views.get_mut(query).filter(is_due) else { return };
        // If a newer version belongs in the view, it is there already.
        listed.retain(|it| !self.deleted.has(it) && self.latest.get(&it.key).is_none_or(|latest| *latest <= version));
        listed.iter().for_each(|object| _ = self.holders.entry(object.key.clone()).or_default().insert(*term));
        view.fill(version, listed);
    }

    pub fn advance(&mut self, version: u64) {
        self.progress = self.progress.max(version);
    }

    pub fn tidy(&mut self) {
        self.deleted.0.retain(|_, when| when.elapsed() < REMEMBER_DELETED);
        self.holders.retain(|_, terms| terms.iter().any(|term| self.index.contains_key(term)));
        if !self.is_listing() {
            self.latest.retain(|_, version| *version > self.progress);
        }
    }

    fn is_listing(&self) -> bool {
        Arc::strong_count(&self.listings) > 1
    }

    /// Notes `version` of `key`, if an older one may yet come. Returns false if a newer one has come already.
    fn is_news(&mut self, key: &Key, version: u64) -> bool {
        let is_news = self.latest.get(key).is_none_or(|latest| *latest <= version);
        if is_news && (version > self.progress || self.is_listing()) {
            self.latest.insert(key.clone(), version);
        }
        is_news
    }

    /// An event of the watch. `present` is false when the object was deleted, or left the watch.
    pub fn watched(&mut self, object: &Arc<Object>, present: bool) {
        let Some(version) = object.version() else { return };
        self.advance(version);
        let present = present && !self.deleted.has(object);
        if self.is_news(&object.key, version) {
            self.route(&object.key, &object.labels, |query, view| {
                view.observe(&object.key, version, (present && query.selects(object)).then_some(object));
            });
        }
    }

    /// The answer to a write, or to a live read.
    pub fn answered(&mut self, object: &Arc<Object>) {
        let (key, progress) = (&object.key, self.progress);
        let Some(version) = object.version().filter(|it| !self.deleted.has(object) && self.is_news(key, *it)) else {
            return;
        };
        self.route(key, &object.labels, |query, view| match query.has_fields() {
            _ if version <= progress => view.prefer(object),
            true if view.covers(key, version) => {}
            // Only the server can tell whether the object belongs, so it has to be asked again.
            true => view.reset(),
            false => view.observe(key, version, query.selects(object).then_some(object)),
        });
    }

    pub fn deleted(&mut self, key: &Key, uid: &str) {
        self.deleted.0.insert((key.clone(), uid.to_owned()), Instant::now());
        self.route(key, &BTreeMap::new(), |_, view| view.remove(key, uid));
    }

    pub fn deleted_if_held(&mut self, key: &Key, uid: &str) {
        let mut is_held = false;
        self.route(key, &BTreeMap::new(), |_, view| is_held |= view.get(key).is_some_and(|held| held.uid == uid));
        if is_held {
            self.deleted(key, uid);
        }
    }

    /// Visits the views that may hold `key`, and those that it may enter with `labels`.
    fn route(&mut self, key: &Key, labels: &BTreeMap<String, String>, mut visit: impl FnMut(&Query, &mut View)) {
        let mut terms = self.holders.remove(key).unwrap_or_default();
        terms.extend([term("", Some("")), term("", Some(&key.namespace)), term(&key.namespace, Some(&key.name))]);
        terms.extend(labels.iter().flat_map(|(key, value)| [term(key, None), term(key, Some(value))]));
        terms.retain(|term| {
            let mut is_held = false;
            for query in self.index.get(term).into_iter().flatten() {
                let Some((_, view)) = self.views.get_mut(query) else { continue };
                visit(query, view);
                is_held |= view.get(key).is_some();
            }
            is_held
        });
        self.holders.extend((!terms.is_empty()).then(|| (key.clone(), terms)));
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
        let mut views = Views::new(Usage::new(&crate::Allowance::new(Bytes::mib(1), Default::default())));
        views.subscribe(query(), Arc::new(|_| {}), None);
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
        let _listing = views.listings.clone();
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
        let second = views.subscribe(query(), Arc::new(|_| {}), None);
        assert_eq!(views.usage.allowance.used().0, 2 * query().size());
        views.unsubscribe(&query(), second);
        assert_eq!(views.usage.allowance.used().0, query().size());
    }

    #[test]
    fn a_change_visits_only_the_views_that_it_may_concern_however_many_there_are() {
        for selector in ["app=$n", "app,app!=x,own-$n", "tier=web,own=$n"] {
            let mut views = filling();
            let queries = (0..500)
                .map(|n| Query::labelled("", Selector::parse(&selector.replace("$n", &n.to_string())).unwrap()));
            queries.for_each(|query| _ = views.subscribe(query, Arc::new(|_| {}), None));
            let labels = json!({"app": "7", "own-7": "", "tier": "web", "own": "7"});
            let text = json!({"metadata": {"name": "a", "labels": labels}}).to_string();
            let (object, mut visited) = (Object::parse(&text, &Kind::new("", "")).unwrap(), Vec::new());
            views.route(&object.key, &object.labels, |query, _| visited.push(query.selects(&object)));
            assert!(visited.len() <= 3 && visited.contains(&true), "{selector}: {} visits", visited.len());
        }
    }

    #[test]
    fn an_object_that_loses_its_label_leaves_the_view_however_it_came_there() {
        let mut views = filling();
        views.watched(&object("watched", 3, "web").into(), true);
        views.fill(&query(), 2, vec![object("listed", 2, "web")]);
        views.answered(&object("written", 4, "web").into());
        assert_eq!(held(&views).len(), 3);
        views.watched(&object("watched", 5, "db").into(), true);
        views.watched(&object("listed", 6, "db").into(), true);
        views.answered(&object("written", 7, "db").into());
        views.advance(7);
        views.tidy();
        assert_eq!((held(&views).len(), views.holders.len(), views.latest.len()), (0, 0, 0));
    }

    #[test]
    fn a_list_from_before_a_gap_fills_nothing() {
        let mut views = filling();
        views.begin(9);
        views.fill(&query(), 5, Vec::new());
        assert!(views.filled(&query()).is_none());
    }
}
