//! The work that the peers in `tests/bench/peers` do too.

use serde::Deserialize;
use trimtab_sdk::{Patch, prelude::*};

const ITEM: Kind = Kind::new("test.trimtab.dev/v1", "Item", "items");

#[derive(Deserialize)]
struct Config {
    /// In a ring: the namespace to pass the counter to.
    next: Option<String>,
    /// If set, it only validates that no value is higher.
    limit: Option<u64>,
}

#[derive(Deserialize)]
struct Spec {
    value: u64,
}

trimtab_sdk::export!(module);

fn module(config: Config) -> Module {
    let items = match (config.next, config.limit) {
        (_, Some(limit)) => Controller::new("limit", ITEM, |_, _: Value| Ok(Outcome::converged()))
            .validate(move |_, item, _| validate(item, limit)),
        (Some(next), _) => {
            Controller::new("ring", ITEM, move |cx, item| pass_on(cx, item, &next)).may(ITEM, &["patch"])
        }
        _ => Controller::new("items", ITEM, reconcile).owns(Kind::CONFIG_MAP),
    };
    Module::new("bench", "1").controller(items)
}

fn reconcile(cx: &Context, item: Object<Spec>) -> Result<Outcome> {
    cx.ensure(json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": item.metadata.name},
        "data": {"value": item.spec.value.to_string()},
    }))?;
    Ok(Outcome::converged().status(json!({"observedGeneration": item.metadata.generation})))
}

fn pass_on(cx: &Context, item: Object<Spec>, next: &str) -> Result<Outcome> {
    if item.spec.value > 0 {
        cx.api(ITEM)
            .namespace(next)
            .patch(&item.metadata.name, Patch::Merge(json!({"spec": {"value": item.spec.value + 1}})))?;
    }
    Ok(Outcome::converged())
}

fn validate(item: Object<Spec>, limit: u64) -> Result<()> {
    if item.spec.value > limit { Err(Error::terminal("TooLarge", "the value is too large")) } else { Ok(()) }
}
