//! Creates, fills in and deletes InstallPlans.
//!
//! A plan's steps and bundle lookups are in its status, which takes a second write. So the first write carries
//! the whole resolution in an annotation, which other Subscriptions read and from which a run after a crash can
//! finish.

use olm_api::{
    API_VERSION, Conditions, MANAGED, Reference, catalog,
    plan::{self, Lookup, NOT_PERSISTED, PENDING, Resource, Status, Step},
    soft_owner,
    subscription::Subscription,
    write_status,
};
use olm_bundle::config_map::is_pseudo_image;
use trimtab_sdk::{Metadata, names, prelude::*};

use crate::{
    catalogs::Catalogs,
    fault::Fault,
    inline,
    resolution::{Pick, Resolution},
};

const RESOLUTION: &str = "olm.trimtab.dev/resolution";

#[derive(Clone)]
pub struct Plan {
    pub metadata: Metadata,
    pub generation: i64,
    pub is_approved: bool,
    pub status: Status,
    /// Empty for a plan that someone else made.
    pub resolution: Resolution,
}

impl Plan {
    pub fn read(plan::Plan { metadata, spec, status }: plan::Plan) -> Self {
        let resolution = metadata.annotations.get(RESOLUTION).and_then(|text| serde_json::from_str(text).ok());
        Self {
            resolution: resolution.unwrap_or_default(),
            generation: spec.generation.unwrap_or(0),
            is_approved: spec.approved,
            metadata,
            status,
        }
    }

    pub fn name_for(generation: i64) -> String {
        format!("install-{generation}")
    }

    pub fn create(cx: &Context, own: &Subscription, generation: i64, resolution: Resolution) -> Result<Self> {
        let owner = json!({"apiVersion": API_VERSION, "kind": "Subscription", "metadata": {"name": own.metadata.name, "uid": own.metadata.uid}});
        let plan = cx.api(plan::KIND).create(json!({
            "metadata": {
                "name": Self::name_for(generation), "labels": {MANAGED: "true"}, "ownerReferences": [soft_owner(&owner)],
                "annotations": {RESOLUTION: json!(resolution).to_string()},
            },
            "spec": {
                "clusterServiceVersionNames": Vec::from_iter(resolution.picks.iter().map(|pick| &pick.name)),
                "approval": if resolution.is_manual { "Manual" } else { "Automatic" },
                "approved": !resolution.is_manual,
                "generation": generation,
            },
        }))?;
        Ok(Self::read(serde_json::from_value(plan)?))
    }

    /// The CSV that the plan installs for `package`.
    pub fn target(&self, package: &str) -> Option<&str> {
        self.resolution.picks.iter().find(|pick| pick.package == package).map(|pick| pick.name.as_str())
    }

    /// Whether the plan has yet to begin, or has failed.
    pub fn may_be_superseded(&self) -> bool {
        self.status.phase == "Failed" || (self.status.start_time.is_none() && !self.status.has_ended())
    }

    /// Fails if the plan has changed since it was read, since it may have begun to install.
    pub fn delete(&self, cx: &Context) -> Result<()> {
        cx.api(plan::KIND)
            .if_uid(&self.metadata.uid)
            .if_version(&self.metadata.resource_version)
            .delete(&self.metadata.name)
    }

    pub fn reference(&self) -> Reference {
        Reference {
            api_version: API_VERSION.into(),
            kind: "InstallPlan".into(),
            namespace: self.metadata.namespace.clone().unwrap_or_default(),
            name: self.metadata.name.clone(),
            uid: self.metadata.uid.clone(),
            ..Reference::default()
        }
    }

    /// Stores the inline bundles that the plan waits for, and writes its first status if it has none.
    pub fn fill(&mut self, cx: &Context, catalogs: &Catalogs<'_>) -> Result<(), Fault> {
        let picks = &self.resolution.picks;
        let is_new = self.status.phase.is_empty();
        let is_awaited = |pick: &Pick| {
            is_new || self.status.bundle_lookups.iter().any(|it| it.path == pick.image && self.status.awaits(it))
        };
        for pick in picks.iter().filter(|pick| is_pseudo_image(&pick.image) && is_awaited(pick)) {
            inline::store(cx, catalogs, pick)?;
        }
        if !is_new {
            return Ok(());
        }
        let sources = std::collections::BTreeSet::from_iter(picks.iter().map(|pick| pick.source.name.clone()));
        let status = Status {
            phase: "Planning".into(),
            catalog_sources: sources.into_iter().collect(),
            plan: picks.iter().filter(|pick| pick.is_dependency).map(subscription_step).collect(),
            bundle_lookups: picks.iter().map(lookup).collect(),
            ..Status::default()
        };
        write_status(cx, plan::KIND, &mut self.metadata, &self.status, &status)?;
        self.status = status;
        Ok(())
    }
}

fn lookup(pick: &Pick) -> Lookup {
    let mut conditions = Conditions::default();
    conditions.set(NOT_PERSISTED, true, "BundleNotUnpacked", plan::NOT_PERSISTED_MESSAGE);
    conditions.set(PENDING, true, "JobNotStarted", "unpack job not yet started");
    Lookup {
        path: pick.image.clone(),
        identifier: pick.name.clone(),
        replaces: pick.replaces.clone(),
        catalog_source_ref: catalog::reference(&pick.source.namespace, &pick.source.name),
        conditions,
        properties: pick.properties.clone(),
    }
}

fn subscription_step(Pick { name: csv, package, channel, source, .. }: &Pick) -> Step {
    let name = format!("{package}-{channel}-{}-{}", source.name, source.namespace);
    let name = if olm_api::is_name(&name) { name } else { names::shorten(&name, 63) };
    let spec = json!({
        "name": package, "channel": channel, "source": source.name, "sourceNamespace": source.namespace,
        "startingCSV": csv, "installPlanApproval": "Automatic",
    });
    let manifest = json!({"apiVersion": API_VERSION, "kind": "Subscription", "metadata": {"name": name}, "spec": spec});
    let resource = Resource {
        source_name: source.name.clone(),
        source_namespace: source.namespace.clone(),
        group: "operators.coreos.com".into(),
        version: "v1alpha1".into(),
        kind: "Subscription".into(),
        name,
        manifest: manifest.to_string(),
    };
    Step { resolving: csv.clone(), resource, status: "Unknown".into(), optional: false }
}
