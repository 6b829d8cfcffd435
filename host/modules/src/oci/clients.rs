//! The HTTP clients for registries. Neither follows redirects, so that the transport can check each hop.
//!
//! The guarded client refuses a name that resolves to a local address. It never sees a literal address, which the
//! policy must check.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use reqwest::{
    Client,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect,
};
use trimtab_core::{egress::is_local, text};

use super::Policy;
use crate::tls;

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const PULL_TIMEOUT: Duration = Duration::from_secs(600);
const PUSH_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug)]
pub(super) enum Purpose {
    Pull,
    Push,
}

#[derive(Clone, Debug)]
pub(super) struct Clients {
    pub purpose: Purpose,
    pub trusted: Client,
    pub guarded: Client,
}

impl Clients {
    pub fn new(policy: &Policy, purpose: Purpose) -> Result<Self, String> {
        let trusted = tls::trusting(tls::certificates(&policy.authorities), true).map_err(|error| error.to_string())?;
        let tls = trusted.with_no_client_auth();
        let build = || {
            let builder = || {
                let builder = Client::builder()
                    .user_agent(concat!("trimtab/", env!("CARGO_PKG_VERSION")))
                    .redirect(redirect::Policy::none())
                    .tls_backend_preconfigured(tls.clone())
                    .connect_timeout(IDLE_TIMEOUT);
                match purpose {
                    Purpose::Pull => builder.read_timeout(IDLE_TIMEOUT).timeout(PULL_TIMEOUT),
                    // A registry is silent for as long as an upload takes.
                    Purpose::Push => builder.timeout(PUSH_TIMEOUT),
                }
            };
            let (trusted, guarded) = (builder(), builder().dns_resolver(Arc::new(GuardedResolver)));
            Ok(Self { purpose, trusted: trusted.build()?, guarded: guarded.build()? })
        };
        build().map_err(|error: reqwest::Error| text::chain(&error))
    }
}

/// Checks the very addresses that are then connected to, so a name cannot change in between.
struct GuardedResolver;

#[derive(Debug, thiserror::Error)]
#[error("it resolves to a loopback or link-local address")]
pub(super) struct ResolvesLocally;

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if addresses.iter().any(|address| is_local(address.ip())) {
                return Err(ResolvesLocally.into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
