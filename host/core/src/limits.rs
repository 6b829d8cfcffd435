//! What a Reconciler's runs may use, and how sizes are written. These are only the values: the sandbox and the
//! controller enforce them.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// The longest JSON document that a guest may send. The API server takes no longer request.
pub const MAX_DOCUMENT: Bytes = Bytes::mib(3);

/// A module that could not be stopped at its CPU limit rests for this many times what it took.
pub const OVERRUN_PAUSE: u32 = 100;

/// The longest `spec.config`, as JSON. The revision store keeps it in an annotation, and those of
/// one object must fit in 256Ki.
pub const MAX_CONFIG: Bytes = Bytes(192 << 10);

/// The limits of `spec.limits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// All the memories and tables of one instance together.
    pub memory: Bytes,
    /// CPU time, for one run.
    #[serde(with = "crate::forms::duration")]
    pub cpu_time: Duration,
    /// Wall-clock time, for one run.
    #[serde(with = "crate::forms::duration")]
    pub timeout: Duration,
    /// How many runs may be under way at once.
    pub concurrency: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: Bytes::mib(128),
            cpu_time: Duration::from_secs(2),
            timeout: Duration::from_secs(30),
            concurrency: 16,
        }
    }
}

impl Limits {
    /// Lowers each limit to its ceiling.
    #[must_use]
    pub fn within(self, ceilings: &Self) -> Self {
        Self {
            memory: self.memory.min(ceilings.memory),
            cpu_time: self.cpu_time.min(ceilings.cpu_time),
            timeout: self.timeout.min(ceilings.timeout),
            concurrency: self.concurrency.min(ceilings.concurrency),
        }
    }
}

/// A size, written as a whole Kubernetes quantity such as `128Mi` or `1G`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub usize);

impl Bytes {
    const UNITS: [(&str, usize); 7] = [
        ("Gi", 1 << 30),
        ("Mi", 1 << 20),
        ("Ki", 1 << 10),
        ("G", 1_000_000_000),
        ("M", 1_000_000),
        ("k", 1_000),
        ("", 1),
    ];

    /// `count` mebibytes.
    pub const fn mib(count: usize) -> Self {
        Self(count << 20)
    }
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut units = Self::UNITS.iter();
        let size = units.find_map(|(unit, size)| text.strip_suffix(unit)?.parse::<usize>().ok()?.checked_mul(*size));
        size.map(Self).ok_or_else(|| format!("{text:?} is not a size; write a whole number and a unit, such as 128Mi"))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exact = Self::UNITS.iter().filter(|(_, size)| self.0 >= *size && self.0.is_multiple_of(*size));
        let (unit, size) = exact.max_by_key(|(_, size)| size).unwrap_or(&("", 1));
        write!(f, "{}{unit}", self.0 / size)
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_and_print_as_quantities() {
        for (text, size) in [("128Mi", 128 << 20), ("2G", 2_000_000_000), ("1001", 1001), ("0", 0)] {
            assert_eq!(text.parse(), Ok(Bytes(size)));
            assert_eq!(Bytes(size).to_string(), text);
        }
    }

    #[test]
    fn what_is_not_a_size_is_refused() {
        for text in ["", "Mi", "-1Mi", "1.5Gi", "12MB", "99999999999999999Gi"] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
    }

    proptest::proptest! {
        #[test]
        fn whatever_parses_as_a_size_prints_as_the_same_size(text in "(0|1|1024|999999|[-.]){1,4}(Mi|G|k|.)?") {
            let size = text.parse::<Bytes>();
            proptest::prop_assume!(size.is_ok());
            assert_eq!(size.as_ref().unwrap().to_string().parse(), size);
        }
    }
}
