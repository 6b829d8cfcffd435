//! Reads and addresses Kubernetes objects that are held as JSON. There is no discovery: a plural is guessed from its
//! kind, which is right for the few kinds that the commands deal with.

use anyhow::{Result, anyhow};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde_json::{Value, json};
use trimtab_core::Kind;

/// The metadata that the API server sets, which comparisons leave out.
pub const SERVER_METADATA: [&str; 4] = ["creationTimestamp", "generation", "resourceVersion", "uid"];

/// The string at `pointer`, or an empty one.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn title(object: &Value) -> String {
    format!("{} {}", text(object, "/kind"), text(object, "/metadata/name"))
}

pub fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// Keeps only the API server's message, since kube's own text repeats the whole Status.
pub fn plainly(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        other => other.into(),
    }
}

pub fn guess_plural(kind: &Kind) -> String {
    ApiResource::from_gvk(&GroupVersionKind::gvk("", "", &kind.kind)).plural
}

/// Just enough of an object to address it. A kind whose name starts with `Cluster` gets no namespace.
pub fn stub(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let metadata = json!({"name": name, "namespace": (!kind.starts_with("Cluster")).then_some(namespace)});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

/// The collection that `object` is in.
pub fn api(client: &Client, object: &Value) -> Api<DynamicObject> {
    api_for(client, text(object, "/apiVersion"), text(object, "/kind"), text(object, "/metadata/namespace"))
}

/// The objects of a kind in `namespace`, or in the whole cluster if that is empty.
pub fn api_for(client: &Client, api_version: &str, kind: &str, namespace: &str) -> Api<DynamicObject> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    match namespace {
        "" => Api::all_with(client.clone(), &resource),
        namespace => Api::namespaced_with(client.clone(), namespace, &resource),
    }
}

/// `object` as it is in the cluster.
pub async fn get(client: &Client, object: &Value) -> Result<Option<DynamicObject>, kube::Error> {
    match api(client, object).get(text(object, "/metadata/name")).await {
        Err(error) if has_code(&error, 404) => Ok(None),
        found => found.map(Some),
    }
}
