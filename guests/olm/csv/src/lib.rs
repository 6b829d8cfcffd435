//! Runs the operator of each `ClusterServiceVersion`.

mod deployments;
mod grants;
mod membership;
mod operator;
mod overrides;
mod phases;
mod removal;
mod requirements;
mod rights;
mod standing;
mod webhooks;

use std::time::Duration;

use olm_api::{RBAC, Span, csv, group, plan, subscription};
use olm_certificate::Lifetime;
use serde::Deserialize;
use trimtab_sdk::prelude::*;

/// The kinds of child that make the operator run, as against those that give it rights.
const WORKLOAD: [Kind; 5] = [Kind::DEPLOYMENT, Kind::SERVICE, Kind::SECRET, webhooks::VALIDATING, webhooks::MUTATING];

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    install_timeout: Span,
    certificate_lifetime: Span,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            install_timeout: Span(Duration::from_secs(300)),
            certificate_lifetime: Span(Duration::from_secs(730 * 86_400)),
        }
    }
}

trimtab_sdk::export!(module);

fn module(config: Config) -> Result<Module> {
    let lifetime = Lifetime::new(config.certificate_lifetime.0)?;
    let reconcile = move |cx: &Context, csv: Value| match phases::advance(cx, csv, config.install_timeout.0, lifetime) {
        Err(error) if error.is_outdated() => Ok(Outcome::progressing().requeue_after(Duration::from_secs(1))),
        outcome => outcome,
    };
    let csvs = Controller::new("csv", csv::KIND, reconcile)
        .finalize(removal::finalize)
        // The CRDs of a large operator are megabytes of JSON.
        .memory("256Mi")
        .cpu_time(Duration::from_secs(10))
        .timeout(Duration::from_secs(120))
        .may(csv::KIND, &["delete"])
        .may(Kind::CRD, &["patch"])
        .may(Kind::ROLE, &["bind", "escalate"])
        .may(Kind::CLUSTER_ROLE, &["bind", "escalate"]);
    let read =
        [group::KIND, plan::KIND, subscription::KIND, Kind::CRD, Kind::NAMESPACE, Kind::POD, Kind::SERVICE_ACCOUNT];
    let csvs = read.into_iter().fold(csvs, Controller::reads);
    let csvs = WORKLOAD.into_iter().chain(RBAC).fold(csvs, Controller::owns);
    let csvs =
        removal::CLUSTER_SCOPED.into_iter().fold(csvs, |csvs, kind| csvs.may(kind, &["list", "patch", "delete"]));
    Ok(Module::new("csv", env!("CARGO_PKG_VERSION")).crd(csv::CRD).controller(csvs))
}
