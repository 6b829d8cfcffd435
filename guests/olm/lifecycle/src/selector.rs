//! Label and field selectors, written as for `kubectl`. A config with a bad one is refused.

use std::collections::BTreeMap;

use serde::Deserialize;
use trimtab_sdk::Metadata;

#[derive(Clone)]
struct Term {
    key: String,
    /// `None` is any value.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let is_word = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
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

#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Labels(Vec<Term>);

impl TryFrom<String> for Labels {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        terms(&text).map(Self).ok_or_else(|| format!("{text:?} is not a selector such as \"tier=a,env in (b,c),!off\""))
    }
}

impl Labels {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|term| term.holds(labels.get(&term.key)))
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Fields(Vec<Term>);

impl TryFrom<String> for Fields {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_known =
            |term: &Term| term.values.is_some() && ["metadata.name", "metadata.namespace"].contains(&term.key.as_str());
        let terms = terms(&text).filter(|terms| terms.iter().all(is_known));
        terms
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a selector such as \"metadata.namespace=olm,metadata.name!=test\""))
    }
}

impl Fields {
    pub fn matches(&self, metadata: &Metadata) -> bool {
        self.0.iter().all(|term| {
            term.holds(if term.key == "metadata.name" { Some(&metadata.name) } else { metadata.namespace.as_ref() })
        })
    }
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
}
