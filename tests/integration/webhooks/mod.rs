//! Admission and conversion by guests.

mod admission;
mod availability;
mod conversion;
mod power;

use crate::support::*;

const VALIDATING: &str = "ValidatingWebhookConfiguration";

/// `spec.check` and `spec.run` are statements for `validate` and `reconcile`.
const GUARD: &str = r#"import time
from trimtab import Failure, converged, kinds
LIMIT = 10
def reconcile(cx, puppet):
    exec(puppet["spec"].get("run", ""))
    return converged({"count": puppet["spec"].get("size")})
def mutate(cx, puppet, old):
    puppet["spec"].setdefault("size", 1)
    return puppet
def validate(cx, puppet, old):
    spec = puppet["spec"]
    if old and spec["size"] < old["spec"].get("size", 0):
        raise Failure("Shrinks", "the size may not shrink")
    if spec["size"] > LIMIT:
        raise Failure("TooLarge", f"the limit is {LIMIT}")
    exec(spec.get("check", ""))
"#;

fn set_script(world: &World, script: &str) {
    world.apply(object("ConfigMap", "module", json!({"data": {"app.py": script}})));
}

/// With every right, and `spec` merged into the Reconciler's.
fn set_up(world: &World, script: &str, spec: Value) {
    link_into(&world.cache_dir(), interpreters());
    world.apply(object("ServiceAccount", "guest", json!({})));
    world.grant(&[rule(&["*"], &["*"])]);
    set_script(world, script);
    world.set_reconciler("main", merged(json!({"module": {"configMap": {"key": "app.py"}}}), spec));
}

fn guarded_by(script: &str, arguments: &[&str], spec: Value) -> World {
    let world = World::new(&[arguments, &[WEBHOOKS]].concat());
    set_up(&world, script, spec);
    world.await_ready();
    world
}

/// Why the API server has refused; empty if it has not.
fn refusal((code, answer): (u16, Value)) -> String {
    if code < 300 { String::new() } else { format!("{code} {}", text(&answer["message"])) }
}

fn try_puppet(api: &Api, name: &str, spec: Value) -> String {
    refusal(api.try_apply(object("Puppet", name, json!({"spec": spec})), "", "test"))
}

/// Those of the world's host.
fn configurations(world: &World, kind: &str) -> Vec<Value> {
    let is_own = |it: &Value| it["metadata"]["labels"]["trimtab.dev/host-namespace"] == world.home;
    world.list(kind).into_iter().filter(is_own).collect()
}
