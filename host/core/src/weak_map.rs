//! A map whose values last only for as long as someone else holds them.
//!
//! Callers that hold the value of one key at the same time share it. Each lookup sweeps the whole map, so it suits few
//! keys.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

/// One `T` for each key, such as a tenant.
#[derive(Debug)]
pub struct WeakMap<T>(Mutex<BTreeMap<String, Weak<T>>>);

impl<T> Default for WeakMap<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> WeakMap<T> {
    /// The value of `key`. If nobody holds one, `make` is called with the map locked.
    pub fn get(&self, key: &str, make: impl FnOnce() -> T) -> Arc<T> {
        self.get_shared(key, || Arc::new(make()))
    }

    fn get_shared(&self, key: &str, make: impl FnOnce() -> Arc<T>) -> Arc<T> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, held| held.strong_count() > 0);
        let held = all.get(key).and_then(Weak::upgrade).unwrap_or_else(make);
        all.insert(key.to_owned(), Arc::downgrade(&held));
        held
    }

    /// Lets others find `value`, unless someone holds another for `key`. Returns the one that they find.
    pub fn share(&self, key: &str, value: Arc<T>) -> Arc<T> {
        self.get_shared(key, || value)
    }

    /// The value of `key`, if someone holds one.
    pub fn find(&self, key: &str) -> Option<Arc<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(key)?.upgrade()
    }

    /// The values that are still held, in the order of their keys.
    pub fn values(&self) -> Vec<Arc<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).values().filter_map(Weak::upgrade).collect()
    }
}
