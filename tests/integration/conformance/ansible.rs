//! The examples and kuttl cases of OpenStack's operator, on its CRD.

use super::*;

fn world() -> World {
    let world = World::with_real_ansible(json!({}));
    let crd = world.get("CustomResourceDefinition", "openstackansibleees.ansibleee.openstack.org");
    assert!(!crd.to_string().contains("ansibleResult"), "this is our own CRD");
    world
}

fn is_there(world: &World, wanted: &Value) -> bool {
    world.list(&text(&wanted["kind"])).into_iter().any(|live| {
        includes(&merged(live, json!({"apiVersion": wanted["apiVersion"], "kind": wanted["kind"]})), wanted)
    })
}

/// One case pins integers that are garbled, which is mended here.
fn mended(wanted: &Value) -> Value {
    let garbled = |text: String, n| text.replace(&format!("%!s(int={n})"), &format!("{n}"));
    serde_json::from_str(&(0..10).fold(wanted.to_string(), garbled)).unwrap()
}

#[test]
fn the_kuttl_cases_pass() {
    for case in entries("ansibleee/kuttl") {
        let world = world();
        let mut files = entries(&format!("ansibleee/kuttl/{case}"));
        files.sort_by_key(|file| {
            (file[..2].to_owned(), file.ends_with("-assert.yaml") || file.ends_with("-errors.yaml"))
        });
        for file in files {
            for document in documents(&format!("ansibleee/kuttl/{case}/{file}")) {
                let is_error = file.ends_with("-errors.yaml");
                if is_error || file.ends_with("-assert.yaml") {
                    println!("{case}/{file}: {}", document["kind"]);
                    within(PATIENCE, || is_there(&world, &mended(&document)), !is_error);
                } else if let Some(doomed) = document["delete"].as_array() {
                    doomed.iter().for_each(|it| world.delete(&text(&it["kind"]), &text(&it["name"])));
                    // The case names its pod wrongly, and so would not notice one that stayed.
                    within(PATIENCE, || world.list("Pod").len(), 0);
                } else {
                    world.apply(document);
                }
            }
        }
    }
}

fn examples() -> Vec<Value> {
    entries("ansibleee/examples").iter().flat_map(|file| documents(&format!("ansibleee/examples/{file}"))).collect()
}

/// They name hosts that are not ours, so no pod is started.
#[test]
fn each_example_gets_the_job_that_it_describes() {
    let world = World::with_ansible(json!({}));
    for example in examples().into_iter().filter(|example| example["kind"] == EE) {
        let (name, spec) = (text(&example["metadata"]["name"]), example["spec"].clone());
        world.create(example, "test");
        world.await_job_status(&name, "Running");
        let mounts = |field: &str| {
            let entries = spec["extraMounts"].as_array().into_iter().flatten();
            Some(Vec::from_iter(entries.flat_map(|entry| entry[field].as_array().unwrap())))
                .filter(|all| !all.is_empty())
        };
        let file = spec["playbook"].as_str().unwrap_or("playbook.yaml");
        let texts =
            [("INVENTORY", spec["inventory"].as_str()), ("PLAYBOOK", spec["playbookContents"].as_str().or(Some(file)))];
        let variables = texts.iter().filter_map(|(name, text)| {
            Some(json!({"name": format!("RUNNER_{name}"), "value": format!("\n{}\n\n", (*text)?)}))
        });
        let container = json!({
            "name": "openstackansibleee",
            "image": "quay.io/openstack-k8s-operators/openstack-ansibleee-runner:latest",
            "args": ["ansible-runner", "run", "/runner", "-p", file, "-i", name],
            "env": Vec::from_iter(spec["env"].as_array().into_iter().flatten().cloned().chain(variables)),
            "volumeMounts": mounts("mounts"),
        });
        let pod = world.field("Job", &name, "/spec/template/spec");
        assert!(includes(&pod, &json!({"containers": [container], "volumes": mounts("volumes")})), "{name}: {pod}");
    }
    assert!(world.jobs_made() > 0);
}

#[test]
fn the_examples_that_are_aimed_at_localhost_succeed() {
    let world = world();
    let is_local = |example: &Value| text(&example["spec"]["inventory"]).contains("ansible_connection: local");
    let (local, others): (Vec<_>, Vec<_>) = examples().into_iter().partition(is_local);
    others.into_iter().filter(|example| example["kind"] != EE).for_each(|example| drop(world.apply(example)));
    assert!(!local.is_empty());
    for example in local {
        let name = text(&world.apply(example)["metadata"]["name"]);
        let tasks = condition(&world.await_job_status(&name, "Succeeded"), "TasksSucceeded");
        assert_eq!(tasks["message"], "ok=2 changed=0 failed=0 unreachable=0");
    }
}
