use std::time::{Duration, SystemTime};

use serde::Deserialize;

/// A length of time, written as in Go: `1h30m`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        humantime::parse_duration(&text).map(Self).map_err(|_| format!("{text:?} is not a time such as 90s or 1h30m"))
    }
}

/// As Kubernetes writes a time.
pub fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

/// How long ago a timestamp was. One that is in the future or unreadable counts as now.
pub fn age(timestamp: &str) -> Duration {
    humantime::parse_rfc3339_weak(timestamp).ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}
