//! SHA-256 digests, which identify modules and manifests, and the short fingerprints that go into names.

use std::fmt;

use hex::FromHex;
use sha2::{Digest as _, Sha256};

/// A SHA-256 digest, shown as `sha256:<hex>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    /// Hashes `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Of all that `reader` gives, a little at a time.
    pub fn of_reader(mut reader: impl std::io::Read) -> std::io::Result<Self> {
        let mut hasher = Sha256::new();
        std::io::copy(&mut reader, &mut hasher).map(|_| Self(hasher.finalize().into()))
    }

    /// The 64 hex digits, without `sha256:`.
    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }
}

impl std::str::FromStr for Digest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let decoded = text.strip_prefix("sha256:").and_then(|digits| <[u8; 32]>::from_hex(digits).ok());
        decoded.map(Self).ok_or_else(|| format!("{:?} is not a SHA-256 digest", crate::text::printable(text, 100)))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}

/// A hash of `parts`, as sixteen hex digits.
///
/// Fingerprints are stored in labels, annotations and finalizers, so the algorithm can never change.
pub fn fingerprint(parts: &[&str]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hex::encode(&hash.finalize()[..8])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fingerprint_knows_where_each_part_ends() {
        assert_ne!(fingerprint(&["ab", "c"]), fingerprint(&["a", "bc"]));
    }

    proptest::proptest! {
        #[test]
        fn only_a_digests_own_text_parses_as_it(text in "(sha256:){0,2}([0-9a-f]{32}){1,3}.?") {
            let digest = text.parse::<Digest>();
            proptest::prop_assume!(digest.is_ok());
            assert_eq!(digest.unwrap().to_string(), text);
        }
    }
}
