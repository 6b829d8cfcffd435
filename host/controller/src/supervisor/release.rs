//! Removing a Reconciler. The objects that are deleted along with it are finalized, its finalizer comes off the rest,
//! and nothing is deleted. Its ServiceAccount and rights go after that, and the Reconciler itself last. Each object that
//! could not be finalized is reported.

use std::time::Instant;

use trimtab_api::{ReconcilerSpec, ServingState};
use trimtab_core::{Failure, Key, Reason};
use trimtab_kube::{Client, Object, Result, Verb, Write};

use super::{
    Supervisor,
    countdown::{Countdown, Held, QUIET},
};
use crate::{config::MANAGER, context::bearing_finalizer, services::RELEASE_FINALIZER};

const NAMES_SHOWN: usize = 20;

/// Which objects are to be let go.
#[derive(Clone, Copy, PartialEq)]
enum Leaving<'a> {
    All,
    /// Those of this namespace, which is being deleted.
    Namespace(&'a str),
}

impl Leaving<'_> {
    fn covers(self, object: &Object) -> bool {
        !matches!(self, Self::Namespace(namespace) if *namespace != *object.key.namespace)
    }

    fn needs_finalize(self, object: &Object) -> bool {
        object.deleting || self != Self::All
    }
}

pub(super) struct Removal {
    countdown: Countdown,
    /// Once it has given up: when, and on which objects.
    skipped: Option<(Instant, Vec<Key>)>,
}

impl Supervisor {
    /// Takes the removal as far as it can go now. `None` once there is nothing left to do.
    pub(super) async fn remove(&mut self, reconciler: &Object, spec: &ReconcilerSpec) -> Option<ServingState> {
        let finalizer = self.id.finalizer();
        let blocked = |failure: Failure| {
            let message = format!("objects may still bear the finalizer {finalizer}: {}", failure.message());
            Failure::transient(Reason::ReleaseBlocked, message)
        };
        // It may have begun to leave only the namespace of its account.
        if self.revocation.take().is_some() {
            self.removal = None;
        }
        self.begin_removal().await;
        let waiting = self.release(reconciler, spec).await.unwrap_or_else(|failure| Some(blocked(failure)))?;
        Some(self.troubled(waiting))
    }

    /// For a ClusterReconciler whose ServiceAccount goes with `namespace`: finalizes the objects there, and then lets
    /// the account go. Returns what it waits for.
    pub(super) async fn leave_namespace(
        &mut self,
        reconciler: &Object,
        spec: &ReconcilerSpec,
        namespace: &str,
    ) -> Result<Option<Failure>, Failure> {
        self.begin_removal().await;
        let waiting = self.let_go(reconciler, spec, Leaving::Namespace(namespace)).await?;
        if waiting.is_none() {
            self.in_use.release(|object, _| *object.key.namespace == *namespace).await?;
            (self.removal, self.revocation) = (None, None);
            self.rest().await;
        }
        Ok(waiting)
    }

    async fn begin_removal(&mut self) {
        if self.removal.is_none() {
            // It goes on in a session of its own, which has the use of deleted rights and only finalizes.
            self.rest().await;
            let countdown = Countdown::new(self.services.settings.finalize_timeout, Instant::now());
            self.removal = Some(Removal { countdown, skipped: None });
        }
    }

    /// Finalizes objects, and takes the finalizer off those that are left. Returns what it waits for.
    async fn let_go(
        &mut self,
        reconciler: &Object,
        spec: &ReconcilerSpec,
        leaving: Leaving<'_>,
    ) -> Result<Option<Failure>, Failure> {
        if self.removal.as_ref().is_some_and(|it| it.skipped.is_none())
            && let Some(waiting) = self.finalize(reconciler, spec, leaving).await?
        {
            return Ok(Some(waiting));
        }
        self.stop_controller().await;
        let mut skipped = Vec::new();
        let released = self.release_objects(spec, leaving, &mut skipped).await;
        if let Some(removal) = self.removal.as_mut().filter(|_| !skipped.is_empty()) {
            removal.skipped.get_or_insert_with(|| (Instant::now(), Vec::new())).1.extend(skipped);
        }
        released?;
        // A namespace that is being deleted takes no Events, so this status is all that its tenant can be shown.
        if let Some((since, keys)) = self.removal.as_ref().and_then(|it| it.skipped.as_ref())
            && since.elapsed() < QUIET
        {
            self.wake_at = Some(*since + QUIET);
            let message = format!("gave up finalizing {}; clean up by hand what they stood for", in_words(keys));
            return Ok(Some(Failure::transient(Reason::FinalizeSkipped, message)));
        }
        Ok(None)
    }

    /// Returns what it waits for.
    async fn release(&mut self, reconciler: &Object, spec: &ReconcilerSpec) -> Result<Option<Failure>, Failure> {
        if !reconciler.has_finalizer(RELEASE_FINALIZER) {
            return Ok(None);
        }
        self.in_use.watch(self.account(spec)).await?;
        let leaving = match reconciler.key.namespace.as_ref() {
            own if !own.is_empty() && self.services.is_namespace_deleted(own).await? => Leaving::Namespace(own),
            _ => Leaving::All,
        };
        if let Some(waiting) = self.let_go(reconciler, spec, leaving).await? {
            return Ok(Some(waiting));
        }
        if let Err(waiting) = self.check_unregistered(reconciler) {
            return Ok(Some(waiting));
        }
        match self.in_use.release_guests().await {
            // It has never been able to hold any.
            Err(error) if error.is_forbidden() && self.in_use.deleted().await.is_err() => {}
            released => released?,
        }
        let patch = reconciler.without_finalizer(RELEASE_FINALIZER);
        match self.services.cache.write(Write::new(Verb::MERGE, &self.resource, &reconciler.key, MANAGER, &patch)).await
        {
            // The change that came between is on its way, and causes another step.
            Err(error) if !error.is_conflict() && !error.is_not_found() => Err(error.into()),
            _ => Ok(None),
        }
    }

