//! Objects, and steps for the puppet guest.

use super::*;

pub fn object(kind: &str, name: &str, rest: Value) -> Value {
    merged(json!({"apiVersion": api_version(kind), "kind": kind, "metadata": {"name": name}}), rest)
}

pub fn config_map(name: &str, value: &str) -> Value {
    object("ConfigMap", name, json!({"data": {"k": value}}))
}

fn pod_template(image: &str) -> Value {
    let container = json!({"name": "main", "image": image, "resources": {"requests": {"cpu": 0.5}}, "ports": [{"containerPort": 80}]});
    json!({"metadata": {"labels": {"app": "test"}}, "spec": {"containers": [container]}})
}

pub fn deployment(name: &str) -> Value {
    let spec = json!({"replicas": 0, "selector": {"matchLabels": {"app": "test"}}, "template": pod_template("one")});
    object("Deployment", name, json!({"spec": spec}))
}

pub fn service(name: &str) -> Value {
    object("Service", name, json!({"spec": {"selector": {"app": "test"}, "ports": [{"port": 80}]}}))
}

pub fn job(name: &str, image: &str) -> Value {
    object(
        "Job",
        name,
        json!({"spec": {"template": merged(pod_template(image), json!({"spec": {"restartPolicy": "Never"}}))}}),
    )
}

pub fn ensure(child: Value) -> Value {
    ensure_with(child, json!({}))
}

pub fn ensure_with(child: Value, options: Value) -> Value {
    json!({"op": "ensure", "object": child, "options": options})
}

/// A step that names its object, such as `get`.
pub fn step(op: &str, kind: &str, name: &str) -> Value {
    json!({"op": op, "apiVersion": api_version(kind), "kind": kind, "name": name})
}

pub fn with_options(step: Value, options: Value) -> Value {
    merged(step, json!({"options": options}))
}

/// A step whose result differs in each run.
pub fn clock() -> Value {
    json!({"op": "clock"})
}

/// A step that holds its run open until [`World::release`] is called with this name.
pub fn wait_for(name: &str) -> Value {
    step("wait", "ConfigMap", name)
}

/// A step whose failure becomes its result.
pub fn attempt(step: Value) -> Value {
    merged(step, json!({"try": true}))
}

pub fn rule(resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": ["*"], "resources": resources, "verbs": verbs})
}

/// The part of the puppet's config that has it declare `rules`.
pub fn declaring(rules: &[Value]) -> Value {
    let controller =
        json!({"name": "puppet", "for": {"apiVersion": "test.trimtab.dev/v1", "kind": "Puppet"}, "rules": rules});
    json!({"description": {"name": "puppet", "controllers": [controller]}})
}

/// What the host itself needs for Puppets, and to read its module.
pub fn least_rules() -> Vec<Value> {
    let module = merged(rule(&["configmaps"], &["list", "watch"]), json!({"resourceNames": ["module"]}));
    vec![rule(&["puppets", "puppets/status", "puppets/finalizers"], &["*"]), module]
}

/// The part of a Reconciler's spec that takes its module from `image`.
pub fn from_image(image: &str, more: Value) -> Value {
    json!({"module": {"oci": merged(json!({"image": image}), more)}})
}

/// A namespaced kind in `test.trimtab.dev` that holds nearly anything.
pub fn crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let free = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let status = merged(free.clone(), json!({"properties": {"count": {"type": "integer", "minimum": 0}}}));
    json!({
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.test.trimtab.dev")},
        "spec": {
            "group": "test.trimtab.dev",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": free, "status": status}}},
            }],
        },
    })
}
