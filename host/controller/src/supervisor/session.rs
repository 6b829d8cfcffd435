//! What a supervisor holds for as long as its ServiceAccount stays the same.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Notify;
use trimtab_api::ConfigMapSource;
use trimtab_core::{ApiError, Failure, queue::Key};

use crate::{
    cache::{Listener, Subscription, Want},
    client::Resource,
    object::Object,
    runner::Tenant,
};

pub(super) struct Session {
    pub tenant: Arc<Tenant>,
    account: Key,
    account_watch: Subscription,
    module_watch: Option<(Key, Subscription)>,
    listener: Listener,
}

/// The ConfigMap that holds a module.
#[derive(Clone)]
pub(super) struct Source {
    pub config_map: Arc<Object>,
    pub key: String,
}

impl Session {
    pub fn new(tenant: Tenant, account: Key, waker: Arc<Notify>) -> Result<Self, ApiError> {
        let listener: Listener = Arc::new(move |_| waker.notify_one());
        let accounts = Arc::new(Resource::known("v1", "ServiceAccount", "serviceaccounts", true));
        let (feed, view) = (tenant.host.feed_for(&account.namespace), Want::One(account.clone()));
        let account_watch = tenant.host.cache.subscribe(&accounts, feed, view, listener.clone())?;
        Ok(Self { tenant: Arc::new(tenant), account, account_watch, module_watch: None, listener })
    }

    pub fn is_for(&self, account: &Key) -> bool {
        self.account == *account
    }

    /// The API server does not check this: a binding that names a missing account still grants.
    pub async fn account_exists(&self) -> Result<bool, ApiError> {
        Ok(self.account_watch.get(&self.account).await?.is_some())
    }

    pub fn close_watches(&mut self) {
        self.module_watch = None;
    }

    pub async fn module(&mut self, source: &ConfigMapSource) -> Result<Source, Failure> {
        let key =
            Key::new(self.tenant.id.namespace().or(source.namespace.as_deref()).unwrap_or_default(), &source.name);
        let (_, watch) = match self.module_watch.take() {
            Some(watch) if watch.0 == key => self.module_watch.insert(watch),
            _ => {
                let config_maps = Arc::new(Resource::known("v1", "ConfigMap", "configmaps", true));
                let watch = self.tenant.cache.watch(&config_maps, Want::One(key.clone()), self.listener.clone())?;
                self.module_watch.insert((key.clone(), watch))
            }
        };
        match watch.get(&key).await.map_err(|error| error.during("watching the module's ConfigMap"))? {
            Some(config_map) => Ok(Source { config_map, key: source.key.clone() }),
            None => Err(Failure::terminal(
                "ModuleNotFound",
                format!("ConfigMap {key} does not exist; create it, or correct spec.module.configMap.name"),
            )),
        }
    }
}

impl Source {
    /// The module as it is stored: in base64, and perhaps gzipped.
    pub fn encoded(&self) -> Result<String, Failure> {
        let (name, key) = (&self.config_map.key, &self.key);
        let config_map: Value = self.config_map.read()?;
        if let Some(encoded) = config_map["binaryData"][key].as_str() {
            return Ok(encoded.to_owned());
        }
        match config_map["data"][key].as_str() {
            // kubectl stores a file as text if it happens to be UTF-8, as an empty one is.
            Some(text) => Ok(base64::Engine::encode(&base64::prelude::BASE64_STANDARD, text)),
            None => {
                let keys = ["binaryData", "data"].into_iter().filter_map(|part| config_map[part].as_object()).flatten();
                let keys: Vec<_> = keys.map(|(key, _)| key).collect();
                let message = format!(
                    "ConfigMap {name} has no key {key:?}; add it, or set spec.module.configMap.key to one of {keys:?}"
                );
                Err(Failure::terminal("ModuleNotFound", message))
            }
        }
    }
}
