//! What a Subscription says of itself.

use olm_api::{
    catalog, now,
    plan::{FAILED, PENDING},
    subscription::{Health, PlanReference, Status},
};
use trimtab_sdk::prelude::*;

use crate::{Pass, catalogs::source_of, fault::Fault, plans::Plan};

/// A reason and a message.
type Said = Option<(String, String)>;

pub(crate) fn of(pass: &Pass<'_>, fault: Option<&Fault>) -> Status {
    let (old, plan, package) = (&pass.own.status, pass.plan.as_ref(), pass.own.spec.name.as_str());
    let unfinished = plan.filter(|plan| plan.status.phase != "Complete");
    let coming =
        unfinished.and_then(|plan| plan.target(package)).filter(|target| pass.installed.as_deref() != Some(target));
    let state = match (coming, &pass.installed) {
        _ if plan.is_some_and(|plan| plan.status.phase == "Failed") && pass.scene.fails_forward() => {
            Some("UpgradeFailed")
        }
        (Some(_), _) => Some("UpgradePending"),
        (None, Some(_)) => Some("AtLatestKnown").filter(|_| !matches!(fault, Some(Fault::Impossible(_)))),
        (None, None) => None,
    };
    let reference = plan.map(Plan::reference);
    let mut status = Status {
        current_csv: coming.map(String::from).or(pass.installed.clone()),
        // It is remembered when the CSV is deleted, so that the same version comes back.
        installed_csv: pass.installed.clone().or(old.installed_csv.clone()),
        state: state.map(String::from),
        installplan: reference.clone().map(|it| PlanReference {
            api_version: it.api_version,
            kind: it.kind,
            name: it.name,
            uuid: it.uid,
        }),
        install_plan_ref: reference,
        install_plan_generation: plan.map(|plan| plan.generation).max(old.install_plan_generation),
        catalog_health: health(pass),
        ..old.clone()
    };
    let unresolved =
        fault.map(|fault| Error::from(fault.clone())).map(|error| (error.reason().into(), error.to_string()));
    for (name, said) in [("ResolutionFailed", unresolved)].into_iter().chain(about(unfinished)) {
        match said {
            Some((reason, message)) => status.conditions.set(Condition::new(name, true, &reason).message(message)),
            None => status.conditions.remove(name),
        }
    }
    status.conditions.set(about_catalogs(pass));
    if status != *old || old.last_updated.is_none() {
        status.last_updated = Some(now());
    }
    status
}

fn about(plan: Option<&Plan>) -> [(&'static str, Said); 4] {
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

fn health(pass: &Pass<'_>) -> Vec<Health> {
    let each = pass.catalogs.all.iter().map(|it| {
        let (reference, healthy) =
            (catalog::reference(it.namespace(), &it.metadata.name), it.ready_address().is_some());
        let unchanged = pass
            .own
            .status
            .catalog_health
            .iter()
            .find(|old| old.catalog_source_ref == reference && old.healthy == healthy);
        unchanged.cloned().unwrap_or_else(|| Health { catalog_source_ref: reference, healthy, last_updated: now() })
    });
    each.collect()
}

fn about_catalogs(pass: &Pass<'_>) -> Condition {
    let all = &pass.catalogs.all;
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
