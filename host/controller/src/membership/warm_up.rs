//! When a replica offers to take Reconcilers, and when it is ready. While a peer serves them, it first loads their active
//! revisions, so that a handover costs no compilation and needs no registry.

use std::collections::{BTreeMap, BTreeSet};

use super::lease::{Member, Offer};

/// They go into every renewal of the Lease.
const MAX_PUBLISHED: usize = 256;

/// Why a replica could not serve a Reconciler now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lack {
    /// It has yet to try.
    Loading,
    /// It is loading a revision that has come since it started. Tenants can cause that at will, so it holds up nothing
    /// but the handover of that Reconciler.
    Reloading,
    /// It has not got the module, or has failed by its own fault. To stop the peers would stop the Reconciler.
    Unreachable,
    /// For any other cause, which must not hold up an upgrade.
    Broken,
}

/// Reconcilers go by their labels.
#[derive(Clone, Default)]
pub(super) struct WarmUp {
    /// What it is to serve, what it has been able to list, and what it has offered. An offer is never withdrawn.
    wanted: Offer,
    listed: Offer,
    pub offer: Offer,
    lacks: BTreeMap<String, Lack>,
    /// What it serves the webhooks of, if it has a listener for them.
    pub webhooks: Option<BTreeMap<String, String>>,
    /// Once it is, it stays so: what a tenant does later must not take it out of service.
    is_ready: bool,
}

impl WarmUp {
    pub fn new(wanted: Offer) -> Self {
        Self { wanted, ..Self::default() }
    }

    pub fn note_listed(&mut self, scope: Offer, labels: impl Iterator<Item = String>) {
        if !self.listed.includes(&scope) {
            self.lacks.extend(labels.map(|label| (label, Lack::Loading)));
            self.listed.extend(scope);
        }
    }

    pub fn note(&mut self, label: &str, lack: Option<Lack>) {
        match lack {
            Some(Lack::Reloading) if self.lacks.contains_key(label) => None,
            Some(lack) => self.lacks.insert(label.to_owned(), lack),
            None => self.lacks.remove(label),
        };
    }

    /// Offers what it now can. `peers` are the other members.
    pub fn review(&mut self, peers: &[&Member]) {
        let is_loading = self.lacks.values().any(|lack| *lack == Lack::Loading);
        let is_served = |scope: &Offer| peers.iter().any(|peer| peer.offer.overlaps(scope));
        for scope in self.listed.scopes().filter(|scope| !is_loading || !is_served(scope)) {
            self.offer.extend(scope);
        }
        let mut served = self.wanted.scopes().filter(is_served).peekable();
        let could_take_over = served.peek().is_none() || self.awaited().is_none();
        self.is_ready |= !self.offer.is_empty() && could_take_over && served.all(|scope| self.offer.includes(&scope));
    }

    fn awaited(&self) -> Option<(&String, &Lack)> {
        self.lacks.iter().find(|(_, lack)| matches!(lack, Lack::Loading | Lack::Unreachable))
    }

    /// Those that it has failed to load or is loading anew, which its peers should keep.
    pub fn failed(&self) -> BTreeSet<String> {
        let failed = self.lacks.iter().filter(|(_, lack)| **lack != Lack::Loading);
        failed.take(MAX_PUBLISHED).map(|(label, _)| label.clone()).collect()
    }

    /// The error does not name a Reconciler, since anyone may ask.
    pub fn readiness(&self) -> Result<(), &'static str> {
        match self.awaited() {
            _ if self.is_ready => Ok(()),
            Some((_, Lack::Unreachable)) => {
                Err("a module that another replica runs cannot be fetched or compiled; see the log")
            }
            Some(_) => Err("the modules that other replicas run are being loaded"),
            None => Err("the Reconcilers cannot be listed yet"),
        }
    }
}

#[cfg(test)]
mod tests {
    use trimtab_api::Scope;

    use super::*;

    fn listed(peers: &[&Member]) -> WarmUp {
        let all = Offer::of(Scope::Namespaced, "");
        let mut warm_up = WarmUp::new(all.clone());
        warm_up.note_listed(all, ["one".to_owned()].into_iter());
        warm_up.review(peers);
        warm_up
    }

    #[test]
    fn beside_a_peer_it_offers_once_it_has_tried_and_is_ready_unless_a_module_is_out_of_reach() {
        let peer = Member::for_test("peer", &["*"], Some(&[]));
        for (lack, offers, is_ready, failed) in [
            (Some(Lack::Loading), false, false, 0),
            (Some(Lack::Unreachable), true, false, 1),
            (Some(Lack::Broken), true, true, 1),
            (None, true, true, 0),
        ] {
            let mut warm_up = listed(&[&peer]);
            warm_up.note("one", lack);
            warm_up.review(&[&peer]);
            let found = (!warm_up.offer.is_empty(), warm_up.readiness().is_ok(), warm_up.failed().len());
            assert_eq!(found, (offers, is_ready, failed), "{lack:?}");
        }
    }

    #[test]
    fn a_later_revision_stays_with_the_peer_while_it_loads_and_holds_up_nothing_else() {
        let peer = Member::for_test("peer", &["*"], Some(&[]));
        let mut warm_up = listed(&[&peer]);
        let mut after = |lack| {
            warm_up.note("one", lack);
            warm_up.review(&[&peer]);
            (warm_up.readiness().is_ok(), warm_up.failed().len())
        };
        let steps = [Some(Lack::Reloading), None, Some(Lack::Reloading)];
        assert_eq!(steps.map(&mut after), [(false, 0), (true, 0), (true, 1)]);
    }

    #[test]
    fn alone_it_is_ready_at_once_and_nothing_that_comes_later_undoes_that() {
        let (leaving, peer) = (Member::for_test("a", &[], Some(&[])), Member::for_test("b", &["*"], Some(&[])));
        let mut warm_up = listed(&[&leaving]);
        assert!(!warm_up.offer.is_empty() && warm_up.readiness().is_ok());
        warm_up.note("two", Some(Lack::Unreachable));
        warm_up.review(&[&peer]);
        assert!(!warm_up.offer.is_empty() && warm_up.readiness().is_ok());
    }

    #[test]
    fn it_is_not_ready_before_it_has_listed_all_that_a_peer_serves() {
        let (peer, mut wanted) =
            (Member::for_test("peer", &["*", "ClusterReconciler"], None), Offer::of(Scope::Cluster, ""));
        wanted.extend(Offer::of(Scope::Namespaced, ""));
        let mut warm_up = WarmUp::new(wanted);
        warm_up.note_listed(Offer::of(Scope::Cluster, ""), std::iter::empty());
        warm_up.review(&[&peer]);
        assert!(warm_up.readiness().is_err());
    }
}
