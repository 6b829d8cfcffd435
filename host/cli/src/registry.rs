//! The flags, credentials and signing keys for using an OCI registry. Credentials come only from the user's Docker
//! config; without one, access is anonymous.

use std::{ffi::OsString, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use trimtab_core::limits::Bytes;
use trimtab_modules::{
    oci::{Credentials, Image, Policy, Prefix, Progress},
    signature::PublicKey,
};

use crate::files;

/// The user name under which registries that issue identity tokens take one as a password.
const IDENTITY_TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";

#[derive(clap::Args)]
#[group(id = "registry")]
pub struct Flags {
    /// A registry that speaks plain HTTP; may be repeated
    #[arg(long, value_name = "HOST")]
    insecure_registry: Vec<Prefix>,

    /// PEM certificates to trust for registries, beside the system's; may be repeated
    #[arg(long, value_name = "FILE")]
    registry_ca: Vec<PathBuf>,
}

impl Flags {
    /// These flags, to pass on to a child process.
    pub fn arguments(&self) -> Vec<OsString> {
        let insecure = self.insecure_registry.iter().map(|it| format!("--insecure-registry={it}").into());
        insecure.chain(self.registry_ca.iter().flat_map(|it| ["--registry-ca".into(), it.into()])).collect()
    }

    pub fn policy(&self, allowed: Option<Vec<Prefix>>) -> Result<Policy> {
        let mut authorities = Vec::new();
        for path in &self.registry_ca {
            let pem = files::read_text(path, Bytes::mib(4))?;
            let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
            ensure!(certificates.is_ok_and(|all| !all.is_empty()), "{} does not hold PEM certificates", path.display());
            authorities.extend(pem.bytes().chain([b'\n']));
        }
        Ok(Policy { allowed, insecure: self.insecure_registry.clone(), authorities })
    }
}

/// The text of a `cosign.pub`, and the keys in it.
pub fn read_keys(path: &std::path::Path) -> Result<(String, Vec<PublicKey>)> {
    let pem = files::read_text(path, Bytes(4096))?;
    let keys = PublicKey::parse_all(&pem).map_err(anyhow::Error::msg);
    let keys = keys.with_context(|| format!("cannot use {}", path.display()))?;
    // The text may end up in a Reconciler, which others can read.
    ensure!(!pem.contains("PRIVATE KEY"), "{} holds a private key too; give the public one alone", path.display());
    Ok((pem, keys))
}

/// What `docker login` has stored for the image's registry, in its config or through a helper.
pub fn docker_credentials(image: &Image) -> Result<Option<Credentials>> {
    image.login_keys().into_iter().find_map(|server| credentials_under(server).transpose()).transpose()
}

fn credentials_under(server: &str) -> Result<Option<Credentials>> {
    use CredentialRetrievalError::{ConfigNotFound, ConfigReadError, HelperFailure, NoCredentialConfigured};
    let (username, password) = match docker_credential::get_credential(server) {
        Ok(DockerCredential::UsernamePassword(username, password)) => (username, password),
        Ok(DockerCredential::IdentityToken(token)) => (IDENTITY_TOKEN_USER.to_owned(), token),
        Err(HelperFailure { stdout, .. }) if stdout.contains("not found") => return Ok(None),
        // A user who has no Docker config may get a read error too.
        Err(ConfigNotFound | ConfigReadError | NoCredentialConfigured) => return Ok(None),
        Err(error) => bail!("cannot get the Docker credentials for {server} ({error}); check your Docker config.json"),
    };
    Ok(Some(Credentials { username, password }))
}

/// A bar on standard error, if that is a terminal. The bar is cleared when the result is dropped.
pub fn progress_bar(action: &'static str) -> Result<Progress> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")?;
    let bar = ProgressBar::no_length().with_style(style).with_message(action).with_finish(ProgressFinish::AndClear);
    Ok(Arc::new(move |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    }))
}
