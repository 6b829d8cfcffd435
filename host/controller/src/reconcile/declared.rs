//! Holds a preview to the rights that its module declares. It runs as a user, who may have far more.

use serde_json::Value;
use trimtab_core::{ApiError, Call, Target, WriteVerb, sent};

use super::Run;

impl Run<'_> {
    pub(super) async fn check_declared(&mut self, call: &Call) -> Result<(), ApiError> {
        let all_of = |kind| Target { kind, namespace: None, name: String::new() };
        let target_of = |object| sent::target_of(&sent::document(object)?);
        let (target, verbs, options): (_, &[&str], _) = match call {
            Call::Get { target, options } => (target.clone(), &["get"], options),
            Call::List { kind, options } => (all_of(kind.clone()), &["list"], options),
            Call::Children { kind, options } => (all_of(kind.clone()), &["list", "watch"], options),
            Call::Ensure { child, options } => {
                (all_of(target_of(child)?.kind), &["list", "watch", "create", "patch"], options)
            }
            Call::Write { verb: WriteVerb::Apply, object, options } => (target_of(object)?, &["patch"], options),
            Call::Write { verb: WriteVerb::Create, object, options } => (target_of(object)?, &["create"], options),
            Call::Write { verb: WriteVerb::Replace, object, options } => (target_of(object)?, &["update"], options),
            Call::Patch { target, options, .. } => (target.clone(), &["patch"], options),
            Call::Delete { target, options } => (target.clone(), &["delete"], options),
            _ => return Ok(()),
        };
        // A call whose options are malformed is refused when it is served.
        let options: Value = serde_json::from_str(options).unwrap_or_default();
        let checked = match options["as"]["name"].as_str() {
            Some(account) => self.config.revision.check_declared(["", "serviceaccounts", account], &["impersonate"]),
            None => {
                let plural = self.resource(&target.kind).await?.plural.clone();
                let resource =
                    options["subresource"].as_str().map_or(plural.clone(), |part| format!("{plural}/{part}"));
                self.config.revision.check_declared([target.kind.group(), &resource, &target.name], verbs)
            }
        };
        checked.inspect_err(|refusal| drop(self.report.undeclared.get_or_insert_with(|| refusal.clone())))
    }
}
