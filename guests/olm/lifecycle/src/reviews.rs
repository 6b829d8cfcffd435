//! The one ClusterRole and binding that let all the servers check their callers.
//!
//! They are no catalog's children. Every run works out the whole list, so it does not matter which writes it.

use olm_api::{
    catalog::{self, Catalog},
    items, text,
};
use trimtab_sdk::{Api, Patch, prelude::*};

use crate::{
    config::Config,
    server::{APP, Server},
};

const NAME: &str = "operator-lifecycle-manager-lifecycle-server";

pub fn grant(cx: &Context, config: &Config, leaving: Option<&Catalog>) -> Result<()> {
    let subjects = subjects(cx, config, leaving)?;
    let creating =
        |group: &str, resource: &str| json!({"apiGroups": [group], "resources": [resource], "verbs": ["create"]});
    let rules = json!([
        creating("authentication.k8s.io", "tokenreviews"),
        creating("authorization.k8s.io", "subjectaccessreviews")
    ]);
    let role_ref = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": NAME});
    let wanted = |content: Value| (!subjects.is_empty()).then_some(content);
    settle(&cx.api(Kind::CLUSTER_ROLE), wanted(json!({"rules": rules})))?;
    settle(&cx.api(Kind::CLUSTER_ROLE_BINDING), wanted(json!({"roleRef": role_ref, "subjects": subjects})))
}

/// A label would not do, since anyone can put that on a ServiceAccount.
fn subjects(cx: &Context, config: &Config, leaving: Option<&Catalog>) -> Result<Vec<Value>> {
    let mut catalogs: Vec<Catalog> = cx.api(catalog::KIND).all_namespaces().list()?;
    catalogs.retain(|it| {
        config.selects(&it.metadata)
            && it.metadata.deletion_timestamp.is_none()
            && leaving.is_none_or(|gone| gone.metadata.uid != it.metadata.uid)
    });
    let mut accounts: Vec<Value> =
        cx.api(Kind::SERVICE_ACCOUNT).all_namespaces().label_selector(&format!("app={APP}")).list()?;
    accounts.retain(|account| {
        let metadata = &account["metadata"];
        let owns = |catalog: &&Catalog| {
            items(&metadata["ownerReferences"]).iter().any(|owner| owner["uid"] == catalog.metadata.uid)
        };
        catalogs
            .iter()
            .filter(owns)
            .any(|it| metadata["namespace"] == it.namespace() && metadata["name"] == Server::of(it).name)
    });
    Ok(accounts.iter().map(|it| json!({"kind": "ServiceAccount", "name": it["metadata"]["name"], "namespace": it["metadata"]["namespace"]})).collect())
}

/// An object that lacks our label was put there by an administrator, and is never deleted.
fn settle(api: &Api, wanted: Option<Value>) -> Result<()> {
    match (api.get::<Value>(NAME)?, wanted) {
        (None, Some(mut wanted)) => {
            wanted["metadata"] = json!({"name": NAME, "labels": {"app": APP}});
            api.create(wanted).map(drop)
        }
        (Some(live), None) if live["metadata"]["labels"]["app"] == APP => {
            api.clone().if_version(text(&live["metadata"]["resourceVersion"])).delete(NAME)
        }
        (Some(live), None) if !items(&live["subjects"]).is_empty() => patch(api, &live, json!({"subjects": null})),
        (Some(live), Some(wanted))
            if wanted.as_object().into_iter().flatten().any(|(field, value)| live[field] != *value) =>
        {
            patch(api, &live, wanted)
        }
        _ => Ok(()),
    }
}

fn patch(api: &Api, live: &Value, mut patch: Value) -> Result<()> {
    patch["metadata"] = json!({"resourceVersion": live["metadata"]["resourceVersion"]});
    api.patch(NAME, Patch::Merge(patch)).map(drop)
}
