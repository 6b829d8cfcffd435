//! Encrypts a message to a public key, with HPKE (RFC 9180).
//!
//! Only the holder of the private key can read the message, and any change to it is detected. The sender is not
//! authenticated: anyone who has the public key can seal one.

use base64::{Engine, prelude::BASE64_STANDARD};
use hpke::{
    Deserializable, HpkeError, Kem, OpModeR, OpModeS, Serializable, aead::ChaCha20Poly1305, kdf::HkdfSha256,
    kem::X25519HkdfSha256 as X25519,
};

const PURPOSE: &[u8] = b"trimtab.dev/order";

/// Holds the private key.
pub struct Recipient(<X25519 as Kem>::PrivateKey);

impl Recipient {
    /// Generates a key pair. The string is the public key in base64, which [`seal`] takes.
    pub fn generate() -> (Self, String) {
        let (private, public) = X25519::gen_keypair();
        (Self(private), BASE64_STANDARD.encode(public.to_bytes()))
    }

    /// The message, unless it is damaged or was sealed to another key.
    pub fn open(&self, sealed: &[u8]) -> Result<Vec<u8>, HpkeError> {
        let (sender, text) = sealed.split_at_checked(<X25519 as Kem>::EncappedKey::size()).unwrap_or_default();
        let (mode, sender) = (OpModeR::Base, Deserializable::from_bytes(sender)?);
        hpke::single_shot_open::<ChaCha20Poly1305, HkdfSha256, X25519>(&mode, &self.0, &sender, PURPOSE, text, &[])
    }
}

/// Encrypts `message` for the [`Recipient`] whose public key is `key`.
pub fn seal(key: &str, message: &[u8]) -> Result<Vec<u8>, HpkeError> {
    let key = Deserializable::from_bytes(&BASE64_STANDARD.decode(key).unwrap_or_default())?;
    let (sender, text) =
        hpke::single_shot_seal::<ChaCha20Poly1305, HkdfSha256, X25519>(&OpModeS::Base, &key, PURPOSE, message, &[])?;
    Ok([&sender.to_bytes()[..], &text].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_recipient_can_open_a_message_and_only_a_whole_one() {
        let [(one, key), (other, _)] = [(); 2].map(|()| Recipient::generate());
        let sealed = seal(&key, b"words").unwrap();
        assert!(!sealed.windows(5).any(|part| part == b"words") && other.open(&sealed).is_err());
        assert_eq!(one.open(&sealed).unwrap(), b"words");
        assert!(one.open(&sealed[1..]).is_err() && one.open(&[]).is_err() && seal("short", b"").is_err());
    }
}
