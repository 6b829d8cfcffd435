//! Compares the CRDs that a module declares with what the cluster serves.
//!
//! It goes by the API server's OpenAPI documents, which any account may read, where few may read CRDs.

use std::collections::BTreeSet;

use serde_json::Value;
use trimtab_api::Finding;
use trimtab_core::{Description, Failure, Kind, Reason, schema, text};

use super::LoadPermit;
use crate::{context::ReconcilerContext, revision::Revision};

const NAMED: usize = 5;
const VERSION: &str = "the version";

/// What the cluster lacks for a candidate, the first of `revisions`, and not for the active one, the second.
pub(crate) async fn check_crds(
    context: &ReconcilerContext,
    revisions: [&Revision; 2],
) -> Result<Vec<Finding>, Failure> {
    let [new, old] = revisions.map(|it| it.guest.describe(&it.config, &context.settings.ceilings));
    let (new, old) = (new.await?, old.await?);
    if new.crds == old.crds {
        return Ok(Vec::new());
    }
    let [new, old] = LoadPermit::take(&context.quota).await.work(move || [new, old].map(|it| declared(&it))).await?;
    let mut findings = Vec::new();
    for crd in new.iter().filter(|crd| !old.contains(crd)) {
        let (name, mut lacking) = (&crd["metadata"]["name"], gaps(context, crd).await?);
        // A version is served only once it can be converted, and the check of `convert` looks for it in the CRD.
        lacking.retain(|gap| !(revisions[0].converts() && gap.starts_with(VERSION)));
        if let Some(former) = old.iter().find(|former| former["metadata"]["name"] == *name) {
            lacking = &lacking - &gaps(context, former).await?;
        }
        if !lacking.is_empty() {
            let more = if lacking.len() > NAMED { ", and more" } else { "" };
            let lacking = Vec::from_iter(lacking.into_iter().take(NAMED)).join(", ");
            let message =
                format!("the cluster's CRD lacks {lacking}{more}; update it with `trimtab install --crds only`");
            let name = text::printable(name.as_str().unwrap_or_default(), 253);
            findings.push(Finding::new(name, &Failure::terminal(Reason::CrdNotSatisfied, message)));
        }
    }
    Ok(findings)
}

/// The `apiVersion`s in the module's CRD for `kind`.
pub(super) fn versions_of(description: &Description, kind: &Kind) -> BTreeSet<String> {
    let is_own = |crd: &&Value| crd["spec"]["group"] == kind.group() && crd["spec"]["names"]["kind"] == kind.kind;
    declared(description).iter().filter(is_own).flat_map(schema::versions).map(|(version, _)| version).collect()
}

/// One that cannot be read could not have been installed either.
fn declared(description: &Description) -> Vec<Value> {
    let objects = description.crd_objects().unwrap_or_default().into_iter();
    objects.filter(|crd| crd["kind"] == "CustomResourceDefinition").take(256).collect()
}

async fn gaps(context: &ReconcilerContext, crd: &Value) -> Result<BTreeSet<String>, Failure> {
    let (client, spec, mut gaps) = (&context.cache.client, &crd["spec"], BTreeSet::new());
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    for version in
        spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true).take(32)
    {
        let name = text(&version["name"]);
        let kind = Kind::new(format!("{}/{name}", text(&spec["group"])), text(&spec["names"]["kind"]));
        let Some(served) = client.discover_afresh(&kind).await? else {
            gaps.insert(format!("{VERSION} {name}"));
            continue;
        };
        if served.namespaced != (spec["scope"] == "Namespaced") {
            gaps.insert(format!("the scope {}", text(&spec["scope"])));
        }
        let subresources = version["subresources"].as_object().into_iter().flatten().map(|(name, _)| name);
        gaps.extend(subresources.filter(|it| !served.has_subresource(it)).map(|it| format!("the subresource {it}")));
        match client.schema(&kind).await? {
            Some(live) => compare(&version["schema"]["openAPIV3Schema"], &live, &name, &mut gaps),
            None => drop(gaps.insert(format!("a published schema of {name}"))),
        }
    }
    Ok(gaps)
}

/// Notes each field of `wanted` that `live` would prune, or has with another type or fewer values.
fn compare(wanted: &Value, live: &Value, path: &str, gaps: &mut BTreeSet<String>) {
    let keeps_all = |schema: &Value| {
        schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true
    };
    if let (Some(ours), Some(theirs)) = (wanted["type"].as_str(), live["type"].as_str())
        && ours != theirs
        && (ours, theirs) != ("integer", "number")
    {
        gaps.insert(format!("{path} as {ours}"));
        return;
    }
    if let (Some(ours), Some(theirs)) = (wanted["enum"].as_array(), live["enum"].as_array()) {
        let lacking = ours.iter().filter(|value| !theirs.contains(value));
        gaps.extend(lacking.map(|value| format!("the value {value} of {path}")));
    }
    if !wanted["default"].is_null() && live["default"].is_null() {
        gaps.insert(format!("a default of {path}"));
    }
    let is_root = !path.contains('.');
    for (name, inner) in
        wanted["properties"].as_object().into_iter().flatten().filter(|(name, _)| !is_root || *name != "metadata")
    {
        match live["properties"].get(name).or(live.get("additionalProperties").filter(|it| it.is_object())) {
            Some(theirs) => compare(inner, theirs, &format!("{path}.{name}"), gaps),
            None => gaps.extend((!keeps_all(live)).then(|| format!("{path}.{name}"))),
        }
    }
    for part in
        ["items", "additionalProperties"].into_iter().filter(|part| wanted[part].is_object() && live[part].is_object())
    {
        compare(&wanted[part], &live[part], &format!("{path}.*"), gaps);
    }
}
