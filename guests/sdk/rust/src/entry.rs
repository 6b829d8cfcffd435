//! What [`export!`](crate::export) expands into.

use std::marker::PhantomData;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Cause, Context, Controller, Error, Module, Outcome, Result,
    bindings::{
        exports::trimtab::reconciler::{
            guest,
            webhooks::{self, Refusal},
        },
        trimtab::reconciler::report,
    },
};

/// The author's module function, without its config type.
pub trait Entry {
    /// Builds the module for `config`.
    fn module(config: Value) -> Result<Module>;
}

impl From<Module> for Result<Module> {
    fn from(module: Module) -> Self {
        Ok(module)
    }
}

/// Calls `module` with `config` as its own type.
pub fn build<C: DeserializeOwned, M: Into<Result<Module>>>(module: fn(C) -> M, config: Value) -> Result<Module> {
    module(serde_path_to_error::deserialize(config).map_err(|error| Error::terminal("InvalidConfig", error))?).into()
}

/// Implements the exports for an [`Entry`].
pub struct Exported<E>(PhantomData<E>);

impl<E: Entry> guest::Guest for Exported<E> {
    fn describe(config: String) -> Result<String, String> {
        report_panics();
        let module = serde_json::from_str(&config).map_err(Error::from).and_then(E::module);
        module.map(|module| module.describe().to_string()).map_err(|error| error.message().to_owned())
    }

    fn reconcile(object: String, context: String) -> guest::Outcome {
        let ran = choose::<E>(object, &context).and_then(|(controller, cx, cause)| controller.run(&cx, cause));
        ran.unwrap_or_else(Outcome::failed).into()
    }

    fn finalize(object: String, context: String) -> guest::Outcome {
        Self::reconcile(object, context)
    }
}

impl<E: Entry> webhooks::Guest for Exported<E> {
    fn mutate(object: String, old: Option<String>, context: String) -> Result<String, Refusal> {
        let (controller, cx, _) = choose::<E>(object, &context)?;
        Ok(defined(controller.webhooks.mutate)?(&cx, old.as_deref())?.to_string())
    }

    fn validate(object: String, old: Option<String>, context: String) -> Result<(), Refusal> {
        let (controller, cx, _) = choose::<E>(object, &context)?;
        Ok(defined(controller.webhooks.validate)?(&cx, old.as_deref())?)
    }

    fn validate_delete(object: String, context: String) -> Result<(), Refusal> {
        let (controller, cx, _) = choose::<E>(object, &context)?;
        Ok(defined(controller.webhooks.validate_delete)?(&cx, None)?)
    }

    fn convert(objects: String, api_version: String, context: String) -> Result<String, Refusal> {
        let (controller, cx, _) = choose::<E>(objects, &context)?;
        let (convert, objects) = (defined(controller.webhooks.convert)?, cx.parse::<Vec<Value>>()?);
        Ok(objects.into_iter().map(|object| convert(object, &api_version)).collect::<Result<Value>>()?.to_string())
    }
}

fn defined<T>(webhook: Option<T>) -> Result<T> {
    webhook.ok_or_else(|| Error::terminal("UnknownWebhook", "the controller has no such webhook"))
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { reason: error.reason().into(), message: error.message().into() }
    }
}

#[derive(Deserialize)]
struct Call {
    controller: String,
    config: Value,
    /// Given to `finalize` alone, which is how the two are told apart.
    cause: Option<Cause>,
}

fn choose<E: Entry>(object: String, context: &str) -> Result<(Controller, Context, Option<Cause>)> {
    report_panics();
    let call: Call = serde_json::from_str(context)?;
    let (controller, cx) = E::module(call.config)?.choose(&call.controller, object)?;
    Ok((controller, cx, call.cause))
}

fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or("no message");
        match panic.location() {
            Some(location) => report::abort(&format!("{message} ({location})")),
            None => report::abort(message),
        }
    }));
}
