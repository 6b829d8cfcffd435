//! The graph of upgrades in one channel.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// One bundle's place in a channel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    /// The bundle.
    pub name: String,
    /// The one before it, which need not be there.
    pub replaces: String,
    /// Others that it is an upgrade of.
    pub skips: Vec<String>,
    /// The versions that it is an upgrade of too. This has no part in the order.
    pub skip_range: String,
}

impl Entry {
    /// The bundles that it names as being older.
    pub fn supersedes(&self) -> impl Iterator<Item = &str> {
        [&self.replaces].into_iter().chain(&self.skips).map(String::as_str).filter(|name| !name.is_empty())
    }
}

/// The head, and then each entry that the one before replaces, as far as one that is skipped.
pub fn chain<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Result<Vec<&'a Entry>, String> {
    let by_name = BTreeMap::from_iter(entries.into_iter().map(|entry| (entry.name.as_str(), entry)));
    let older = BTreeSet::from_iter(by_name.values().flat_map(|entry| entry.supersedes()));
    let skipped = BTreeSet::from_iter(by_name.values().flat_map(|entry| &entry.skips));
    let mut chain = match Vec::from_iter(by_name.keys().copied().filter(|name| !older.contains(name)))[..] {
        [head] => vec![by_name[head]],
        [] => return Err("it has no head; one entry must be neither replaced nor skipped".into()),
        ref heads => {
            return Err(format!("it has several heads; have one replace or skip the rest: {}", heads.join(", ")));
        }
    };
    while let Some(&next) = chain.last().and_then(|last| by_name.get(last.replaces.as_str())) {
        if skipped.contains(&next.name) {
            break;
        }
        if chain.len() == by_name.len() {
            return Err(format!("its entries replace each other in a circle, through {}; break that", next.name));
        }
        chain.push(next);
    }
    Ok(chain)
}
