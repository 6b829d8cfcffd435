//! Label and field selectors, written as for `kubectl`.
//!
//! A selector is checked when it is made, so a config that holds a bad one is refused, and no key or value can
//! change what the rest of it means. Only the characters of keys and values are checked, not their lengths.
//!
//! ```
//! use trimtab_sdk::selector::Labels;
//!
//! let selector = "tier=web".parse::<Labels>()?.and("env", "NotIn", &["dev", "test"])?;
//! assert_eq!(selector.to_string(), "tier=web,env notin (dev,test)");
//! assert!(selector.matches(&[("tier".into(), "web".into())].into()));
//! # Ok::<(), trimtab_sdk::selector::InvalidSelector>(())
//! ```

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::Deserialize;

use crate::Metadata;

/// Why a selector was refused. Its text says how to correct it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InvalidSelector(String);

impl fmt::Display for InvalidSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for InvalidSelector {}

/// A label selector. The default one matches everything.
///
/// It parses and deserializes from text such as `tier=a,env in (b,c),!off`, and displays as the text that
/// [`Api::label_selector`](crate::Api::label_selector) takes. The operators `<` and `>` are not supported.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub struct Labels(Vec<Term>);

impl Labels {
    /// Adds a requirement, given as an entry of `matchExpressions`.
    ///
    /// `operator` is `In` or `NotIn` with values, or `Exists` or `DoesNotExist` without. An entry of `matchLabels`
    /// is `In` with one value.
    pub fn and(mut self, key: &str, operator: &str, values: &[impl AsRef<str>]) -> Result<Self, InvalidSelector> {
        let values = Vec::from_iter(values.iter().map(|value| value.as_ref().to_owned()));
        let odd = values.iter().map(String::as_str).chain([key]).find(|text| !is_word(text));
        if let Some(odd) = odd.or(key.is_empty().then_some(key)) {
            return Err(InvalidSelector(format!("the selector has {odd:?}, which no label can; correct it")));
        }
        let values = match (operator, values.is_empty()) {
            ("In" | "NotIn", false) => Some(values),
            ("Exists" | "DoesNotExist", true) => None,
            _ => {
                return Err(InvalidSelector(format!(
                    "the selector's entry for {key} needs In or NotIn with values, or Exists or DoesNotExist without"
                )));
            }
        };
        self.0.push(Term { key: key.into(), values, is_negated: matches!(operator, "NotIn" | "DoesNotExist") });
        Ok(self)
    }

    /// Whether `labels` meet every requirement.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|term| term.holds(labels.get(&term.key)))
    }
}

impl FromStr for Labels {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        terms(text).map(Self).ok_or_else(|| malformed(text, "tier=a,env in (b,c),!off"))
    }
}

impl TryFrom<String> for Labels {
    type Error = InvalidSelector;

    fn try_from(text: String) -> Result<Self, InvalidSelector> {
        text.parse()
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(Term::text)).join(","))
    }
}

/// A field selector on `metadata.name` and `metadata.namespace`. The default one matches everything.
///
/// It parses and deserializes from text such as `metadata.namespace=olm,metadata.name!=test`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub struct Fields(Vec<Term>);

impl Fields {
    /// Whether the object with this `metadata` meets every requirement.
    pub fn matches(&self, metadata: &Metadata) -> bool {
        self.0.iter().all(|term| {
            term.holds(if term.key == "metadata.name" { Some(&metadata.name) } else { metadata.namespace.as_ref() })
        })
    }
}

impl FromStr for Fields {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        let is_known =
            |term: &Term| term.values.is_some() && ["metadata.name", "metadata.namespace"].contains(&term.key.as_str());
        let terms = terms(text).filter(|terms| terms.iter().all(is_known));
        terms.map(Self).ok_or_else(|| malformed(text, "metadata.namespace=olm,metadata.name!=test"))
    }
}

impl TryFrom<String> for Fields {
    type Error = InvalidSelector;

    fn try_from(text: String) -> Result<Self, InvalidSelector> {
        text.parse()
    }
}

