//! Which namespaces an operator watches, and whether another is in its way there.

use std::collections::BTreeSet;

use olm_api::{csv, group, items, name, phase, text};
use trimtab_sdk::{Patch, jobs::hash, prelude::*};

use crate::{
    operator::Operator,
    standing::{Standing, is_admitted},
};

const TARGETS: &str = "olm.targetNamespaces";

pub struct Membership {
    /// One empty name stands for all.
    pub targets: Vec<String>,
    /// The ServiceAccount that bounds what may be installed, or nothing.
    pub account: String,
}

/// Those of the namespace's OperatorGroup, if it is clear which that is and what it targets.
pub fn targets(cx: &Context) -> Result<Option<Vec<String>>> {
    let only = <[_; 1]>::try_from(group::all(cx)?).ok();
    Ok(only.filter(|[group]| group.status.last_updated.is_some()).map(|[group]| group.status.namespaces))
}

/// Marks the CSV as its OperatorGroup's, or says why it is not.
pub fn join(operator: &mut Operator<'_>) -> Result<Result<Membership, Standing>> {
    let refuse = |reason, message: &str| Ok(Err(Standing::failed(reason, message)));
    let group = match <[_; 1]>::try_from(group::all(operator.cx)?) {
        Ok([group]) => group,
        Err(all) if all.is_empty() => {
            return refuse("NoOperatorGroup", "csv in namespace with no operatorgroups; create one");
        }
        Err(_) => {
            return refuse(
                "TooManyOperatorGroups",
                "csv created in namespace with multiple operatorgroups; delete all but one",
            );
        }
    };
    let (group_name, mut targets) = (&group.metadata.name, group.status.namespaces);
    targets.sort();
    if group.status.last_updated.is_none() {
        let message = format!("OperatorGroup {group_name} has no status yet; the operatorgroup guest gives it one");
        return Ok(Err(Standing::new("Pending", "RequirementsUnknown", message)));
    }
    if targets.is_empty() {
        return refuse("NoTargetNamespaces", &format!("OperatorGroup {group_name} targets no namespace; correct it"));
    }
    let modes = &operator.spec.install_modes;
    if BTreeSet::from_iter(modes.iter().map(|mode| &mode.name)).len() < modes.len() {
        return refuse("InvalidInstallModes", "spec.installModes has a type twice; correct it");
    }
    let supported = Vec::from_iter(modes.iter().filter(|mode| mode.supported).map(|mode| mode.name.as_str()));
    if let Some(lacking) = csv::modes_for(operator.namespace(), &targets).iter().find(|mode| !supported.contains(mode))
    {
        let message = format!(
            "{lacking} InstallModeType not supported; change the targets of OperatorGroup {group_name} to suit one of [{}]",
            supported.join(", ")
        );
        return refuse("UnsupportedOperatorGroup", &message);
    }

    let annotations = [
        ("olm.operatorGroup", group_name.clone()),
        ("olm.operatorNamespace", operator.namespace().into()),
        (TARGETS, targets.join(",")),
    ];
    let annotations = annotations.map(|(name, value)| (name.to_owned(), value));
    let labels = Vec::from_iter(operator.spec.customresourcedefinitions.owned.iter().map(|crd| label_for(&crd.name)));
    let metadata = &mut operator.metadata;
    if annotations.iter().any(|(name, value)| metadata.annotations.get(name) != Some(value))
        || labels.iter().any(|it| !metadata.labels.contains_key(it))
    {
        let labels = Value::from_iter(labels.into_iter().map(|label| (label, "provided")));
        let patch = json!({"resourceVersion": metadata.resource_version, "labels": labels, "annotations": Value::from_iter(annotations.clone())});
        operator.cx.api(csv::KIND).patch(&metadata.name, Patch::Merge(json!({"metadata": patch})))?;
        metadata.annotations.extend(annotations);
    }
    Ok(Ok(Membership { targets, account: group.spec.service_account_name }))
}

/// With this a CSV's rivals are found without reading every CSV of the cluster.
fn label_for(crd: &str) -> String {
    format!("olm.trimtab.dev/api.{}", hash(&json!(crd)))
}

/// Two operators must not act on the same objects. The one that is at work stays, or else the older.
pub fn conflict(operator: &Operator<'_>, membership: &Membership) -> Result<Option<Standing>> {
    let (metadata, standing) = (&operator.metadata, &operator.status.standing);
    let seniority =
        (metadata.creation_timestamp.as_deref().unwrap_or_default(), operator.namespace(), metadata.name.as_str());
    let holds = |phase: &str, reason: &str| is_admitted(phase, reason) || phase == "Replacing";
    let wins = |rival: &Value| {
        let [created, namespace, name] =
            ["creationTimestamp", "namespace", "name"].map(|field| text(&rival["metadata"][field]));
        holds(phase(rival), text(&rival["status"]["reason"]))
            && (!holds(&standing.phase, &standing.reason) || (created, namespace, name) < seniority)
    };
    for crd in BTreeSet::from_iter(operator.spec.customresourcedefinitions.owned.iter().map(|crd| &crd.name)) {
        for rival in operator.cx.api(csv::KIND).all_namespaces().label_selector(&label_for(crd)).list::<Value>()? {
            let (namespace, other) = (text(&rival["metadata"]["namespace"]), name(&rival));
            let owns = items(&rival["spec"]["customresourcedefinitions"]["owned"]).iter().any(|it| it["name"] == *crd);
            if !owns || csv::is_copy(&rival) || !wins(&rival) {
                continue;
            }
            if namespace == operator.namespace() {
                if other != metadata.name && !operator.predecessors.iter().any(|older| name(older) == other) {
                    let message =
                        format!("the CRD {crd} is owned by {other} too; remove one, or have this one replace it");
                    return Ok(Some(Standing::failed("OwnerConflict", message)));
                }
                continue;
            }
            let theirs = Vec::from_iter(text(&rival["metadata"]["annotations"][TARGETS]).split(',').chain([namespace]));
            let mut ours = membership.targets.iter().map(String::as_str).chain([operator.namespace()]);
            if theirs.contains(&"") || ours.any(|target| target.is_empty() || theirs.contains(&target)) {
                let message = format!(
                    "{namespace}/{other} provides {crd} to some of the same namespaces; remove one, or narrow their OperatorGroups"
                );
                return Ok(Some(Standing::failed("InterOperatorGroupOwnerConflict", message)));
            }
        }
    }
    Ok(None)
}
