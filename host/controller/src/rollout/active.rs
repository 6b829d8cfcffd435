//! The revision that is active, and its copy in the store.
//!
//! A revision is stored before it runs, so a restart never goes back to an earlier one. If the store is out of reach
//! it runs all the same, and the Reconciler says so until it has been stored.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use trimtab_api::PastRevision;
use trimtab_core::{Failure, Reason, queue::backoff};

use crate::{
    loader::RevisionLoader,
    revision::{LoadedRevision, Revision, RevisionStore},
};

const LONGEST_RETRY: Duration = Duration::from_secs(300);

pub(crate) struct Active {
    store: Arc<RevisionStore>,
    pub loaded: Option<LoadedRevision>,
    pub is_unsaved: bool,
    /// Once the store has been read.
    pub history: Option<Vec<PastRevision>>,
    /// When to look in the store, until that has been done or is moot.
    pub(super) restore_at: Option<Instant>,
    restore_failures: u32,
    /// What this replica loaded while it stood by.
    pub at_hand: Option<Arc<Revision>>,
}

impl Active {
    pub(super) fn new(store: Arc<RevisionStore>) -> Self {
        let (loaded, is_unsaved, history, restore_failures, at_hand) = Default::default();
        Self { store, loaded, is_unsaved, history, restore_at: Some(Instant::now()), restore_failures, at_hand }
    }

    pub fn revision(&self) -> Option<&Arc<Revision>> {
        self.loaded.as_ref().map(|loaded| &loaded.revision)
    }

    /// Takes up the revision that ran before the host restarted, and returns whether it has. While that cannot be done
    /// it is tried again now and then, and a new revision need not wait for it.
    pub(super) async fn restore(&mut self, loader: &RevisionLoader) -> bool {
        match self.load_stored(loader).await {
            Ok(stored) => (self.loaded, self.restore_at) = (stored, None),
            Err(failure) => {
                tracing::warn!("cannot take up the stored revision: {}", failure.message());
                self.restore_failures += 1;
                let again_at = Instant::now() + backoff(self.restore_failures, LONGEST_RETRY);
                self.restore_at = Some(again_at.max(*loader.may_pull_at.lock()));
            }
        }
        self.loaded.is_some()
    }

    async fn load_stored(&mut self, loader: &RevisionLoader) -> Result<Option<LoadedRevision>, Failure> {
        let Some(newest) = self.history.insert(self.store.history().await?).first() else { return Ok(None) };
        let loaded = loader.load_stored(&self.store, &newest.revision.revision, self.at_hand.clone()).await?;
        self.at_hand = None;
        Ok(loaded)
    }

    /// Returns the revision, unless it was active already and has only come from another place.
    pub(super) async fn replace(&mut self, new: LoadedRevision) -> Option<Arc<Revision>> {
        let same = self.loaded.replace(new.clone()).filter(|former| Arc::ptr_eq(&former.revision, &new.revision));
        self.is_unsaved |= same.as_ref().is_none_or(|former| !former.spec.is_stored_like(&new.spec));
        self.restore_at = None;
        // The next call reports a failure.
        let _ = self.save().await;
        same.is_none().then_some(new.revision)
    }

    pub async fn save(&mut self) -> Result<(), Failure> {
        let Some(active) = &mut self.loaded else { return Ok(()) };
        if self.is_unsaved {
            let history = self.store.save(active.status(), &active.spec).await.map_err(|error| {
                let message = format!("the revision runs, but cannot be kept for a restart: {error}");
                Failure::transient(Reason::RevisionNotStored, message)
            })?;
            (self.history, self.is_unsaved) = (Some(history), false);
            self.store.share(active.revision.clone());
        }
        active.revision.origin.lock().forget_bytes();
        active.spec.origin.forget_bytes();
        Ok(())
    }
}
