//! The rights that each call takes, for where no API server judges them: in a preview and in a case.

use serde_json::Value;
use trimtab_core::{Call, Kind, Target, WriteVerb, sent};

/// Verbs on one object, or on all of a kind if its name is empty.
pub struct Access {
    pub target: Target,
    pub subresource: Option<String>,
    pub verbs: &'static [&'static str],
}

/// `None` if `call` takes no right, or is malformed and so will be refused.
pub fn access_of(call: &Call) -> Option<Access> {
    let named = |kind, name: &str| Target { kind, namespace: None, name: name.into() };
    let target_of = |object| sent::target_of(&sent::document(object).ok()?).ok();
    let (target, verbs, options): (_, &[&str], _) = match call {
        Call::Get { target, options } => (target.clone(), &["get"], options),
        Call::List { kind, options } => (named(kind.clone(), ""), &["list"], options),
        Call::Children { kind, options } => (named(kind.clone(), ""), &["list", "watch"], options),
        Call::Ensure { child, options } => {
            (named(target_of(child)?.kind, ""), &["list", "watch", "create", "patch"], options)
        }
        Call::Write { verb: WriteVerb::Apply, object, options } => (target_of(object)?, &["patch"], options),
        Call::Write { verb: WriteVerb::Create, object, options } => (target_of(object)?, &["create"], options),
        Call::Write { verb: WriteVerb::Replace, object, options } => (target_of(object)?, &["update"], options),
        Call::Patch { target, options, .. } => (target.clone(), &["patch"], options),
        Call::Delete { target, options } => (target.clone(), &["delete"], options),
        _ => return None,
    };
    let options: Value = serde_json::from_str(options).unwrap_or_default();
    Some(match options["as"]["name"].as_str() {
        Some(account) => Access {
            target: named(Kind::new("v1", "ServiceAccount"), account),
            subresource: None,
            verbs: &["impersonate"],
        },
        None => Access { target, subresource: options["subresource"].as_str().map(String::from), verbs },
    })
}
