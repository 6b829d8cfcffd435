//! Resolves each `Subscription` into InstallPlans.
//!
//! Each Subscription is resolved on its own, constrained by the operators that its namespace has or is about to
//! have. Two that resolve at once choose the same name for their plans, so one gets a conflict and resolves
//! again.

mod cache;
mod candidate;
mod catalogs;
mod fault;
mod inline;
mod plans;
mod resolution;
mod snapshot;
mod solver;
mod status;

use std::time::Duration;

use olm_api::{
    Span, catalog, connection, csv, group, plan,
    subscription::{self, Subscription},
};
use serde::Deserialize;
use trimtab_sdk::prelude::*;

use crate::{
    cache::CatalogCache, catalogs::Catalogs, fault::Fault, plans::Plan, resolution::Resolution, snapshot::Snapshot,
};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    global_namespace: String,
    interval: Span,
}

impl Default for Config {
    fn default() -> Self {
        Self { global_namespace: "olm".into(), interval: Span(Duration::from_secs(300)) }
    }
}

trimtab_sdk::export!(module);

fn module(config: Config) -> Module {
    let reconcile = move |cx: &Context, own| match reconcile(cx, &config, &own) {
        Err(error) if error.is_outdated() || error.code() == Some(409) => {
            Ok(Outcome::progressing().requeue_after(Duration::ZERO))
        }
        outcome => outcome,
    };
    let subscriptions = connection::needs(Controller::new("subscription", subscription::KIND, reconcile))
        // A public catalog lists tens of thousands of bundles.
        .memory("384Mi")
        .cpu_time(Duration::from_secs(20))
        .timeout(Duration::from_secs(180))
        .reads(catalog::KIND)
        .reads(csv::KIND)
        .reads(group::KIND)
        .may(plan::KIND, &["get", "list", "watch", "create", "delete"])
        .rule("operators.coreos.com", "installplans/status", &["patch"])
        .may(Kind::CONFIG_MAP, &["get", "create", "patch", "delete"]);
    let crds = [subscription::CRD, catalog::CRD, csv::CRD, plan::CRD].into_iter();
    crds.fold(Module::new("subscription", env!("CARGO_PKG_VERSION")), Module::crd).controller(subscriptions)
}

fn reconcile(cx: &Context, config: &Config, own: &Subscription) -> Result<Outcome> {
    if own.metadata.deletion_timestamp.is_some() {
        return Ok(Outcome::converged());
    }
    let snapshot = Snapshot::read(cx)?;
    let global = Some(config.global_namespace.as_str()).filter(|_| !snapshot.excludes_global_catalogs());
    let catalogs = Catalogs::visible(cx, own.metadata.namespace.as_deref().unwrap_or_default(), global)?;
    let mut run = Reconciliation {
        cx,
        own,
        snapshot: &snapshot,
        catalogs: &catalogs,
        plan: None,
        installed: None,
        wait: config.interval.0,
    };
    let fault = match run.advance() {
        Ok(()) => None,
        Err(Fault::Api(error)) => return Err(error),
        Err(fault) => Some(fault),
    };
    let status = status::of(&run, fault.as_ref());
    let outcome = fault.map_or_else(Outcome::converged, |fault| Outcome::failed(fault.into())).status(status);
    Ok(outcome.requeue_after(run.wait))
}

struct Reconciliation<'a> {
    cx: &'a Context,
    own: &'a Subscription,
    snapshot: &'a Snapshot,
    catalogs: &'a Catalogs<'a>,
    /// The plan to report on.
    plan: Option<Plan>,
    /// The name of the package's newest CSV.
    installed: Option<String>,
    /// When to run again, since no watch reports a catalog's new content or a timeout.
    wait: Duration,
}

impl Reconciliation<'_> {
    fn advance(&mut self) -> Result<(), Fault> {
        let (cx, own, snapshot, package) = (self.cx, self.own, self.snapshot, self.own.spec.name.as_str());
        if let Some(older) = snapshot.subscription_to(package).filter(|older| older.metadata.name != own.metadata.name)
        {
            let name = &older.metadata.name;
            return Err(Fault::Impossible(format!(
                "Subscription {name} is for this package too; delete one of the two"
            )));
        }
        self.installed = snapshot.installed(package).map(|it| it.operator.name.clone());
        self.plan = snapshot.plan_for(package).cloned();
        let changeable = self.plan.clone().filter(|plan| plan.resolution.is_for(package) && plan.may_be_superseded());
        if changeable.is_none() && self.plan.as_ref().is_some_and(|plan| !plan.status.has_ended()) {
            return Ok(());
        }
        if let Some(wait) = snapshot.installed(package).and_then(|it| snapshot.time_to_settle(it)) {
            self.wait = self.wait.min(wait);
            return Ok(());
        }

        let cache = CatalogCache::new(self.catalogs);
        let (mut operators, requests) = (snapshot.operators(own), snapshot.requests(package));
        let request = snapshot::request(own, true);
        let solved = cache.adopt_csv(&request, &mut operators).and_then(|found| {
            self.installed = self.installed.take().or(found);
            solver::solve(&cache, operators, &requests, &request)
        });
        let picks = match solved {
            Err(Fault::Impossible(why)) => {
                changeable.filter(|plan| !plan.status.has_ended()).map_or(Ok(()), |plan| self.withdraw(&plan))?;
                return Err(Fault::Impossible(why));
            }
            solved => solved?,
        };
        let is_manual = |package: &str| {
            snapshot.subscription_to(package).is_some_and(|it| it.spec.install_plan_approval == "Manual")
        };
        let is_manual = own.spec.install_plan_approval == "Manual" || picks.iter().any(|pick| is_manual(&pick.package));
        let resolution = Resolution { package: package.into(), is_manual, picks };
        let mut plan = match changeable {
            Some(plan) if plan.resolution == resolution => plan,
            // Keep the failed plan, which explains the state of the CSV that it made.
            Some(plan)
                if resolution.picks.is_empty()
                    && plan.status.has_ended()
                    && plan.target(package) == self.installed.as_deref() =>
            {
                return Ok(());
            }
            superseded => {
                superseded.as_ref().map_or(Ok(()), |plan| self.withdraw(plan))?;
                if resolution.picks.is_empty() {
                    return Ok(());
                }
                if let Some(pick) = resolution.picks.iter().find(|pick| snapshot.csv_names.contains(&pick.name)) {
                    return Err(Fault::Impossible(format!("a CSV named {} is in the way; delete it", pick.name)));
                }
                snapshot.confirm(cx, superseded.as_ref())?;
                snapshot.prune_plans(cx)?;
                Plan::create(cx, own, snapshot.next_generation(), resolution)?
            }
        };
        let filled = plan.fill(cx, self.catalogs);
        self.plan = Some(plan);
        filled
    }

    fn withdraw(&mut self, plan: &Plan) -> Result<()> {
        self.plan = None;
        plan.delete(self.cx)
    }
}
