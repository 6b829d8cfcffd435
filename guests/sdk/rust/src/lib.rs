//! Write Trimtab guests in Rust.
//!
//! A guest is a function from an object to an [`Outcome`]. It is never told what changed, and it
//! declares no watches: whatever it reads through its [`Context`] is watched for it.
//!
//! ```
//! use serde::Deserialize;
//! use trimtab_sdk::prelude::*;
//!
//! const GREETING: Kind = Kind::new("example.org/v1", "Greeting", "greetings");
//!
//! #[derive(Deserialize)]
//! struct Spec {
//!     text: String,
//! }
//!
//! trimtab_sdk::export!(module);
//!
//! fn module(_: NoConfig) -> Module {
//!     let greetings = Controller::new("greeting", GREETING, reconcile).owns(Kind::CONFIG_MAP);
//!     Module::new("greeting", "1.0.0").controller(greetings)
//! }
//!
//! fn reconcile(cx: &Context, greeting: Object<Spec>) -> Result<Outcome> {
//!     cx.ensure(json!({
//!         "apiVersion": "v1",
//!         "kind": "ConfigMap",
//!         "metadata": {"name": greeting.metadata.name},
//!         "data": {"text": greeting.spec.text},
//!     }))?;
//!     Ok(Outcome::converged())
//! }
//! ```

mod api;
mod conditions;
mod context;
mod error;
pub mod http;
pub mod jobs;
mod kind;
mod module;
pub mod names;
mod object;
mod outcome;
pub mod selector;
pub mod time;
pub mod value;
mod webhooks;

#[doc(hidden)]
pub mod bindings;
#[doc(hidden)]
pub mod entry;

pub use api::{Api, Page, Patch, Propagation};
pub use conditions::{Condition, Conditions};
pub use context::{Context, Discovered, Ensure, Level, Update};
pub use error::{Error, Result};
pub use kind::Kind;
pub use module::{Cause, Controller, Module, NoConfig};
pub use object::{Metadata, Object, OwnerReference};
pub use outcome::Outcome;
pub use serde_json::{Value, json};

/// What most guests need.
pub mod prelude {
    pub use crate::{
        Cause, Condition, Conditions, Context, Controller, Ensure, Error, Kind, Module, NoConfig, Object, Outcome,
        Result, Update, Value, json,
    };
}

/// Makes the crate a guest.
///
/// It takes a `fn(Config) -> Module`, where `Config` is whatever `spec.config` deserializes into.
/// The function runs before each call, so controllers may capture the config. To refuse a config,
/// return `Result<Module>`.
#[macro_export]
macro_rules! export {
    ($module:path) => {
        const _: () = {
            // Only Wasm builds export it. Native builds are for the crate's own tests.
            #[allow(dead_code)]
            struct Guest;

            impl $crate::entry::Entry for Guest {
                fn module(config: $crate::Value) -> $crate::Result<$crate::Module> {
                    $crate::entry::build($module, config)
                }
            }

            #[allow(dead_code)]
            type Exported = $crate::entry::Exported<Guest>;
            #[cfg(target_family = "wasm")]
    $crate::bindings::export_reconciler!(Exported with_types_in $crate::bindings);
        };
    };
}
