//! Finds the bundles that could satisfy a Subscription or a dependency, best first.
//!
//! A catalog is listed only when it is needed, and at most once. Failures are cached too, so a cache must not
//! outlive one resolution.

use std::{cell::RefCell, cmp::Reverse, collections::BTreeMap, rc::Rc};

use olm_registry::{Range, Requirement, api, channel};

use crate::{
    candidate::{Candidate, Source},
    fault::Fault,
    resolution::{Operator, Request},
};

pub trait Registries {
    /// The catalogs, in order of preference.
    fn sources(&self) -> Vec<Source>;
    fn package(&self, source: &Source, name: &str) -> Result<api::Package, Fault>;
    fn candidates(&self, source: &Source) -> Result<Vec<Candidate>, Fault>;
}

pub type Candidates = Vec<Rc<Candidate>>;
type Memo<K, V> = RefCell<BTreeMap<K, Result<Rc<V>, Fault>>>;

pub struct CatalogCache<'a> {
    registries: &'a dyn Registries,
    /// Each catalog's bundles, by package.
    listings: Memo<Source, BTreeMap<String, Candidates>>,
    packages: Memo<(Source, String), api::Package>,
}

impl<'a> CatalogCache<'a> {
    pub fn new(registries: &'a dyn Registries) -> Self {
        Self { registries, listings: Memo::default(), packages: Memo::default() }
    }

    /// The catalogs to look for a dependency in. `first`, the catalog of the dependent, leads.
    pub fn sources(&self, first: Option<&Source>) -> Vec<Source> {
        let mut sources = self.registries.sources();
        sources.sort_by_key(|source| Some(source) != first);
        sources
    }

    /// Assigns the request's package to a CSV that was created by hand and is named like one of the
    /// package's bundles. Returns that CSV's name.
    pub fn adopt_csv(&self, request: &Request, operators: &mut [Operator]) -> Result<Option<String>, Fault> {
        if operators.iter().any(|it| it.facts.package == request.package) {
            return Ok(None);
        }
        for operator in operators.iter_mut().filter(|it| it.facts.package.is_empty()) {
            let listing = self.listing(&request.source)?;
            if listing
                .get(&request.package)
                .into_iter()
                .flatten()
                .any(|candidate| candidate.entry.name == operator.name)
            {
                Rc::make_mut(&mut operator.facts).package.clone_from(&request.package);
                return Ok(Some(operator.name.clone()));
            }
        }
        Ok(None)
    }

    /// What a Subscription could install, or the upgrades of what it has.
    pub fn for_request(&self, request: &Request, installed: Option<&Operator>) -> Result<Candidates, Fault> {
        let Request { source, package: name, channel, starting_csv, .. } = request;
        let package = self.package(source, name)?;
        let followed =
            Vec::from_iter(by_preference(&package).into_iter().filter(|it| channel.is_empty() || it.name == *channel));
        let Some(first) = followed.first() else {
            let known = Vec::from_iter(package.channels.iter().map(|it| it.name.as_str())).join(", ");
            return Err(Fault::Impossible(format!(
                "package {name} of catalog {source} has no channel {channel:?}; choose from {known}"
            )));
        };
        // Being at the head of the channel is the usual case, and needs no listing.
        if installed.is_some_and(|installed| installed.name == first.csv_name) {
            return Ok(Vec::new());
        }
        let channels = followed.iter().map(|it| self.channel(source, name, &it.name)).collect::<Result<Vec<_>, _>>()?;
        if let Some(installed) = installed {
            for candidates in channels {
                let place = candidates.iter().position(|candidate| candidate.entry.name == installed.name);
                let upgrades = upgrades(&candidates[..place.unwrap_or(candidates.len())], installed)?;
                if place.is_some() || !upgrades.is_empty() {
                    return Ok(upgrades);
                }
            }
            return Ok(Vec::new());
        }
        let named = |name: &str| channels.iter().flatten().find(|candidate| candidate.entry.name == name).cloned();
        // An operator whose CSV was deleted comes back as it was, not older or newer.
        match named(&request.last_installed).or_else(|| named(starting_csv)) {
            Some(candidate) => Ok(vec![candidate]),
            None if starting_csv.is_empty() => {
                Ok(channels.iter().filter_map(|candidates| candidates.first().cloned()).collect())
            }
            None => Err(Fault::Impossible(format!(
                "startingCSV {starting_csv} is not in that channel of package {name} in catalog {source}; correct it"
            ))),
        }
    }