#[derive(Clone, Debug)]
struct Term {
    key: String,
    /// `None` is any value.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let (key, values, is_negated) = if let Some((key, value)) = text.split_once("!=") {
            (key, Some(vec![value]), true)
        } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
            (key, Some(vec![value]), false)
        } else if let Some((start, list)) = text.split_once('(') {
            let (key, operator) =
                start.trim().rsplit_once(' ').filter(|(_, operator)| ["in", "notin"].contains(operator))?;
            (key, Some(list.strip_suffix(')')?.split(',').collect()), operator == "notin")
        } else {
            (text.strip_prefix('!').unwrap_or(text), None, text.starts_with('!'))
        };
        let values = values.map(|values| Vec::from_iter(values.into_iter().map(|value| value.trim().to_owned())));
        let is_valid =
            !key.trim().is_empty() && is_word(key.trim()) && values.iter().flatten().all(|value| is_word(value));
        is_valid.then(|| Self { key: key.trim().into(), values, is_negated })
    }

    fn text(&self) -> String {
        let key = &self.key;
        match (self.values.as_deref(), self.is_negated) {
            (None, false) => key.clone(),
            (None, true) => format!("!{key}"),
            (Some([value]), false) => format!("{key}={value}"),
            (Some(values), false) => format!("{key} in ({})", values.join(",")),
            (Some(values), true) => format!("{key} notin ({})", values.join(",")),
        }
    }

    fn holds(&self, value: Option<&String>) -> bool {
        value.is_some_and(|value| self.values.as_ref().is_none_or(|values| values.contains(value))) != self.is_negated
    }
}

fn terms(text: &str) -> Option<Vec<Term>> {
    let mut is_in_list = false;
    let parts = text.split(|c| {
        is_in_list = (is_in_list || c == '(') && c != ')';
        c == ',' && !is_in_list
    });
    parts.filter(|_| !text.trim().is_empty()).map(|part| Term::parse(part.trim())).collect()
}

/// Any other character in a key or a value could change what the selector means.
fn is_word(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
}

fn malformed(text: &str, example: &str) -> InvalidSelector {
    InvalidSelector(format!("{text:?} is not a selector such as {example:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_means_what_it_does_to_kubectl_or_is_refused() {
        let labels = BTreeMap::from([("a".to_owned(), "1".to_owned()), ("x.org/b".to_owned(), String::new())]);
        let matches = |text: &str| Labels::try_from(text.to_owned()).ok().map(|selector| selector.matches(&labels));
        for text in ["", " ", "a", "a=1", "a == 1, x.org/b=", "c!=1", "!c", "a in (2, 1),c notin (1)"] {
            assert_eq!(matches(text), Some(true), "{text}");
        }
        for text in ["c", "a=2", "a!=1", "!a", "a,c", "a notin (1,2)", "c in (1)"] {
            assert_eq!(matches(text), Some(false), "{text}");
        }
        for text in ["=1", "a=1,", "a in (1", "a on (1)", "a=1 b=2", "a>1", "!a=1"] {
            assert_eq!(matches(text), None, "{text}");
        }
        assert!(["spec.image=x", "metadata.name"].iter().all(|text| Fields::try_from(text.to_string()).is_err()));
    }

    #[test]
    fn an_expression_is_written_as_a_list_takes_it_or_is_refused() {
        let text = |key, operator, values: &[&str]| {
            Labels::default().and(key, operator, values).map(|it| it.to_string()).map_err(|why| why.to_string())
        };
        assert_eq!(Labels::default().to_string(), "");
        assert_eq!(text("a", "In", &["1"]).unwrap(), "a=1");
        assert_eq!(text("a", "In", &["1", "2"]).unwrap(), "a in (1,2)");
        assert_eq!(text("a", "NotIn", &["1"]).unwrap(), "a notin (1)");
        assert_eq!(text("a", "Exists", &[]).unwrap(), "a");
        assert_eq!(text("a", "DoesNotExist", &[]).unwrap(), "!a");
        for (key, value) in [("", "1"), ("!a", "1"), ("a", "1,b")] {
            assert!(text(key, "In", &[value]).unwrap_err().contains("which no label can"), "{key} {value}");
        }
        for (operator, values) in [("In", &[][..]), ("Exists", &["1"]), ("in", &["1"])] {
            assert!(text("a", operator, values).unwrap_err().contains("needs In or NotIn"), "{operator}");
        }
    }
}
