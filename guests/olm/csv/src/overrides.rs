//! Changes a Deployment as its Subscription's `config` asks.

use olm_api::{items, subscription::Overrides};
use trimtab_sdk::{Value, json};

pub fn apply(deployment: &mut Value, overrides: &Overrides) {
    for (name, value) in &overrides.annotations {
        fill(&mut deployment["metadata"]["annotations"], name, value);
        fill(&mut deployment["spec"]["template"]["metadata"]["annotations"], name, value);
    }
    let pod = &mut deployment["spec"]["template"]["spec"];
    overrides.volumes.iter().for_each(|volume| put(&mut pod["volumes"], volume, &["name"]));
    overrides.tolerations.iter().for_each(|toleration| put(&mut pod["tolerations"], toleration, &[]));
    overrides.node_selector.iter().for_each(|selector| pod["nodeSelector"] = json!(selector));
    if let Some(affinity) = &overrides.affinity {
        let own = pod["affinity"].as_object().filter(|_| !affinity.is_empty()).cloned().unwrap_or_default();
        let merged = serde_json::Map::from_iter(own.into_iter().chain(affinity.clone()));
        pod["affinity"] = merged.into_iter().filter(|(_, part)| *part != json!({})).collect();
    }
    for container in containers(pod) {
        overrides.env.iter().for_each(|variable| put(&mut container["env"], variable, &["name"]));
        overrides.env_from.iter().for_each(|source| put(&mut container["envFrom"], source, &[]));
        overrides.volume_mounts.iter().for_each(|mount| put(&mut container["volumeMounts"], mount, &["mountPath"]));
        overrides.resources.iter().for_each(|resources| container["resources"] = resources.clone());
    }
}

pub fn containers(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    pod["containers"].as_array_mut().into_iter().flatten()
}

/// Adds `entry` to a list, in the place of one that is equal to it or has the same value for one of `keys`.
pub fn put(list: &mut Value, entry: &Value, keys: &[&str]) {
    let mut entries = items(list).to_vec();
    match entries.iter_mut().find(|old| *old == entry || keys.iter().any(|key| old[key] == entry[key])) {
        Some(old) => old.clone_from(entry),
        None => entries.push(entry.clone()),
    }
    *list = entries.into();
}

/// Sets an entry of a map, unless it is set.
pub fn fill(map: &mut Value, name: &str, value: &str) {
    if map[name].is_null() {
        map[name] = json!(value);
    }
}
