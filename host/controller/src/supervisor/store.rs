//! The last good revision of each Reconciler, as a Secret in the host's namespace.
//!
//! A module from a ConfigMap is kept as that had it, which is why it fits, and one from a registry
//! by its digests. The rest is in annotations, so that one write replaces the whole.
//! A tenant can neither read nor change it.

use serde_json::{Value, json};
use trimtab_api::{ReconcilerId, Scope};
use trimtab_core::{ApiError, options::Delete, queue::Key};

use super::{revision::Recipe, source::Origin};
use crate::{
    cache::{Subscription, Verb, Want, Write},
    client::Resource,
    host::{Host, MANAGER, reconciler_resource},
    selector::Selector,
};

/// A later format gets a type of its own.
const SECRET_TYPE: &str = "trimtab.dev/revision.v1";
const OWNER_KIND_LABEL: &str = "trimtab.dev/revision-of";
const OWNER: &str = "trimtab.dev/owner";
const OWNER_UID: &str = "trimtab.dev/owner-uid";
const CONTROLLER: &str = "trimtab.dev/controller";
const SIGNERS: &str = "trimtab.dev/signers";
const IMAGE: &str = "trimtab.dev/image";
const DIGEST: &str = "trimtab.dev/digest";
const PULL_SECRET: &str = "trimtab.dev/pull-secret";
const CONFIG: &str = "trimtab.dev/config";

fn secrets() -> Resource {
    Resource::known("v1", "Secret", "secrets", true)
}

fn key(host: &Host, id: &ReconcilerId) -> Key {
    Key::new(&host.settings.namespace, &format!("revision-{}", id.label()))
}

/// What was stored for the Reconciler with this UID. An earlier one of its name does not count.
pub(super) async fn load(host: &Host, id: &ReconcilerId, uid: &str) -> Result<Option<Recipe>, ApiError> {
    let found = host.cache.client.get(&secrets(), &key(host, id), None).await;
    let Some(secret) = found.map_err(|error| error.during("reading the revision store"))? else { return Ok(None) };
    let (mut annotations, secret) = (secret.annotations(), secret.read::<Value>()?);
    let is_ours = secret["type"] == SECRET_TYPE && annotations.get(OWNER_UID).is_some_and(|owner| owner == uid);
    let mut take = |name| annotations.remove(name).filter(|value| !value.is_empty());
    let origin = match (take(IMAGE).and_then(|it| it.parse().ok()), take(DIGEST).and_then(|it| it.parse().ok())) {
        (Some(pinned), Some(module)) => {
            let pull_secret =
                take(PULL_SECRET).and_then(|it| it.split_once('/').map(|(namespace, name)| Key::new(namespace, name)));
            Origin::Oci { pinned: std::sync::Arc::new(pinned), module, pull_secret }
        }
        _ => Origin::ConfigMap(secret["data"]["module"].as_str().unwrap_or_default().into()),
    };
    Ok(is_ours.then(|| Recipe {
        origin,
        signers: take(SIGNERS).map(|all| all.split(',').map(str::to_owned).collect()).unwrap_or_default(),
        controller: take(CONTROLLER),
        config: take(CONFIG).unwrap_or_default().into(),
    }))
}

pub(super) async fn save(host: &Host, id: &ReconcilerId, uid: &str, recipe: &Recipe) -> Result<(), ApiError> {
    let (resource, key) = (secrets(), key(host, id));
    let (encoded, digest, pull_secret) = match &recipe.origin {
        Origin::ConfigMap(encoded) => (&**encoded, None, None),
        Origin::Oci { module, pull_secret, .. } => {
            ("", Some(module.to_string()), pull_secret.as_ref().map(Key::to_string))
        }
    };
    let body = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": SECRET_TYPE,
        "metadata": {
            "name": &*key.name,
            "labels": {OWNER_KIND_LABEL: id.scope().kind()},
            "annotations": {
                OWNER: format!("{}/{}", id.namespace().unwrap_or_default(), id.name()),
                OWNER_UID: uid,
                CONTROLLER: recipe.controller.as_deref().unwrap_or_default(),
                CONFIG: &*recipe.config,
                SIGNERS: recipe.signers.join(","),
                IMAGE: recipe.image().unwrap_or_default(),
                DIGEST: digest.unwrap_or_default(),
                PULL_SECRET: pull_secret.unwrap_or_default(),
            },
        },
        "data": {"module": encoded},
    });
    // The API server reads an apply as YAML, which for a module costs it many times more.
    let probe = Want::One(key.clone()).request(&resource)?.metadata_only();
    let verb =
        if host.cache.client.page(&resource, &probe).await?.items.is_empty() { Verb::Create } else { Verb::MERGE };
    host.cache.write(Write::new(verb, &resource, &key, MANAGER, &body)).await.map(drop)
}

pub(super) async fn remove(host: &Host, id: &ReconcilerId) -> Result<(), ApiError> {
    host.cache.delete(&secrets(), &key(host, id), &Delete::default()).await
}

/// Removes the revisions of Reconcilers that were deleted while no host was running.
pub(crate) async fn sweep(
    host: &Host,
    scope: Scope,
    namespace: &str,
    reconcilers: &Subscription,
) -> Result<(), ApiError> {
    let resource = secrets();
    let want = Want::labelled(&host.settings.namespace, Selector::equals(OWNER_KIND_LABEL, scope.kind()));
    let mut stored = Vec::new();
    host.cache
        .client
        .list(&resource, want.request(&resource)?.metadata_only(), |secret| {
            let owner = secret.annotations().remove(OWNER).unwrap_or_default();
            stored.extend(
                owner.split_once('/').map(|(namespace, name)| (Key::new(namespace, name), secret.key, secret.uid)),
            );
            Ok(())
        })
        .await?;
    for (owner, key, uid) in stored {
        // Another replica may have stored it for a Reconciler that our cache has yet to see.
        if (namespace.is_empty() || *owner.namespace == *namespace)
            && reconcilers.get(&owner).await?.is_none()
            && host.cache.refresh(&reconciler_resource(scope), &owner).await?.is_none()
        {
            host.cache.delete(&resource, &key, &Delete { uid: Some(uid), ..Delete::default() }).await?;
        }
    }
    Ok(())
}
