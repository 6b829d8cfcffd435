//! Removes what a CSV's plan made at cluster scope, where no owner reference reaches.
//!
//! The host removes the CSV's own children. CRDs stay, since users' objects would go with them.

use olm_api::{RBAC, csv, name, text};
use trimtab_sdk::{Patch, prelude::*};

use crate::{
    WORKLOAD,
    operator::is_child,
    phases::keep_all,
    webhooks::{conversion_crds, end_conversion},
};

const CONSOLE: &str = "console.openshift.io/v1";
pub const CLUSTER_SCOPED: [Kind; 8] = [
    Kind::CLUSTER_ROLE_BINDING,
    Kind::CLUSTER_ROLE,
    Kind::new("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"),
    Kind::new(CONSOLE, "ConsoleYAMLSample", "consoleyamlsamples"),
    Kind::new(CONSOLE, "ConsoleQuickStart", "consolequickstarts"),
    Kind::new(CONSOLE, "ConsoleCLIDownload", "consoleclidownloads"),
    Kind::new(CONSOLE, "ConsoleLink", "consolelinks"),
    Kind::new(CONSOLE, "ConsolePlugin", "consoleplugins"),
];

pub fn finalize(cx: &Context, csv: Value, cause: Cause) -> Result<Outcome> {
    // It is no longer ours to run, but nobody has asked for it to stop.
    if cause == Cause::Deselected {
        return keep_all(cx, &[&WORKLOAD[..], &RBAC].concat()).map(|()| Outcome::converged());
    }
    if csv::is_copy(&csv) {
        return Ok(Outcome::converged());
    }
    let namespace = text(&csv["metadata"]["namespace"]);
    let stays = |other: &Value| !csv::is_copy(other) && other["metadata"]["deletionTimestamp"].is_null();
    let mut neighbours: Vec<Value> = cx.api(csv::KIND).list()?;
    neighbours.retain(stays);
    for crd in conversion_crds(&csv).filter(|crd| !neighbours.iter().flat_map(conversion_crds).any(|kept| kept == *crd))
    {
        end_conversion(cx, namespace, crd)?;
    }

    // A bundle's own objects are shared with the version before it, and with its twins in other namespaces.
    let predecessor = neighbours.iter().find(|other| csv::replaces(&csv, other));
    let mut twin = None;
    for kind in CLUSTER_SCOPED {
        if cx.discover(kind.clone())?.is_none() {
            continue;
        }
        let api = cx.api(kind);
        for object in api.clone().live().label_selector(&csv::owner_selector(namespace, name(&csv))).list::<Value>()? {
            let labels = &object["metadata"]["labels"];
            if is_child(&object) {
                continue;
            }
            let heir = match predecessor {
                _ if labels["olm.permissions.hash"].is_string() => None,
                None if object["roleRef"].is_null() => {
                    twin.get_or_insert_with(|| find_twin(cx, &csv, stays)).as_ref().map_err(Clone::clone)?.as_ref()
                }
                predecessor => predecessor,
            };
            let labels = heir.map(|heir| csv::owner_labels(text(&heir["metadata"]["namespace"]), name(heir)));
            match labels.map_or_else(|| other_user(cx, &object), |labels| Ok(Some(labels)))? {
                Some(labels) => {
                    api.patch(name(&object), Patch::Merge(json!({"metadata": {"labels": labels}})))?;
                }
                None => api.clone().if_version(text(&object["metadata"]["resourceVersion"])).delete(name(&object))?,
            }
        }
    }
    Ok(Outcome::converged())
}

/// The owner labels of another operator that is bound to `object`, if that is a ClusterRole of a bundle.
fn other_user(cx: &Context, object: &Value) -> Result<Option<Value>> {
    if object["rules"].is_null() || object["metadata"]["labels"]["olm.permissions.hash"].is_string() {
        return Ok(None);
    }
    // This CSV's own bindings have gone by now.
    let bindings: Vec<Value> =
        cx.api(Kind::CLUSTER_ROLE_BINDING).live().label_selector("olm.owner,olm.owner.namespace").list()?;
    let labels = bindings.iter().find(|it| it["roleRef"]["name"] == name(object)).map(|it| &it["metadata"]["labels"]);
    Ok(labels.map(|labels| csv::owner_labels(text(&labels["olm.owner.namespace"]), text(&labels["olm.owner"]))))
}

fn find_twin(cx: &Context, csv: &Value, stays: impl Fn(&Value) -> bool) -> Result<Option<Value>> {
    let (all, mut next) = (cx.api(csv::KIND).all_namespaces().label_selector("!olm.copiedFrom"), None);
    let is_twin = |other: &Value| {
        stays(other)
            && other["metadata"]["namespace"] != csv["metadata"]["namespace"]
            && csv::package_by_name(name(other)) == csv::package_by_name(name(csv))
    };
    loop {
        let page = all.page::<Value>(20, next.as_deref())?;
        match (page.items.into_iter().find(is_twin), page.next) {
            (None, Some(more)) => next = Some(more),
            (twin, _) => return Ok(twin),
        }
    }
}
