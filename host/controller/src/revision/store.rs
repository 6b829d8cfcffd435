//! The last revisions of each Reconciler that were active, as Secrets in the host's namespace.
//!
//! A module from a ConfigMap is kept as that had it, which is why it fits, and one from a registry
//! by its digests. The rest is in annotations, so that one write stores the whole.
//! A tenant can neither read nor change them.

use std::{collections::HashMap, sync::Arc, time::Instant};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use trimtab_api::{PastRevision, ReconcilerId, RevisionStatus, Scope};
use trimtab_core::{Key, Kind, WeakMap, options::Delete};
use trimtab_kube::{Object, Query, Resource, Result, Selector, Subscription, Verb, Write};

use super::{Origin, Revision, RevisionSpec};
use crate::{
    config::{MANAGER, reconciler_resource},
    services::Services,
};

/// The active one included.
const KEPT: usize = 5;
/// A later format gets a type of its own.
const SECRET_TYPE: &str = "trimtab.dev/revision.v1";
const OWNER_KIND_LABEL: &str = "trimtab.dev/revision-of";
const OWNER_LABEL: &str = "trimtab.dev/revision-owner";
const OWNER: &str = "trimtab.dev/owner";
const OWNER_UID: &str = "trimtab.dev/owner-uid";
/// The highest is the active one. Replicas' clocks could not be trusted to say that.
const SEQUENCE: &str = "trimtab.dev/sequence";
const ACTIVATED_AT: &str = "trimtab.dev/activated-at";
const REVISION: &str = "trimtab.dev/revision";
const MODULE: &str = "trimtab.dev/module";
const CONTROLLER: &str = "trimtab.dev/controller";
const API_VERSION: &str = "trimtab.dev/api-version";
const KIND: &str = "trimtab.dev/kind";
const SIGNERS: &str = "trimtab.dev/signers";
const SIGNATURE: &str = "trimtab.dev/signature";
const IMAGE: &str = "trimtab.dev/image";
const DIGEST: &str = "trimtab.dev/digest";
const PULL_SECRET: &str = "trimtab.dev/pull-secret";
const CONFIG: &str = "trimtab.dev/config";
/// With the longest config, the annotations still fit their object.
const MAX_SIGNATURE: usize = 48 << 10;

fn secrets() -> Resource {
    Resource::known("v1", "Secret", "secrets", true)
}

/// The revisions of the Reconciler with one UID. Those of an earlier one with its name do not count.
pub(crate) struct RevisionStore {
    pub services: Arc<Services>,
    pub listings: Arc<Listings>,
    pub id: ReconcilerId,
    pub uid: String,
}

/// The API server reads the whole store for each list of it, however few it selects. So when many
/// Reconcilers ask at once, as after a restart, they share one list of everything.
#[derive(Default)]
pub(crate) struct Listings {
    own: Mutex<()>,
    /// With the time at which it was asked for.
    shared: Mutex<Option<(Instant, ByOwner)>>,
    /// The revisions with webhooks that are loaded, which both a supervisor and the webhooks' server need.
    loaded: WeakMap<Revision>,
}

type ByOwner = HashMap<String, Vec<Entry>>;

#[derive(Clone)]
struct Entry {
    key: Key,
    owner_uid: String,
    sequence: u64,
    past: PastRevision,
}

impl Entry {
    fn of(secret: &Object) -> Self {
        let mut annotations = secret.annotations();
        let mut take = |name| annotations.remove(name).unwrap_or_default();
        let image = Some(take(IMAGE)).filter(|image| !image.is_empty());
        let revision = RevisionStatus { revision: take(REVISION), digest: take(DIGEST), image, module: take(MODULE) };
        let past = PastRevision { revision, activated_at: take(ACTIVATED_AT) };
        let sequence = take(SEQUENCE).parse().unwrap_or(0);
        Self { key: secret.key.clone(), owner_uid: take(OWNER_UID), sequence, past }
    }
}

impl RevisionStore {
    fn key(&self, revision: &str) -> Key {
        Key::new(&self.services.settings.namespace, &format!("revision-{}-{revision}", self.id.label()))
    }

