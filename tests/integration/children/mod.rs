//! A child ends up as if it had been created from its guest's present output, whatever its history.

mod defaults;
mod edits;
mod handover;
mod histories;
mod nulls;
mod recreating;
mod refusals;

use crate::support::*;

const POD: &str = "/spec/template/spec";

fn with_spec(child: Value, spec: Value) -> Value {
    merged(child, json!({"spec": spec}))
}

fn with_pod(child: Value, pod: Value) -> Value {
    with_spec(child, json!({"template": {"spec": pod}}))
}

fn claim(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("PersistentVolumeClaim", name, json!({"spec": spec}))
}

fn stateful_set(name: &str) -> Value {
    merged(deployment(name), json!({"kind": "StatefulSet"}))
}

/// A typed kind, with defaults and a list that merges.
fn add_appliances(world: &World) {
    let (mut appliances, string) = (crd("Appliance"), json!({"type": "string"}));
    let part = json!({"name": string, "size": {"type": "integer", "default": 1}});
    let spec = json!({
        "mode": {"type": "string", "default": "usual"},
        "note": string,
        "tags": {"type": "object", "additionalProperties": string},
        "values": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        "parts": {
            "type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"],
            "items": {"type": "object", "required": ["name"], "properties": part},
        },
    });
    appliances["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] =
        json!({"type": "object", "properties": spec});
    world.add_crd(&appliances);
    let published = || world.send("GET", "/openapi/v3/apis/test.trimtab.dev/v1", JSON, &Value::Null).1;
    eventually(|| published()["components"]["schemas"]["dev.trimtab.test.v1.Appliance"].is_object(), true);
}

/// Has the parent run `steps`, and waits for that to converge.
#[track_caller]
fn converge(world: &World, steps: &[Value]) -> Value {
    let generation = world.set_puppet("parent", json!({"steps": steps}))["metadata"]["generation"].take();
    let look = || {
        let status = world.field("Puppet", "parent", "/status");
        let is_done = status["observedGeneration"] == generation && status["results"][steps.len() - 1] != Value::Null;
        (!is_done).then(|| world.field(world.kind, "main", "/status/failing"))
    };
    eventually(look, None);
    world.results("parent")
}
