//! Seeded inputs for the property tests of the host's crates.

/// 5,000 texts, the same each time, strung together from `pieces` and from characters that often
/// cause trouble. A parser's own syntax as pieces gets far deeper than random bytes would.
pub fn texts<'a>(seed: u64, pieces: &'a [&'a str]) -> impl Iterator<Item = String> + 'a {
    const AWKWARD: [&str; 16] =
        ["/", "..", "?", "%", "%2f", "#", " ", "\n", "\0", "\u{1b}", "\\", "é", "🦀", "\u{202e}", "@", ":"];
    let mut random = fastrand::Rng::with_seed(seed);
    let text = move || {
        let (length, tame) = (1 << random.usize(..8), random.bool());
        let pieces = (0..random.usize(..=length)).map(|_| {
            let from = if tame || random.u8(..8) > 0 { pieces } else { &AWKWARD };
            random.choice(from).copied().unwrap_or_default()
        });
        pieces.collect()
    };
    std::iter::repeat_with(text).take(5000)
}
