//! The plain writes, which leave no marks and prove no ownership.

use serde_json::Value;
use trimtab_core::{
    ApiError, Reply, Target, options,
    sent::{document, target_of},
};
use trimtab_kube::{Verb, Write};

use super::Run;

/// With the Reconciler's own part, a field manager's name stays within the server's 128 bytes.
const MAX_MANAGER_SUFFIX: usize = 48;

impl Run<'_> {
    pub(super) async fn write(
        &mut self,
        verb: trimtab_core::WriteVerb,
        object: &str,
        options: options::Write,
    ) -> Result<Reply, ApiError> {
        let object = document(object)?;
        let verb = match verb {
            trimtab_core::WriteVerb::Apply => Verb::Apply { force: options.force },
            trimtab_core::WriteVerb::Create => Verb::Create,
            trimtab_core::WriteVerb::Replace => Verb::Replace,
        };
        self.send(verb, &target_of(&object)?, &object, &options).await
    }

    pub(super) async fn patch(
        &mut self,
        target: &Target,
        patch: &str,
        options: options::Write,
    ) -> Result<Reply, ApiError> {
        self.send(Verb::Patch(options.patch_type), target, &document(patch)?, &options).await
    }

    pub(super) async fn delete(&mut self, target: &Target, options: options::Delete) -> Result<Reply, ApiError> {
        let (resource, key) = self.locate(target).await?;
        let account = self.account(options.account.as_ref()).await?;
        self.send_delete(&resource, &key, options, account).await?;
        Ok(Reply::Nothing)
    }

    async fn send(
        &mut self,
        verb: Verb,
        target: &Target,
        body: &Value,
        options: &options::Write,
    ) -> Result<Reply, ApiError> {
        let context = self.context;
        let (resource, key) = self.locate(target).await?;
        // Not the manager of children or of status, whose fields an apply here would remove.
        let manager = match &options.field_manager {
            None => format!("{}/guest", context.manager),
            Some(suffix) if suffix.len() <= MAX_MANAGER_SUFFIX => format!("{}/guest/{suffix}", context.manager),
            Some(_) => return Err(ApiError::bad_request(format!("fieldManager is over {MAX_MANAGER_SUFFIX} bytes"))),
        };
        let account = self.account(options.account.as_ref()).await?;
        let (subresource, dry_run) = (options.subresource.as_deref(), options.dry_run);
        let write = Write { subresource, dry_run, ..Write::new(verb, &resource, &key, &manager, body) };
        let written = self.send_write(write, account).await?;
        self.warned(written.warnings);
        let is_whole = matches!(options.subresource.as_deref(), None | Some("status"));
        if is_whole
            && !options.dry_run
            && written.object.uid == self.parent.uid
            && resource.kind == self.watches.resource.kind
        {
            // The run has now seen this version, so its status may be written on top of it.
            self.parent = written.object.clone();
        }
        Ok(Reply::One(written.object.json.clone()))
    }
}
