//! The listener's TLS settings, which follow the files of `--tls-dir` without a restart. Unusable files are an error at
//! the start; later, the last good settings stay in force. With no certificate there, a self-signed one is made.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use rustls::{
    ServerConfig, SupportedCipherSuite,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{NoServerSessionStorage, ResolvesServerCert},
    version::{TLS12, TLS13},
};
use serde::Deserialize;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use trimtab_core::{limits::Bytes, text, yaml};

use crate::files;

const POLL: Duration = Duration::from_secs(1);
const MAX_FILE: Bytes = Bytes::mib(1);

#[derive(Clone)]
pub struct Tls(watch::Receiver<Arc<ServerConfig>>);

impl Tls {
    /// Reads the files, and starts a thread that polls them for as long as the process runs.
    pub fn follow(directory: PathBuf) -> Result<Self> {
        let context = format!("cannot use --tls-dir {}", directory.display());
        let mut files = Files::read(&directory).context(context.clone())?;
        let (sender, receiver) = watch::channel(files.config().context(context.clone())?);
        let mut last_error = String::new();
        std::thread::Builder::new().name("tls".into()).spawn(move || {
            loop {
                std::thread::sleep(POLL);
                let changed = Files::read(&directory).and_then(|now| {
                    if now != files {
                        sender.send_replace(now.config()?);
                        tracing::info!("the TLS settings have changed");
                    }
                    Ok(now)
                });
                match changed.map_err(|error| text::message(&text::chain(&*error))) {
                    Ok(now) => (files, last_error) = (now, String::new()),
                    Err(error) if error == last_error => {}
                    Err(error) => {
                        tracing::warn!(error, "{context}; the last good settings stay in force");
                        last_error = error;
                    }
                }
            }
        })?;
        Ok(Self(receiver))
    }

    /// The default settings, which never change.
    pub fn fixed() -> Result<Self> {
        Ok(Self(watch::channel(Files::default().config()?).1))
    }

    /// With these settings, and the certificate that `resolver` has at the time.
    pub fn acceptor_with(&self, resolver: Arc<dyn ResolvesServerCert>) -> TlsAcceptor {
        let mut config = ServerConfig::clone(&self.0.borrow());
        config.cert_resolver = resolver;
        // A session must not outlast the certificate that it began under.
        (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
        Arc::new(config).into()
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.0.borrow().clone().into()
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube links")]
pub fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

#[derive(Default, PartialEq)]
struct Files {
    certificate: Option<String>,
    key: Option<String>,
    options: Option<String>,
}

impl Files {
    fn read(directory: &Path) -> Result<Self> {
        ensure!(directory.is_dir(), "it is not a directory");
        let read = |name| {
            let path = directory.join(name);
            path.try_exists()?.then(|| files::read_text(&path, MAX_FILE)).transpose()
        };
        Ok(Self { certificate: read("tls.crt")?, key: read("tls.key")?, options: read("options.yaml")? })
    }

    fn config(&self) -> Result<Arc<ServerConfig>> {
        let options = Options::parse(self.options.as_deref().unwrap_or_default());
        let cipher_suites = options.and_then(|options| options.suites()).context("options.yaml is invalid")?;
        let is_offered = |version: &&_| cipher_suites.iter().any(|suite| suite.version() == *version);
        let versions: Vec<_> = [&TLS13, &TLS12].into_iter().filter(is_offered).collect();
        let builder = ServerConfig::builder_with_provider(CryptoProvider { cipher_suites, ..crypto() }.into());
        let (chain, key) = self.identity()?;
        let config = builder.with_protocol_versions(&versions)?.with_no_client_auth().with_single_cert(chain, key);
        Ok(config.context("tls.crt and tls.key are not a certificate and its key")?.into())
    }

    fn identity(&self) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        match (&self.certificate, &self.key) {
            (Some(chain), Some(key)) => {
                let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain.as_bytes()).collect();
                let chain = chain.ok().filter(|chain| !chain.is_empty()).context("tls.crt holds no PEM certificate")?;
                Ok((chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).context("tls.key holds no PEM private key")?))
            }
            (None, None) => {
                let made = rcgen::generate_simple_self_signed(["trimtab".to_owned()])?;
                Ok((vec![made.cert.into()], PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into())))
            }
            _ => bail!("it has only one of tls.crt and tls.key; give both, or neither for a self-signed certificate"),
        }
    }
}

/// `options.yaml`, with the names and values that Kubernetes' own servers use.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Options {
    min_version: Option<Version>,
    cipher_suites: Option<Vec<String>>,
}

#[derive(PartialEq, Deserialize)]
enum Version {
    VersionTLS12,
    VersionTLS13,
}

impl Options {
    fn parse(text: &str) -> Result<Self> {
        Ok(yaml::parse_one::<serde_json::Value>(text)?.map(Self::deserialize).transpose()?.unwrap_or_default())
    }

    /// A list that names no TLS 1.3 suite allows them all. Go cannot configure those suites, so lists that were
    /// written for Go servers leave them out.
    fn suites(&self) -> Result<Vec<SupportedCipherSuite>> {
        let name = |suite: &SupportedCipherSuite| suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_");
        let (known, listed) = (crypto().cipher_suites, self.cipher_suites.as_deref().unwrap_or_default());
        let names: Vec<_> = known.iter().map(name).collect();
        if let Some(unknown) = listed.iter().find(|listed| !names.contains(listed)) {
            bail!("the cipher suite {unknown:?} is not offered; choose from {}", names.join(", "));
        }
        let lists_tls13 = known.iter().any(|suite| suite.tls13().is_some() && listed.contains(&name(suite)));
        let is_allowed = |suite: &SupportedCipherSuite| match suite.tls13() {
            Some(_) => !lists_tls13 || listed.contains(&name(suite)),
            None if self.min_version == Some(Version::VersionTLS13) => false,
            None => listed.is_empty() || listed.contains(&name(suite)),
        };
        Ok(known.into_iter().filter(is_allowed).collect())
    }
}
