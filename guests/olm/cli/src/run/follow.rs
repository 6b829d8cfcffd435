//! Approves a Subscription's plans, and follows them until the operator runs.

use anyhow::{Result, bail};
use olm_api::{
    condition,
    plan::{FAILED, Plan},
    text,
};
use serde_json::{Value, json};

use super::steps::{Look, Steps, no_word_from};
use crate::{
    cluster::{CSV, Cluster, PLAN, SUBSCRIPTION},
    log,
};

/// An upgrade may take several plans to reach `csv`. An install approves only the one that brings it.
pub async fn until_running(
    steps: &Steps,
    cluster: &Cluster,
    subscription: &str,
    csv: &str,
    is_upgrade: bool,
) -> Result<()> {
    let look = async || {
        let (own, live) = (cluster.get(SUBSCRIPTION, subscription).await?, cluster.get(CSV, csv).await?);
        let raw = cluster.get(PLAN, text(&own["status"]["installPlanRef"]["name"])).await?;
        let plan = serde_json::from_value::<Plan>(raw.clone()).ok().filter(|plan| {
            // One from the Subscription's former catalog was withheld for a reason.
            plan.status.phase != "Complete"
                && plan.status.catalog_sources.iter().any(|it| own["spec"]["source"] == *it)
                && (plan.spec.cluster_service_version_names.iter().any(|it| it == csv)
                    || (is_upgrade && live.is_null()))
        });
        if let Some(plan) = plan {
            return follow_plan(steps, cluster, &raw, plan).await;
        }
        let reached = text(&own["status"]["installedCSV"]);
        if reached == csv && !live.is_null() {
            return follow_csv(steps, cluster, csv, &live).await;
        }
        if !live.is_null() {
            return Ok(Look::Waiting(String::new()));
        }
        steps.begin(format!("Waiting for an InstallPlan for {csv}"));
        let between = cluster.get(CSV, reached).await?;
        Ok(Look::Waiting(match condition(&own, "ResolutionFailed")["message"].as_str() {
            Some(why) => why.into(),
            None if own["status"].is_null() => no_word_from("subscription"),
            None if between.is_null() => String::new(),
            None if between["status"]["phase"] == "Succeeded" => {
                format!("the catalog offers no upgrade from {reached} yet")
            }
            None => {
                format!("{reached} is {}: {}", text(&between["status"]["phase"]), text(&between["status"]["message"]))
            }
        }))
    };
    steps.wait(look).await?;
    log(format_args!("{csv} is running in namespace {}.", cluster.namespace));
    Ok(())
}

async fn follow_plan(
    steps: &Steps,
    cluster: &Cluster,
    raw: &Value,
    Plan { metadata, spec, status }: Plan,
) -> Result<Look> {
    let about = format!("InstallPlan {} for {}", metadata.name, spec.cluster_service_version_names.join(", "));
    if !spec.approved {
        steps.begin(format!("Approving {about}"));
        cluster.patch(PLAN, raw, json!({"spec": {"approved": true}})).await?;
    }
    steps.begin(format!("Carrying out {about}"));
    if let Some(failure) = status.bundle_lookups.iter().find_map(|lookup| lookup.conditions.holding(FAILED)) {
        bail!("the bundle cannot be unpacked: {}", failure.message);
    }
    if status.phase == "Failed" {
        bail!("{}", status.message);
    }
    Ok(Look::Waiting(status.message))
}

async fn follow_csv(steps: &Steps, cluster: &Cluster, name: &str, csv: &Value) -> Result<Look> {
    steps.begin(format!("Waiting for ClusterServiceVersion {name} to succeed"));
    let [phase, reason, message] = ["phase", "reason", "message"].map(|field| text(&csv["status"][field]));
    let older = text(&csv["spec"]["replaces"]);
    Ok(match phase {
        "Succeeded" if cluster.get(CSV, older).await?.is_null() => Look::Done,
        "Succeeded" => Look::Waiting(format!("{older} has yet to go")),
        "Failed" => bail!("{reason}: {message}"),
        "" => Look::Waiting(no_word_from("csv")),
        _ => Look::Waiting(format!("{phase}: {message}")),
    })
}
