//! Reads a module and its signature from a ConfigMap, as the Reconciler's ServiceAccount. It asks the API server each
//! time, since only the ConfigMap's metadata is cached.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use trimtab_core::{
    Failure, Key, Reason, RunError,
    script::{Language, Script},
};
use trimtab_kube::{Object, Query, Resource};

use super::LoadPermit;
use crate::context::ReconcilerContext;

pub(crate) fn config_maps() -> Resource {
    Resource::known("v1", "ConfigMap", "configmaps", true)
}

pub(crate) fn no_config_map(name: &Key) -> Failure {
    let message = format!("ConfigMap {name} does not exist; create it, or correct spec.module.configMap.name");
    Failure::terminal(Reason::ModuleNotFound, message)
}

/// The ConfigMap is too large to keep cached. A list takes no right beyond those of its watch.
pub(crate) async fn read_config_map(context: &ReconcilerContext, name: &Key) -> Result<Object, Failure> {
    let found = Query::One(name.clone()).list(&context.cache.client, &config_maps(), |_| true).await;
    found.map_err(|error| error.during("reading the module's ConfigMap"))?.pop().ok_or_else(|| no_config_map(name))
}

/// The module as it is to be stored, in base64. For a script that is all the ConfigMap's files.
pub(super) async fn module_in(context: &ReconcilerContext, config_map: &Object, key: &str) -> Result<String, Failure> {
    let encoded = entry(config_map, key)?;
    if Language::of(key).is_none() {
        return Ok(encoded);
    }
    let script = Script::of_config_map(&config_map.read()?, key);
    let script = script.map_err(|why| Failure::terminal(Reason::InvalidModule, why))?;
    let permit = LoadPermit::take(&context.quota).await;
    let zipped = permit.work(move || trimtab_modules::gzip(script.to_module().bytes())).await?;
    Ok(BASE64_STANDARD.encode(zipped.map_err(|error| RunError::Host(error.to_string()))?))
}

/// The value of `key` in base64.
pub(super) fn entry(config_map: &Object, key: &str) -> Result<String, Failure> {
    let (name, content) = (&config_map.key, config_map.read::<Value>()?);
    // kubectl stores a file as text if it happens to be UTF-8, as an empty one is.
    let as_text = || content["data"][key].as_str().map(|text| BASE64_STANDARD.encode(text));
    content["binaryData"][key].as_str().map(str::to_owned).or_else(as_text).ok_or_else(|| {
        let keys = ["binaryData", "data"].into_iter().filter_map(|part| content[part].as_object()).flatten();
        let keys: Vec<_> = keys.map(|(key, _)| key).collect();
        let message =
            format!("ConfigMap {name} has no key {key:?}; add it, or set spec.module.configMap.key to one of {keys:?}");
        Failure::terminal(Reason::ModuleNotFound, message)
    })
}
