//! Objects as OpenStack's operator leaves them.

use super::*;

fn spec() -> Value {
    let init = json!({"name": "first", "image": "runner", "resources": {"limits": {"cpu": "0.5"}}});
    json!({
        "playbookContents": PLAY, "image": "runner", "extraVars": {"n": 1, "text": "a: b"},
        "initContainers": [init], "env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}],
    })
}

/// A world whose host is down.
fn before_takeover() -> World {
    let mut world = World::with_ansible(json!({}));
    world.stop_host();
    world
}

fn leave(world: &World, name: &str, job_status: &str, (holds, reason): (&str, &str)) {
    world.set_play(name, spec());
    let condition =
        |name| json!({"type": name, "status": holds, "reason": reason, "lastTransitionTime": "2024-01-01T00:00:00Z"});
    let hash = if job_status == "Succeeded" { json!({"ansibleee": "theirs"}) } else { json!({"input": "n4h5q"}) };
    let conditions = [condition("Ready"), condition("JobReady")];
    let status = json!({"JobStatus": job_status, "conditions": conditions, "hash": hash, "observedGeneration": 1});
    world.patch(EE, &format!("{name}/status"), json!({"status": status}));
}

fn leave_job(world: &World, name: &str, playbook: &str) -> String {
    let owner = json!({"apiVersion": api_version(EE), "kind": EE, "name": name, "uid": world.uid(EE, name), "controller": true});
    let container = json!({
        "name": "openstackansibleee", "image": "runner", "imagePullPolicy": "Always",
        "args": ["ansible-runner", "run", "/runner", "-p", "playbook.yaml", "-i", name],
        "env": [
            {"name": "A", "value": "1"},
            {"name": "A", "value": "2"},
            {"name": "RUNNER_PLAYBOOK", "value": format!("\n{playbook}\n\n")},
            {"name": "RUNNER_EXTRA_VARS", "value": "\nn: %!s(int=1)\ntext: a: b\n\n\n"},
        ],
    });
    let job = json!({
        "metadata": {"ownerReferences": [owner], "annotations": {"hash": "theirs"}},
        "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [container], "initContainers": spec()["initContainers"]}}},
    });
    text(&world.create(object("Job", name, job), "manager")["metadata"]["uid"])
}

#[test]
fn a_play_that_had_ended_is_not_run_again_until_it_is_edited() {
    if lacks_controller_manager() {
        return;
    }
    let mut world = before_takeover();
    leave(&world, "a", "Succeeded", ("True", "Ready"));
    leave_job(&world, "a", PLAY);
    world.end_pod("a", 0, "");
    leave(&world, "collected", "Succeeded", ("True", "Ready"));
    leave(&world, "failed", "Failed", ("False", "BackoffLimitExceeded"));
    leave(&world, "unseen", "Running", ("False", "Requested"));
    world.start_host();
    world.await_job_reason("unseen", "JobLost");
    for (name, job_status) in [("a", "Succeeded"), ("collected", "Succeeded"), ("failed", "Failed")] {
        world.nudge(EE, name);
        world.set_play(name, merged(spec(), json!({"backoffLimit": 1})));
        let status = world.await_job_status(name, job_status);
        assert_eq!(status["hash"]["ansibleee"] == "theirs", job_status == "Succeeded");
    }
    assert_eq!(world.jobs_made(), 0);
    world.set_play("a", merged(spec(), json!({"cmdLine": "-v"})));
    world.await_job_status("a", "Running");
    assert_ne!(finish(&world, 0)["hash"]["ansibleee"], "theirs");
}

#[test]
fn a_running_job_is_followed_if_it_is_for_the_spec_and_else_replaced_after_its_end() {
    if lacks_controller_manager() {
        return;
    }
    let mut world = before_takeover();
    let jobs = [("a", PLAY), ("outdated", "- hosts: earlier")].map(|(name, playbook)| {
        leave(&world, name, "Running", ("False", "Requested"));
        leave_job(&world, name, playbook)
    });
    world.start_host();
    for name in ["a", "outdated"] {
        world.nudge(EE, name);
    }
    assert_eq!(["a", "outdated"].map(|name| world.uid("Job", name)), jobs);
    assert_eq!(finish(&world, 0)["hash"]["ansibleee"], "theirs");
    world.end_pod("outdated", 0, "");
    await_another_job(&world, "outdated", &jobs[1]);
    eventually(|| world.jobs_made(), 1);
}

#[test]
fn an_edit_that_the_other_operator_never_saw_is_run() {
    let mut world = before_takeover();
    leave(&world, "a", "Succeeded", ("True", "Ready"));
    world.set_play("a", json!({"playbook": "other.yaml"}));
    world.start_host();
    world.await_job_status("a", "Running");
}

#[test]
fn someone_elses_job_of_the_same_name_is_left_alone() {
    let world = World::with_ansible(json!({}));
    let theirs = world.create(crate::support::job("a", "theirs"), "someone")["metadata"]["uid"].take();
    world.set_play("a", json!({}));
    assert_mentions(&text(&world.await_job_reason("a", "Error")["message"]), &["not made by this Reconciler"]);
    assert_eq!(world.uid("Job", "a"), theirs);
}
