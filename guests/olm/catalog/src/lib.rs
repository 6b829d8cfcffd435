//! Serves each `CatalogSource`, and says whether it answers.

mod health;
mod poll;
mod registry;

use std::time::Duration;

use olm_api::{
    Span, age,
    catalog::{self, Catalog, Connection, READY, RegistryService, Status},
    connection, now, workload,
};
use serde::Deserialize;
use trimtab_sdk::prelude::*;

use crate::registry::Registry;

const INVALID: &str = "SpecInvalidError";
const SERVER_ERROR: &str = "RegistryServerError";
const CONNECTING: &str = "CONNECTING";
const SOONEST_CHECK: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    image: String,
    image_pull_secrets: Vec<String>,
    run_as_user: u32,
    check_interval: Span,
}

impl Default for Config {
    fn default() -> Self {
        let check_interval = Span(Duration::from_secs(10));
        Self {
            image: workload::IMAGE.into(),
            image_pull_secrets: Vec::new(),
            run_as_user: workload::USER,
            check_interval,
        }
    }
}

trimtab_sdk::export!(module);

fn module(config: Config) -> Module {
    let catalogs = Controller::new("catalog", catalog::KIND, move |cx, catalog| reconcile(cx, &config, &catalog));
    let children = [Kind::SERVICE_ACCOUNT, Kind::DEPLOYMENT, Kind::POD, Kind::SERVICE, Kind::NETWORK_POLICY];
    let catalogs = children.into_iter().fold(connection::needs(catalogs), Controller::owns).reads(Kind::NAMESPACE);
    Module::new("catalog", env!("CARGO_PKG_VERSION")).crd(catalog::CRD).controller(catalogs)
}

fn reconcile(cx: &Context, config: &Config, catalog: &Catalog) -> Result<Outcome> {
    if let Err(message) = check(&catalog.spec) {
        let status = Status { reason: Some(INVALID.into()), message: Some(message.clone()), ..Status::default() };
        return Ok(Outcome::failed(Error::terminal(INVALID, message)).status(status));
    }
    let mut status = Status { reason: None, message: None, ..catalog.status.clone() };
    let served = (!catalog.spec.image.is_empty()).then(|| registry::serve(cx, config, catalog, &mut status));
    // Whatever went wrong with its objects, READY must go on following the server.
    let (registry, failure) = served.transpose().map_or_else(|error| (None, Some(error)), |registry| (registry, None));
    let service = (!catalog.spec.image.is_empty()).then(|| registry::service_name(catalog));
    let address = match (&service, catalog.spec.address.as_str()) {
        (Some(service), "") => format!("{service}.{}.svc:{}", catalog.namespace(), catalog::PORT),
        (_, address) => address.to_owned(),
    };
    let old = catalog.status.registry_service.as_ref().filter(|old| old.service_name == service);
    status.registry_service = Some(RegistryService {
        protocol: "grpc".into(),
        service_namespace: service.as_ref().map(|_| catalog.namespace().into()),
        port: service.as_ref().map(|_| catalog::PORT.to_string()),
        service_name: service,
        created_at: old.and_then(|old| old.created_at.clone()).or_else(|| Some(now())),
    });

    let old = catalog.status.connection_state.as_ref().filter(|old| old.address == address);
    let is_down = catalog.spec.address.is_empty() && registry.as_ref().is_some_and(|it| !it.is_available);
    let checked = (!is_down).then(|| health::check(cx, &address));
    let state = match &checked {
        Some(Ok(())) => READY,
        None if old.is_none_or(|old| old.last_observed_state == CONNECTING) => CONNECTING,
        _ => "TRANSIENT_FAILURE",
    };
    let since =
        old.filter(|old| old.last_observed_state == state).and_then(|old| old.last_connect.clone()).unwrap_or_else(now);
    let interval = config.check_interval.0.max(SOONEST_CHECK);
    let next_check = if state == READY { interval } else { (age(&since) / 4).clamp(SOONEST_CHECK, interval) };
    status.connection_state =
        Some(Connection { address, last_observed_state: state.into(), last_connect: Some(since) });

    let Registry { trouble, next_poll, .. } = registry.unwrap_or_default();
    let unhealthy = checked.and_then(Result::err).map(|error| format!("the health check failed: {error}"));
    if let Some(message) = failure.as_ref().map(Error::to_string).or(trouble).or(unhealthy) {
        (status.reason, status.message) = (Some(SERVER_ERROR.into()), Some(message));
    }
    let outcome = failure.map_or_else(Outcome::converged, Outcome::failed).status(status);
    Ok(outcome.requeue_after(next_poll.map_or(next_check, |poll| poll.min(next_check))))
}

fn check(spec: &catalog::Spec) -> Result<(), String> {
    if spec.source_type != "grpc" {
        return Err(format!("the source type {:?} is not supported; set spec.sourceType to grpc", spec.source_type));
    }
    if spec.image.is_empty() && spec.address.is_empty() {
        return Err("a grpc catalog needs spec.image or spec.address; set one".into());
    }
    if !spec.address.is_empty() && connection::split(&spec.address).is_none() {
        return Err("spec.address must be HOST:PORT, with an IPv6 address in brackets".into());
    }
    spec.grpc_pod_config.catalog_dir().map(drop)
}
