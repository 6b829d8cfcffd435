//! What must be there before an operator is started.

use std::collections::BTreeSet;

use olm_api::{
    csv::{self, Api, Requirement},
    items,
    plan::{self, Plan},
    text,
};
use semver::Version;
use serde::Deserialize;
use trimtab_sdk::{Conditions, prelude::*};

use crate::{membership::Membership, operator::Operator, rights, webhooks};

/// What is lacking, with the status that says so.
type Lack = Option<(&'static str, String)>;

fn absent(message: String) -> Lack {
    Some(("NotPresent", message))
}

fn unfit(message: String) -> Lack {
    Some(("PresentNotSatisfied", message))
}

pub fn check(operator: &Operator<'_>, membership: &Membership, is_admitted: bool) -> Result<Vec<Requirement>> {
    let (cx, spec, mut all) = (operator.cx, &operator.spec, Vec::new());
    let mut note = |[group, version, kind, name]: [&str; 4], lack: Lack| {
        let (status, message) = lack.unwrap_or(("Present", String::new()));
        let [group, version, kind, name, status] = [group, version, kind, name, status].map(String::from);
        all.push(Requirement { group, version, kind, name, status, message });
    };
    if !spec.min_kube_version.is_empty() {
        note(
            ["operators.coreos.com", "v1alpha1", csv::NAME, &operator.metadata.name],
            kubernetes(cx, &spec.min_kube_version)?,
        );
    }
    if !is_admitted && let Some((plan, lack)) = unfinished_plan(operator)? {
        note(["operators.coreos.com", "v1alpha1", "InstallPlan", &plan], lack);
    }
    for crd in spec.customresourcedefinitions.owned.iter().chain(&spec.customresourcedefinitions.required) {
        note(["apiextensions.k8s.io", "v1", "CustomResourceDefinition", &crd.name], definition(cx, crd)?);
    }
    for Api { group, version, kind, .. } in spec.apiservicedefinitions.required.iter().chain(&spec.native_apis) {
        let api_version = if group.is_empty() { version.clone() } else { format!("{group}/{version}") };
        let is_served = or_none(cx.discover(Kind::dynamic(&api_version, kind)))?.is_some();
        note(
            [group, version, kind, ""],
            absent(format!("the cluster does not serve {api_version} {kind}")).filter(|_| !is_served),
        );
    }
    let permissions = operator.permissions(false).iter().chain(operator.permissions(true));
    for name in BTreeSet::from_iter(permissions.map(|it| &it.service_account_name)) {
        note(["", "v1", "ServiceAccount", name], account(operator, name)?);
    }
    if !membership.account.is_empty() {
        note(["", "v1", "ServiceAccount", &membership.account], installer(operator, membership)?);
    }
    Ok(all)
}

/// Nothing can have a name that is refused.
fn or_none<T>(read: Result<Option<T>>) -> Result<Option<T>> {
    read.or_else(|error| if error.reason() == "InvalidName" { Ok(None) } else { Err(error) })
}

fn kubernetes(cx: &Context, least: &str) -> Result<Lack> {
    let server = cx.server_version()?;
    let server = text(&server["gitVersion"]);
    // What follows the numbers is a vendor's mark, and no pre-release.
    let parse =
        |text: &str| text.trim_start_matches('v').parse::<Version>().ok().map(|it| (it.major, it.minor, it.patch));
    Ok(match (parse(least), parse(server)) {
        (None, _) => unfit(format!("spec.minKubeVersion {least:?} is not a version such as 1.30.0")),
        (wanted, found) if found < wanted => unfit(format!("it needs Kubernetes {least}, and this is {server}")),
        _ => None,
    })
}

/// A plan makes the CSV first. If that ran ahead, its predecessor would go and take along what the two share.
fn unfinished_plan(operator: &Operator<'_>) -> Result<Option<(String, Lack)>> {
    let mut plans: Vec<Plan> = olm_api::all(operator.cx, plan::KIND)?;
    plans.retain(|plan| {
        plan.status.start_time.is_some() && plan.status.plan.iter().any(|step| step.resolving == operator.metadata.name)
    });
    let newest = plans.into_iter().max_by(|a, b| a.status.start_time.cmp(&b.status.start_time));
    Ok(newest.filter(|plan| plan.status.phase != "Complete").map(|Plan { metadata, status, .. }| {
        let lack = unfit(format!("InstallPlan {} is {}, and must be Complete", metadata.name, status.phase));
        (metadata.name, lack)
    }))
}

/// Without its schemas, which can be huge.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Crd {
    spec: CrdSpec,
    status: CrdStatus,
}

