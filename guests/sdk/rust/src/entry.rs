//! What [`export!`](crate::export) expands into.

use std::marker::PhantomData;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Cause, Error, Module, Outcome, Result,
    bindings::{exports::trimtab::reconciler::guest, trimtab::reconciler::report},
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
        run::<E>(object, &context).unwrap_or_else(Outcome::failed).into()
    }

    fn finalize(object: String, context: String) -> guest::Outcome {
        Self::reconcile(object, context)
    }
}

#[derive(Deserialize)]
struct Call {
    controller: String,
    config: Value,
    /// Given to `finalize` alone, which is how the two are told apart.
    cause: Option<Cause>,
}

fn run<E: Entry>(object: String, context: &str) -> Result<Outcome> {
    report_panics();
    let call: Call = serde_json::from_str(context)?;
    E::module(call.config)?.run(&call.controller, object, call.cause)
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
