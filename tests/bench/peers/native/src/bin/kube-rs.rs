//! usage: kube-rs idiomatic|tuned NAMESPACE, or kube-rs ring NAMESPACE NEXT

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, CustomResource, Resource, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
    runtime::{
        Controller, WatchStreamExt,
        controller::{Action, Config},
        reflector::{self, ObjectRef, Store},
        watcher,
    },
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

const CONCURRENCY: u16 = 16;
/// How long the tuned controller trusts its own write over its caches.
const CACHE_LAG: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(group = "test.trimtab.dev", version = "v1", kind = "Item", namespaced, status = "ItemStatus")]
struct ItemSpec {
    value: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ItemStatus {
    observed_generation: Option<i64>,
}

struct Context {
    /// In a ring, those of the next namespace.
    items: Api<Item>,
    children: Api<ConfigMap>,
    cached: Store<ConfigMap>,
    written: Mutex<HashMap<String, (Option<i64>, Instant)>>,
}

type Reconciled = kube::Result<Action>;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [mode, namespace, rest @ ..] = &arguments[..] else { anyhow::bail!("give a mode and a namespace") };
    let (client, (cached, writer)) = (Client::try_default().await?, reflector::store());
    let (items, children) =
        (Api::<Item>::namespaced(client.clone(), namespace), Api::namespaced(client.clone(), namespace));
    let written_items = Api::namespaced(client, rest.first().unwrap_or(namespace));
    let context =
        Arc::new(Context { items: written_items, children: children.clone(), cached, written: Mutex::default() });
    let controller =
        Controller::new(items, watcher::Config::default()).with_config(Config::default().concurrency(CONCURRENCY));
    let retry = |_, _: &kube::Error, _| Action::requeue(Duration::from_secs(1));
    match mode.as_str() {
        "idiomatic" => {
            controller.owns(children, watcher::Config::default()).run(idiomatic, retry, context).count().await
        }
        "ring" => controller.run(pass_on, retry, context).count().await,
        _ => {
            let changes =
                watcher(children, watcher::Config::default()).default_backoff().reflect(writer).touched_objects();
            controller.owns_stream(changes).run(tuned, retry, context).count().await
        }
    };
    Ok(())
}

fn child_of(item: &Item) -> ConfigMap {
    let metadata = ObjectMeta {
        name: item.metadata.name.clone(),
        owner_references: item.controller_owner_ref(&()).map(|it| vec![it]),
        ..ObjectMeta::default()
    };
    ConfigMap { metadata, data: Some([("value".into(), item.spec.value.to_string())].into()), ..ConfigMap::default() }
}

async fn write_child(item: &Item, context: &Context) -> kube::Result<()> {
    context
        .children
        .patch(&item.name_any(), &PatchParams::apply("kube-rs").force(), &Patch::Apply(child_of(item)))
        .await
        .map(drop)
}

async fn write_status(item: &Item, context: &Context) -> kube::Result<()> {
    let patch = Patch::Merge(json!({"status": {"observedGeneration": item.metadata.generation}}));
    context.items.patch_status(&item.name_any(), &PatchParams::default(), &patch).await.map(drop)
}

fn has_status(item: &Item) -> bool {
    item.status.as_ref().is_some_and(|status| status.observed_generation == item.metadata.generation)
}

/// Applies the child in every run, and lets the server find that nothing changes.
async fn idiomatic(item: Arc<Item>, context: Arc<Context>) -> Reconciled {
    write_child(&item, &context).await?;
    if !has_status(&item) {
        write_status(&item, &context).await?;
    }
    Ok(Action::requeue(Duration::from_secs(300)))
}

/// Sends no write that it can do without.
async fn tuned(item: Arc<Item>, context: Arc<Context>) -> Reconciled {
    let last = context.written.lock().get(&item.name_any()).copied();
    if last.is_some_and(|(generation, at)| generation == item.metadata.generation && at.elapsed() < CACHE_LAG) {
        return Ok(Action::requeue(CACHE_LAG));
    }
    let _ = context.cached.wait_until_ready().await;
    let cached = context.cached.get(&ObjectRef::new(&item.name_any()).within(&item.namespace().unwrap_or_default()));
    if cached.is_none_or(|cached| cached.data != child_of(&item).data) {
        write_child(&item, &context).await?;
    }
    if !has_status(&item) {
        write_status(&item, &context).await?;
        context.written.lock().insert(item.name_any(), (item.metadata.generation, Instant::now()));
    }
    Ok(Action::await_change())
}

async fn pass_on(item: Arc<Item>, context: Arc<Context>) -> Reconciled {
    if item.spec.value > 0 {
        let patch = Patch::Merge(json!({"spec": {"value": item.spec.value + 1}}));
        context.items.patch(&item.name_any(), &PatchParams::default(), &patch).await?;
    }
    Ok(Action::await_change())
}
