//! Makes text from guests and the cluster safe to show.
//!
//! Such text may be of any length, and may hold escape sequences that would forge a log line or drive a terminal.
//! [`printable`], [`message`] and [`reason`] return one bounded line. [`chain`] does not, so pass its result through
//! them.

/// The longest message in an Event or condition, in bytes.
pub const MAX_MESSAGE: usize = 1024;

/// `text` on one line of at most `limit` bytes, with control characters escaped.
pub fn printable(text: &str, limit: usize) -> String {
    const ELLIPSIS: char = '…';
    let mut out = String::new();
    let mut fits_with_ellipsis = 0;
    for c in text.chars() {
        if c.is_control() || changes_layout(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
        if out.len() + ELLIPSIS.len_utf8() <= limit {
            fits_with_ellipsis = out.len();
        } else if out.len() > limit {
            out.truncate(fits_with_ellipsis);
            if limit >= ELLIPSIS.len_utf8() {
                out.push(ELLIPSIS);
            }
            break;
        }
    }
    out
}

/// [`printable`] for an Event or condition. What is too long loses its middle: the API server
/// quotes a whole value between naming the field and saying what is wrong with it.
pub fn message(text: &str) -> String {
    const TAIL: usize = 200;
    let whole = printable(text, MAX_MESSAGE);
    if whole == printable(text, 2 * MAX_MESSAGE) {
        return whole;
    }
    let tail = printable(&text[text.ceil_char_boundary(text.len().saturating_sub(TAIL))..], 2 * TAIL);
    printable(text, MAX_MESSAGE - tail.len()) + &tail
}

/// Line separators and bidirectional overrides, which `is_control` does not count.
fn changes_layout(c: char) -> bool {
    matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` as the reason of an Event or condition, or `fallback` if nothing of it can be one.
pub fn reason(text: &str, fallback: &str) -> String {
    let letters = text.chars().filter(char::is_ascii_alphanumeric);
    let reason: String = letters.skip_while(char::is_ascii_digit).take(128).collect();
    if reason.is_empty() { fallback.to_owned() } else { reason }
}

/// An error and its sources, joined by colons.
pub fn chain(error: &dyn std::error::Error) -> String {
    let mut out = error.to_string();
    for source in std::iter::successors(error.source(), |error| error.source()) {
        let source = source.to_string();
        if !out.contains(&source) {
            out = format!("{out}: {source}");
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(printable("a\n\u{1b}[2J\u{202e}é", 99), r"a\n\u{1b}[2J\u{202e}é");
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(printable("ééééé", 8), "éé…");
        assert_eq!(printable("éééé", 8), "éééé");
    }

    #[test]
    fn a_long_message_keeps_both_its_ends() {
        let cut = message(&format!("spec: {}: field is immutable", "é".repeat(5000)));
        assert!(cut.len() <= MAX_MESSAGE && cut.starts_with("spec: é") && cut.ends_with("é: field is immutable"));
        assert_eq!(message(&cut), cut);
    }

    #[test]
    fn any_text_becomes_a_valid_reason() {
        assert_eq!(reason("404 Not found!", "Failed"), "Notfound");
        assert_eq!(reason("…", "Failed"), "Failed");
    }

    proptest::proptest! {
        #[test]
        fn whatever_the_text_the_result_is_short_and_printable(
            text in "(?s)([a7\r\t\u{1b}\u{85}\u{202e}…]|(long ){20}|.){0,80}",
        ) {
            for (shown, limit) in [(printable(&text, text.len() % 40), text.len() % 40), (message(&text), MAX_MESSAGE)] {
                assert!(shown.len() <= limit && !shown.contains(|c: char| c.is_control() || changes_layout(c)));
            }
            let reason = reason(&text, "Failed");
            assert!(reason.len() <= 128 && reason.starts_with(|c: char| c.is_ascii_alphabetic()));
        }
    }
}
