//! The host's finalizer on the object being reconciled.

use trimtab_core::ApiError;

use super::Run;
use crate::cache::{Verb, Write};

impl Run<'_> {
    /// Adds the finalizer, if it is missing and still can be.
    pub async fn hold_parent(&mut self) -> Result<(), ApiError> {
        let finalizer = self.stage.tenant.id.finalizer();
        if self.parent.deleting {
            return Ok(());
        }
        if self.shadow.is_none() {
            self.stage.tenant.ledger.record_finalizer().await?;
        }
        let parent = self.parent.clone();
        if parent.has_finalizer(&finalizer) {
            return Ok(());
        }
        self.set_finalizers(parent.finalizers.iter().chain([&finalizer]).collect()).await
    }

    /// Removes the finalizer. From a deleted object, those of a predecessor go with it.
    pub async fn release_parent(&mut self) -> Result<(), ApiError> {
        let (parent, finalizer) = (self.parent.clone(), self.stage.tenant.id.finalizer());
        let is_ours = |held: &String| *held == finalizer || (parent.deleting && self.adopt.finalizers.contains(held));
        let remaining: Vec<_> = parent.finalizers.iter().filter(|held| !is_ours(held)).collect();
        if remaining.len() == parent.finalizers.len() {
            return Ok(());
        }
        self.set_finalizers(remaining).await
    }

    async fn set_finalizers(&mut self, finalizers: Vec<&String>) -> Result<(), ApiError> {
        let (stage, key, patch) = (self.stage, self.parent.key.clone(), self.parent.finalizers_patch(&finalizers));
        let written =
            self.send_write(Write::new(Verb::MERGE, &stage.resource, &key, &stage.tenant.manager, &patch)).await;
        self.wrote_parent(written.map_err(|error| error.during("writing the finalizer"))?.object);
        Ok(())
    }
}
