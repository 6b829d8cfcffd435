//! The TLS settings of one request: which CAs it trusts, and which client certificate it shows. Verification cannot be
//! turned off.

use std::sync::Arc;

use rustls::pki_types::{PrivateKeyDer, ServerName, pem::PemObject};
use tokio_rustls::TlsConnector;
use trimtab_core::{ApiError, options};
use trimtab_kube::Result;
use trimtab_modules::tls::{certificates, trusting};

use super::message::Destination;

pub(super) const HTTP2: &[u8] = b"h2";

pub(super) fn connector(to: &Destination, options: &options::Http) -> Result<(TlsConnector, ServerName<'static>)> {
    let invalid = |option: &str| ApiError::bad_request(format!("the option {option} is missing, or is not valid PEM"));
    let given = certificates(options.ca.as_deref().unwrap_or_default().as_bytes());
    if given.is_empty() && options.ca.is_some() {
        return Err(invalid("ca"));
    }
    let builder = trusting(given, options.ca.is_none()).map_err(super::unreachable)?;
    let mut config = match (&options.client_certificate, &options.client_key) {
        (None, None) => builder.with_no_client_auth(),
        (chain, key) => {
            let key = key.as_ref().and_then(|key| PrivateKeyDer::from_pem_slice(key.as_bytes()).ok());
            let chain = certificates(chain.as_deref().unwrap_or_default().as_bytes());
            let config = builder.with_client_auth_cert(chain, key.ok_or_else(|| invalid("clientKey"))?);
            config.map_err(|_| ApiError::bad_request("clientCertificate is not a PEM certificate of clientKey"))?
        }
    };
    config.alpn_protocols = [HTTP2.into()].into_iter().chain((!options.http2).then(|| b"http/1.1".into())).collect();
    let name = to.host.clone().try_into().map_err(|_| ApiError::bad_request("no certificate can have that name"))?;
    Ok((Arc::new(config).into(), name))
}
