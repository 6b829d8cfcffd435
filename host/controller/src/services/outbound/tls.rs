//! The TLS settings of one request: which CAs it trusts, and which client certificate it shows. Verification cannot be
//! turned off.

use std::sync::{Arc, LazyLock};

use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use tokio_rustls::TlsConnector;
use trimtab_core::{ApiError, options};
use trimtab_kube::Result;

use super::message::Destination;

pub(super) const HTTP2: &[u8] = b"h2";

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots.into()
});

pub(super) fn connector(to: &Destination, options: &options::Http) -> Result<(TlsConnector, ServerName<'static>)> {
    let invalid = |option: &str| ApiError::bad_request(format!("the option {option} is missing, or is not valid PEM"));
    let roots = match &options.ca {
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(pem));
            (!roots.is_empty()).then(|| roots.into()).ok_or_else(|| invalid("ca"))?
        }
        None => SYSTEM_ROOTS.clone(),
    };
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube links")]
    let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(super::unreachable)?;
    let builder = builder.with_root_certificates(roots);
    let mut config = match (&options.client_certificate, &options.client_key) {
        (None, None) => builder.with_no_client_auth(),
        (chain, key) => {
            let key = key.as_ref().and_then(|key| PrivateKeyDer::from_pem_slice(key.as_bytes()).ok());
            let chain = certificates(chain.as_deref().unwrap_or_default());
            let config = builder.with_client_auth_cert(chain, key.ok_or_else(|| invalid("clientKey"))?);
            config.map_err(|_| ApiError::bad_request("clientCertificate is not a PEM certificate of clientKey"))?
        }
    };
    config.alpn_protocols = [HTTP2.into()].into_iter().chain((!options.http2).then(|| b"http/1.1".into())).collect();
    let name = to.host.clone().try_into().map_err(|_| ApiError::bad_request("no certificate can have that name"))?;
    Ok((Arc::new(config).into(), name))
}

fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).map_while(Result::ok).collect()
}
