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

use self::clients::{Clients, Purpose};
pub use self::{
    credentials::Credentials,
    error::Error,
    image::Image,
    policy::{Policy, Prefix},
    signatures::Signatures,
    transport::Repository,
};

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
    pub fn open(&self, image: &Image, credentials: Option<Credentials>) -> Result<Repository<'_>, Error> {
        self.policy.admit(image)?;
        let clients = self.clients.get_or_init(|| Clients::new(&self.policy, Purpose::Pull));
        Repository::new(&self.policy, clients.clone().map_err(Error::unavailable)?, image, credentials)
    }
}

/// Is told how many bytes of a module have been sent or received, and of how many.
pub type Progress = std::sync::Arc<dyn Fn(u64, u64) + Send + Sync>;
