//! What OpenStack's operator tested of itself. `make conformance` runs these on its CRD.

use super::*;

fn specs() -> [Value; 5] {
    let keys_and_hosts = [secret_at("key", "/runner/env/ssh_key"), secret_at("hosts", "/runner/inventory/hosts")];
    let inventories = [secret_at("two", "/runner/inventory/inv-2"), secret_at("one", "/runner/inventory/inv")];
    [
        json!({"image": "runner"}),
        json!({"playbookContents": PLAY}),
        json!({"playbook": "osp.edpm.ping", "extraMounts": keys_and_hosts}),
        json!({"extraMounts": inventories}),
        json!({"extraVars": {"text": "a", "nested": {"b": {"c": 1}}}}),
    ]
}

/// Both conditions, which must agree.
#[track_caller]
fn assert_conditions(status: &Value, expected: [&str; 4]) {
    let shown =
        |it: &Value| ["type", "status", "reason", "severity", "message"].map(|field| text(&it[field])).join("|");
    let conditions = Vec::from_iter(status["conditions"].as_array().unwrap().iter().map(shown));
    assert_eq!(conditions, ["Ready", "JobReady"].map(|name| format!("{name}|{}", expected.join("|"))));
}

fn hashes(status: &Value) -> Vec<&str> {
    status["hash"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn each_kind_of_play_runs_and_then_succeeds() {
    if lacks_controller_manager() {
        return;
    }
    let world = World::with_ansible(json!({}));
    for (n, spec) in specs().into_iter().enumerate() {
        let name = format!("play-{n}");
        world.set_play(&name, spec.clone());
        let status = world.await_job_status(&name, "Running");
        assert_conditions(&status, ["False", "Requested", "Info", "Job in progress"]);
        assert_eq!(hashes(&status), ["input"]);
        assert_eq!(world.field(EE, &name, "/spec/extraVars"), spec["extraVars"]);

        world.end_pod(&name, 0, "");
        let status = world.await_job_status(&name, "Succeeded");
        assert_conditions(&status, ["True", "Ready", "", "Job completed"]);
        assert_eq!(hashes(&status), ["ansibleee", "input"]);
    }
}

#[test]
fn each_kind_of_play_tells_of_a_failed_attempt() {
    if lacks_controller_manager() {
        return;
    }
    let world = World::with_ansible(json!({}));
    for (n, spec) in specs().into_iter().enumerate() {
        let name = format!("play-{n}");
        world.set_play(&name, spec);
        world.end_pod(&name, 2, "");
        let status = world.await_job_status(&name, "Failed");
        let message = "Job error occurred Internal error occurred: Job Attempt #1 Failed. Check job logs";
        assert_conditions(&status, ["False", "Error", "Warning", message]);
        assert_eq!(hashes(&status), ["input"]);
    }
}

#[test]
fn new_args_after_a_success_run_again_and_change_both_hashes() {
    if lacks_controller_manager() {
        return;
    }
    let world = running(json!({}));
    let first = finish(&world, 0);
    world.set_play("a", json!({"args": ["true"]}));
    assert_eq!(world.await_job_status("a", "Running")["hash"]["ansibleee"], first["hash"]["ansibleee"]);
    let second = finish(&world, 0);
    assert!(["input", "ansibleee"].iter().all(|key| first["hash"][key] != second["hash"][key]));
}

#[test]
fn a_bad_spec_is_refused_or_ends_in_a_condition_and_gets_no_job() {
    let world = running(json!({}));
    let clash = [secret_at("one", "/runner/inventory/hosts"), secret_at("two", "/runner/inventory//hosts/")];
    let inline = [secret_at("file", "/runner/inventory/inventory.yaml")];
    let debugger = json!([{"name": "ANSIBLE_ENABLE_TASK_DEBUGGER", "value": "1"}]);
    let cases = [
        (json!({"playbook": "/"}), true, "error checking sanity of playbook name/path:"),
        (json!({"env": debugger}), true, "ansible-runner does not support ANSIBLE_ENABLE_TASK_DEBUGGER"),
        (
            json!({"playbookContents": "- hosts: all\n\ttasks: []"}),
            false,
            "error checking sanity of an inline playbook:",
        ),
        (json!({"extraMounts": clash}), false, "inventory mount two overrides existing inventory location"),
        (json!({"extraMounts": inline, "inventory": "all:"}), false, "inventory mount file overrides existing"),
        (json!({"inventory": "x".repeat(200_000)}), false, "the inventory would take 195 KiB"),
    ];
    for (spec, has_rule, message) in cases {
        // The first is an update.
        for name in ["a", "new"] {
            let (code, answer) = world.try_apply(object(EE, name, json!({"spec": spec})), "", "test");
            if has_rule && data("").is_none() {
                assert_eq!(code, 422);
                assert_mentions(&text(&answer["message"]), &[message]);
            } else {
                let found = text(&world.await_job_reason(name, "InvalidSpec")["message"]);
                assert!(found.starts_with(message), "{found}");
            }
        }
    }
    assert_eq!(world.jobs_made(), 1);
}
