//! Runs a revision on live objects as a shadow: all that it would write is a dry run.

use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use trimtab_core::{ApiError, Failure, Hook, limits::Bytes, queue::Key, recording::Recording};

use super::{
    Plan, Stage,
    canary::rank,
    pass::{Ending, Pass},
};
use crate::{
    object::Object,
    run::{Change, Run, Shadow},
};

/// An object that keeps changing under its trial is given up on.
const ATTEMPTS: usize = 4;
/// The active revision is at work meanwhile, and needs the room more.
const AT_ONCE: usize = 4;

pub(crate) struct Trial {
    pub key: Key,
    pub result: Tried,
    pub changes: Vec<Change>,
    /// A call that was refused, whether or not the run failed for it.
    pub forbidden: Option<ApiError>,
    /// The API server failed at a call, as it may not do again.
    pub has_met_a_fault: bool,
    /// Only then has it pruned.
    pub has_converged: bool,
    /// How many the object has now.
    pub children: usize,
    /// If it was asked for, and fits.
    pub recording: Option<Recording>,
}

/// How a shadow run ended.
#[derive(Clone, Debug)]
pub enum Tried {
    /// It converged, or is waiting for something.
    Succeeded,
    /// As a real run would have.
    Failed(Failure),
    /// Why dry runs cannot tell.
    Undecided(String),
}

impl Stage {
    /// Up to `limit` of the objects that are reconciled. It is the same ones each time.
    pub async fn sample(&self, limit: usize) -> Result<Vec<Key>, ApiError> {
        let mut keys = Vec::new();
        for object in self.parents.all().await? {
            keys.extend((!object.deleting && self.selects(&object).await?).then(|| object.key.clone()));
        }
        keys.sort_by_cached_key(rank);
        keys.truncate(limit);
        keys.sort();
        Ok(keys)
    }

    /// In the order of `keys`, without those that have gone.
    pub fn try_each<'a>(
        &'a self,
        plan: &'a Plan,
        keys: Vec<Key>,
        tape_limit: Bytes,
    ) -> impl Stream<Item = Result<Trial, ApiError>> + Send + 'a {
        let trials =
            stream::iter(keys).map(move |key| async move { self.try_on(plan, &key, tape_limit).await.transpose() });
        trials.buffered(AT_ONCE.min(plan.limits.concurrency)).filter_map(std::future::ready)
    }

    /// An error is an outage, which says nothing of the revision.
    pub async fn try_on(&self, plan: &Plan, key: &Key, tape_limit: Bytes) -> Result<Option<Trial>, ApiError> {
        let _slot = self.tenant.allowance.runs.acquire().await;
        for attempt in 1.. {
            let object = if attempt == 1 {
                self.parents.get(key).await?
            } else {
                self.tenant.cache.refresh(&self.resource, key).await?
            };
            let Some(object) = object.filter(|object| !object.deleting) else { break };
            let (is_settled, trial) = self.try_once(plan, object, tape_limit).await?;
            if is_settled || attempt == ATTEMPTS {
                return Ok(Some(trial));
            }
        }
        Ok(None)
    }

    /// With whether another attempt would come to the same.
    async fn try_once(&self, plan: &Plan, object: Arc<Object>, tape_limit: Bytes) -> Result<(bool, Trial), ApiError> {
        let (key, mut run) = (object.key.clone(), Run::new(self, plan, object));
        let children = run.count_children().await?;
        (run.shadow, run.tape_limit) = (Some(Shadow::default()), tape_limit);
        let mut pass = Pass::new(run);
        let ending = pass.perform(Hook::Reconcile, false).await;
        let mut shadow = pass.run.shadow.take().unwrap_or_default();
        let result = match (shadow.undecided.take(), &ending) {
            (Some(why), _) => Tried::Undecided(why),
            (_, Ending::Outdated) => Tried::Undecided("the object kept changing".into()),
            (_, Ending::Failed(failure)) => shadow.outage.take().map_or(Ok(Tried::Failed(failure.clone())), Err)?,
            _ => Tried::Succeeded,
        };
        // The guest may have made light of it.
        let result = shadow.undeclared.take().map_or(result, |refusal| Tried::Failed(refusal.into()));
        let has_converged = ending == Ending::Done && !pass.is_progressing;
        let recording = pass.run.take.flatten().map(|take| take.recording);
        let is_settled = ending != Ending::Outdated && !(shadow.has_conflicted && matches!(result, Tried::Failed(_)));
        Ok((
            is_settled,
            Trial {
                key,
                result,
                forbidden: shadow.forbidden.take(),
                has_met_a_fault: shadow.has_met_a_fault,
                changes: shadow.into_changes(),
                has_converged,
                children,
                recording,
            },
        ))
    }
}
