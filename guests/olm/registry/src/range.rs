use std::{cmp::Ordering, fmt, str::FromStr};

use semver::Version;

/// A range of versions as catalogs write it, such as `>=1.2.0 <2.0.0 || 3.1.x`.
///
/// Cargo's ranges would not do: they have no `||`, and they pass over pre-releases, which catalogs
/// order like any other version.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    text: String,
    /// Any of the outer, and all of the inner.
    choices: Vec<Vec<Bound>>,
}

#[derive(Clone, Debug, PartialEq)]
struct Bound {
    allowed: &'static [Ordering],
    from: Version,
    /// With a wildcard, the first version that is above it.
    until: Option<Version>,
}

impl Range {
    /// Build metadata plays no part.
    pub fn contains(&self, version: &Version) -> bool {
        let holds = |Bound { allowed, from, until }: &Bound| {
            allowed.contains(&match (version.cmp_precedence(from), until) {
                (Ordering::Greater, Some(until)) if version.cmp_precedence(until).is_lt() => Ordering::Equal,
                (order, _) => order,
            })
        };
        self.choices.iter().any(|bounds| bounds.iter().all(holds))
    }
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let choices = text.split("||").map(bounds).collect::<Option<_>>();
        let choices =
            choices.ok_or_else(|| format!("{text:?} is not a range of versions such as \">=1.0.0 <1.2.0\""))?;
        Ok(Self { text: text.to_owned(), choices })
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn bounds(text: &str) -> Option<Vec<Bound>> {
    use Ordering::{Equal, Greater, Less};
    let (mut bounds, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let (operator, after) = rest.split_at(rest.find(|c| !"<>=!".contains(c))?);
        let (version, after) = after.trim_start().split_once(' ').unwrap_or((after.trim_start(), ""));
        let allowed: &[_] = match operator {
            "" | "=" | "==" => &[Equal],
            "!" | "!=" => &[Less, Greater],
            "<" => &[Less],
            "<=" => &[Less, Equal],
            ">" => &[Greater],
            ">=" => &[Greater, Equal],
            _ => return None,
        };
        let (from, until) = match Vec::from_iter(version.split('.'))[..] {
            [major, "x"] | [major, "x", "x"] => {
                let major = major.parse().ok()?;
                (Version::new(major, 0, 0), Some(Version::new(major.checked_add(1)?, 0, 0)))
            }
            [major, minor, "x"] => {
                let (major, minor) = (major.parse().ok()?, minor.parse().ok()?);
                (Version::new(major, minor, 0), Some(Version::new(major, minor.checked_add(1)?, 0)))
            }
            _ => (version.parse().ok()?, None),
        };
        bounds.push(Bound { allowed, from, until });
        rest = after.trim_start();
    }
    Some(bounds).filter(|bounds| !bounds.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_holds_the_versions_that_catalogs_mean() {
        let cases = [
            (">=1.0.0 <1.2.0", "1.0.0 1.1.9+b 1.2.0-rc.1", "0.9.0 1.0.0-1 1.2.0"),
            (">= 4.1.0-0  < 4.2.0", "4.1.0-202401 4.1.5", "4.2.0"),
            ("1.0.0 || >2.0.0 !=3.0.0", "1.0.0+b 2.0.1", "2.0.0 3.0.0"),
            ("1.2.x", "1.2.0 1.2.9", "1.1.9 1.3.0"),
            (">1.x", "2.0.0", "1.9.9"),
            ("<=1.2.x", "1.2.9", "1.3.0"),
        ];
        for (text, inside, outside) in cases {
            let holds = |version: &str| text.parse::<Range>().unwrap().contains(&version.parse().unwrap());
            assert!(inside.split(' ').all(holds) && !outside.split(' ').any(holds), "{text}");
        }
    }

    #[test]
    fn what_is_not_a_range_is_refused() {
        for text in ["", ">", "^1.0.0", ">=1.0", "1.0.0 ||", "=>1.0.0", ">=1.0.0,<2.0.0", "18446744073709551615.x"] {
            assert!(text.parse::<Range>().is_err(), "{text}");
        }
    }
}
