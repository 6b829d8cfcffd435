//! `trimtab-olm cleanup`.
//!
//! Each thing goes only after what is found through it, so a run that is cut short can be repeated.

use std::collections::BTreeSet;

use anyhow::Result;
use olm_api::{MANAGED, csv::ALONGSIDE, name, subscription::GENERATED_BY, text};
use serde_json::{Value, json};

use super::{
    Target, group,
    installed::{Installed, remove},
    registry,
    steps::Steps,
};
use crate::{
    cluster::{CATALOG, CRD, CSV, Cluster, GROUP, PLAN, SUBSCRIPTION},
    log,
};

/// On a catalog: the dependencies that are being removed. Without it, one whose Subscription has gone is lost track of.
const LEAVING: &str = "olm.trimtab.dev/leaving";

#[derive(clap::Args)]
pub struct Args {
    /// The operator's package
    package: String,

    /// Sets both of the following, where they are not given
    #[arg(short = 'X', long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    delete_all: Option<bool>,

    /// Delete its CRDs, and with them all their objects, unless another installation has them too. Those of its
    /// dependencies go only if this is given [default: false]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    delete_crds: Option<bool>,

    /// Delete the OperatorGroup that run-bundle made, once no operator is left [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    delete_operator_groups: Option<bool>,

    #[command(flatten)]
    target: Target,
}

pub async fn cleanup(args: Args) -> Result<()> {
    let steps = Steps::default();
    let work = async {
        steps.begin(format!("Looking for package {}", args.package));
        let (cluster, delete_crds) = (args.target.connect().await?, args.delete_crds.or(args.delete_all));
        let mut was_found = remove_operator(&steps, &cluster, &args.package, delete_crds == Some(true)).await?;
        if was_found && delete_crds.is_none() {
            log(format_args!(
                "Any CRDs of {} stay, with their objects, since --delete-crds was not given.",
                args.package
            ));
        }
        // Others may have come to use a dependency's objects, and nobody has named it.
        remove_dependencies(&steps, &cluster, args.delete_crds == Some(true)).await?;
        let subscriptions = cluster.list(SUBSCRIPTION, "").await?;
        for catalog in our_catalogs(&cluster).await? {
            let is_own = name(&catalog) == registry::name_for(&args.package);
            was_found |= is_own;
            match subscriptions.iter().find(|it| registry::is_source(name(&catalog), it)) {
                Some(user) if is_own => {
                    log(format_args!("CatalogSource {} stays, for Subscription {}.", name(&catalog), name(user)))
                }
                None if is_own || catalog["metadata"]["annotations"][LEAVING].is_string() => {
                    remove(&steps, &cluster, CATALOG, &catalog).await?
                }
                _ => {}
            }
        }
        let group = cluster.get(GROUP, group::NAME).await?;
        let is_empty = cluster.list_metadata(SUBSCRIPTION, "").await?.is_empty()
            && cluster.list_metadata(CSV, "!olm.copiedFrom").await?.is_empty();
        if !group.is_null() && is_empty && args.delete_operator_groups.or(args.delete_all).unwrap_or(true) {
            remove(&steps, &cluster, GROUP, &group).await?;
        }
        let ending = if was_found { "is gone from" } else { "was not found in" };
        log(format_args!("Package {} {ending} namespace {}.", args.package, cluster.namespace));
        Ok(())
    };
    steps.within(args.target.timeout, work).await
}

async fn our_catalogs(cluster: &Cluster) -> Result<Vec<Value>> {
    Ok(cluster.list(CATALOG, "").await?.into_iter().filter(registry::is_ours).collect())
}

