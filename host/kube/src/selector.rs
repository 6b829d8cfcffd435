//! Label selectors, which the host must evaluate as the API server does. kube's own cannot parse the text form. One
//! that was parsed or checked here means the same once it is printed into a query.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

const MAX_LENGTH: usize = 16 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selector(BTreeSet<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Requirement {
    key: String,
    /// `None` asks only whether the key is there.
    values: Option<BTreeSet<String>>,
    negated: bool,
}

impl Selector {
    pub fn equals(key: &str, value: &str) -> Self {
        Self([Requirement { key: key.into(), values: Some([value.into()].into()), negated: false }].into())
    }

    /// Reads the text form, such as `app=web,tier notin (a,b),!legacy`.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("it is longer than {MAX_LENGTH} bytes"));
        }
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        Self(terms.map(|term| Requirement::parse(term.trim())).collect::<Result<_, _>>()?).checked()
    }

    pub fn of_labels(selector: Option<&LabelSelector>) -> Result<Self, String> {
        selector.map_or_else(Self::default, |it| Self::of(&it.match_labels, &it.match_expressions)).checked()
    }

    /// Nothing is checked, so it may be one of annotations, and must not be sent to the API server.
    pub fn of(exact: &Option<BTreeMap<String, String>>, expressions: &Option<Vec<LabelSelectorRequirement>>) -> Self {
        let exact = exact.iter().flatten().flat_map(|(key, value)| Self::equals(key, value).0);
        let expressions = expressions.iter().flatten().map(|it| Requirement {
            key: it.key.clone(),
            values: matches!(&*it.operator, "In" | "NotIn").then(|| it.values.iter().flatten().cloned().collect()),
            negated: matches!(&*it.operator, "NotIn" | "DoesNotExist"),
        });
        Self(exact.chain(expressions).collect())
    }

    /// As a spec has it.
    pub fn to_labels(&self) -> LabelSelector {
        let (mut exact, mut expressions) = (BTreeMap::new(), Vec::new());
        for Requirement { key, values, negated } in self.0.clone() {
            let values = values.map(Vec::from_iter);
            let operator = match (values.as_deref(), negated) {
                (Some([value]), false) if !exact.contains_key(&key) => {
                    exact.insert(key, value.clone());
                    continue;
                }
                (Some(_), false) => "In",
                (Some(_), true) => "NotIn",
                (None, false) => "Exists",
                (None, true) => "DoesNotExist",
            };
            expressions.push(LabelSelectorRequirement { key, operator: operator.into(), values });
        }
        let match_labels = Some(exact).filter(|it| !it.is_empty());
        LabelSelector { match_labels, match_expressions: Some(expressions).filter(|it| !it.is_empty()) }
    }

    /// Matches what both do.
    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }

    /// Refuses whatever would mean something else once written into a query.
    fn checked(self) -> Result<Self, String> {
        let plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        for Requirement { key, values, .. } in &self.0 {
            if !key.splitn(2, '/').all(|part| !part.is_empty() && plain(part)) {
                return Err(format!("{key:?} is not a label key"));
            }
            if let Some(value) = values.iter().flatten().find(|value| !plain(value)) {
                return Err(format!("{value:?} is not a label value"));
            }
        }
        Ok(self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The labels that an object must have, each with its value if only one will do.
    pub fn required(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let required = self.0.iter().filter(|it| !it.negated);
        required
            .map(|it| (&*it.key, it.values.as_ref().filter(|all| all.len() == 1).and_then(|all| Some(&**all.first()?))))
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|Requirement { key, values, negated }| {
            let found = labels.get(key).is_some_and(|value| values.as_ref().is_none_or(|set| set.contains(value)));
            found != *negated
        })
    }
}

impl Requirement {
    fn parse(term: &str) -> Result<Self, String> {
        let new = |key: &str, values: Option<&str>, negated| {
            let values = values.map(|values| values.split(',').map(|value| value.trim().to_owned()).collect());
            Ok(Self { key: key.trim().to_owned(), values, negated })
        };
        if let Some((head, values)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
            return match head.split_whitespace().collect::<Vec<_>>()[..] {
                [key, operator @ ("in" | "notin")] => new(key, Some(values), operator == "notin"),
                _ => Err(format!("{term:?} is neither `key in (…)` nor `key notin (…)`")),
            };
        }
        if term.contains(['(', ')']) {
            return Err(format!("the parentheses of {term:?} do not match"));
        }
        match ["!=", "==", "="].into_iter().find_map(|operator| Some((operator, term.split_once(operator)?))) {
            Some((operator, (key, value))) => new(key, Some(value), operator == "!="),
            None => new(term.strip_prefix('!').unwrap_or(term), None, term.starts_with('!')),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.0.iter().map(|Requirement { key, values, negated }| {
            let values: Vec<_> = values.iter().flatten().map(String::as_str).collect();
            match (values.as_slice(), negated) {
                ([], false) => key.clone(),
                ([], true) => format!("!{key}"),
                ([value], false) => format!("{key}={value}"),
                ([value], true) => format!("{key}!={value}"),
                (values, false) => format!("{key} in ({})", values.join(",")),
                (values, true) => format!("{key} notin ({})", values.join(",")),
            }
        });
        f.write_str(&terms.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_match_as_in_kubernetes() {
        let labels = [("app", "web"), ("x.io/blank", "")].map(|(key, value)| (key.into(), value.into())).into();
        let cases = [
            ("", true),
            ("app", true),
            ("!app", false),
            ("app = web, x.io/blank=", true),
            ("app==db", false),
            ("tier!=a", true),
            ("app in (db, web),tier notin (a,b)", true),
            ("app notin (web)", false),
        ];
        for (text, matches) in cases {
            let selector = Selector::parse(text).unwrap();
            assert_eq!(selector.matches(&labels), matches, "{text}");
            assert_eq!(Selector::parse(&selector.to_string()), Ok(selector));
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["a=b,", "=b", "a in (b", "a=(b,c", "a b", "a>1", "a of (b)", "a/b/c", "a=b=c", "!a=b"] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_value_cannot_smuggle_in_another_requirement() {
        let match_labels = Some([("a".into(), "b,c=d".into())].into());
        assert!(Selector::of_labels(Some(&LabelSelector { match_labels, match_expressions: None })).is_err());
    }

    proptest::proptest! {
        #[test]
        fn whatever_parses_as_a_selector_prints_as_the_same_selector(
            text in r"(a|x\.io/b|c=d|e!=|f==g)(,!h|,i in \(j,k\)|,l notin \(\)|,m|[()= /]){0,5}",
        ) {
            let selector = Selector::parse(&text);
            proptest::prop_assume!(selector.is_ok());
            assert_eq!(Selector::of_labels(Some(&selector.as_ref().unwrap().to_labels())), selector);
            assert_eq!(Selector::parse(&selector.as_ref().unwrap().to_string()), selector);
        }
    }
}
