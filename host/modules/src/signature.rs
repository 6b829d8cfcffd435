//! Checks cosign signatures that were made with a key pair. No transparency log is consulted.
//!
//! A signature counts for an image only if the signed message names the digest of its manifest, so it cannot be copied
//! to another image.

use base64::{Engine, prelude::BASE64_STANDARD};
use const_oid::db::{DB, rfc5912, rfc8410};
use ed25519_dalek::{Digest as _, Sha512, VerifyingKey};
use ring::signature::{ECDSA_P256_SHA256_ASN1, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use rustls::pki_types::{SubjectPublicKeyInfoDer, pem::PemObject};
use serde_json::Value;
use spki::{
    SubjectPublicKeyInfoRef,
    der::{
        Decode,
        asn1::{SequenceRef, UintRef},
    },
};
use trimtab_core::Digest;

const RSA_BITS: std::ops::RangeInclusive<usize> = 2048..=8192;
const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";
/// An attestation has the same envelope, and says only that someone looked at the image.
const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

/// A key that `cosign generate-key-pair` has made, or `cosign import-key-pair` has taken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(Algorithm, Vec<u8>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Algorithm {
    P256,
    Rsa,
    Ed25519,
}

impl PublicKey {
    /// All the keys in some PEM text; at least one.
    pub fn parse_all(pem: &str) -> Result<Vec<Self>, String> {
        let keys = SubjectPublicKeyInfoDer::pem_slice_iter(pem.trim_start_matches('\u{feff}').as_bytes()).map(|der| {
            let der = der.map_err(|error| format!("it is not valid PEM ({error})"))?;
            Self::parse(&der)
        });
        let keys = keys.collect::<Result<Vec<_>, String>>().and_then(|keys| match keys.is_empty() {
            true => Err("it holds no PUBLIC KEY block".to_owned()),
            false => Ok(keys),
        });
        keys.map_err(|why| format!("{why}; give a cosign.pub with a key of ECDSA P-256, RSA or Ed25519"))
    }

    fn parse(der: &[u8]) -> Result<Self, String> {
        let malformed = |error| format!("its key is malformed ({error})");
        let info = SubjectPublicKeyInfoRef::from_der(der).map_err(malformed)?;
        let (key, curve) = (info.subject_public_key.raw_bytes(), info.algorithm.parameters_oid().ok());
        let name = |oid| DB.by_oid(&oid).map_or(oid.to_string(), |name| name.trim_start_matches("id-").to_owned());
        let algorithm = match (info.algorithm.oid, curve) {
            (rfc5912::ID_EC_PUBLIC_KEY, Some(rfc5912::SECP_256_R_1)) => Algorithm::P256,
            (rfc5912::ID_EC_PUBLIC_KEY, Some(rfc5912::SECP_384_R_1)) => return Err("its key is of ECDSA P-384".into()),
            (rfc5912::ID_EC_PUBLIC_KEY, Some(rfc5912::SECP_521_R_1)) => return Err("its key is of ECDSA P-521".into()),
            (rfc5912::ID_EC_PUBLIC_KEY, Some(curve)) => return Err(format!("its key is of ECDSA on {}", name(curve))),
            (rfc8410::ID_ED_25519, _) => Algorithm::Ed25519,
            (rfc5912::RSA_ENCRYPTION, _) => {
                let numbers = <&SequenceRef>::from_der(key).map_err(malformed)?;
                let (modulus, _exponent) = UintRef::from_der_partial(numbers.as_bytes()).map_err(malformed)?;
                match 8 * modulus.as_bytes().len() {
                    bits if RSA_BITS.contains(&bits) => Algorithm::Rsa,
                    bits => return Err(format!("its key is of RSA with {bits} bits, where 2048 to 8192 are taken")),
                }
            }
            (other, _) => return Err(format!("its key is of {}", name(other))),
        };
        Ok(Self(algorithm, key.to_vec()))
    }

    /// Identifies the key in the revision store.
    pub fn id(&self) -> String {
        Digest::of(&self.1).hex()
    }

    /// Whether `signature` was made with this key.
    pub(crate) fn signed(&self, signature: &Signature) -> bool {
        self.verifies(&signature.message, &signature.der)
    }

    /// Whether `text`, which is what `cosign sign-blob` writes, is this key's signature of `blob`.
    /// `text` is a bundle, or the bare signature in base64.
    pub fn signed_blob(&self, blob: &[u8], text: &str) -> bool {
        let bundle: Value = serde_json::from_str(text).unwrap_or_default();
        let in_bundle = bundle["messageSignature"]["signature"].as_str().or(bundle["base64Signature"].as_str());
        BASE64_STANDARD.decode(in_bundle.unwrap_or(text.trim())).is_ok_and(|der| self.verifies(blob, &der))
    }

