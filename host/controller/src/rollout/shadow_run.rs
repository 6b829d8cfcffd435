//! Runs a revision on live objects with [`DryRun`] effects. The active revision is at work on them meanwhile, so a run
//! that meets with a conflict is repeated. An outage is an error, never a result.

use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::{Value, json};
use trimtab_core::{Failure, FinalizeCause, Hook, Key, limits::Bytes, recording::Recording};
use trimtab_kube::{Object, Result};

use crate::{
    context::{RunConfig, Watches},
    reconcile::{DryRun, ObjectDiff, Refusals, Run, RunResult},
};

/// An object that keeps changing under its shadow runs is given up on.
const ATTEMPTS: usize = 4;
/// The active revision is at work meanwhile, and needs the room more.
const AT_ONCE: usize = 4;

pub(crate) struct ShadowRun {
    pub key: Key,
    pub result: ShadowOutcome,
    pub changes: Vec<ObjectDiff>,
    pub refusals: Refusals,
    pub has_crashed: bool,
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

/// Makes shadow runs of one revision.
pub(crate) struct ShadowRunner<'a> {
    /// At the version of the kind that the revision was written for.
    pub watches: &'a Watches,
    pub config: RunConfig,
    /// How much of each run to record.
    pub record_limit: Bytes,
}

impl ShadowRunner<'_> {
    /// Up to `limit` of the objects that are reconciled. It is the same ones each time.
    pub async fn sample(&self, limit: usize) -> Result<Vec<Key>> {
        let mut keys = Vec::new();
        for object in self.watches.parents.all().await? {
            keys.extend((!object.deleting && self.watches.selects(&object).await?).then(|| object.key.clone()));
        }
        keys.sort_by_cached_key(Key::rank);
        keys.truncate(limit);
        keys.sort();
        Ok(keys)
    }

    /// In the order of `keys`, without those that have gone.
    pub fn try_each(&self, keys: Vec<Key>, hook: Hook) -> impl Stream<Item = Result<ShadowRun>> + Send {
        let runs = stream::iter(keys).map(move |key| async move { self.try_on(&key, hook).await.transpose() });
        runs.buffered(AT_ONCE.min(self.config.limits.concurrency)).filter_map(std::future::ready)
    }

    /// An error is an outage, which says nothing of the revision.
    pub async fn try_on(&self, key: &Key, hook: Hook) -> Result<Option<ShadowRun>> {
        let Watches { context, parents, resource, .. } = self.watches;
        let _slot = context.quota.runs.acquire().await;
        for attempt in 1.. {
            let is_cached = attempt == 1 && hook != Hook::Finalize(FinalizeCause::Deselected);
            let object = if is_cached { parents.get(key).await? } else { context.cache.refresh(resource, key).await? };
            let Some(object) = object.filter(|object| !object.deleting) else { break };
            let (is_settled, shadow_run) = self.try_once(object, hook).await?;
            if is_settled || attempt == ATTEMPTS {
                return Ok(Some(shadow_run));
            }
        }
        Ok(None)
    }

    /// Returns first whether another attempt would end in the same way.
    async fn try_once(&self, mut object: Arc<Object>, hook: Hook) -> Result<(bool, ShadowRun)> {
        if hook == Hook::Finalize(FinalizeCause::Deleted) {
            let mut content: Value = object.read()?;
            content["metadata"]["deletionTimestamp"] = json!(Time(Timestamp::now()));
            object = object.with_content(&content)?.into();
        }
        let (key, mut effects) = (object.key.clone(), DryRun::new(&self.watches.context));
        let run = Run::new(self.watches, &self.config, &mut effects, object);
        let (children, mut outages) = run.own_children().await?;
        let children = outages.pop().map_or(Ok(children.len()), |(_, outage)| Err(outage))?;
        let report = run.perform(hook, self.record_limit).await;
        let (changes, DryRun { undecided, mut refusals, .. }) = (effects.diffs(), effects);
        let result = match (report.undeclared, undecided, report.result.failure()) {
            // The guest may have ignored the refusal.
            (Some(refusal), ..) => ShadowOutcome::Failed(refusal.into()),
            (_, Some(why), _) => ShadowOutcome::Undecided(why),
            (.., Some(failure)) => refusals.outage.take().map_or(Ok(ShadowOutcome::Failed(failure.clone())), Err)?,
            _ if report.result == RunResult::Outdated => ShadowOutcome::Undecided("the object kept changing".into()),
            _ => ShadowOutcome::Succeeded,
        };
        let has_conflicted = refusals.has_conflict && matches!(result, ShadowOutcome::Failed(_));
        let (is_settled, has_converged) =
            (report.result != RunResult::Outdated && !has_conflicted, report.result == RunResult::Converged);
        let has_crashed = matches!(report.result, RunResult::Crashed(_));
        let recording = report.guest.and_then(|(_, capture)| Some(capture?.recording));
        Ok((is_settled, ShadowRun { key, result, changes, refusals, has_crashed, has_converged, children, recording }))
    }
}
