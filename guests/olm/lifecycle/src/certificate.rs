//! A server's certificate, where nothing else issues it.

use std::time::Duration;

use olm_certificate::Lifetime;
use trimtab_sdk::prelude::*;

use crate::server::Server;

/// Where this is served, OpenShift makes the Secret that the Service's annotation names.
const SERVICE_CA: Kind = Kind::new("operator.openshift.io/v1", "ServiceCA", "servicecas");

/// If so, its key is ECDSA.
pub fn is_ours(cx: &Context, server: &Server<'_>) -> Result<bool> {
    Ok(match cx.api(Kind::SECRET).get(&server.secret())? {
        Some(secret) => olm_certificate::is_issued_here(&secret),
        None => cx.discover(SERVICE_CA)?.is_none(),
    })
}

/// Returns when to run again, if the certificate is ours to renew.
pub fn ensure(cx: &Context, server: &Server<'_>, lifetime: Lifetime) -> Result<Option<Duration>> {
    if !is_ours(cx, server)? {
        return Ok(None);
    }
    let metadata = json!({"name": server.secret(), "labels": server.labels()});
    let serving =
        olm_certificate::ensure(cx, metadata, (server.catalog.namespace(), &server.name), lifetime, Ensure::default())?;
    let mut published = server.object("v1", "ConfigMap", json!({"data": {"ca.crt": serving.authorities}}));
    published["metadata"]["name"] = json!(format!("{}-ca", server.name));
    cx.ensure(published)?;
    Ok(Some(serving.renew_in()))
}
