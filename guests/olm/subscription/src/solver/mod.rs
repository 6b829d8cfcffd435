//! Chooses the bundles that one Subscription needs next.
//!
//! It is a search that backtracks. In a good namespace each package and each API has one operator, and
//! every requirement is met. What was wrong before, among other operators, is not this search's to mend.

#[cfg(test)]
mod tests;

use std::rc::Rc;

use olm_registry::Requirement;

use crate::{
    fault::Fault,
    offer::Offer,
    resolution::{Operator, Pick, Wish},
    shelves::Shelves,
};

const MAX_TRIES: usize = 20_000;
const MAX_PICKS: usize = 50;

/// The wish's own bundle comes first, if it has one to install.
pub fn solve(shelves: &Shelves<'_>, operators: Vec<Operator>, wishes: &[Wish], own: &Wish) -> Result<Vec<Pick>, Fault> {
    let installed = operators.iter().find(|it| it.facts.package == own.package);
    let offers = shelves.for_wish(own, installed)?;
    let mut search = Search { shelves, wishes, own, before: &operators, tries: 0, objection: None };
    let found = if offers.is_empty() { search.complete(&operators)? } else { search.try_each(&operators, &offers)? };
    let found = found.ok_or_else(|| Fault::Impossible(search.objection.unwrap_or_default()))?;
    Ok(found.into_iter().filter_map(|operator| operator.pick).collect())
}

struct Search<'a> {
    shelves: &'a Shelves<'a>,
    wishes: &'a [Wish],
    own: &'a Wish,
    before: &'a [Operator],
    tries: usize,
    /// The first dead end, which is that of the best candidates.
    objection: Option<String>,
}

/// `None` is a dead end. An error ends the whole search, since to go on would be to guess.
type Found = Result<Option<Vec<Operator>>, Fault>;

impl Search<'_> {
    fn try_each(&mut self, operators: &[Operator], offers: &[Rc<Offer>]) -> Found {
        for offer in offers {
            if let Some(found) = self.try_one(operators, offer)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn try_one(&mut self, operators: &[Operator], offer: &Offer) -> Found {
        let (name, package) = (&offer.entry.name, &offer.facts.package);
        self.tries += 1;
        if self.tries > MAX_TRIES || operators.iter().filter(|it| it.pick.is_some()).count() >= MAX_PICKS {
            return Err(Fault::Impossible(format!(
                "it needs over {MAX_PICKS} operators, or over {MAX_TRIES} combinations failed; subscribe to its dependencies first"
            )));
        }
        if let Some(obstacle) = &offer.facts.obstacle {
            return Err(Fault::Impossible(format!(
                "cannot tell whether {name} of catalog {} may be installed: {obstacle}",
                offer.source
            )));
        }
        let (replaced, mut next): (Vec<_>, Vec<_>) =
            operators.iter().cloned().partition(|it| it.facts.package == *package);
        for other in &next {
            let clash = match offer.facts.apis.iter().find(|api| other.facts.apis.contains(api)) {
                Some(api) => format!("provides {api}, and so does {}", other.name),
                None if other.name == *name => "is the name of another package's operator".into(),
                None => continue,
            };
            self.objection.get_or_insert_with(|| format!("{name} {clash}; remove one of the two"));
            return Ok(None);
        }
        let pick = Pick {
            name: name.clone(),
            package: package.clone(),
            channel: offer.channel.clone(),
            source: offer.source.clone(),
            image: offer.image.clone(),
            replaces: replaced.first().map(|it| it.name.clone()).unwrap_or_default(),
            properties: offer.properties.clone(),
            is_dependency: self.wish_for(package).is_none(),
        };
        next.push(Operator { name: name.clone(), facts: offer.facts.clone(), pick: Some(pick) });
        self.complete(&next)
    }

    /// Mends the first requirement that is not met, and so on until none is left.
    fn complete(&mut self, operators: &[Operator]) -> Found {
        let is_met = |operators: &[Operator], requirement| operators.iter().any(|it| it.facts.meets(requirement));
        let mut requirements =
            operators.iter().flat_map(|it| it.facts.requires.iter().map(move |requirement| (it, requirement)));
        let unmet = requirements.find(|(it, requirement)| {
            let is_ours = it.pick.is_some() || it.facts.package == self.own.package;
            !is_met(operators, requirement) && (is_ours || is_met(self.before, requirement))
        });
        let Some((needy, requirement)) = unmet else { return Ok(Some(operators.to_vec())) };

        let wanted = if let Requirement::Package(package, _) = requirement { Some(package) } else { None };
        for wish in self.wishes.iter().filter(|wish| wanted.is_none_or(|wanted| *wanted == wish.package)) {
            let mut offers = self.moves(operators, wish)?;
            offers.retain(|offer| offer.facts.meets(requirement));
            if let Some(found) = self.try_each(operators, &offers)? {
                return Ok(Some(found));
            }
        }
        let holder = |package: &str| operators.iter().find(|it| it.facts.package == package);
        let (wishes, own) = (self.wishes, self.own);
        let is_free =
            |package: &str| holder(package).is_none() && !wishes.iter().chain([own]).any(|it| it.package == package);
        let near =
            needy.pick.as_ref().map(|pick| &pick.source).or(self.wish_for(&needy.facts.package).map(|it| &it.source));
        for source in self.shelves.sources(near).iter().filter(|_| wanted.is_none_or(|wanted| is_free(wanted))) {
            if let Some(found) = self.try_each(operators, &self.shelves.providers(source, requirement, is_free)?)? {
                return Ok(Some(found));
            }
        }
        // Two operators that need each other's versions can only move together.
        if let Some(wish) = self.wishes.iter().find(|wish| wish.package == needy.facts.package)
            && let Some(found) = self.try_each(operators, &self.moves(operators, wish)?)?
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
        self.objection.get_or_insert_with(|| format!("{} requires {requirement}, {why}", needy.name));
        Ok(None)
    }

    /// What another Subscription could take in this plan: one step at most.
    fn moves(&self, operators: &[Operator], wish: &Wish) -> Result<Vec<Rc<Offer>>, Fault> {
        let installed = operators.iter().find(|it| it.facts.package == wish.package);
        if !wish.is_movable || wish.package == self.own.package || installed.is_some_and(|it| it.pick.is_some()) {
            return Ok(Vec::new());
        }
        match self.shelves.for_wish(wish, installed) {
            // Its own status says so.
            Err(Fault::Impossible(_)) => Ok(Vec::new()),
            offers => offers,
        }
    }

    fn wish_for(&self, package: &str) -> Option<&Wish> {
        self.wishes.iter().chain([self.own]).find(|wish| wish.package == package)
    }
}
