//! Chooses the bundles that one Subscription needs next, by a bounded search that backtracks.
//!
//! A result gives no package or API a second operator, and meets the requirements of what it installs without
//! breaking any that were met. Problems that other operators already had are left alone.

#[cfg(test)]
mod tests;

use std::rc::Rc;

use olm_registry::Requirement;

use crate::{
    cache::CatalogCache,
    candidate::Candidate,
    fault::Fault,
    resolution::{Operator, Pick, Request},
};

const MAX_TRIES: usize = 20_000;
const MAX_PICKS: usize = 50;

/// The request's own bundle comes first, if it has one to install.
pub fn solve(
    cache: &CatalogCache<'_>,
    operators: Vec<Operator>,
    requests: &[Request],
    own: &Request,
) -> Result<Vec<Pick>, Fault> {
    let installed = operators.iter().find(|it| it.facts.package == own.package);
    let candidates = cache.for_request(own, installed)?;
    let mut search = Search { cache, requests, own, before: &operators, tries: 0, conflict: None };
    let found =
        if candidates.is_empty() { search.complete(&operators)? } else { search.try_each(&operators, &candidates)? };
    let found = found.ok_or_else(|| Fault::Impossible(search.conflict.unwrap_or_default()))?;
    Ok(found.into_iter().filter_map(|operator| operator.pick).collect())
}

struct Search<'a> {
    cache: &'a CatalogCache<'a>,
    requests: &'a [Request],
    own: &'a Request,
    before: &'a [Operator],
    tries: usize,
    /// Why the first dead end failed. It is the one to report, since the best candidates are tried first.
    conflict: Option<String>,
}

/// `None` is a dead end. An error ends the whole search, since to go on would be to guess.
type Found = Result<Option<Vec<Operator>>, Fault>;

impl Search<'_> {
    fn try_each(&mut self, operators: &[Operator], candidates: &[Rc<Candidate>]) -> Found {
        for candidate in candidates {
            if let Some(found) = self.try_one(operators, candidate)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn try_one(&mut self, operators: &[Operator], candidate: &Candidate) -> Found {
        let (name, package) = (&candidate.entry.name, &candidate.facts.package);
        self.tries += 1;
        if self.tries > MAX_TRIES || operators.iter().filter(|it| it.pick.is_some()).count() >= MAX_PICKS {
            return Err(Fault::Impossible(format!(
                "it needs over {MAX_PICKS} operators, or over {MAX_TRIES} combinations failed; subscribe to its dependencies first"
            )));
        }
        if let Some(obstacle) = &candidate.facts.obstacle {
            return Err(Fault::Impossible(format!(
                "cannot tell whether {name} of catalog {} may be installed: {obstacle}",
                candidate.source
            )));
        }
        let (replaced, mut next): (Vec<_>, Vec<_>) =
            operators.iter().cloned().partition(|it| it.facts.package == *package);
        for other in &next {
            let clash = match candidate.facts.apis.iter().find(|api| other.facts.apis.contains(api)) {
                Some(api) => format!("provides {api}, and so does {}", other.name),
                None if other.name == *name => "is the name of another package's operator".into(),
                None => continue,
            };
            self.conflict.get_or_insert_with(|| format!("{name} {clash}; remove one of the two"));
            return Ok(None);
        }
        let pick = Pick {
            name: name.clone(),
            package: package.clone(),
            channel: candidate.channel.clone(),
            source: candidate.source.clone(),
            image: candidate.image.clone(),
            replaces: replaced.first().map(|it| it.name.clone()).unwrap_or_default(),
            properties: candidate.properties.clone(),
            is_dependency: self.request_for(package).is_none(),
        };
        next.push(Operator { name: name.clone(), facts: candidate.facts.clone(), pick: Some(pick) });
        self.complete(&next)
    }

    /// Satisfies the first requirement that is not met, and so on until none is left.
    fn complete(&mut self, operators: &[Operator]) -> Found {
        let is_met = |operators: &[Operator], requirement| operators.iter().any(|it| it.facts.meets(requirement));
        let mut requirements =
            operators.iter().flat_map(|it| it.facts.requires.iter().map(move |requirement| (it, requirement)));
        let unmet = requirements.find(|(it, requirement)| {
            let is_ours = it.pick.is_some() || it.facts.package == self.own.package;
            !is_met(operators, requirement) && (is_ours || is_met(self.before, requirement))
        });
        let Some((dependent, requirement)) = unmet else { return Ok(Some(operators.to_vec())) };

        let wanted = if let Requirement::Package(package, _) = requirement { Some(package) } else { None };
        for request in self.requests.iter().filter(|request| wanted.is_none_or(|wanted| *wanted == request.package)) {
            let mut candidates = self.next_steps(operators, request)?;
            candidates.retain(|candidate| candidate.facts.meets(requirement));
            if let Some(found) = self.try_each(operators, &candidates)? {
                return Ok(Some(found));
            }
        }
        let holder = |package: &str| operators.iter().find(|it| it.facts.package == package);
        let (requests, own) = (self.requests, self.own);
        let is_free =
            |package: &str| holder(package).is_none() && !requests.iter().chain([own]).any(|it| it.package == package);
        let near = dependent
            .pick
            .as_ref()
            .map(|pick| &pick.source)
            .or(self.request_for(&dependent.facts.package).map(|it| &it.source));
        for source in self.cache.sources(near).iter().filter(|_| wanted.is_none_or(|wanted| is_free(wanted))) {
            if let Some(found) = self.try_each(operators, &self.cache.providers(source, requirement, is_free)?)? {
                return Ok(Some(found));
            }
        }
        // Two operators that need each other's versions can only move together.
        if let Some(request) = self.requests.iter().find(|request| request.package == dependent.facts.package)
            && let Some(found) = self.try_each(operators, &self.next_steps(operators, request)?)?
        {
            return Ok(Some(found));
        }
        let provider = self.before.iter().find(|it| it.facts.meets(requirement)).map(|it| &it.facts.package);
        let why = match wanted.or(provider).map(|package| (package, holder(package))) {
            Some((_, Some(other))) => {
                format!("but the namespace would have {}; upgrade or remove one of the two", other.name)
            }
            Some((package, None)) if !is_free(package) => {
                format!("which the Subscription to {package} does not lead to; correct that")
            }
            _ => "which no catalog offers; add one that does".into(),
        };
        self.conflict.get_or_insert_with(|| format!("{} requires {requirement}, {why}", dependent.name));
        Ok(None)
    }

    /// The bundles that another Subscription could move to in this plan, which is one step at most.
    fn next_steps(&self, operators: &[Operator], request: &Request) -> Result<Vec<Rc<Candidate>>, Fault> {
        let installed = operators.iter().find(|it| it.facts.package == request.package);
        if !request.is_upgradable
            || request.package == self.own.package
            || installed.is_some_and(|it| it.pick.is_some())
        {
            return Ok(Vec::new());
        }
        match self.cache.for_request(request, installed) {
            // That Subscription reports the failure in its own status.
            Err(Fault::Impossible(_)) => Ok(Vec::new()),
            candidates => candidates,
        }
    }

    fn request_for(&self, package: &str) -> Option<&Request> {
        self.requests.iter().chain([self.own]).find(|request| request.package == package)
    }
}
