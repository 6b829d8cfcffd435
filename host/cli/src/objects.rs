//! Reaches objects of the few kinds that the commands deal with, given as JSON.

use anyhow::{Result, anyhow};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde_json::Value;

/// The text at `pointer`, or nothing.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn title(object: &Value) -> String {
    format!("{} {}", text(object, "/kind"), text(object, "/metadata/name"))
}

pub fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// kube's own text for a refusal repeats the whole Status.
pub fn plainly(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        other => other.into(),
    }
}

/// The collection that `object` is in. With no namespace, that spans the cluster.
pub fn api(client: &Client, object: &Value) -> Api<DynamicObject> {
    let api_version = text(object, "/apiVersion");
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text(object, "/kind")));
    match text(object, "/metadata/namespace") {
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