    /// Newest first, and a namesake's last.
    async fn entries(&self) -> Result<Vec<Entry>> {
        let (listings, asked, owner) = (&self.listings, Instant::now(), self.id.label());
        let mut entries = if let Ok(_permit) = listings.own.try_lock() {
            self.list(Selector::equals(OWNER_LABEL, owner)).await?.remove(owner).unwrap_or_default()
        } else {
            let mut shared = listings.shared.lock().await;
            // One that began earlier may lack a write that the caller must see.
            if shared.as_ref().is_none_or(|(began, _)| *began <= asked) {
                *shared = Some((Instant::now(), self.list(Selector::default()).await?));
            }
            shared.as_ref().and_then(|(_, all)| all.get(owner)).cloned().unwrap_or_default()
        };
        entries.sort_by_key(|entry| std::cmp::Reverse((self.owns(entry), entry.sequence)));
        Ok(entries)
    }

    async fn list(&self, labels: Selector) -> Result<ByOwner> {
        let (query, mut all) = (Query::labelled(&self.services.settings.namespace, labels), ByOwner::new());
        let secrets = query.list(&self.services.cache.client, &secrets().abridged(), |_| true).await;
        for secret in secrets.map_err(|error| error.during("reading the revision store"))? {
            let Some(owner) = secret.labels.get(OWNER_LABEL) else { continue };
            all.entry(owner.clone()).or_default().push(Entry::of(&secret));
        }
        Ok(all)
    }

    /// A stored revision that has been [shared](Self::share), and is still in use.
    pub fn loaded(&self, revision: &str) -> Option<Arc<Revision>> {
        self.listings.loaded.find(&format!("{} {revision}", self.uid))
    }

    /// Returns the copy that is to be used, so that a replica has one.
    pub fn share(&self, revision: Arc<Revision>) -> Arc<Revision> {
        let key = format!("{} {}", self.uid, revision.id);
        if revision.webhooks.is_empty() { revision } else { self.listings.loaded.share(&key, revision) }
    }

    fn owns(&self, entry: &Entry) -> bool {
        entry.owner_uid == self.uid
    }

    /// Newest first.
    pub async fn history(&self) -> Result<Vec<PastRevision>> {
        let own = self.entries().await?.into_iter().filter(|entry| self.owns(entry));
        Ok(own.take(KEPT).map(|entry| entry.past).collect())
    }

    pub async fn load(&self, revision: &str) -> Result<Option<RevisionSpec>> {
        let found = self.services.cache.client.get(&secrets(), &self.key(revision), None).await;
        let Some(secret) = found.map_err(|error| error.during("reading the revision store"))? else { return Ok(None) };
        let (mut annotations, secret) = (secret.annotations(), secret.read::<Value>()?);
        let mut take = |name| annotations.remove(name).filter(|value| !value.is_empty());
        let is_ours = secret["type"] == SECRET_TYPE && take(OWNER_UID).is_some_and(|owner| owner == self.uid);
        let origin = match (take(IMAGE).and_then(|it| it.parse().ok()), take(DIGEST).and_then(|it| it.parse().ok())) {
            (Some(pinned), Some(module)) => {
                let pull_secret = take(PULL_SECRET)
                    .and_then(|it| it.split_once('/').map(|(namespace, name)| Key::new(namespace, name)));
                Origin::Oci { pinned: Arc::new(pinned), module, pull_secret }
            }
            _ => Origin::ConfigMap(secret["data"]["module"].as_str().unwrap_or_default().into()),
        };
        Ok(is_ours.then(|| RevisionSpec {
            origin,
            signers: take(SIGNERS).map(|all| all.split(',').map(str::to_owned).collect()).unwrap_or_default(),
            signature: take(SIGNATURE),
            controller: take(CONTROLLER),
            kind: Kind::new(take(API_VERSION).unwrap_or_default(), take(KIND).unwrap_or_default()),
            config: take(CONFIG).unwrap_or_default().into(),
        }))
    }

