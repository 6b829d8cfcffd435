//! What a namespace has of one package, and what an earlier attempt has left that must go.

use anyhow::{Result, bail};
use olm_api::{csv, items, name, phase, text};
use olm_registry::{Facts, Property};
use serde_json::Value;

use super::{
    registry::Registry,
    source::Source,
    steps::{Look, Steps},
};
use crate::cluster::{CSV, Cluster, Kind, PLAN, SUBSCRIPTION};

pub struct Installed {
    cluster: Cluster,
    /// Null if there is none.
    pub subscription: Value,
    pub csvs: Vec<Value>,
    /// The Subscription's.
    pub plans: Vec<Value>,
}

impl Installed {
    pub async fn read(cluster: &Cluster, package: &str) -> Result<Self> {
        let subscriptions =
            cluster.list(SUBSCRIPTION, "").await?.into_iter().filter(|it| it["spec"]["name"] == package);
        let subscription =
            subscriptions.min_by_key(|it| text(&it["metadata"]["creationTimestamp"]).to_owned()).unwrap_or_default();
        let (mut csvs, mut plans) = (cluster.list(CSV, "!olm.copiedFrom").await?, cluster.list(PLAN, "").await?);
        csvs.retain(|it| {
            let facts = Facts::of(&Property::parse_all(text(&it["metadata"]["annotations"][csv::PROPERTIES])));
            facts.package == package || subscription["status"]["installedCSV"] == name(it)
        });
        plans.retain(|plan| {
            items(&plan["metadata"]["ownerReferences"])
                .iter()
                .any(|owner| owner["uid"] == subscription["metadata"]["uid"])
        });
        Ok(Self { cluster: cluster.clone(), subscription, csvs, plans })
    }

    /// The version that an upgrade starts from: the one that works, or else the oldest.
    pub fn base(&self) -> Option<&Value> {
        let oldest = || self.csvs.iter().find(|it| !self.csvs.iter().any(|other| csv::replaces(it, other)));
        self.csvs.iter().find(|it| phase(it) == "Succeeded").or_else(oldest)
    }

    /// The CSVs that never came up, and that would keep `source` from being installed as it now is.
    pub fn spoilt(&self, source: &Source, registry: &Registry) -> Result<Vec<&Value>> {
        let wanted = &source.bundle;
        let has_changed = registry
            .stored
            .iter()
            .any(|blob| blob.schema == wanted.schema && blob.name == wanted.name && blob != wanted);
        let has_failed = self.plans.iter().any(|plan| {
            phase(plan) == "Failed"
                && items(&plan["spec"]["clusterServiceVersionNames"]).iter().any(|it| *it == wanted.name)
        });
        let mut spoilt = Vec::new();
        for it in &self.csvs {
            let has_worked = items(&it["status"]["conditions"]).iter().any(|past| past["phase"] == "Succeeded");
            match name(it) == wanted.name {
                true if has_worked && has_changed => {
                    bail!(
                        "{} is installed from other content; give the bundle a new name and version, or run `trimtab-olm cleanup {}`",
                        wanted.name,
                        wanted.package
                    )
                }
                true if has_changed || has_failed => spoilt.extend((!has_worked).then_some(it)),
                false if source.is_bundle() && self.base() != Some(it) => spoilt.extend((!has_worked).then_some(it)),
                _ => {}
            }
        }
        Ok(spoilt)
    }

    /// This comes before the new catalog, which ends the evidence that they are spoilt.
    pub async fn discard(&self, steps: &Steps, csvs: &[&Value]) -> Result<()> {
        for csv in csvs {
            remove(steps, &self.cluster, CSV, csv).await?;
        }
        Ok(())
    }

    /// Deletes the plans that have failed or have yet to begin, so that the next is made from the new catalog.
    pub async fn discard_plans(cluster: &Cluster, package: &str) -> Result<()> {
        let is_stale = |plan: &&Value| {
            phase(plan) == "Failed" || (phase(plan) != "Complete" && plan["status"]["startTime"].is_null())
        };
        for plan in Self::read(cluster, package).await?.plans.iter().filter(is_stale) {
            cluster.delete(PLAN, plan).await?;
        }
        Ok(())
    }
}

/// Returns once it is gone.
pub async fn remove(steps: &Steps, cluster: &Cluster, kind: Kind, object: &Value) -> Result<()> {
    steps.begin(format!("Deleting {} {}", kind.1, name(object)));
    cluster.delete(kind, object).await?;
    let look = async || {
        let metadata = &cluster.get(kind, name(object)).await?["metadata"];
        let finalizers = Vec::from_iter(items(&metadata["finalizers"]).iter().map(text)).join(", ");
        Ok(if metadata["uid"] == object["metadata"]["uid"] {
            Look::Waiting(format!("it is held by the finalizers [{finalizers}]"))
        } else {
            Look::Done
        })
    };
    steps.wait(look).await
}
