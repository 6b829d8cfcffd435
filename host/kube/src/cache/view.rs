//! The objects that one [`Query`] selects. A view never goes back to an older version of an object that it holds, and
//! tells its listeners of each change once it is filled. One that outgrows the cache's budget empties itself.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use trimtab_core::Key;

use super::{Change, Listener, Usage};
use crate::object::Object;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FillState {
    Empty,
    /// A list is on its way. What happens meanwhile is kept, as it may be newer.
    Filling,
    /// By a list of this version, which covers everything up to it.
    Filled(u64),
}

pub struct View {
    pub(super) state: FillState,
    pub(super) listeners: HashMap<u64, Listener>,
    /// Held while listing, so that readers who come together send one request.
    pub(super) filling: Arc<tokio::sync::Mutex<()>>,
    objects: BTreeMap<Key, Arc<Object>>,
    by_parent: HashMap<Key, BTreeSet<Key>>,
    pub(super) usage: Arc<Usage>,
}

impl View {
    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.objects.get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Object>> {
        self.objects.values().cloned().collect()
    }

    pub fn in_namespace<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<Object>> {
        let from = self.objects.range(Key::new(namespace, "")..);
        from.take_while(move |(key, _)| *key.namespace == *namespace).map(|(_, object)| object)
    }

    /// The objects whose mark names `parent`, which is no proof that they are its children.
    pub fn marked_for(&self, parent: &Key) -> Vec<Arc<Object>> {
        self.by_parent.get(parent).into_iter().flatten().filter_map(|key| self.get(key)).collect()
    }

    pub fn count_marked_for(&self, parent: &Key) -> usize {
        self.by_parent.get(parent).map_or(0, BTreeSet::len)
    }

    pub(super) fn new(usage: Arc<Usage>) -> Self {
        let (listeners, filling, objects, by_parent) = Default::default();
        Self { state: FillState::Empty, listeners, filling, objects, by_parent, usage }
    }

    /// Learns that at `version`, `key` is `object` or is not in the view.
    pub(super) fn observe(&mut self, key: &Key, version: u64, object: Option<&Arc<Object>>) {
        if self.covers(key, version) {
            return;
        }
        let old = self.set(key, object.cloned());
        if old.is_some() || object.is_some() {
            self.changed(old.as_deref(), object.map(Arc::as_ref), Some(version));
        }
        if object.is_some_and(|new| new.size() > old.map_or(0, |old| old.size()))
            && self.usage.allowance.check(0).is_err()
        {
            // Its readers come back, and are told of the budget when they fill it again.
            self.reset();
        }
    }

    /// Whether the view has nothing to learn from this version of `key`.
    pub(super) fn covers(&self, key: &Key, version: u64) -> bool {
        match self.state {
            FillState::Empty => true,
            FillState::Filling => version <= self.version_of(key),
            FillState::Filled(floor) => version <= floor.max(self.version_of(key)),
        }
    }

    /// Swaps in `object` if the watch brought the same version first: ours knows what it satisfies.
    pub(super) fn prefer(&mut self, object: &Arc<Object>) {
        if self.objects.get(&object.key).is_some_and(|held| held.resource_version == object.resource_version) {
            self.set(&object.key, Some(object.clone()));
        }
    }

    pub(super) fn remove(&mut self, key: &Key, uid: &str) {
        if self.objects.get(key).is_some_and(|held| held.uid == uid) {
            let old = self.set(key, None);
            self.changed(old.as_deref(), None, None);
        }
    }

    /// Merges a list taken at `version` with what was observed while it was on its way.
    pub(super) fn fill(&mut self, version: u64, listed: Vec<Object>) {
        let covered: Vec<_> = self.objects.keys().filter(|key| self.version_of(key) <= version).cloned().collect();
        for key in covered {
            self.set(&key, None);
        }
        for object in listed {
            if self.version_of(&object.key) <= version {
                self.set(&object.key.clone(), Some(Arc::new(object)));
            }
        }
        self.state = FillState::Filled(version);
    }

    /// Empties the view, and tells the listeners.
    pub(super) fn reset(&mut self) {
        self.clear();
        self.listeners.values().for_each(|listener| listener(&Change::Relist));
    }

    pub(super) fn clear(&mut self) {
        self.usage.subtract(self.objects.values().map(|object| object.size()).sum());
        self.objects.clear();
        self.by_parent.clear();
        self.state = FillState::Empty;
    }

    fn version_of(&self, key: &Key) -> u64 {
        self.objects.get(key).and_then(|object| object.version()).unwrap_or(0)
    }

    fn changed(&self, old: Option<&Object>, new: Option<&Object>, version: Option<u64>) {
        // Until it is filled, nobody has seen anything that could be out of date.
        if matches!(self.state, FillState::Filled(_)) {
            self.listeners.values().for_each(|listener| listener(&Change::Object { old, new, version }));
        }
    }

    fn set(&mut self, key: &Key, object: Option<Arc<Object>>) -> Option<Arc<Object>> {
        let old = self.objects.remove(key);
        if let Some(old) = &old {
            self.usage.subtract(old.size());
            if let Some(mark) = &old.mark
                && self.by_parent.get_mut(&mark.parent).is_some_and(|keys| keys.remove(key) && keys.is_empty())
            {
                self.by_parent.remove(&mark.parent);
            }
        }
        if let Some(object) = object {
            self.usage.add(object.size());
            if let Some(mark) = &object.mark {
                self.by_parent.entry(mark.parent.clone()).or_default().insert(key.clone());
            }
            self.objects.insert(key.clone(), object);
        }
        old
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.clear();
    }
}
