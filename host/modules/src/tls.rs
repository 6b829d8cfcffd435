//! Verifies a server's certificate as Go's clients do, so that what works with kubectl and oras works here.

use std::sync::{Arc, LazyLock};

use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WantsClientCert, WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots.into()
});

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube links")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// reqwest is built without a provider of its own, so that only one is linked.
pub(crate) fn install_provider() {
    let _ = provider().install_default();
}

/// Those in some PEM text, as far as it is valid.
pub fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect()
}

/// A config that trusts the `given` certificates, and the system's if `with_system`.
pub fn trusting(
    given: Vec<CertificateDer<'static>>,
    with_system: bool,
) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, Error> {
    let (mut roots, provider) =
        (if with_system { SYSTEM_ROOTS.clone() } else { RootCertStore::empty().into() }, Arc::new(provider()));
    if !given.is_empty() {
        Arc::make_mut(&mut roots).add_parsable_certificates(given.clone());
    }
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    Ok(match WebPkiServerVerifier::builder_with_provider(roots.clone(), provider).build() {
        Ok(usual) => builder.dangerous().with_custom_certificate_verifier(Arc::new(Verifier { usual, given })),
        // There are no roots, so it will trust nobody.
        Err(_) => builder.with_root_certificates(roots),
    })
}

/// Also accepts a server whose certificate is one of those given, though that is a CA's, as `openssl req -x509` makes it.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    given: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(own, intermediates, name, ocsp, now) {
            // webpki has checked the dates by then.
            Err(Error::InvalidCertificate(CertificateError::Other(why)))
                if why.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) && self.given.contains(own) =>
            {
                verify_server_name(&own.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        by: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, by, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        by: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, by, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    #[test]
    fn a_self_signed_ca_serves_only_if_it_is_the_given_one_for_its_name_and_within_its_dates() {
        let issue = || {
            let mut params = CertificateParams::new(["r.example".to_owned()]).unwrap();
            (params.is_ca, params.not_after) = (IsCa::Ca(BasicConstraints::Unconstrained), date_time_ymd(2000, 1, 1));
            params.self_signed(&KeyPair::generate().unwrap()).unwrap().der().clone()
        };
        let (given, other, mut roots) = (issue(), issue(), RootCertStore::empty());
        roots.add(given.clone()).unwrap();
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider().into()).build().unwrap();
        let verifier = Verifier { usual, given: vec![given.clone()] };
        let accepts = |certificate, name: &'static str, year: u64| {
            let now = UnixTime::since_unix_epoch(Duration::from_secs((year - 1970) * 365 * 86_400));
            verifier.verify_server_cert(certificate, &[], &name.try_into().unwrap(), &[], now).is_ok()
        };
        assert!(accepts(&given, "r.example", 1990));
        assert!(
            !accepts(&other, "r.example", 1990)
                && !accepts(&given, "other.example", 1990)
                && !accepts(&given, "r.example", 2010)
        );
    }
}
