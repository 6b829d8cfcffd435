//! What a supervisor holds for as long as its ServiceAccount stays the same: the contexts, the loader, and watches of
//! that account and of the module's ConfigMap. When the account is deleted, runs under way lose their rights at once.

use std::sync::Arc;

use tokio::sync::Notify;
use trimtab_api::ModuleSpec;
use trimtab_core::{Failure, Key, Reason};
use trimtab_kube::{Change, Listener, Query, Resource, Result, Subscription, View};

use crate::{
    context::LiveContext,
    loader::{RevisionLoader, Source, config_maps, no_config_map},
};

pub(super) struct Session {
    pub live: Arc<LiveContext>,
    pub loader: Arc<RevisionLoader>,
    pub account: Key,
    account_watch: Subscription,
    /// The Reconciler is being removed, so an account that is kept for that still counts.
    is_leaving: bool,
    is_confirmed: bool,
    pub module_watch: Option<(Key, Subscription)>,
    listener: Listener,
}

impl Session {
    pub fn new(live: Arc<LiveContext>, account: Key, is_leaving: bool, waker: Arc<Notify>) -> Result<Self> {
        let listener: Listener = Arc::new(move |_| waker.notify_one());
        let accounts = Arc::new(Resource::known("v1", "ServiceAccount", "serviceaccounts", true));
        let (watch, view) = (live.services.widest_query(&account.namespace), Query::One(account.clone()));
        let (client, wake) = (live.client.clone(), listener.clone());
        // Here, not in the supervisor, which may be busy: runs under way must lose their rights now.
        let on_account = Arc::new(move |change: &Change<'_>| {
            if matches!(change, Change::Object { new, .. } if new.is_none_or(|it| it.deleting && !is_leaving)) {
                client.set_account_exists(false);
            }
            wake(change);
        });
        let account_watch = live.services.cache.subscribe(&accounts, watch, view, on_account)?;
        let loader = RevisionLoader::new(&live);
        Ok(Self { live, loader, account, account_watch, is_leaving, is_confirmed: false, module_watch: None, listener })
    }

    /// The API server does not check this: a binding that names a missing account still grants.
    pub async fn account_exists(&self) -> Result<bool> {
        let look = |view: &View| {
            let exists = view.get(&self.account).is_some_and(|it| !it.deleting || self.is_leaving);
            self.live.client.set_account_exists(exists);
            exists
        };
        self.account_watch.read(look).await
    }

    /// Nothing may be asked as the ServiceAccount until the API server has shown that it sees that one.
    pub async fn confirm_identity(&mut self) -> Result<()> {
        if !self.is_confirmed {
            self.live.client.check_impersonation().await?;
            self.is_confirmed = true;
        }
        Ok(())
    }

    pub async fn source(&mut self, module: &ModuleSpec) -> Result<Source, Failure> {
        let Some(source) = &module.config_map else {
            self.module_watch = None;
            let neither =
                || Failure::terminal(Reason::InvalidSpec, "spec.module names no source; give configMap or oci");
            return module.oci.clone().map(Source::Oci).ok_or_else(neither);
        };
        let key = self.live.context.id.locate(&source.namespace, &source.name);
        let (_, watch) = match self.module_watch.take() {
            Some(watch) if watch.0 == key => self.module_watch.insert(watch),
            _ => {
                let resource = Arc::new(config_maps().abridged());
                let watch = self.live.context.cache.watch(&resource, Query::One(key.clone()), self.listener.clone())?;
                self.module_watch.insert((key.clone(), watch))
            }
        };
        let seen = watch.get(&key).await.map_err(|error| error.during("watching the module's ConfigMap"))?;
        let version = seen.ok_or_else(|| no_config_map(&key))?.resource_version.clone();
        Ok(Source::ConfigMap { name: key, version, key: source.key.clone() })
    }
}
