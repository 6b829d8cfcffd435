//! Which objects a candidate has during a canary, and how they are doing beside the rest.

use trimtab_core::{Failure, queue::Key};

const EXAMPLES: usize = 10;

/// Which objects to count apart.
#[derive(Clone, Copy)]
pub(crate) enum Share {
    /// This share of them, and at least one.
    Percent(usize),
    UpTo(u32),
}

/// How one object's last run went.
pub(super) struct Health<'a> {
    pub key: &'a Key,
    pub rank: u32,
    /// Whether that run was of the revision that the object has now.
    pub is_current: bool,
    pub failure: Option<&'a Failure>,
    /// It is no passing fault.
    pub is_failing_surely: bool,
    pub is_looping: bool,
}

#[derive(Default)]
pub(crate) struct CanaryStats {
    pub bound: u32,
    pub share: ObjectCounts,
    pub rest: ObjectCounts,
    /// Of the share.
    pub failures: Vec<(Key, Failure)>,
}

#[derive(Default)]
pub(crate) struct ObjectCounts {
    pub objects: i64,
    /// Those that have yet to run under the revision that they have now.
    pub pending: i64,
    pub failing: i64,
    pub failing_surely: i64,
    pub looping: i64,
}

impl CanaryStats {
    pub(super) fn take(mut all: Vec<Health<'_>>, share: Share) -> Self {
        all.sort_by_key(|it| it.rank);
        let bound = match share {
            Share::UpTo(bound) => bound,
            Share::Percent(100..) => u32::MAX,
            Share::Percent(percent) => {
                all.get((all.len() * percent).div_ceil(100).saturating_sub(1)).map_or(0, |it| it.rank)
            }
        };
        let mut stats = Self { bound, ..Self::default() };
        for it in all {
            let tally = if it.rank <= bound { &mut stats.share } else { &mut stats.rest };
            tally.objects += 1;
            tally.pending += i64::from(!it.is_current);
            tally.failing += i64::from(it.failure.is_some());
            tally.failing_surely += i64::from(it.is_failing_surely);
            tally.looping += i64::from(it.is_looping);
            let example = it.failure.filter(|_| it.rank <= bound && stats.failures.len() < EXAMPLES);
            stats.failures.extend(example.map(|failure| (it.key.clone(), failure.clone())));
        }
        stats
    }
}