    fn verifies(&self, message: &[u8], der: &[u8]) -> bool {
        match self.0 {
            Algorithm::P256 => UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &self.1).verify(message, der).is_ok(),
            Algorithm::Rsa => UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &self.1).verify(message, der).is_ok(),
            // cosign signs the message itself or its hash, depending on its version and the form.
            Algorithm::Ed25519 => {
                VerifyingKey::try_from(&*self.1).ok().zip(der.try_into().ok()).is_some_and(|(key, it)| {
                    key.verify_strict(message, &it).is_ok()
                        || key.verify_prehashed_strict(Sha512::new_with_prefix(message), None, &it).is_ok()
                })
            }
        }
    }
}

/// A signature, yet to be checked, over a message that vouches for one manifest.
#[derive(Debug)]
pub(crate) struct Signature {
    message: Vec<u8>,
    der: Vec<u8>,
}

impl Signature {
    pub(crate) fn size(&self) -> usize {
        self.message.len() + self.der.len()
    }

    /// From a layer of the older `.sig` form, if its `payload` is about `manifest`.
    pub(crate) fn from_simple_signing(payload: Vec<u8>, encoded: &str, manifest: Digest) -> Option<Self> {
        let critical = &serde_json::from_slice::<Value>(&payload).ok()?["critical"];
        let vouches = critical["type"] == "cosign container image signature"
            && critical["image"]["docker-manifest-digest"] == manifest.to_string();
        vouches.then_some(Self { message: payload, der: BASE64_STANDARD.decode(encoded).ok()? })
    }

    /// From a Sigstore bundle, if its statement is a signature of `manifest`.
    pub(crate) fn from_bundle(bundle: &[u8], manifest: Digest) -> Option<Self> {
        let envelope = &serde_json::from_slice::<Value>(bundle).ok()?["dsseEnvelope"];
        let payload = BASE64_STANDARD.decode(envelope["payload"].as_str()?).ok()?;
        let statement: Value = serde_json::from_slice(&payload).ok()?;
        let vouches = envelope["payloadType"] == STATEMENT_TYPE
            && statement["predicateType"] == SIGNATURE_PREDICATE
            && statement["subject"].as_array()?.iter().any(|subject| subject["digest"]["sha256"] == manifest.hex());
        let header = format!("DSSEv1 {} {STATEMENT_TYPE} {} ", STATEMENT_TYPE.len(), payload.len());
        let der = BASE64_STANDARD.decode(envelope["signatures"][0]["sig"].as_str()?).ok()?;
        vouches.then(|| Self { message: [header.as_bytes(), &payload].concat(), der })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// How the DER of every P-256 public key starts. The point follows.
    const P256_HEADER: &[u8] =
        b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

    /// The revision store has these.
    #[test]
    fn the_id_of_a_p256_key_is_the_digest_of_its_point() {
        assert_eq!(PublicKey::parse(&[P256_HEADER, &[4; 65]].concat()).unwrap().id(), Digest::of(&[4; 65]).hex());
    }

    #[test]
    fn only_a_signing_statement_about_this_manifest_counts() {
        let (ours, other) = (Digest::of(b"ours"), Digest::of(b"other"));
        let bundle = |predicate: &str, subject: Digest| {
            let statement = json!({"predicateType": predicate, "subject": [{"digest": {"sha256": subject.hex()}}]});
            let payload = BASE64_STANDARD.encode(statement.to_string());
            let envelope = json!({"payload": payload, "payloadType": STATEMENT_TYPE, "signatures": [{"sig": ""}]});
            Signature::from_bundle(json!({"dsseEnvelope": envelope}).to_string().as_bytes(), ours).is_some()
        };
        assert!(bundle(SIGNATURE_PREDICATE, ours));
        assert!(!bundle(SIGNATURE_PREDICATE, other));
        assert!(!bundle("https://cosign.sigstore.dev/attestation/vuln/v1", ours));
    }

    proptest::proptest! {
        #[test]
        fn no_garbled_text_passes_for_a_signature(
            text in r#"([{}]|\[\]|null|MEQCIA==|"dsseEnvelope":|"critical":|\{"messageSignature":\{"signature":""\}\}|.){0,8}"#,
        ) {
            let header = BASE64_STANDARD.encode([P256_HEADER, &[4; 65]].concat());
            let keys = PublicKey::parse_all(&format!("-----BEGIN PUBLIC KEY-----\n{header}\n-----END PUBLIC KEY-----"));
            assert!(PublicKey::parse_all(&text).is_err() && !keys.unwrap()[0].signed_blob(b"module", &text));
            assert!(Signature::from_bundle(text.as_bytes(), Digest::of(b"")).is_none());
            assert!(Signature::from_simple_signing(text.into(), "", Digest::of(b"")).is_none());
        }
    }
}
