//! Works out a Subscription's status from what one run found.
//!
//! It reads and writes nothing in the cluster. `lastUpdated` moves only when another field does, so a run that
//! finds nothing new causes no write.

use olm_api::{
    catalog, now,
    plan::{FAILED, PENDING},
    subscription::{Health, PlanReference, Status},
};
use trimtab_sdk::prelude::*;

use crate::{Reconciliation, catalogs::source_of, fault::Fault, plans::Plan};

/// `None` removes the condition.
type ReasonAndMessage = Option<(String, String)>;

pub(crate) fn of(run: &Reconciliation<'_>, fault: Option<&Fault>) -> Status {
    let (old, plan, package) = (&run.own.status, run.plan.as_ref(), run.own.spec.name.as_str());
    let unfinished = plan.filter(|plan| plan.status.phase != "Complete");
    let coming =
        unfinished.and_then(|plan| plan.target(package)).filter(|target| run.installed.as_deref() != Some(target));
    let state = match (coming, &run.installed) {
        _ if plan.is_some_and(|plan| plan.status.phase == "Failed") && run.snapshot.fails_forward() => {
            Some("UpgradeFailed")
        }
        (Some(_), _) => Some("UpgradePending"),
        (None, Some(_)) => Some("AtLatestKnown").filter(|_| !matches!(fault, Some(Fault::Impossible(_)))),
        (None, None) => None,
    };
    let reference = plan.map(Plan::reference);
    let mut status = Status {
        current_csv: coming.map(String::from).or(run.installed.clone()),
        // It is remembered when the CSV is deleted, so that the same version comes back.
        installed_csv: run.installed.clone().or(old.installed_csv.clone()),
        state: state.map(String::from),
        installplan: reference.clone().map(|it| PlanReference {
            api_version: it.api_version,
            kind: it.kind,
            name: it.name,
            uuid: it.uid,
        }),
        install_plan_ref: reference,
        install_plan_generation: plan.map(|plan| plan.generation).max(old.install_plan_generation),
        catalog_health: health(run),
        ..old.clone()
    };
    let unresolved =
        fault.map(|fault| Error::from(fault.clone())).map(|error| (error.reason().into(), error.to_string()));
    for (name, report) in [("ResolutionFailed", unresolved)].into_iter().chain(about(unfinished)) {
        match report {
            Some((reason, message)) => status.conditions.set(Condition::new(name, true, &reason).message(message)),
            None => status.conditions.remove(name),
        }
    }
    status.conditions.set(about_catalogs(run));
    if status != *old || old.last_updated.is_none() {
        status.last_updated = Some(now());
    }
    status
}

fn about(plan: Option<&Plan>) -> [(&'static str, ReasonAndMessage); 4] {
    let status = plan.map(|plan| &plan.status);
    let lookups = || status.into_iter().filter(|status| !status.has_ended()).flat_map(|status| &status.bundle_lookups);
    let first = |name| lookups().find_map(|lookup| Some((&lookup.identifier, lookup.conditions.holding(name)?)));
    let unpack_failed = first(FAILED).map(|(csv, it)| {
        ("BundleUnpackFailed".into(), format!("Bundle unpacking failed - {}: {} ({csv})", it.reason, it.message))
    });
    let unpacking = first(PENDING).filter(|_| unpack_failed.is_none());
    let failed = status.filter(|status| status.phase == "Failed").map(|status| {
        let reason = status.conditions.get("Installed").map_or("InstallPlanFailed", |it| &it.reason);
        (
            reason.into(),
            format!("{}; to try again, delete any CSV that it has made, and then the InstallPlan", status.message),
        )
    });
    let pending = status.filter(|status| !status.has_ended()).map(|status| {
        (
            if status.phase.is_empty() { "InstallPlanNotYetReconciled" } else { &status.phase }.into(),
            status.message.clone(),
        )
    });
    [
        (
            "BundleUnpacking",
            unpacking.map(|(csv, it)| ("UnpackingInProgress".into(), format!("{csv}: {}", it.message))),
        ),
        ("BundleUnpackFailed", unpack_failed),
        ("InstallPlanPending", pending),
        ("InstallPlanFailed", failed),
    ]
}

fn health(run: &Reconciliation<'_>) -> Vec<Health> {
    let each = run.catalogs.all.iter().map(|it| {
        let (reference, healthy) =
            (catalog::reference(it.namespace(), &it.metadata.name), it.ready_address().is_some());
        let unchanged = run
            .own
            .status
            .catalog_health
            .iter()
            .find(|old| old.catalog_source_ref == reference && old.healthy == healthy);
        unchanged.cloned().unwrap_or_else(|| Health { catalog_source_ref: reference, healthy, last_updated: now() })
    });
    each.collect()
}

fn about_catalogs(run: &Reconciliation<'_>) -> Condition {
    let all = &run.catalogs.all;
    let down = Vec::from_iter(all.iter().filter(|it| it.ready_address().is_none()).map(|it| source_of(it).to_string()));
    let (is_unhealthy, reason, message) = match (all.is_empty(), down.is_empty()) {
        (true, _) => (true, "NoCatalogSourcesFound", "there is no CatalogSource to resolve from; create one".into()),
        (_, false) => {
            (true, "UnhealthyCatalogSourceFound", format!("not READY, as their status explains: {}", down.join(", ")))
        }
        _ => (false, "AllCatalogSourcesHealthy", "all available catalogsources are healthy".into()),
    };
    Condition::new("CatalogSourcesUnhealthy", is_unhealthy, reason).message(message)
}
