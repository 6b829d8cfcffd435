//! Calls the optional export `webhooks`.

use trimtab_core::{Failure, Invocation, Webhook};
use wasmtime::{
    Store,
    component::{ComponentType, Instance, Lift},
};

use crate::{exports::call, imports::State};

pub(crate) const EXPORT: &str = "trimtab:reconciler/webhooks@0.1.0";

#[derive(ComponentType, Lift)]
#[component(record)]
struct Refusal {
    reason: String,
    message: String,
}

/// What it has returned, if it is one that returns anything.
pub(crate) async fn invoke(
    instance: Instance,
    store: &mut Store<State>,
    (webhook, invocation): (Webhook, &Invocation),
    context: &str,
) -> wasmtime::Result<Result<Option<String>, Failure>> {
    let (function, object, old) = ([EXPORT, webhook.as_str()], &*invocation.object, invocation.old.as_deref());
    let some = |(result,): (Result<String, Refusal>,)| result.map(Some);
    let none = |(result,): (Result<(), Refusal>,)| result.map(|()| None);
    let result = match webhook {
        Webhook::Mutate => some(call(instance, store, function, (object, old, context)).await?),
        Webhook::Validate => none(call(instance, store, function, (object, old, context)).await?),
        Webhook::ValidateDelete => none(call(instance, store, function, (object, context)).await?),
        Webhook::Convert => some(call(instance, store, function, (object, &*invocation.api_version, context)).await?),
    };
    Ok(result.map_err(|Refusal { reason, message }| Failure::new(&reason, &message, true)))
}
