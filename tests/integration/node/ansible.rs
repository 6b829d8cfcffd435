//! Real playbooks, in the runner's image.

use crate::support::*;

/// It leaves a line in `/shared/runs` for each execution, and then does `tasks`.
fn play(tasks: Value) -> String {
    let count = json!({"name": "count", "shell": "echo {{ mark | default('ran') }} >>/shared/runs"});
    let tasks = [&[count], &tasks.as_array().unwrap()[..]].concat();
    json!([{"hosts": "localhost", "gather_facts": false, "tasks": tasks}]).to_string()
}

fn read(world: &World, name: &str) -> String {
    std::fs::read_to_string(world.shared(name)).unwrap_or_default()
}

fn assert_no_refusals(world: &World) {
    let refused = world.requests().into_iter().filter(|request| request.code == 403);
    assert_eq!(Vec::from_iter(refused.map(|request| request.uri)), [""; 0]);
}

#[test]
fn variables_keep_their_types_and_their_text_and_an_edit_runs_again() {
    let world = World::with_real_ansible(json!({}));
    let vars = json!({
        "number": 1, "fraction": 1e21, "truth": true, "nested": {"list": [1, "2", {"on": "off"}], "none": null},
        "texts": ["no", "1:30", "0x1f", "2024-01-01", "a: b\nc: #d", " é😀\u{85}", "", "$(HOME) pa$$word", "{{ 7 * 7 }}", "{% if %}"],
    });
    let dump = json!([{"copy": {"dest": "/shared/vars", "content": "{{ given | to_json }}", "mode": "0644"}}]);
    let spec = json!({"playbookContents": format!("---\n{}", play(dump)), "extraVars": {"given": vars}});
    world.create(object(EE, "a", json!({"spec": spec})), "test");
    let status = world.await_job_status("a", "Succeeded");
    assert_eq!(serde_json::from_str::<Value>(&read(&world, "vars")).unwrap(), vars);
    assert_eq!(status["ansibleResult"], json!({"ok": 2, "changed": 2, "failed": 0, "unreachable": 0, "skipped": 0}));

    world.patch(EE, "a", json!({"spec": {"cmdLine": "-e mark=again"}}));
    world.await_job_status("a", "Succeeded");
    assert_eq!(read(&world, "runs"), "ran\nagain\n");
    assert_no_refusals(&world);
}

#[test]
fn a_failing_playbook_is_tried_up_to_the_limit_and_names_the_task_that_counted() {
    let world = World::with_real_ansible(json!({}));
    let tasks = json!([
        {"name": "ignored", "fail": {}, "ignore_errors": true},
        {"block": [{"name": "rescued", "fail": {}}], "rescue": [{"debug": {}}]},
        {"name": "broken", "fail": {"msg": "on purpose {{ item }} {{ '\u{1}' * 9000 }}"}, "loop": [1, 2]},
    ]);
    world.set_play("a", json!({"playbookContents": play(tasks), "backoffLimit": 1}));
    world.await_job_reason("a", "BackoffLimitExceeded");
    let status = world.await_job_status("a", "Failed");
    let expected = r#"failed=1 unreachable=0; task "broken" failed on localhost: on purpose 1"#;
    assert_mentions(&text(&condition(&status, "TasksSucceeded")["message"]), &[expected]);
    assert_eq!(status["ansibleResult"]["firstFailure"]["task"], "broken");
    assert_eq!(read(&world, "runs"), "ran\nran\n");
    assert_no_refusals(&world);
}

#[test]
fn a_playbook_that_cannot_be_read_or_ends_late_says_so() {
    let world = World::with_real_ansible(json!({}));
    let limit = |seconds: &str| json!([{"name": "RUNNER_JOB_TIMEOUT", "value": seconds}]);
    let cases = [
        (
            "absent",
            json!({"playbook": "absent.yaml", "restartPolicy": "OnFailure", "backoffLimit": 1}),
            "absent.yaml could not be found",
        ),
        (
            "late",
            json!({"playbookContents": play(json!([{"command": "sleep 100"}])), "env": limit("1")}),
            "out of time",
        ),
        ("unclear", json!({"env": limit("soon")}), "set RUNNER_JOB_TIMEOUT to a number"),
    ];
    for (name, spec, _) in &cases {
        world.set_play(name, merged(json!({"backoffLimit": 0}), spec.clone()));
    }
    for (name, _, mention) in cases {
        world.await_job_reason(name, "BackoffLimitExceeded");
        assert_mentions(&text(&world.field(EE, name, "/status/ansibleResult/firstFailure/message")), &[mention]);
    }
}

