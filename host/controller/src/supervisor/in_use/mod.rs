//! Keeps a Reconciler's ServiceAccount, roles and bindings while objects may need finalizing, as Kubernetes keeps a
//! volume claim that a pod uses. Deleting a namespace or a Helm release takes them along with everything else.
//!
//! The host puts a finalizer on each, as itself. RBAC goes on honouring such an object once it is deleted, so the host
//! cuts the guest off at once, and lets it use them again only to finalize while its Reconciler is being removed.

mod select;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use trimtab_api::{ReconcilerId, Scope};
use trimtab_core::Key;
use trimtab_kube::{Allowance, Change, Listener, Object, Query, Resource, Result, Subscription, Verb, Write};

use self::select::{Found, Need, needs};
use crate::{
    config::{MANAGER, reconciler_resource},
    context::LiveContext,
    services::Services,
};

/// It differs from the finalizer on parents, since a Reconciler may be for these very kinds.
const PREFIX: &str = "in-use.trimtab.dev/";
const RBAC_V1: &str = "rbac.authorization.k8s.io/v1";

/// A tenant's Reconciler holds nothing outside its namespace.
fn resources(scope: Scope) -> impl Iterator<Item = Arc<Resource>> {
    let all = [
        Resource::known("v1", "ServiceAccount", "serviceaccounts", true),
        Resource::known(RBAC_V1, "Role", "roles", true).abridged(),
        Resource::known(RBAC_V1, "RoleBinding", "rolebindings", true),
        Resource::known(RBAC_V1, "ClusterRole", "clusterroles", false).abridged(),
        Resource::known(RBAC_V1, "ClusterRoleBinding", "clusterrolebindings", false),
    ];
    all.into_iter().filter(move |it| it.namespaced || scope == Scope::Cluster).map(Arc::new)
}

type KindWatch = (Arc<Resource>, Subscription);

pub(super) struct InUse {
    services: Arc<Services>,
    allowance: Allowance,
    scope: Scope,
    finalizer: String,
    listener: Listener,
    /// The account, and the watches of its namespace.
    watched: Option<(Key, Vec<KindWatch>)>,
    /// It loses its rights as soon as anything here is deleted.
    pub user: Arc<Mutex<Weak<LiveContext>>>,
}

impl InUse {
    pub fn new(services: Arc<Services>, id: &ReconcilerId, waker: Arc<Notify>) -> Self {
        let (finalizer, user) = (format!("{PREFIX}{}", id.label()), Arc::<Mutex<Weak<LiveContext>>>::default());
        let (ours, cut_off) = (finalizer.clone(), user.clone());
        // Here, not in the supervisor, which may be busy.
        let listener = Arc::new(move |change: &Change<'_>| {
            if matches!(change, Change::Object { new: Some(new), .. } if new.deleting && new.has_finalizer(&ours)) {
                cut_off.lock().upgrade().inspect(|live| live.client.set_account_exists(false));
            }
            waker.notify_one();
        });
        Self {
            allowance: services.quota(id).watched_for_it.clone(),
            services,
            scope: id.scope(),
            finalizer,
            listener,
            watched: None,
            user,
        }
    }

    /// Looks at what gives `account` its rights from now on. What an earlier account had elsewhere is let go.
    pub async fn watch(&mut self, account: Key) -> Result<()> {
        if let Some((watched, _)) = self.watched.as_mut().filter(|(it, _)| it.namespace == account.namespace) {
            *watched = account;
            return Ok(());
        }
        self.release_all().await?;
        let subscribe = |resource: Arc<Resource>| {
            let namespace = if resource.namespaced { &*account.namespace } else { "" };
            let (watch, view) = (self.services.widest_query(namespace), Query::all_in(namespace));
            Ok((
                resource.clone(),
                self.services.cache.subscribe_within(
                    &resource,
                    [watch, view],
                    self.listener.clone(),
                    &self.allowance,
                )?,
            ))
        };
        let watches = resources(self.scope).map(subscribe).collect::<Result<_>>()?;
        self.watched = Some((account, watches));
        Ok(())
    }

    /// Has the finalizer be on just those objects that are needed.
    pub async fn hold(&self) -> Result<()> {
        let mut result = Ok(());
        for (Found { resource, object }, need) in self.survey().await? {
            let patch = match (need, object.has_finalizer(&self.finalizer)) {
                (Some(_), false) if !object.deleting => {
                    object.finalizers_patch(&Vec::from_iter(object.finalizers.iter().chain([&self.finalizer])))
                }
                (None, true) => object.without_finalizer(&self.finalizer),
                _ => continue,
            };
            result = result.and(write(&self.services, &resource, &object, &patch).await);
        }
        result
    }

    /// Names one that is deleted, and is still there only for the sake of this Reconciler or another.
    pub async fn deleted(&self) -> Result<Option<String>> {
        let is_held = |object: &Object| object.finalizers.iter().any(|it| it.starts_with(PREFIX));
        let deleted = self
            .survey()
            .await?
            .into_iter()
            .find(|(it, need)| need.is_some() && it.object.deleting && is_held(&it.object));
        Ok(deleted.map(|(Found { resource, object }, _)| format!("{} {}", resource.kind.kind, object.key)))
    }

    /// Lets go of those for which `is_due` holds, the host's own last.
    pub async fn release(&self, is_due: impl Fn(&Object, Option<Need>) -> bool) -> Result<()> {
        let mut held = self.held().await?;
        held.sort_by_key(|(_, need)| *need);
        for (Found { resource, object }, _) in held.into_iter().filter(|(found, need)| is_due(&found.object, *need)) {
            remove(&self.services, &resource, object, &self.finalizer).await?;
        }
        Ok(())
    }

    /// Lets go of all but what the host needs in order to let go of the Reconciler itself.
    pub async fn release_guests(&self) -> Result<()> {
        self.release(|_, need| need != Some(Need::Host)).await
    }

    pub async fn release_all(&self) -> Result<()> {
        self.release(|_, _| true).await
    }

    async fn held(&self) -> Result<Vec<(Found, Option<Need>)>> {
        let all = self.survey().await?.into_iter();
        Ok(all.filter(|(found, _)| found.object.has_finalizer(&self.finalizer)).collect())
    }

    async fn survey(&self) -> Result<Vec<(Found, Option<Need>)>> {
        let (Some((account, watches)), mut all) = (&self.watched, Vec::new()) else { return Ok(Vec::new()) };
        for (resource, watch) in watches {
            all.extend(watch.all().await?.into_iter().map(|object| Found { resource: resource.clone(), object }));
        }
        let settings = &self.services.settings;
        let janitor = Key::new(&settings.namespace, &settings.janitor);
        let needs = needs(&all, account, Some(&janitor).filter(|_| !settings.watch_namespaces.is_empty()));
        Ok(all.into_iter().zip(needs).collect())
    }
}

