//! Keys and certificates. rcgen's own cryptography needs a C compiler for Wasm, so it signs with p256.

use std::{
    ops::Range,
    time::{Duration, SystemTime},
};

use p256::{
    ecdsa::{DerSignature, SigningKey, signature::Signer},
    elliptic_curve::Generate,
    pkcs8::{DecodePrivateKey, EncodePrivateKey, LineEnding},
};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyIdMethod, KeyUsagePurpose,
    PublicKeyData, SignatureAlgorithm,
};
use sha2::{Digest, Sha256};
use trimtab_sdk::{Error, Result};

/// A client's clock may be this far behind.
const SKEW: Duration = Duration::from_secs(3600);

pub struct Key {
    private: SigningKey,
    public: Vec<u8>,
}

impl Key {
    fn new(private: SigningKey) -> Self {
        Self { public: private.verifying_key().to_sec1_point(false).as_bytes().into(), private }
    }

    pub fn generate() -> Self {
        Self::new(SigningKey::generate())
    }

    pub fn from_pem(pem: &str) -> Option<Self> {
        SigningKey::from_pkcs8_pem(pem).ok().map(Self::new)
    }

    pub fn to_pem(&self) -> Result<String> {
        Ok(self.private.to_pkcs8_pem(LineEnding::LF).map_err(failed)?.to_string())
    }

    fn id(&self) -> Vec<u8> {
        Sha256::digest(&self.public)[..16].into()
    }
}

impl PublicKeyData for Key {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

impl rcgen::SigningKey for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let signature: DerSignature = self.private.try_sign(message).map_err(|_| rcgen::Error::RemoteKeyError)?;
        Ok(signature.as_bytes().into())
    }
}

pub fn authority(key: &Key, valid: Range<SystemTime>) -> Result<String> {
    Ok(limited(as_authority(key), valid).self_signed(key).map_err(failed)?.pem())
}

pub fn server(key: &Key, names: &[String], valid: Range<SystemTime>, authority: &Key) -> Result<String> {
    let mut params = identify(CertificateParams::new(names).map_err(failed)?, key, "server");
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let issuer = Issuer::new(as_authority(authority), authority);
    Ok(limited(params, valid).signed_by(key, &issuer).map_err(failed)?.pem())
}

/// It follows from the key alone, so a stored key is all that a renewal needs.
fn as_authority(key: &Key) -> CertificateParams {
    let mut params = identify(CertificateParams::default(), key, "authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn identify(mut params: CertificateParams, key: &Key, role: &str) -> CertificateParams {
    let short_id = String::from_iter(key.id().iter().take(8).map(|byte| format!("{byte:02x}")));
    params.distinguished_name.push(DnType::CommonName, format!("trimtab {role} {short_id}"));
    params.serial_number = Some(key.id().into());
    params.key_identifier_method = KeyIdMethod::PreSpecified(key.id());
    params
}

fn limited(mut params: CertificateParams, valid: Range<SystemTime>) -> CertificateParams {
    (params.not_before, params.not_after) = ((valid.start - SKEW).into(), valid.end.into());
    params
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::transient("CertificateNotIssued", format_args!("cannot issue a certificate: {error}"))
}