    /// Has the active revision finalize what is deleted, and says so unless that is done or its time is up.
    async fn finalize(
        &mut self,
        reconciler: &Object,
        spec: &ReconcilerSpec,
        leaving: Leaving<'_>,
    ) -> Result<Option<Failure>, Failure> {
        let (id, kind) = (self.id.clone(), spec.target.kind());
        let found = self.with_rights(spec, async |client| bearing_finalizer(&client, &id, &kind).await).await?;
        let all = Vec::from_iter(found.into_iter().flat_map(|(_, all)| all).filter(|it| leaving.covers(it)));
        let going = Vec::from_iter(all.iter().filter(|it| leaving.needs_finalize(it)).map(|it| it.key.clone()));
        let held = Held { going: going.len(), staying: all.len() - going.len() };
        self.wake_at = self.removal.as_mut().and_then(|it| it.countdown.next(held, Instant::now()));
        if self.wake_at.is_none() {
            return Ok(None);
        }
        let obstacle = self.serve_stored(reconciler, spec).await.err();
        let message = if going.is_empty() {
            format!("it is being deleted, and lets its objects go unless one of them is deleted within {QUIET:?}")
        } else {
            let timeout = self.services.settings.finalize_timeout;
            let cause = obstacle.map(|it| format!(". None can be now: {}", it.message())).unwrap_or_default();
            format!(
                "it only finalizes, and gives up on {} if none is finalized for {timeout:?}{cause}",
                in_words(&going)
            )
        };
        Ok(Some(Failure::transient(Reason::Finalizing, message)))
    }

    /// The module's ConfigMap may be gone, and a candidate is of no use any more.
    async fn serve_stored(&mut self, reconciler: &Object, spec: &ReconcilerSpec) -> Result<(), Failure> {
        if spec.suspend {
            self.rest().await;
            return Err(Failure::transient(Reason::Suspended, "spec.suspend is true"));
        }
        let session = self.sign_in(spec).await?;
        let (live, loader) = (session.live.clone(), session.loader.clone());
        self.updater.restore(&loader).await;
        let missing = || Failure::transient(Reason::ModuleNotFound, "the active revision cannot be loaded");
        self.updater.active.revision().ok_or_else(missing)?;
        self.serve(&live, reconciler, spec).await
    }

    async fn release_objects(
        &self,
        spec: &ReconcilerSpec,
        leaving: Leaving<'_>,
        skipped: &mut Vec<Key>,
    ) -> Result<(), Failure> {
        let (id, kind, writes) = (&self.id, spec.target.kind(), &self.services.quota(&self.id).writes);
        let (finalizer, manager, skipped) = (id.finalizer(), id.field_manager(), parking_lot::Mutex::new(skipped));
        let release = async |client: Client| {
            let Some((resource, objects)) = bearing_finalizer(&client, id, &kind).await? else { return Ok(()) };
            for object in objects.into_iter().filter(|it| leaving.covers(it)) {
                writes.wait().await;
                let patch = object.without_finalizer(&finalizer);
                let write = Write::new(Verb::MERGE, &resource, &object.key, &manager, &patch);
                match self.services.cache.write(Write { client: Some(&client), ..write }).await {
                    Err(error) if !error.is_not_found() => return Err(error),
                    Ok(_) if leaving.needs_finalize(&object) => {
                        self.records
                            .events
                            .finalize_skipped(&kind, &object, "its Reconciler or that one's rights were deleted")
                            .await;
                        skipped.lock().push(object.key);
                    }
                    _ => {}
                }
            }
            Ok(())
        };
        self.with_rights(spec, release).await
    }

    /// Does `work` as the Reconciler's ServiceAccount, or as the janitor if that or its rights are gone.
    async fn with_rights<T, F: Future<Output = Result<T>>>(
        &self,
        spec: &ReconcilerSpec,
        work: impl Fn(Client) -> F,
    ) -> Result<T, Failure> {
        let (host, settings) = (&self.services.cache.client, &self.services.settings);
        let own = match work(host.acting_as(Some(self.account(spec)))).await {
            Err(own) if own.is_forbidden() => own,
            done => return Ok(done?),
        };
        work(host.acting_as(Some(Key::new(&settings.namespace, &settings.janitor)))).await.map_err(|error| {
            // The janitor sees more than the tenant may, so its error is not for the tenant's status.
            tracing::warn!(%error, "the janitor cannot release the objects either; is deploy/janitor.yaml applied?");
            own.into()
        })
    }
}

pub(super) fn in_words(keys: &[Key]) -> String {
    let names = Vec::from_iter(keys.iter().take(NAMES_SHOWN).map(Key::to_string)).join(", ");
    format!("{} objects ({names}{})", keys.len(), if keys.len() > NAMES_SHOWN { ", …" } else { "" })
}