/// They came with an operator, and go once no operator is left that may need them.
async fn remove_dependencies(steps: &Steps, cluster: &Cluster, delete_crds: bool) -> Result<()> {
    let (catalogs, subscriptions) = (our_catalogs(cluster).await?, cluster.list(SUBSCRIPTION, "").await?);
    let has_brought = |catalog: &Value, subscription: &Value| {
        registry::is_source(name(catalog), subscription)
            && subscription["metadata"]["annotations"][GENERATED_BY].is_string()
    };
    if !subscriptions.iter().all(|it| catalogs.iter().any(|catalog| has_brought(catalog, it))) {
        return Ok(());
    }
    let packages_of = |catalog: &Value| {
        let brought = subscriptions.iter().filter(|it| has_brought(catalog, it)).map(|it| text(&it["spec"]["name"]));
        let noted = text(&catalog["metadata"]["annotations"][LEAVING]).split_terminator(',');
        Vec::from_iter(BTreeSet::from_iter(brought.chain(noted).map(String::from)))
    };
    // An operator need not have a Subscription.
    let mut others = cluster.list_metadata(CSV, "!olm.copiedFrom").await?;
    for package in catalogs.iter().flat_map(packages_of) {
        let dependency = Installed::read(cluster, &package).await?;
        others.retain(|csv| !dependency.csvs.iter().any(|it| name(it) == name(csv)));
    }
    if !others.is_empty() {
        return Ok(());
    }
    for catalog in &catalogs {
        let packages = packages_of(catalog);
        if !packages.is_empty() {
            cluster
                .patch(CATALOG, catalog, json!({"metadata": {"annotations": {LEAVING: packages.join(",")}}}))
                .await?;
        }
        for package in packages {
            if remove_operator(steps, cluster, &package, delete_crds).await? && !delete_crds {
                log(format_args!("Any CRDs of the dependency {package} stay, since --delete-crds was not given."));
            }
        }
    }
    Ok(())
}

/// Returns whether there was anything of it.
async fn remove_operator(steps: &Steps, cluster: &Cluster, package: &str, delete_crds: bool) -> Result<bool> {
    let before = Installed::read(cluster, package).await?;
    if !before.subscription.is_null() {
        remove(steps, cluster, SUBSCRIPTION, &before.subscription).await?;
    }
    for plan in &before.plans {
        cluster.delete(PLAN, plan).await?;
    }
    // A plan may have made a CSV meanwhile.
    let mut csvs = Installed::read(cluster, package).await?.csvs;
    csvs.extend(
        before.csvs.into_iter().filter(|csv| csv["metadata"]["annotations"][olm_api::csv::PROPERTIES].is_null()),
    );
    if delete_crds && !csvs.is_empty() {
        // While the operator still runs, since its objects may have its finalizers.
        for crd in cluster.list_metadata(CRD, MANAGED).await? {
            if is_only_for(cluster, &crd, &csvs).await? {
                remove(steps, cluster, CRD, &crd).await?;
            }
        }
    }
    // The oldest first, or it would come back to life.
    csvs.sort_by_key(|csv| text(&csv["metadata"]["creationTimestamp"]).to_owned());
    for csv in &csvs {
        remove(steps, cluster, CSV, csv).await?;
    }
    Ok(!before.subscription.is_null() || !csvs.is_empty())
}

/// Whether one of `csvs` or an earlier version of it brought `crd`, and no other that is still there did.
async fn is_only_for(cluster: &Cluster, crd: &Value, csvs: &[Value]) -> Result<bool> {
    let marks = crd["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(mark, _)| mark.starts_with(ALONGSIDE));
    let is_ours = |(namespace, csv): &(&str, &str)| {
        *namespace == cluster.namespace && csvs.iter().any(|it| name(it) == *csv || it["spec"]["replaces"] == *csv)
    };
    let (ours, others): (Vec<_>, Vec<_>) =
        marks.filter_map(|(_, value)| text(value).split_once('/')).partition(is_ours);
    for (namespace, csv) in others.into_iter().filter(|_| !ours.is_empty()) {
        if !cluster.in_namespace(namespace).get(CSV, csv).await?.is_null() {
            log(format_args!("CustomResourceDefinition {} stays, for {namespace}/{csv}.", name(crd)));
            return Ok(false);
        }
    }
    Ok(!ours.is_empty())
}
