//! The versions and ciphers that are offered, and a certificate that follows its files.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result, bail};
use rustls::{
    ServerConfig, SupportedCipherSuite,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
    version::{TLS12, TLS13},
};
use tokio_rustls::TlsAcceptor;

use crate::log;

const MAX_FILE: u64 = 1 << 20;

#[derive(clap::Args)]
#[group(id = "tls")]
pub struct Options {
    /// The PEM certificate. It and its key are read again for each connection
    #[arg(long, value_name = "FILE", default_value = "/var/run/secrets/serving-cert/tls.crt")]
    tls_cert: PathBuf,

    /// Its PEM key
    #[arg(long, value_name = "FILE", default_value = "/var/run/secrets/serving-cert/tls.key")]
    tls_key: PathBuf,

    /// The oldest version to offer. Those before 1.2 never are
    #[arg(long, value_name = "VERSION", default_value = "VersionTLS12", value_parser = ["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"])]
    tls_min_version: String,

    /// The cipher suites to offer, by their IANA names. A list with none of TLS 1.3's leaves those alone [default: all that there are]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tls_cipher_suites: Vec<String>,
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube links")]
pub fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn iana_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}

impl Options {
    pub fn acceptor(&self) -> Result<TlsAcceptor> {
        let (listed, mut cipher_suites) = (&self.tls_cipher_suites, crypto().cipher_suites);
        let names = Vec::from_iter(cipher_suites.iter().map(iana_name));
        if let Some(unknown) = listed.iter().find(|name| !names.contains(name)) {
            bail!("the cipher suite {unknown:?} cannot be offered; choose from {}", names.join(", "));
        }
        if self.tls_min_version.as_str() < "VersionTLS12" {
            log(format_args!("warning: {} cannot be offered, so the oldest version is 1.2", self.tls_min_version));
        }
        let has_older = self.tls_min_version != "VersionTLS13";
        let is_listed = |suite: &SupportedCipherSuite| listed.contains(&iana_name(suite));
        // Go cannot choose among those of 1.3, so lists that were written for it leave them out.
        let narrows_newer = cipher_suites.iter().any(|suite| suite.tls13().is_some() && is_listed(suite));
        cipher_suites.retain(|suite| match suite.tls13() {
            Some(_) => !narrows_newer || is_listed(suite),
            None => has_older && (listed.is_empty() || is_listed(suite)),
        });
        let versions = Vec::from_iter(
            [&TLS13, &TLS12].into_iter().filter(|it| cipher_suites.iter().any(|suite| suite.version() == *it)),
        );

        let paths = [self.tls_cert.clone(), self.tls_key.clone()];
        let files = read(&paths)?;
        let identity = Identity { current: Mutex::new((parse(&files)?, Some(files))), paths };
        let builder = ServerConfig::builder_with_provider(CryptoProvider { cipher_suites, ..crypto() }.into());
        Ok(Arc::new(
            builder.with_protocol_versions(&versions)?.with_no_client_auth().with_cert_resolver(Arc::new(identity)),
        )
        .into())
    }
}

/// The certificate's and the key's.
type Files = [Vec<u8>; 2];

struct Identity {
    paths: [PathBuf; 2],
    /// The last good pair, and the files as they were last seen.
    current: Mutex<(Arc<CertifiedKey>, Option<Files>)>,
}

impl std::fmt::Debug for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.paths.fmt(f)
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (files, mut current) = (read(&self.paths), self.current.lock().unwrap_or_else(PoisonError::into_inner));
        if files.as_ref().ok() != current.1.as_ref() {
            current.1 = files.as_ref().ok().cloned();
            match files.and_then(|files| parse(&files)) {
                Ok(pair) => current.0 = pair,
                Err(error) => log(format_args!("warning: the last good certificate stays in use: {error:#}")),
            }
        }
        Some(current.0.clone())
    }
}

fn read([certificate, key]: &[PathBuf; 2]) -> Result<Files> {
    let read = |path: &Path| {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_FILE).read_to_end(&mut bytes));
        read.map(|_| bytes).with_context(|| format!("cannot read {}; check --tls-cert and --tls-key", path.display()))
    };
    Ok([read(certificate)?, read(key)?])
}

fn parse([chain, key]: &Files) -> Result<Arc<CertifiedKey>> {
    let pair = || {
        let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>()?;
        anyhow::Ok(CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(key)?, &crypto())?.into())
    };
    pair().context("--tls-cert and --tls-key must be a PEM certificate and its key")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use olm_api::tls::{TLS12_SUITES, TLS13_SUITES};

    use super::*;

    #[test]
    fn the_guest_knows_exactly_which_suites_can_be_offered() {
        let known = TLS12_SUITES.iter().chain(&TLS13_SUITES).map(|name| name.to_string());
        assert_eq!(BTreeSet::from_iter(known), crypto().cipher_suites.iter().map(iana_name).collect());
    }
}