    /// Makes it the newest, drops the oldest, and returns the history.
    pub async fn save(&self, revision: RevisionStatus, spec: &RevisionSpec) -> Result<Vec<PastRevision>> {
        let (key, mut entries) = (self.key(&revision.revision), self.entries().await?);
        let (encoded, pull_secret) = match &spec.origin {
            Origin::ConfigMap(encoded) => (&**encoded, None),
            Origin::Oci { pull_secret, .. } => ("", pull_secret.as_ref().map(Key::to_string)),
        };
        let past = PastRevision { revision, activated_at: format!("{:.0}", Timestamp::now()) };
        let annotations = json!({
            OWNER: format!("{}/{}", self.id.namespace().unwrap_or_default(), self.id.name()),
            OWNER_UID: self.uid,
            SEQUENCE: entries.first().map_or(1, |newest| newest.sequence.saturating_add(1)).to_string(),
            ACTIVATED_AT: past.activated_at,
            REVISION: past.revision.revision,
            MODULE: past.revision.module,
            DIGEST: past.revision.digest,
            IMAGE: past.revision.image.as_deref().unwrap_or_default(),
            CONTROLLER: spec.controller.as_deref().unwrap_or_default(),
            API_VERSION: spec.kind.api_version,
            KIND: spec.kind.kind,
            CONFIG: &*spec.config,
            SIGNERS: spec.signers.join(","),
            SIGNATURE: spec.signature.as_deref().filter(|it| it.len() <= MAX_SIGNATURE).unwrap_or_default(),
            PULL_SECRET: pull_secret.unwrap_or_default(),
        });
        let labels = json!({OWNER_KIND_LABEL: self.id.scope().kind(), OWNER_LABEL: self.id.label()});
        let metadata = json!({"name": &*key.name, "labels": labels, "annotations": annotations});
        let body = json!({"apiVersion": "v1", "kind": "Secret", "type": SECRET_TYPE, "metadata": metadata, "data": {"module": encoded}});
        // The API server reads an apply as YAML, which for a module costs it many times more.
        let verb =
            if entries.extract_if(.., |entry| entry.key == key).count() == 0 { Verb::Create } else { Verb::MERGE };
        self.services.cache.write(Write::new(verb, &secrets(), &key, MANAGER, &body)).await?;

        let surplus = entries.split_off(entries.iter().take(KEPT - 1).filter(|entry| self.owns(entry)).count());
        self.delete(surplus).await?;
        Ok([past].into_iter().chain(entries.into_iter().map(|entry| entry.past)).collect())
    }

    pub async fn clear(&self) -> Result<()> {
        self.delete(self.entries().await?).await
    }

    async fn delete(&self, entries: Vec<Entry>) -> Result<()> {
        for entry in entries {
            self.services.cache.delete(&self.services.cache.client, &secrets(), &entry.key, &Delete::default()).await?;
        }
        Ok(())
    }
}

/// Removes the revisions of Reconcilers that were deleted while no host was running.
pub(crate) async fn sweep(services: &Services, (scope, namespace): (Scope, &str), all: &Subscription) -> Result<()> {
    let query = Query::labelled(&services.settings.namespace, Selector::equals(OWNER_KIND_LABEL, scope.kind()));
    for secret in query.list(&services.cache.client, &secrets().abridged(), |_| true).await? {
        let owner = secret.annotations().remove(OWNER).unwrap_or_default();
        let Some(owner) = owner.split_once('/').map(|(namespace, name)| Key::new(namespace, name)) else { continue };
        // Another replica may have stored it for a Reconciler that our cache has yet to see.
        if (namespace.is_empty() || *owner.namespace == *namespace)
            && all.get(&owner).await?.is_none()
            && services.cache.refresh(&reconciler_resource(scope), &owner).await?.is_none()
        {
            let only_this = Delete { uid: Some(secret.uid), ..Delete::default() };
            services.cache.delete(&services.cache.client, &secrets(), &secret.key, &only_this).await?;
        }
    }
    Ok(())
}