#[test]
fn an_inventory_comes_from_a_secret_and_an_unreachable_host_is_counted() {
    let world = World::with_real_ansible(json!({}));
    let mount = json!({
        "volumes": [{"name": "hosts", "secret": {"secretName": "hosts"}}],
        "mounts": [{"name": "hosts", "mountPath": "/runner/inventory/hosts", "subPath": "hosts"}],
    });
    let playbook = play(json!([])).replace("localhost", "all");
    // Nothing listens there, in the pod's own network.
    let inline = "all: {hosts: {gone: {ansible_host: 127.0.0.1, ansible_port: 1}}}";
    world.set_play(
        "a",
        json!({"playbookContents": playbook, "extraMounts": [mount], "inventory": inline, "backoffLimit": 0}),
    );
    assert_mentions(&text(&world.await_job_reason("a", "FailedMount")["message"]), &[r#"secret "hosts" not found"#]);

    let hosts = "near ansible_connection=local ansible_python_interpreter=python3 mark=secret\n";
    world.apply(object("Secret", "hosts", json!({"stringData": {"hosts": hosts}})));
    world.await_job_reason("a", "BackoffLimitExceeded");
    let result = world.field(EE, "a", "/status/ansibleResult");
    assert_eq!(
        (&result["ok"], &result["unreachable"], &result["firstFailure"]["host"]),
        (&json!(1), &json!(1), &json!("gone"))
    );
    assert_mentions(&text(&result["firstFailure"]["message"]), &["Connection refused"]);
    assert_eq!(read(&world, "runs"), "secret\n");
    assert_no_refusals(&world);
}

#[test]
fn a_pod_that_cannot_be_pulled_or_scheduled_says_so() {
    let world = World::with_real_ansible(json!({}));
    let absent = format!("{}/absent:1", node_registry());
    let sidecar = json!({"name": "side", "image": format!("{}/busybox", node_registry()), "restartPolicy": "Always"});
    let pod = json!({"playbookContents": play(json!([])), "initContainers": [sidecar]});
    world.set_play("pull", merged(pod.clone(), json!({"image": absent})));
    let huge = json!({"name": "huge", "image": runner_image(), "resources": {"requests": {"cpu": 1000}}});
    world.set_play("place", json!({"initContainers": [huge]}));
    assert_mentions(&text(&world.await_job_reason("pull", "ImagePullFailed")["message"]), &[&absent]);
    assert_mentions(&text(&world.await_job_reason("place", "Unschedulable")["message"]), &["Insufficient cpu"]);
    world.set_play("pull", pod);
    within(PATIENCE, || read(&world, "runs"), "ran\n");
}

#[test]
fn a_kill_and_a_swap_in_mid_run_leave_exactly_one_execution() {
    let mut world = World::with_real_ansible(json!({}));
    world.set_play("a", json!({"playbookContents": play(json!([{"wait_for": {"path": "/shared/go"}}]))}));
    within(PATIENCE, || read(&world, "runs"), "ran\n");
    drop(world.take_host());
    world.start_host();
    world.swap_ansible();
    world.nudge(EE, "a");
    world.await_job_status("a", "Running");

    drop(world.take_host());
    std::fs::write(world.shared("go"), "").unwrap();
    within(PATIENCE, || world.field("Job", "a", "/status/succeeded"), 1);
    world.start_host();
    assert_eq!(world.await_job_status("a", "Succeeded")["ansibleResult"]["ok"], 2);
    assert_eq!((read(&world, "runs").as_str(), world.jobs_made(), world.list("Pod").len()), ("ran\n", 1, 1));
    assert_no_refusals(&world);
}

#[test]
fn a_role_runs_for_any_kind_and_a_playbook_holds_its_deletion_until_it_succeeds() {
    let cleanup = play(json!([{"name": "check", "command": "test -e /shared/free"}]));
    let world = World::with_real_ansible(json!({
        "runner": {"container": {"env": [{"name": "ANSIBLE_ROLES_PATH", "value": "/shared/roles"}]}},
        "operator": {
            "for": {"apiVersion": api_version("Puppet"), "kind": "Puppet"},
            "run": {"role": "greet"},
            "onDelete": {"playbookContents": cleanup, "vars": {"mark": "{{ ansible_operator_meta.name }}"}, "backoffLimit": 0, "retryAfter": "10s"},
        },
    }));
    std::fs::create_dir_all(world.shared("roles/greet/tasks")).unwrap();
    let tasks = json!([{"copy": {"dest": "/shared/greeting", "content": "{{ the_greeting }} {{ item.key }}", "mode": "0644"}, "loop": "{{ map | dict2items }}"}]);
    std::fs::write(world.shared("roles/greet/tasks/main.yaml"), tasks.to_string()).unwrap();
    let greeting = "{{ lookup('pipe', 'id') }}";
    world.set_puppet("a", json!({"theGreeting": greeting, "map": {greeting: 1}}));
    within(PATIENCE, || world.field("Puppet", "a", "/status/ansibleResult").is_null(), false);
    let printed = succeeded(world.kubectl(&["logs", "--selector=job-name", "--prefix", "--tail=40"]));
    assert_eq!(world.field("Puppet", "a", "/status/ansibleResult/changed"), 1, "{printed}");
    assert_eq!(world.jobs_made(), 1);
    assert_eq!(read(&world, "greeting"), format!("{greeting} {greeting}"));

    world.delete("Puppet", "a");
    within(PATIENCE, || world.field("Puppet", "a", "/status/ansibleResult/firstFailure/task"), "check");
    std::fs::write(world.shared("free"), "").unwrap();
    within(PATIENCE, || world.exists("Puppet", "a"), false);
    assert_eq!(read(&world, "runs"), "a\na\n");
    assert_no_refusals(&world);
}
