//! Runs a revision on live objects as a shadow: all that it would write is a dry run.

use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use trimtab_core::{ApiError, Failure, Hook, Key, limits::Bytes, recording::Recording};
use trimtab_kube::Object;

use crate::{
    context::{RunConfig, Watches},
    reconcile::{DryRun, ObjectDiff, Refusals, Run, RunResult},
};

/// An object that keeps changing under its trial is given up on.
const ATTEMPTS: usize = 4;
/// The active revision is at work meanwhile, and needs the room more.
const AT_ONCE: usize = 4;

pub(crate) struct ShadowRun {
    pub key: Key,
    pub result: ShadowOutcome,
    pub changes: Vec<ObjectDiff>,
    pub refusals: Refusals,
    /// Only then has it pruned.
    pub has_converged: bool,
    /// How many the object has now.
    pub children: usize,
    /// If it was asked for, and fits.
    pub recording: Option<Recording>,
}

/// How a shadow run ended.
#[derive(Clone, Debug)]
pub enum ShadowOutcome {
    /// It converged, or is waiting for something.
    Succeeded,
    /// As a real run would have.
    Failed(Failure),
    /// Why dry runs cannot tell.
    Undecided(String),
}

impl Watches {
    /// Up to `limit` of the objects that are reconciled. It is the same ones each time.
    pub async fn sample(&self, limit: usize) -> Result<Vec<Key>, ApiError> {
        let mut keys = Vec::new();
        for object in self.parents.all().await? {
            keys.extend((!object.deleting && self.selects(&object).await?).then(|| object.key.clone()));
        }
        keys.sort_by_cached_key(Key::rank);
        keys.truncate(limit);
        keys.sort();
        Ok(keys)
    }

    /// In the order of `keys`, without those that have gone.
    pub fn try_each<'a>(
        &'a self,
        config: &'a RunConfig,
        keys: Vec<Key>,
        record_limit: Bytes,
    ) -> impl Stream<Item = Result<ShadowRun, ApiError>> + Send + 'a {
        let shadow_runs =
            stream::iter(keys).map(move |key| async move { self.try_on(config, &key, record_limit).await.transpose() });
        shadow_runs.buffered(AT_ONCE.min(config.limits.concurrency)).filter_map(std::future::ready)
    }

    /// An error is an outage, which says nothing of the revision.
    pub async fn try_on(
        &self,
        config: &RunConfig,
        key: &Key,
        record_limit: Bytes,
    ) -> Result<Option<ShadowRun>, ApiError> {
        let _slot = self.context.quota.runs.acquire().await;
        for attempt in 1.. {
            let object = if attempt == 1 {
                self.parents.get(key).await?
            } else {
                self.context.cache.refresh(&self.resource, key).await?
            };
            let Some(object) = object.filter(|object| !object.deleting) else { break };
            let (is_settled, shadow_run) = self.try_once(config, object, record_limit).await?;
            if is_settled || attempt == ATTEMPTS {
                return Ok(Some(shadow_run));
            }
        }
        Ok(None)
    }

    /// With whether another attempt would come to the same.
    async fn try_once(
        &self,
        config: &RunConfig,
        object: Arc<Object>,
        record_limit: Bytes,
    ) -> Result<(bool, ShadowRun), ApiError> {
        let (key, mut effects) = (object.key.clone(), DryRun::new(&self.context));
        let run = Run::new(self, config, &mut effects, object);
        let children = run.count_children().await?;
        let report = run.perform(Hook::Reconcile, record_limit).await;
        let (changes, DryRun { undecided, mut refusals, .. }) = (effects.diffs(), effects);
        let result = match (report.undeclared, undecided, report.result.failure()) {
            // The guest may have made light of it.
            (Some(refusal), ..) => ShadowOutcome::Failed(refusal.into()),
            (_, Some(why), _) => ShadowOutcome::Undecided(why),
            (.., Some(failure)) => refusals.outage.take().map_or(Ok(ShadowOutcome::Failed(failure.clone())), Err)?,
            _ if report.result == RunResult::Outdated => ShadowOutcome::Undecided("the object kept changing".into()),
            _ => ShadowOutcome::Succeeded,
        };
        let has_conflicted = refusals.has_conflict && matches!(result, ShadowOutcome::Failed(_));
        let (is_settled, has_converged) =
            (report.result != RunResult::Outdated && !has_conflicted, report.result == RunResult::Converged);
        let recording = report.guest.and_then(|(_, capture)| Some(capture?.recording));
        Ok((is_settled, ShadowRun { key, result, changes, refusals, has_converged, children, recording }))
    }
}
