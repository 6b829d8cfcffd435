//! Deletes a child and makes it anew, where the guest allows that and no data is lost. The old one goes only once a dry
//! run has accepted the new, though that cannot tell whether it will fit a quota.

use std::sync::Arc;

use serde_json::Value;
use trimtab_core::{ApiError, options::Update, wording};
use trimtab_kube::{Object, Result, Verb};

use super::{Run, desired::Desired, ensure::blame_module, rules::is_stuck_job, service};

impl Run<'_> {
    /// Goes on from the API server's `refusal` to change `live`.
    pub(super) async fn after_refusal(
        &mut self,
        desired: &Desired,
        live: &Arc<Object>,
        mut refusal: ApiError,
    ) -> Result<Arc<Object>> {
        let is_restored =
            desired.was_applied(live) == Some(true) && !live.managed_fields().has_apply_by(&self.context.manager);
        let remedy = match desired.update {
            _ if is_restored => "it was restored so, and is made anew only if you delete it",
            Update::Apply => "ensure it with the update Recreate or ApplyOrRecreate",
            _ if self.may_delete(&desired.resource.kind, live, desired.policy).await? => {
                return self.recreate(desired, live).await;
            }
            _ => "data would go with it, so it is made anew only if it is ensured as prunable",
        };
        match self.check_creatable(desired, live).await {
            Ok(_) => refusal.message = format!("it cannot be changed in place; {remedy}: {refusal}"),
            Err(_) => refusal = blame_module(refusal),
        }
        Err(refusal)
    }

    pub(super) async fn recreate(&mut self, desired: &Desired, live: &Arc<Object>) -> Result<Arc<Object>> {
        // The old one must not go for a new one that the server will refuse.
        let body = self.check_creatable(desired, live).await.map_err(blame_module)?;
        let kind = &desired.resource.kind;
        if !is_stuck_job(kind, live) && self.must_wait(kind, live, "made anew") {
            return Ok(live.clone());
        }
        self.delete_child(&desired.resource, live, "to make it anew with other content").await?;
        match self.effects.remake(&desired.resource.kind, &desired.key, body) {
            Some(remade) => Ok(remade),
            None => self.create(desired).await,
        }
    }

    /// Returns the body that could take the place of `live`.
    async fn check_creatable(&self, desired: &Desired, live: &Object) -> Result<Value> {
        let body = self.body(desired).await?;
        // It will be made by an apply, which unlike a create refuses an unknown field or a list item that comes twice.
        match self.dry_run(Verb::FORCE_APPLY, desired, &body).await {
            Err(error) if error.code == 500 => return Err(error),
            _ => {}
        }
        match self.try_to_create(desired, &body).await {
            // A Service gets its ports and addresses before it is validated.
            Err(error) if service::is_taken(&error) => {
                self.try_to_create(desired, &service::without(&service::allocations(&live.read()?), &body)).await?;
            }
            tried => tried?,
        }
        Ok(body)
    }

    /// A create is validated before its name is found taken. A quota counts the old object too.
    pub(super) async fn try_to_create(&self, desired: &Desired, body: &Value) -> Result<()> {
        match self.dry_run(Verb::Create, desired, body).await {
            Err(error) if error.code != 409 && !error.message.contains(wording::OVER_QUOTA) => Err(error),
            _ => Ok(()),
        }
    }
}
