//! Encrypts one message to whoever has made one key: X25519, HKDF-SHA256 and ChaCha20-Poly1305.

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey},
    agreement::{self, EphemeralPrivateKey, UnparsedPublicKey, X25519},
    hkdf::{HKDF_SHA256, Salt},
    rand::SystemRandom,
};

const KEY_LENGTH: usize = 32;
/// Each key seals one message, so the nonce need not vary.
const NONCE: [u8; 12] = [0; 12];

/// A key or a message is not what it should be.
#[derive(Debug, thiserror::Error)]
#[error("the key or the encrypted data is damaged")]
pub struct Damaged;

/// Can open one message.
pub struct Recipient {
    private: EphemeralPrivateKey,
    public: Vec<u8>,
}

impl Recipient {
    /// With a new key.
    pub fn new() -> Result<Self, Damaged> {
        let private = EphemeralPrivateKey::generate(&X25519, &SystemRandom::new()).map_err(|_| Damaged)?;
        Ok(Self { public: private.compute_public_key().map_err(|_| Damaged)?.as_ref().into(), private })
    }

    /// What [`seal`] takes.
    pub fn key(&self) -> String {
        BASE64_STANDARD.encode(&self.public)
    }

    /// The message that was sealed to its key.
    pub fn open(self, mut sealed: Vec<u8>) -> Result<Vec<u8>, Damaged> {
        let sender = sealed.split_off(sealed.len().checked_sub(KEY_LENGTH).ok_or(Damaged)?);
        let key = shared_key(self.private, &sender, [&sender, &self.public])?;
        let length = key
            .open_in_place(Nonce::assume_unique_for_key(NONCE), Aad::empty(), &mut sealed)
            .map_err(|_| Damaged)?
            .len();
        sealed.truncate(length);
        Ok(sealed)
    }
}

/// `message`, for the [`Recipient`] with this key alone.
pub fn seal(key: &str, mut message: Vec<u8>) -> Result<Vec<u8>, Damaged> {
    let (recipient, Recipient { private, public }) =
        (BASE64_STANDARD.decode(key).map_err(|_| Damaged)?, Recipient::new()?);
    let key = shared_key(private, &recipient, [&public, &recipient])?;
    key.seal_in_place_append_tag(Nonce::assume_unique_for_key(NONCE), Aad::empty(), &mut message)
        .map_err(|_| Damaged)?;
    message.extend(public);
    Ok(message)
}

fn shared_key(own: EphemeralPrivateKey, other: &[u8], both: [&[u8]; 2]) -> Result<LessSafeKey, Damaged> {
    let derive = |secret: &[u8]| {
        Salt::new(HKDF_SHA256, b"trimtab.dev/order")
            .extract(secret)
            .expand(&both, &CHACHA20_POLY1305)
            .map(UnboundKey::from)
    };
    agreement::agree_ephemeral(own, &UnparsedPublicKey::new(&X25519, other), derive)
        .flatten()
        .map(LessSafeKey::new)
        .map_err(|_| Damaged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_recipient_can_open_a_message_and_only_a_whole_one() {
        let [one, other, third] = [(); 3].map(|()| Recipient::new().unwrap());
        let sealed = seal(&one.key(), b"words".into()).unwrap();
        assert!(!sealed.windows(5).any(|part| part == b"words") && other.open(sealed.clone()).is_err());
        assert_eq!(one.open(sealed).unwrap(), b"words");
        let cut = seal(&third.key(), b"words".into()).unwrap()[1..].to_vec();
        assert!(third.open(cut).is_err() && seal("short", Vec::new()).is_err());
    }
}
