//! The plain writes: `apply`, `create`, `replace`, `patch` and `delete`. They are sent each time, leave no marks and
//! prove no ownership. They have a field manager of their own, so they never remove a field of a child or of the
//! status.

use serde_json::{Value, json};
use trimtab_core::{
    ApiError, Key, Reason, Reply, Target, WriteVerb,
    child::set_field,
    options,
    sent::{document, target_of},
};
use trimtab_kube::{Object, Result, Verb, Write, Written};

use super::{
    Run,
    rules::{Allowed, Relation},
};

/// With the Reconciler's own part, a field manager's name stays within the server's 128 bytes.
const MAX_MANAGER_SUFFIX: usize = 48;

impl Run<'_> {
    pub(super) async fn write(&mut self, verb: WriteVerb, object: &str, options: options::Write) -> Result<Reply> {
        let object = document(object)?;
        let verb = match verb {
            WriteVerb::Apply => Verb::Apply { force: options.force },
            WriteVerb::Create => Verb::Create,
            WriteVerb::Replace => Verb::Replace,
        };
        self.send(verb, &target_of(&object)?, &object, &options).await
    }

    pub(super) async fn patch(&mut self, target: &Target, patch: &str, options: options::Write) -> Result<Reply> {
        self.send(Verb::Patch(options.patch_type), target, &document(patch)?, &options).await
    }

    pub(super) async fn delete(&mut self, target: &Target, options: options::Delete) -> Result<Reply> {
        let (resource, key) = self.locate(target).await?;
        let account = self.account(options.account.as_ref()).await?;
        // Deleting its Job is how a guest runs that again.
        let may_be_child = self.context.inventory.has(&resource.kind) && !resource.kind.is("batch", "Job");
        if may_be_child
            && !options.dry_run
            && self.report.deletions.allowed != Allowed::All
            && let Some(child) = self.watches.children(&resource)?.get(&key).await?
            && matches!(self.ownership().relation(&resource.kind, &child), Relation::Own | Relation::Unlinked)
            && self.must_wait(&resource.kind, &child, "deleted by the guest")
        {
            let message = format!(
                "{} {key} is a child from before the Reconciler changed; approve its deletion with `trimtab promote`",
                resource.kind.kind
            );
            return Err(ApiError::new(409, Reason::DeletionPending, message));
        }
        self.send_delete(&resource, &key, options, account).await?;
        Ok(Reply::Nothing)
    }

    async fn send(&mut self, verb: Verb, target: &Target, body: &Value, options: &options::Write) -> Result<Reply> {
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
        let is_whole = matches!(subresource, None | Some("status")) && !dry_run && !matches!(verb, Verb::Create);
        let written = match is_whole && key == self.parent.key && resource.kind == self.watches.resource.kind {
            true => self.write_parent(write, account).await?,
            false => self.send_write(write, account).await?,
        };
        self.warned(written.warnings);
        Ok(Reply::One(written.object.json.clone()))
    }

    /// The run may go on from the result only if nothing has come between, which takes a precondition to tell.
    async fn write_parent(&mut self, write: Write<'_>, account: Option<Key>) -> Result<Written> {
        if let Some(body) = pinned_to(&self.parent, write.body) {
            match self.send_write(Write { body: &body, ..write }, account.clone()).await {
                Err(error) if error.is_conflict() => {}
                // An apply makes an object that has gone anew, whatever version it names.
                Ok(written) if written.object.uid != self.parent.uid => return Ok(written),
                written => return written.inspect(|it| self.parent = it.object.clone()),
            }
        }
        // The guest's write is due all the same.
        self.send_write(write, account).await.inspect(|_| self.calls.has_missed_an_edit = true)
    }
}

/// `body`, for this very version of `parent` alone. `None` if the guest has named another.
fn pinned_to(parent: &Object, body: &Value) -> Option<Value> {
    let (mut body, at, version) = (body.clone(), "/metadata/resourceVersion", json!(parent.resource_version));
    let is_other = |named: &Value| named.as_str().is_some_and(|it| !it.is_empty() && it != version);
    match &mut body {
        Value::Array(operations) if operations.iter().any(|it| it["path"] == at && is_other(&it["value"])) => {
            return None;
        }
        Value::Array(operations) => operations.push(json!({"op": "replace", "path": at, "value": version})),
        object if is_other(&object["metadata"]["resourceVersion"]) => return None,
        object => set_field(object, at, Some(version)),
    }
    Some(body)
}
