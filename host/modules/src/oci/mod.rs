//! Modules in OCI registries.
//!
//! References and manifests are `oci-client`'s. The requests are made here on `reqwest`, because
//! a tenant chooses the address: `oci-client` follows any redirect, token realm or layer URL, reads
//! manifests of any size, and hides `Retry-After`.

mod clients;
mod credentials;
mod error;
mod image;
mod policy;
mod pull;
mod push;
mod signatures;
mod transport;

use std::sync::OnceLock;

use reqwest::Url;

use self::clients::{Clients, Purpose};
pub use self::{
    credentials::Credentials,
    error::Error,
    image::Image,
    policy::{Policy, Prefix},
    pull::Layer,
    signatures::Signatures,
};

type Result<T, E = Error> = std::result::Result<T, E>;

/// Reaches registries, within a [`Policy`].
#[derive(Debug)]
pub struct Registries {
    policy: Policy,
    /// Made when first needed, so that a host with no use for them needs no CA certificates.
    clients: OnceLock<Result<Clients, String>>,
}

impl Registries {
    /// Nothing is contacted yet.
    pub fn new(policy: Policy) -> Self {
        Self { policy, clients: OnceLock::new() }
    }

    /// The repository of `image`, if the policy allows it.
    pub fn open(&self, image: &Image, credentials: Option<Credentials>) -> Result<Repository<'_>> {
        self.policy.admit(image)?;
        let clients = self.clients.get_or_init(|| Clients::new(&self.policy, Purpose::Pull));
        let clients = clients.clone().map_err(Error::unavailable)?;
        let scheme = if self.policy.is_insecure(image) { "http" } else { "https" };
        let base = format!("{scheme}://{}/v2/{}/", image.reference.resolve_registry(), image.reference.repository());
        let base = base.parse().map_err(|_| Error::Reference(image.to_string()))?;
        Ok(Repository { image: image.clone(), policy: &self.policy, credentials, clients, base, authorization: None })
    }
}

/// One repository, with one user's credentials. The token that it obtains is never shared with another.
pub struct Repository<'a> {
    image: Image,
    policy: &'a Policy,
    credentials: Option<Credentials>,
    clients: Clients,
    base: Url,
    authorization: Option<String>,
}

/// Called with the bytes of a module that have been sent or received so far, and the total.
pub type Progress = std::sync::Arc<dyn Fn(u64, u64) + Send + Sync>;
