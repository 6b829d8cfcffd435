//! The host's finalizer on the object being reconciled.

use trimtab_core::ApiError;

use super::Run;

impl Run<'_> {
    /// Adds the finalizer, if it is missing and still can be.
    pub async fn hold_parent(&mut self) -> Result<(), ApiError> {
        let finalizer = self.stage.tenant.id.finalizer();
        if self.parent.deleting {
            return Ok(());
        }
        self.stage.tenant.ledger.record_finalizer().await?;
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
        let tenant = &self.stage.tenant;
        let written =
            tenant.cache.set_finalizers(&self.stage.resource, &self.parent, &tenant.manager, finalizers).await;
        self.wrote_parent(written.map_err(|error| error.during("writing the finalizer"))?);
        Ok(())
    }
}
