//! The ConfigMap that a bundle goes in, and the rights to write it.
//!
//! Plans of several namespaces can share them, so they are no plan's children. The catalog owns the
//! ConfigMap, and that owns the rest.

use olm_api::{MANAGED, items, soft_owner, text};
use olm_bundle::config_map::{MAX_PARTS, part_name};
use trimtab_sdk::prelude::*;

pub fn config_map(cx: &Context, catalog: &Value, name: &str) -> Result<Value> {
    let api = cx.api(Kind::CONFIG_MAP).namespace(text(&catalog["metadata"]["namespace"]));
    api.get(name)?.map_or_else(|| api.create(json!({"metadata": metadata(name, catalog)})), Ok)
}

pub fn grant(cx: &Context, config_map: &Value) -> Result<()> {
    let [namespace, name] = ["namespace", "name"].map(|field| text(&config_map["metadata"][field]));
    let (api, metadata) = (|kind| cx.api(kind).namespace(namespace), metadata(name, config_map));
    let rule = |verbs: Value, names: Value| json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs, "resourceNames": names});
    let rules = [
        rule(json!(["create", "get", "update"]), json!([name])),
        rule(json!(["create", "patch"]), (1..=MAX_PARTS).map(|part| part_name(name, part)).collect()),
    ];
    match api(Kind::ROLE).get::<Value>(name)? {
        None => drop(api(Kind::ROLE).create(json!({"metadata": metadata, "rules": rules}))?),
        Some(mut role) if rules.iter().any(|rule| !items(&role["rules"]).contains(rule)) => {
            role["rules"] = json!(rules);
            api(Kind::ROLE).replace(role)?;
        }
        Some(_) => {}
    }
    if api(Kind::SERVICE_ACCOUNT).get::<Value>(name)?.is_none() {
        api(Kind::SERVICE_ACCOUNT).create(json!({"metadata": metadata}))?;
    }
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
    });
    match api(Kind::ROLE_BINDING).get::<Value>(name)? {
        Some(live) if live["roleRef"] == binding["roleRef"] && live["subjects"] == binding["subjects"] => return Ok(()),
        Some(live) => api(Kind::ROLE_BINDING).if_uid(text(&live["metadata"]["uid"])).delete(name)?,
        None => {}
    }
    api(Kind::ROLE_BINDING).create(binding).map(drop)
}

fn metadata(name: &str, owner: &Value) -> Value {
    json!({"name": name, "labels": {MANAGED: "true"}, "ownerReferences": [soft_owner(owner)]})
}
