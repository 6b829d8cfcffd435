//! Random histories of contents and edits by hand, each against a dry-run create of its last content.

use fastrand::Rng;

use super::*;

const STEPS: usize = 12;

/// One of the choices for each field, where null is to leave it out.
fn draw(rng: &mut Rng, choices: Value) -> Value {
    let fields = choices.as_object().unwrap().iter();
    let drawn = fields.map(|(name, all)| (name, rng.choice(all.as_array().unwrap()).unwrap().clone()));
    drawn.filter(|(_, value)| !value.is_null()).collect()
}

fn some_of(rng: &mut Rng, mut items: Vec<Value>) -> Vec<Value> {
    rng.shuffle(&mut items);
    items.truncate(rng.usize(..=items.len()));
    items
}

fn pod(rng: &mut Rng) -> Value {
    let source = json!({"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let variables = ["A", "B", "C"]
        .map(|name| merged(json!({"name": name}), rng.choice([json!({"value": "1"}), source.clone()]).unwrap()));
    let choices = json!({
        "name": ["main"], "image": ["app", "app:1", "app:latest"], "env": [some_of(rng, variables.into())],
        "ports": [null, [{"containerPort": 80}], [{"containerPort": 80, "protocol": "UDP"}]],
        "readinessProbe": [null, {"httpGet": {"port": 80}}, {"exec": {"command": ["true"]}, "periodSeconds": 3}],
        "resources": [null, {"limits": {"cpu": 0.5}}],
    });
    let first = ["one", "two"].map(|name| json!({"name": name, "image": "init:1"}));
    let choices = json!({
        "containers": [[draw(rng, choices)]], "initContainers": [some_of(rng, first.into())],
        "serviceAccountName": [null, "strong"], "nodeSelector": [null, {"a": "1"}, {"b": "2"}],
        "volumes": [null, [{"name": "data"}], [{"name": "data", "secret": {"secretName": "a"}}]],
    });
    json!({"metadata": {"labels": {"app": "test"}}, "spec": draw(rng, choices)})
}

fn content(rng: &mut Rng, kind: &str) -> Value {
    let selector = json!([{"matchLabels": {"app": "test"}}]);
    let choices = match kind {
        "Deployment" => json!({
            "selector": selector, "template": [pod(rng)], "replicas": [null, 0, 2], "paused": [true],
            "strategy": [null, {"type": "Recreate"}, {"rollingUpdate": {"maxSurge": 2}}], "minReadySeconds": [null, 5],
        }),
        "StatefulSet" => json!({
            "selector": selector, "template": [pod(rng)], "replicas": [0],
            "updateStrategy": [null, {"type": "OnDelete"}, {"type": "RollingUpdate"}, {"rollingUpdate": {"partition": 1}}],
        }),
        "Service" => {
            let ports = vec![
                json!({"name": "b", "port": 81, "targetPort": "web"}),
                json!({"name": "c", "port": 53, "protocol": "UDP"}),
            ];
            let first = draw(rng, json!({"name": ["a", "renamed"], "port": [80, 82], "targetPort": [null, 8080]}));
            let ports = [vec![first], some_of(rng, ports)].concat();
            json!({
                "selector": [{"app": "a"}, {"app": "a", "track": "b"}], "ports": [ports],
                "type": [null, "NodePort", "LoadBalancer"], "sessionAffinity": [null, "ClientIP"],
                "ipFamilyPolicy": [null, "PreferDualStack"],
            })
        }
        "NetworkPolicy" => json!({
            "podSelector": [{}, selector[0]], "ingress": [null, [], [{"ports": [{"port": 80}]}]],
            "egress": [null, [{"ports": [{"port": 53, "protocol": "UDP"}]}]], "policyTypes": [null, null, ["Egress"]],
        }),
        "Job" => json!({
            "template": [job("", rng.choice(["one", "one", "one", "two"]).unwrap())["spec"]["template"]], "suspend": [true],
            "parallelism": [null, 2], "completions": [null, null, 3], "backoffLimit": [null, 2], "activeDeadlineSeconds": [null, 600],
        }),
        _ => json!({
            "mode": [null, "fast"], "tags": [null, {}, {"a": "1"}, {"b": "2"}], "values": [null, {"on": false}, {"a": {"b": 1}}],
            "parts": [some_of(rng, vec![json!({"name": "a"}), json!({"name": "b", "size": 2}), json!({"name": "c"})])],
        }),
    };
    object(kind, "child", json!({"spec": draw(rng, choices)}))
}

/// JSON patches that each undo something of `value`. None adds a field, which would be the editor's to keep.
fn edits(path: &str, value: &Value, all: &mut Vec<Value>) {
    let is_key = ["/name", "/port", "/containerPort", "/protocol"].iter().any(|key| path.ends_with(key));
    let replace = |value: Value| json!({"op": "replace", "path": path, "value": value});
    match value {
        _ if is_key => return,
        Value::Object(fields) => fields.iter().for_each(|(name, it)| edits(&format!("{path}/{name}"), it, all)),
        Value::Array(items) => {
            all.extend(
                (items.len() > 1)
                    .then(|| json!({"op": "move", "from": format!("{path}/1"), "path": format!("{path}/0")})),
            );
            items.iter().enumerate().for_each(|(at, it)| edits(&format!("{path}/{at}"), it, all));
        }
        Value::String(text) => all.push(replace(json!(format!("{text}x")))),
        other => all.extend(other.as_u64().map(|number| replace(json!(number + 1)))),
    }
    // An empty list that has gone is no drift, since many controllers drop those when they write.
    // Removing this strategy adds a partition, which the server records as the editor's.
    let adds_a_field = path.starts_with("/spec/updateStrategy");
    all.extend(
        (path != "/spec" && *value != json!([]) && !adds_a_field).then(|| json!({"op": "remove", "path": path})),
    );
}

/// Its spec, without what the server allocates or makes of its name.
fn comparable(object: &Value) -> Value {
    let mut spec = object["spec"].clone();
    let blank = |value: Option<&mut Value>| value.into_iter().for_each(|value| *value = json!("any"));
    let of_job = ["/selector", "/template/metadata"].into_iter().filter(|_| object["kind"] == "Job");
    let ports = (0..3).map(|at| format!("/ports/{at}/nodePort"));
    of_job
        .chain(["/clusterIP", "/clusterIPs"])
        .map(String::from)
        .chain(ports)
        .for_each(|at| blank(spec.pointer_mut(&at)));
    spec
}

/// `SEEDS=100` tries more.
#[test]
fn whatever_its_history_a_child_ends_up_as_a_new_one_would() {
    let world = World::new(&[]);
    add_appliances(&world);
    world.run_puppet(json!({}));
    for seed in 0..std::env::var("SEEDS").map_or(1, |count| count.parse().unwrap()) {
        std::thread::scope(|scope| {
            for kind in ["Deployment", "StatefulSet", "Service", "NetworkPolicy", "Job", "Appliance"] {
                let world = &world;
                scope.spawn(move || follow_a_history(world, kind, seed));
            }
        });
    }
}

fn follow_a_history(world: &World, kind: &str, seed: u64) {
    let (mut rng, parent, mut uid) = (Rng::with_seed(seed), kind.to_lowercase(), None);
    // Only the Job's contents differ in what cannot be changed.
    let options = json!({"update": if kind == "Job" { "ApplyOrRecreate" } else { "Apply" }});
    for step in 0..STEPS {
        let (child, mut all) = (content(&mut rng, kind), Vec::new());
        let named = merged(child.clone(), json!({"metadata": {"name": "fresh"}}));
        let fresh = comparable(&accepted(world.send("POST", &world.path(kind, "?dryRun=All"), JSON, &named)));
        let await_fresh = |after: &Value| {
            let differs = || Some(comparable(&world.get(kind, "child"))).filter(|live| *live != fresh);
            let report = |live| {
                format!(
                    "seed {seed}, step {step}, after {after}:\n{live}\nis not\n{fresh}\n{}",
                    world.field("Reconciler", "main", "/status/failing")
                )
            };
            eventually(|| differs().map(report), None);
        };
        world.play(&parent, &[ensure_with(child.clone(), options.clone())]);
        await_fresh(&child);

        edits("/spec", &child["spec"], &mut all);
        rng.shuffle(&mut all);
        let path = world.path(kind, "child?fieldManager=someone");
        let is_taken =
            |edit: &&Value| world.send("PATCH", &path, "application/json-patch+json", &json!([edit])).0 == 200;
        await_fresh(all.iter().find(is_taken).unwrap_or(&Value::Null));
        let now = world.uid(kind, "child");
        assert!(kind == "Job" || *uid.get_or_insert(now.clone()) == now, "the {kind} was made anew");
    }
}
