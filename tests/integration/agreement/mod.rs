//! `trimtab test` and the host come to the same end in each case of `cases.yaml`.

use crate::support::*;

fn config() -> Value {
    let mut config = declaring(&[rule(&["*"], &["*"])]);
    config["description"]["controllers"][0]["finalizes"] = json!(true);
    config
}

fn cases() -> Vec<Value> {
    let written = trimtab_core::yaml::parse::<Value>(include_str!("cases.yaml")).unwrap();
    let complete = |(number, case): (usize, Value)| {
        let parent = object("Puppet", "$parent", json!({"metadata": {"namespace": "$home"}, "spec": {"steps": []}}));
        let case = merged(json!({"config": config(), "object": parent, "children": [], "given": []}), case).to_string();
        let named = |case: String, name: &&str| case.replace(&format!("${name}"), &format!("{name}-{number}"));
        serde_json::from_str(&["parent", "home", "far"].iter().fold(case, named)).unwrap()
    };
    written.into_iter().enumerate().map(complete).collect()
}

#[test]
fn trimtab_test_ends_each_shared_case_as_it_expects() {
    let (file, cases) = (tempfile::Builder::new().suffix(".yaml").tempfile().unwrap(), cases());
    std::fs::write(&file, trimtab_core::yaml::documents(&cases).unwrap()).unwrap();
    let said = exits(0, trimtab().arg("test").arg(file.path()).args(["--module", &guest_path("puppet")]));
    assert_mentions(&said, &[&format!("{} passed", cases.len())]);
}

#[test]
fn a_host_ends_each_shared_case_as_it_expects() {
    let world = World::alone("ClusterReconciler", &[]);
    let selector = json!({"matchExpressions": [{"key": "deselected", "operator": "DoesNotExist"}]});
    world.run_puppet(json!({"for": {"labelSelector": selector}, "config": config()}));
    for (number, case) in cases().iter().enumerate() {
        let [home, _] = ["home", "far"].map(|name| world.new_namespace(&format!("{name}-{number}")));
        assert_eq!(play(&world, &home, case), case["expect"], "{}", case["name"]);
    }
}

/// Has a Puppet ensure `children` with the options that their marks stand for, and waits for that run's status.
fn give_children(home: &Api, parent: &str, children: &[Value], mut spec: Value) {
    let ensure_as_marked = |child: &Value| {
        let is_set = |mark: &str| child["metadata"]["annotations"][format!("trimtab.dev/{mark}")] == "true";
        ensure_with(child.clone(), json!({"retain": is_set("retain"), "prunable": is_set("prunable")}))
    };
    spec["steps"] = children.iter().map(ensure_as_marked).collect();
    let generation = home.apply(object("Puppet", parent, json!({"spec": spec})))["metadata"]["generation"].take();
    eventually(|| home.field("Puppet", parent, "/status/observedGeneration"), generation);
}

fn play(world: &World, home: &Api, case: &Value) -> Value {
    let (parent, spec) = (text(&case["object"]["metadata"]["name"]), &case["object"]["spec"]);
    let [children, given] = ["children", "given"].map(|field| case[field].as_array().unwrap());
    for object in given {
        match object["metadata"]["annotations"]["trimtab.dev/parent"].as_str().and_then(|it| it.split_once('/')) {
            None => drop(home.apply(object.clone())),
            Some((_, other)) => {
                give_children(home, other, std::slice::from_ref(object), json!({}));
                give_children(home, other, &[], json!({"verdict": "progressing"}));
            }
        }
    }
    give_children(home, &parent, children, json!({"finalize": spec["finalize"].as_array().unwrap_or(&Vec::new())}));
    match case["finalize"].as_str() {
        Some("Deleted") => home.delete("Puppet", &parent),
        Some(_) => drop(home.patch("Puppet", &parent, json!({"metadata": {"labels": {"deselected": ""}}}))),
        None => drop(home.apply(case["object"].clone())),
    }
    match case["finalize"].is_string() {
        true => eventually(|| home.field("Puppet", &parent, "/metadata/finalizers"), Value::Null),
        false => world.nudge_in(home, "Puppet", &parent),
    }

    let (log, end) = (world.log(), format!("/{parent}}}"));
    let mut ends = log.lines().filter(|line| line.contains("run ended") && line.contains(&end));
    let outcome = ends.rfind(|line| !line.contains("outdated")).unwrap().rsplit('"').nth(1).unwrap();
    let warning =
        || home.list("Event").into_iter().find(|it| it["involvedObject"]["name"] == *parent && it["type"] == "Warning");
    eventually(|| warning().is_some(), ["failed", "terminal"].contains(&outcome));
    let mut deleted = Vec::from_iter(children.iter().chain(given).filter_map(|child| {
        let (kind, name) = (text(&child["kind"]), text(&child["metadata"]["name"]));
        let api = home.in_namespace(child["metadata"]["namespace"].as_str().unwrap_or(&home.namespace));
        let live = api.get(&kind, &name);
        (live.is_null() || live["metadata"]["deletionTimestamp"].is_string())
            .then(|| format!("{kind} {}/{name}", api.namespace))
    }));
    deleted.sort();
    json!({"outcome": outcome, "reason": warning().map(|it| text(&it["reason"])).unwrap_or_default(), "deleted": deleted})
}
