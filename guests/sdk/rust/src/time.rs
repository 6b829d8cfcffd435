//! Timestamps and lengths of time, as Kubernetes writes them.

use std::time::{Duration, SystemTime};

use serde::Deserialize;

/// The present second.
pub fn now() -> String {
    format(SystemTime::now())
}

/// Any time from 1970 to 9999.
pub fn format(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

/// `None` if it is no timestamp.
pub fn parse(timestamp: &str) -> Option<SystemTime> {
    humantime::parse_rfc3339_weak(timestamp).ok()
}

/// How long ago a timestamp was. One that is in the future or unreadable counts as now.
pub fn age(timestamp: &str) -> Duration {
    parse(timestamp).and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

/// A length of time, for a config: `90s` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        humantime::parse_duration(&text).map(Self).map_err(|_| format!("{text:?} is not a time such as 90s or 1h30m"))
    }
}
