use serde::Deserialize;
use trimtab_sdk::prelude::*;

const GREETING: Kind = Kind::new("__NAME__.example.org/v1", "Greeting", "greetings");

#[derive(Deserialize)]
struct Spec {
    who: String,
}

trimtab_sdk::export!(module);

fn module(_: NoConfig) -> Module {
    let greetings = Controller::new("greeting", GREETING, reconcile).owns(Kind::CONFIG_MAP);
    Module::new("__NAME__", env!("CARGO_PKG_VERSION")).crd(include_str!("../crd.yaml")).controller(greetings)
}

/// Says what should exist. The host writes what differs, and deletes children that are no longer ensured.
fn reconcile(cx: &Context, greeting: Object<Spec>) -> Result<Outcome> {
    cx.ensure(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": greeting.metadata.name},
        "data": {"message": format!("Hello, {}!", greeting.spec.who)},
    }))?;
    Ok(Outcome::converged().status(json!({"observedGeneration": greeting.metadata.generation})))
}