async fn write(services: &Services, resource: &Resource, object: &Object, patch: &Value) -> Result<()> {
    match services.cache.write(Write::new(Verb::MERGE, resource, &object.key, MANAGER, patch)).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}

/// Reconcilers that share an account go at the same moment, so a conflict is usual. Each means that one has succeeded.
async fn remove(services: &Services, resource: &Resource, mut object: Arc<Object>, finalizer: &str) -> Result<()> {
    while object.has_finalizer(finalizer) {
        match write(services, resource, &object, &object.without_finalizer(finalizer)).await {
            Err(error) if error.is_conflict() => {}
            result => return result,
        }
        let mut fresh = Query::One(object.key.clone()).list(&services.cache.client, resource, |_| true).await?;
        let Some(fresh) = fresh.pop() else { break };
        object = fresh.into();
    }
    Ok(())
}

/// Lets go of what is held for a Reconciler that went, or moved its account, while no host was looking. An empty
/// `namespace` is the whole cluster.
pub(crate) async fn sweep_in_use(services: &Services, namespace: &str) -> Result<()> {
    let (client, all) = (&services.cache.client, Query::all_in(namespace));
    let scopes = if namespace.is_empty() { &[Scope::Cluster, Scope::Namespaced][..] } else { &[Scope::Namespaced] };
    let mut held = Vec::new();
    for resource in resources(scopes[0]).map(|it| Arc::new(Resource::clone(&it).abridged())) {
        let found = all.list(client, &resource, |it| it.finalizers.iter().any(|it| it.starts_with(PREFIX))).await?;
        held.extend(found.into_iter().map(|object| Found { resource: resource.clone(), object: object.into() }));
    }
    // Listed second, so that one which is made meanwhile is not missed.
    let mut homes = HashMap::new();
    for scope in scopes.iter().filter(|_| !held.is_empty()) {
        for reconciler in all.list(client, &reconciler_resource(*scope), |_| true).await? {
            let (id, spec) = (ReconcilerId::of(&reconciler.key), reconciler.read::<Value>()?["spec"].take());
            let home = id.namespace().or(spec["serviceAccountNamespace"].as_str()).unwrap_or_default();
            homes.insert(id.label().to_owned(), home.to_owned());
        }
    }
    for Found { resource, object } in held {
        let is_needed =
            |label| homes.get(label).is_some_and(|it| !resource.namespaced || **it == *object.key.namespace);
        for stale in object.finalizers.iter().filter(|it| it.strip_prefix(PREFIX).is_some_and(|it| !is_needed(it))) {
            remove(services, &resource, object.clone(), stale).await?;
        }
    }
    Ok(())
}
