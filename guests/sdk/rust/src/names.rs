//! Valid names from any text.
//!
//! Children are found by name, so what these functions return will never change.

use sha2::{Digest, Sha256};

const HASH_DIGITS: usize = 8;

/// `base` and `suffix` joined by a dash, as a name that any kind accepts, and a valid label value.
///
/// ```
/// assert_eq!(trimtab_sdk::names::child("shop", "cache"), "shop-cache");
/// assert_eq!(trimtab_sdk::names::child("Shop.EU", "cache"), "shop-eu-cache-aca5458b");
/// ```
pub fn child(base: &str, suffix: &str) -> String {
    shorten(&format!("{base}-{suffix}"), 63)
}

/// An object's name as a label's value, which is the name itself unless that is too long.
pub fn label_value(name: &str) -> String {
    if name.len() <= 63 { name.to_owned() } else { shorten(name, 63) }
}

/// `text` as a DNS label that starts with a letter and has at most `limit` characters, where
/// `limit` counts as at least 10 and at most 63.
///
/// Text that is one already stays as it is. Any other ends in a hash of the whole, so that `a.b`
/// and `a-b` do not collide, nor do long texts with the same start.
pub fn shorten(text: &str, limit: usize) -> String {
    let limit = limit.clamp(HASH_DIGITS + 2, 63);
    let mut name: String =
        text.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' }).collect();
    if !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        name.insert(0, 'x');
    }
    if name == text && name.len() <= limit && !name.ends_with('-') {
        return name;
    }
    name.truncate(limit - HASH_DIGITS - 1);
    let hash: String = Sha256::digest(text).iter().take(HASH_DIGITS / 2).map(|byte| format!("{byte:02x}")).collect();
    format!("{}-{hash}", name.trim_end_matches('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_gives_a_valid_name_of_its_own() {
        let (long, longer, dashes) = ("a".repeat(64), "a".repeat(65), format!("a{}b", "-".repeat(80)));
        let chosen = ["", "-", "a-", "a.b", "a-b", "A-b", "a_b", "9lives", "x9lives", "ünï", &long, &longer, &dashes];
        let mut random = fastrand::Rng::with_seed(12);
        let arbitrary = (0..1000).map(|_| {
            (0..random.usize(..90)).filter_map(|_| random.choice(['a', 'Z', '0', '-', '.', '/', 'é'])).collect()
        });
        let texts: std::collections::BTreeSet<String> = chosen.map(String::from).into_iter().chain(arbitrary).collect();
        for limit in [0, 20, 63, 500] {
            let names: std::collections::BTreeSet<_> = texts.iter().map(|text| shorten(text, limit)).collect();
            assert_eq!(names.len(), texts.len());
            for name in names {
                assert!(name.len() <= limit.clamp(10, 63), "{name}");
                assert!(name.starts_with(|c: char| c.is_ascii_lowercase()) && !name.ends_with('-'), "{name}");
                assert!(name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-')), "{name}");
            }
        }
    }
}
