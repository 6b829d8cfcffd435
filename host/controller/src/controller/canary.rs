//! Counts how a canary's objects are doing beside the rest. It judges nothing: the rollout does. A share is all the
//! objects up to some rank, so a larger share includes every smaller one.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use trimtab_api::Finding;
use trimtab_core::Key;

use super::schedule::History;

const EXAMPLES: usize = 10;

/// Which objects to count apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Share {
    /// This share of them, and at least one.
    Percent(i32),
    UpTo(u32),
}

/// How one object's last run went.
pub(super) struct Health<'a> {
    pub key: &'a Key,
    pub rank: u32,
    /// Whether it has run with the revision that it has now.
    pub has_run: bool,
    pub history: &'a History,
}

#[derive(Default)]
pub(crate) struct CanaryStats {
    pub bound: u32,
    pub share: ObjectCounts,
    pub rest: ObjectCounts,
    /// The first few in the share.
    pub failures: Vec<Finding>,
}

#[derive(Default)]
pub(crate) struct ObjectCounts {
    pub objects: i64,
    /// The objects that have yet to run under the revision that they have now.
    pub pending: i64,
    pub failing: i64,
    pub failing_persistently: i64,
    pub looping: i64,
    /// Those that are failing or progressing, and for how long they have been.
    pub unconverged: BTreeMap<Key, Duration>,
}

impl ObjectCounts {
    pub fn unconverged_for(&self, at_least: Duration) -> impl Iterator<Item = &Key> {
        self.unconverged.iter().filter(move |(_, age)| **age >= at_least).map(|(key, _)| key)
    }
}

impl CanaryStats {
    pub(super) fn of(mut all: Vec<Health<'_>>, share: Share, now: Instant) -> Self {
        let bound = match share {
            Share::UpTo(bound) => bound,
            Share::Percent(100..) => u32::MAX,
            Share::Percent(percent) => {
                all.sort_unstable_by_key(|it| it.rank);
                all.get((all.len() * percent.unsigned_abs() as usize).div_ceil(100).saturating_sub(1))
                    .map_or(0, |it| it.rank)
            }
        };
        let (mut stats, mut failures) = (Self { bound, ..Self::default() }, BTreeMap::new());
        for Health { key, rank, has_run, history } in all {
            let counts = if rank <= bound { &mut stats.share } else { &mut stats.rest };
            counts.objects += 1;
            counts.pending += i64::from(!has_run);
            counts.failing += i64::from(history.failure.is_some());
            counts.failing_persistently += i64::from(has_run && history.is_failing_persistently());
            counts.looping += i64::from(has_run && history.is_looping);
            counts
                .unconverged
                .extend(history.unconverged_since.filter(|_| has_run).map(|since| (key.clone(), now - since)));
            failures.extend(history.failure.as_ref().filter(|_| rank <= bound).map(|failure| (key, failure)));
        }
        Self { failures: failures.into_iter().take(EXAMPLES).map(|(key, it)| Finding::new(key, it)).collect(), ..stats }
    }
}