#[derive(Default, Deserialize)]
struct CrdSpec {
    versions: Vec<CrdVersion>,
}

#[derive(Deserialize)]
struct CrdVersion {
    name: String,
    served: bool,
}

#[derive(Default, Deserialize)]
struct CrdStatus {
    conditions: Option<Conditions>,
}

fn definition(cx: &Context, Api { name, version, .. }: &Api) -> Result<Lack> {
    let Some(Crd { spec, status }) = or_none(cx.api(Kind::CRD).get(name))? else {
        return Ok(absent(format!("the CRD {name} is not present")));
    };
    Ok(if !spec.versions.iter().any(|it| it.served && it.name == *version) {
        absent(format!("the CRD {name} does not serve {version}"))
    } else if !status.conditions.is_some_and(|it| it.holds("Established") && it.holds("NamesAccepted")) {
        unfit(format!("the CRD {name} is not established"))
    } else {
        None
    })
}

fn account(operator: &Operator<'_>, name: &str) -> Result<Lack> {
    let Some(account) = or_none(operator.cx.api(Kind::SERVICE_ACCOUNT).get::<Value>(name))? else {
        return Ok(absent(format!("ServiceAccount {name} does not exist")));
    };
    let owners = items(&account["metadata"]["ownerReferences"]);
    let is_ours = owners.iter().any(|owner| owner["name"] == operator.metadata.name);
    if let Some(other) = owners.iter().find(|owner| !is_ours && owner["kind"] == csv::NAME) {
        return Ok(unfit(format!(
            "ServiceAccount {name} would be deleted with {}; add this CSV to its owners",
            text(&other["name"])
        )));
    }
    for is_cluster_wide in [false, true] {
        let own = operator.permissions(is_cluster_wide).iter().filter(|it| it.service_account_name == name);
        let rules = Vec::from_iter(own.flat_map(|it| it.rules.iter().flatten()).cloned());
        if let Some(right) =
            rights::first_lacking(operator, name, &rules, if is_cluster_wide { "" } else { operator.namespace() })?
        {
            return Ok(unfit(format!("ServiceAccount {name} may not {right}")));
        }
    }
    Ok(None)
}

/// What is made for the operator is made with the guest's rights, so the group's account is asked first.
fn installer(operator: &Operator<'_>, Membership { account: name, targets }: &Membership) -> Result<Lack> {
    let creating =
        |group: &str, resource: &str| json!({"apiGroups": [group], "resources": [resource], "verbs": ["create"]});
    let local = Vec::from_iter(operator.deployments().first().map(|_| creating("apps", "deployments")));
    let global = Vec::from_iter(operator.spec.webhookdefinitions.iter().map(|webhook| match webhook.sort.as_str() {
        webhooks::CONVERSION => json!({"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "verbs": ["patch"]}),
        sort => creating(webhooks::GROUP, &format!("{}configurations", sort.replace("Admission", "").to_lowercase())),
    }));
    let granted = Vec::from_iter(operator.permissions(false).iter().flat_map(|it| it.rules.iter().flatten()).cloned());
    let others =
        targets.iter().filter(|target| *target != operator.namespace()).map(|target| (&granted, target.as_str()));
    let mut checks = [(&local, operator.namespace()), (&global, "")].into_iter().chain(others);
    let lacking = checks
        .find_map(|(rules, place)| rights::first_lacking(operator, name, rules, place).transpose())
        .transpose()?;
    Ok(lacking.and_then(|right| unfit(format!("the OperatorGroup's ServiceAccount {name} may not {right}"))))
}