    /// The bundles of one catalog that meet `requirement`, among the packages that `is_free` allows.
    pub fn providers(
        &self,
        source: &Source,
        requirement: &Requirement,
        is_free: impl Fn(&str) -> bool,
    ) -> Result<Candidates, Fault> {
        let (listing, meets) = (self.listing(source)?, |candidate: &Rc<Candidate>| candidate.facts.meets(requirement));
        let providing = listing.iter().filter(|(name, candidates)| is_free(name) && candidates.iter().any(meets));
        let name = match Vec::from_iter(providing.map(|(name, _)| name.as_str()))[..] {
            [] => return Ok(Vec::new()),
            [name] => name,
            ref several => {
                let several = several.join(", ");
                return Err(Fault::Impossible(format!(
                    "several packages of catalog {source} provide {requirement}; subscribe to one of {several}"
                )));
            }
        };
        let mut providers = Candidates::new();
        for channel in by_preference(&*self.package(source, name)?) {
            let mut candidates = self.channel(source, name, &channel.name)?;
            candidates.retain(|candidate| {
                meets(candidate) && !providers.iter().any(|known| known.entry.name == candidate.entry.name)
            });
            providers.extend(candidates);
        }
        Ok(providers)
    }

    /// A channel's bundles along `replaces` from its head, and then the skipped ones, newest first.
    fn channel(&self, source: &Source, package: &str, name: &str) -> Result<Candidates, Fault> {
        let listing = self.listing(source)?;
        let candidates =
            Vec::from_iter(listing.get(package).into_iter().flatten().filter(|candidate| candidate.channel == name));
        let chain = channel::chain(candidates.iter().map(|candidate| &candidate.entry)).map_err(|why| {
            Fault::Impossible(format!("channel {name} of package {package} in catalog {source} is invalid: {why}"))
        })?;
        let places = BTreeMap::from_iter(chain.iter().map(|entry| &entry.name).zip(0..));
        let mut ordered = Vec::from_iter(candidates.iter().copied().cloned());
        ordered.sort_by_cached_key(|it| {
            (places.get(&it.entry.name).copied().unwrap_or(usize::MAX), Reverse(it.facts.version.clone()))
        });
        Ok(ordered)
    }

    fn listing(&self, source: &Source) -> Result<Rc<BTreeMap<String, Candidates>>, Fault> {
        let list = || {
            let mut packages = BTreeMap::<_, Candidates>::new();
            for candidate in self.registries.candidates(source)? {
                packages.entry(candidate.facts.package.clone()).or_default().push(candidate.into());
            }
            Ok(packages.into())
        };
        self.listings.borrow_mut().entry(source.clone()).or_insert_with(list).clone()
    }

    fn package(&self, source: &Source, name: &str) -> Result<Rc<api::Package>, Fault> {
        let get = || self.registries.package(source, name).map(Rc::new);
        self.packages.borrow_mut().entry((source.clone(), name.into())).or_insert_with(get).clone()
    }
}

fn by_preference(package: &api::Package) -> Vec<&api::Channel> {
    let mut channels = Vec::from_iter(&package.channels);
    channels.sort_by_key(|channel| (channel.name != package.default_channel_name, &channel.name));
    channels
}

fn upgrades(candidates: &[Rc<Candidate>], installed: &Operator) -> Result<Candidates, Fault> {
    let mut upgrades = Vec::new();
    for candidate in candidates {
        let channel::Entry { name, skip_range, .. } = &candidate.entry;
        let range = Some(skip_range).filter(|range| !range.is_empty()).map(|range| range.parse::<Range>()).transpose();
        let range = range.map_err(|why| {
            Fault::Impossible(format!("correct the skipRange of {name} in catalog {}: {why}", candidate.source))
        })?;
        let is_covered =
            range.zip(installed.facts.version.as_ref()).is_some_and(|(range, version)| range.contains(version));
        if is_covered || candidate.entry.supersedes().any(|older| older == installed.name) {
            upgrades.push(candidate.clone());
        }
    }
    Ok(upgrades)
}
