//! Turns the unpacked bundles of each `InstallPlan` into steps, and carries the steps out.

mod action;
mod bundles;
mod config;
mod crd;
mod execution;
mod fault;
mod kinds;
mod merge;
mod owners;
mod phases;
mod rbac;
mod schema;
mod steps;

use std::time::Duration;

use olm_api::{csv, group, plan};
use trimtab_sdk::prelude::*;

use crate::config::Config;

trimtab_sdk::export!(module);

fn module(config: Config) -> Module {
    let reconcile = move |cx: &Context, plan| match phases::advance(cx, &config, plan) {
        Err(error) if error.is_outdated() => Ok(Outcome::progressing()),
        outcome => outcome,
    };
    let plans = Controller::new("installplan", plan::KIND, reconcile)
        // The CRDs of a large operator are megabytes of YAML.
        .memory("256Mi")
        .cpu_time(Duration::from_secs(20))
        .timeout(Duration::from_secs(180))
        .reads(group::KIND)
        .reads(csv::KIND)
        .reads(Kind::CRD)
        .owns(Kind::CONFIG_MAP)
        .may(Kind::SERVICE_ACCOUNT, &["impersonate"])
        // Any custom resource may have to be checked against a new schema.
        .rule("*", "*", &["list"]);
    let plans = olm_api::RBAC.into_iter().fold(plans, Controller::reads);
    let plans =
        [Kind::ROLE, Kind::CLUSTER_ROLE].into_iter().fold(plans, |it, kind| it.may(kind, &["bind", "escalate"]));
    // Some clusters demand `delete` of whoever adds an owner.
    let plans = kinds::SUPPORTED
        .iter()
        .fold(plans, |it, kind| it.rule(kind.group, kind.plural, &["get", "create", "patch", "delete"]));
    Module::new("installplan", env!("CARGO_PKG_VERSION")).crd(plan::CRD).crd(csv::CRD).controller(plans)
}
