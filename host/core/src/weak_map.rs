use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

/// One `T` for each tenant, for as long as someone holds it.
#[derive(Debug)]
pub struct WeakMap<T>(Mutex<HashMap<String, Weak<T>>>);

impl<T> Default for WeakMap<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> WeakMap<T> {
    /// The `T` of `tenant`, made by `make` if nobody holds one.
    pub fn get(&self, tenant: &str, make: impl FnOnce() -> T) -> Arc<T> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, held| held.strong_count() > 0);
        let held = all.get(tenant).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(make()));
        all.insert(tenant.to_owned(), Arc::downgrade(&held));
        held
    }
}
