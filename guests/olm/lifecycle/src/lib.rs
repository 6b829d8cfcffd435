//! Runs a lifecycle server, which serves operators' support dates, for each selected `CatalogSource`.
//!
//! It never writes a CatalogSource's status. It assumes that another controller runs the catalog's pod, from
//! which it learns the image to serve.

mod certificate;
mod config;
mod content;
mod profile;
mod reviews;
mod server;

use std::time::Duration;

use olm_api::catalog::{self, Catalog};
use trimtab_sdk::prelude::*;

use crate::{
    config::Config,
    content::{Content, NODE},
    server::Server,
};

trimtab_sdk::export!(module);

fn module(config: Config) -> Result<Module> {
    let (lifetime, for_finalize) = (config.lifetime()?, config.clone());
    let reconcile = move |cx: &Context, catalog: Catalog| {
        let outcome = if config.selects(&catalog.metadata) {
            serve(cx, &config, lifetime, &catalog)
        } else {
            Ok(Outcome::converged())
        };
        then(reviews::grant(cx, &config, None), outcome)
    };
    let finalize = move |cx: &Context, catalog: Catalog, _| {
        then(reviews::grant(cx, &for_finalize, Some(&catalog)), Ok(Outcome::converged()))
    };
    let catalogs = Controller::new("lifecycle", catalog::KIND, reconcile)
        .finalize(finalize)
        .reads(Kind::POD)
        .reads(Kind::ENDPOINT_SLICE)
        .reads(profile::API_SERVER)
        .may(NODE, &["get"])
        // It must hold what it grants.
        .rule("authentication.k8s.io", "tokenreviews", &["create"])
        .rule("authorization.k8s.io", "subjectaccessreviews", &["create"]);
    let written = [
        Kind::SERVICE_ACCOUNT,
        Kind::SERVICE,
        Kind::DEPLOYMENT,
        Kind::NETWORK_POLICY,
        Kind::SECRET,
        Kind::CONFIG_MAP,
        Kind::CLUSTER_ROLE,
        Kind::CLUSTER_ROLE_BINDING,
    ];
    let catalogs = written.into_iter().fold(catalogs, Controller::owns);
    Ok(Module::new("lifecycle", env!("CARGO_PKG_VERSION")).crd(catalog::CRD).controller(catalogs))
}

fn then(granted: Result<()>, outcome: Result<Outcome>) -> Result<Outcome> {
    match granted {
        // Another catalog's run was quicker to write the binding.
        Err(error) if matches!(error.code(), Some(404 | 409)) => {
            outcome.map(|_| Outcome::progressing().requeue_after(Duration::from_secs(1)))
        }
        granted => granted.and(outcome),
    }
}

fn serve(cx: &Context, config: &Config, lifetime: olm_certificate::Lifetime, catalog: &Catalog) -> Result<Outcome> {
    let server = Server::of(catalog);
    let found = Content::find(cx, config, catalog, &server.name).and_then(|it| {
        it.map(|it| Ok((it, profile::tls_settings(cx, certificate::is_ours(cx, &server)?)?))).transpose()
    });
    let (content, tls) = match found {
        Ok(Some(both)) => both,
        // The pods are tracked, so one that becomes ready triggers the next run.
        Ok(None) => return Ok(Outcome::progressing()),
        // The existing server keeps running, so its certificate must still be renewed.
        Err(error) if cx.api(Kind::DEPLOYMENT).get::<Value>(&server.name)?.is_some() => {
            certificate::ensure(cx, &server, lifetime)?;
            return Err(Error::transient(error.reason(), error.message()));
        }
        Err(error) => return Err(error),
    };
    cx.ensure(server.object("v1", "ServiceAccount", json!({})))?;
    cx.ensure(server.service())?;
    let renew_in = certificate::ensure(cx, &server, lifetime)?;
    cx.ensure(server.deployment(config, &content, &tls))?;
    cx.ensure(server.network_policy(cx)?)?;
    Ok(renew_in.into_iter().fold(Outcome::converged(), Outcome::requeue_after))
}
