//! The checks that the host makes of a call's rights, where the API server would not: that a guest may act as another
//! ServiceAccount, and that a preview uses only what its module declares.

use serde_json::json;
use trimtab_core::{ApiError, Call, Key, options::Account};
use trimtab_kube::{Query, Resource, Result};

use super::{
    Run,
    rules::{Access, access_of},
};

impl Run<'_> {
    /// The ServiceAccount that a call names, if it may act as that. The right is checked once in each run.
    pub(super) async fn account(&mut self, account: Option<&Account>) -> Result<Option<Key>> {
        let Some(account) = account else { return Ok(None) };
        let accounts = Resource::known("v1", "ServiceAccount", "serviceaccounts", true).abridged();
        let key = Key::new(self.namespace(&accounts, account.namespace.as_deref())?, &account.name);
        if !self.calls.accounts.contains(&key) {
            let checked = self.check_may_act_as(&accounts, &key).await;
            checked.map_err(|error| error.during(format_args!("acting as {key}")))?;
            self.calls.accounts.insert(key.clone());
        }
        Ok(Some(key))
    }

    /// Holds a preview to the rights that its module declares. It runs as a user, who may have far more.
    pub(super) async fn check_declared(&mut self, call: &Call) -> Result<()> {
        let Some(Access { target, subresource, verbs }) = access_of(call) else { return Ok(()) };
        let resource = self.resource(&target.kind).await?;
        let checked = self.config.revision.check_declared(&resource, subresource.as_deref(), &target.name, verbs);
        checked.inspect_err(|refusal| _ = self.report.undeclared.get_or_insert_with(|| refusal.clone()))
    }

    async fn check_may_act_as(&self, accounts: &Resource, key: &Key) -> Result<()> {
        // A colon would shift where the namespace ends in the user's name.
        let is_name =
            |text: &str| !text.is_empty() && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'));
        if !is_name(&key.namespace) || !is_name(&key.name) {
            return Err(ApiError::bad_request("that is not a valid name of a ServiceAccount"));
        }
        let context = self.context;
        let attributes = json!({
            "namespace": &*key.namespace, "resource": "serviceaccounts", "name": &*key.name, "verb": "impersonate",
        });
        if !context.cache.client.may(attributes).await? {
            let message = "the Reconciler's ServiceAccount cannot impersonate it; grant that verb on serviceaccounts";
            return Err(ApiError::forbidden(message));
        }
        // The API server does not check this: a binding that names a missing account still grants.
        if Query::One(key.clone()).list(&context.host, accounts, |_| true).await?.is_empty() {
            return Err(ApiError::forbidden("the ServiceAccount does not exist; create it"));
        }
        Ok(())
    }
}
