//! A playbook runs once for each change of its inputs.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering},
};

use super::*;

#[test]
fn nothing_but_a_change_of_inputs_runs_a_play_again() {
    if lacks_controller_manager() {
        return;
    }
    let mut world = running(json!({"playbookContents": PLAY}));
    let status = finish(&world, 0);
    world.nudge(EE, "a");
    world.assert_replays_exactly(&format!("{EE}/a"), &[]);
    let writes =
        |world: &World| ["jobs", "openstackansibleees", "openstackansibleees/status"].map(|it| world.writes_to(it));
    let before = writes(&world);
    world.restart_on_an_empty_disk();
    world.swap_ansible();
    world.configure_ansible(json!({"runner": {"image": "newer", "pod": {"priorityClassName": "high"}}}));
    world.patch(EE, "a", json!({"metadata": {"labels": {"deployIdentifier": "2"}}}));
    world.nudge(EE, "a");
    assert_eq!(writes(&world), before);

    world.set_play("a", json!({"playbookContents": PLAY, "backoffLimit": 1, "uid": 7, "preserveJobs": false}));
    eventually(|| world.field("Job", "a", "/spec/ttlSecondsAfterFinished"), 600);
    world.set_play("a", json!({"playbookContents": PLAY}));
    eventually(|| world.field("Job", "a", "/spec/ttlSecondsAfterFinished"), Value::Null);
    assert_eq!(world.await_job_status("a", "Succeeded")["hash"], status["hash"]);
    assert_eq!(world.jobs_made(), 1);

    let first = world.uid("Job", "a");
    world.apply(config_map("openstack-aee-default-env", ""));
    await_another_job(&world, "a", &first);
}

/// A later release that gave the same spec another hash would run every playbook again.
#[test]
fn the_hash_of_a_spec_never_changes() {
    let mut world = World::without_host(ControlPlane::shared(), "Reconciler", &[]);
    world.move_to("fixed-name");
    world.arguments.push("--watch-namespace=fixed-name".into());
    world.start_host();
    world.configure_ansible(json!({}));
    let more =
        json!({"extraVars": {"a": [1.5, "{{ b }}"]}, "extraMounts": [secret_at("s", "/s")], "inventory": "all:"});
    world.set_play("a", merged(json!({"playbookContents": PLAY}), more));
    assert_eq!(world.await_job_status("a", "Running")["hash"]["input"], "ad54ab866388ea06094838df05c2809e");
}

#[test]
fn a_job_that_is_collected_is_not_made_again_however_it_ended() {
    if lacks_controller_manager() {
        return;
    }
    for exit_code in [0, 2] {
        let world = running(json!({"preserveJobs": false, "backoffLimit": 0}));
        assert!(world.field("Job", "a", "/spec/ttlSecondsAfterFinished").is_null());
        let status = finish(&world, exit_code);
        world.delete("Job", "a");
        world.nudge(EE, "a");
        assert_eq!((world.jobs_made(), &world.get(EE, "a")["status"]), (1, &status));
    }
}

#[test]
fn a_job_that_goes_in_mid_run_runs_again_only_when_asked() {
    if lacks_controller_manager() {
        return;
    }
    let world = running(json!({}));
    world.delete("Job", "a");
    assert_mentions(&text(&world.await_job_reason("a", "JobLost")["message"]), &["trimtab.dev/rerun"]);
    assert_eq!(world.jobs_made(), 1);
    world.patch(EE, "a", json!({"metadata": {"annotations": {"trimtab.dev/rerun": "1"}}}));
    finish(&world, 0);
    world.patch(EE, "a", json!({"metadata": {"annotations": {"trimtab.dev/rerun": null}}}));
    world.nudge(EE, "a");
    assert_eq!(world.jobs_made(), 2);
}

#[test]
fn a_running_job_is_left_to_end_and_a_spec_that_was_put_back_runs_after_it() {
    if lacks_controller_manager() {
        return;
    }
    let world = running(json!({"playbook": "a.yaml"}));
    finish(&world, 0);
    world.set_play("a", json!({"playbook": "b.yaml"}));
    world.await_job_status("a", "Running");
    world.set_pod("a", "Running", json!({"running": {}}));
    let second = world.uid("Job", "a");

    world.set_play("a", json!({"playbook": "a.yaml"}));
    world.nudge(EE, "a");
    world.await_job_status("a", "Running");
    assert_eq!(world.uid("Job", "a"), second);
    world.end_pod("a", 0, "");
    await_another_job(&world, "a", &second);
    assert_eq!(container(&world, "a")["args"][4], "a.yaml");
    finish(&world, 0);
    assert_eq!(world.jobs_made(), 3);
}

#[test]
fn a_mended_spec_or_config_does_not_wait_for_a_job_that_is_stuck_or_between_attempts() {
    if lacks_controller_manager() {
        return;
    }
    let world = running(json!({}));
    let stuck = world.uid("Job", "a");
    world.set_pod("a", "Pending", json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}}));
    world.await_job_reason("a", "ImagePullFailed");
    world.configure_ansible(json!({"runner": {"image": "mended"}}));
    await_another_job(&world, "a", &stuck);

    let failing = world.uid("Job", "a");
    world.end_pod("a", 2, "");
    world.await_job_reason("a", "Error");
    world.set_play("a", json!({"playbook": "mended.yaml"}));
    await_another_job(&world, "a", &failing);
}

#[test]
fn a_refused_status_write_causes_no_second_run_and_keeps_the_job() {
    if lacks_controller_manager() {
        return;
    }
    let world = running(json!({"preserveJobs": false}));
    let rules = world.get("Role", "main")["rules"].take();
    let mut fewer = rules.as_array().unwrap().clone();
    fewer.retain(|rule| rule["resources"][0] != "openstackansibleees/status");
    world.patch("Role", "main", json!({"rules": fewer}));
    let user = format!("--as=system:serviceaccount:{}:main", world.namespace);
    eventually(|| world.kubectl(&["auth", "can-i", "patch", "osaee", "--subresource=status", &user]).stdout, b"no\n");

    world.end_pod("a", 0, "");
    assert_mentions(&world.await_event("a", "Forbidden"), &["cannot patch", "openstackansibleees/status"]);
    world.nudge(EE, "a");
    assert!(world.field("Job", "a", "/spec/ttlSecondsAfterFinished").is_null());
    world.patch("Role", "main", json!({"rules": rules}));
    world.await_job_status("a", "Succeeded");
    eventually(|| world.field("Job", "a", "/spec/ttlSecondsAfterFinished"), 600);
    assert_eq!(world.jobs_made(), 1);
}

/// As a backup tool restores it.
fn restored(mut object: Value) -> Value {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|field, _| ["name", "labels", "annotations"].contains(&field.as_str()));
    if let Some(labels) = object.pointer_mut("/spec/template/metadata/labels") {
        labels.as_object_mut().unwrap().retain(|name, _| !name.ends_with("controller-uid"));
        object["spec"]["selector"].take();
    }
    object["status"].take();
    object
}

#[test]
fn a_restored_play_does_not_run_again_with_or_without_its_job_but_a_copy_does() {
    if lacks_controller_manager() {
        return;
    }
    let world = running(json!({"args": ["--ident", "same"]}));
    world.end_pod("a", 0, r#"{"ok":3}"#);
    eventually(|| world.field("Job", "a", "/spec/suspend"), true);
    let (play, job) = (restored(world.get(EE, "a")), restored(world.get("Job", "a")));
    for has_job in [false, true] {
        world.delete(EE, "a");
        eventually(|| world.list("Job").len() + world.list("Pod").len(), 0);
        if has_job {
            world.create(job.clone(), "restore");
            eventually(|| world.field("Job", "a", "/status/conditions/0/type"), "Suspended");
        }
        world.create(play.clone(), "restore");
        assert_eq!(world.await_job_status("a", "Succeeded")["ansibleResult"], json!({"ok": 3}));
        assert_eq!((world.jobs_made(), world.list("Pod").len()), (1, 0));
    }
    assert_eq!(world.field("Job", "a", "/metadata/ownerReferences/0/uid"), world.uid(EE, "a"));
    world.patch(EE, "a", json!({"spec": {"cmdLine": "-v"}}));
    finish(&world, 0);
    world.create(merged(play, json!({"metadata": {"name": "copy"}})), "someone");
    world.await_job_status("copy", "Running");
}

#[test]
fn killed_after_any_write_the_host_still_runs_each_spec_once() {
    if lacks_controller_manager() {
        return;
    }
    // It is killed after every write, so after each in turn.
    let (has_written, kills) = (Arc::new(AtomicBool::new(false)), AtomicUsize::new(0));
    let seen = has_written.clone();
    let (mut world, _proxy) = World::behind_a_proxy(move |request| {
        let is_ours =
            request.method != "GET" && ["/jobs/", "/openstackansibleees/"].iter().any(|it| request.uri.contains(it));
        match is_ours {
            false => Fault::None,
            true if seen.swap(true, Ordering::SeqCst) => Fault::Refuse(503, "ServiceUnavailable"),
            true => Fault::LoseReply,
        }
    });
    world.configure_ansible(json!({}));
    for playbook in ["a.yaml", "b.yaml"] {
        world.set_play("a", json!({"playbook": playbook, "preserveJobs": false}));
        let mut despite_kills = |is_done: &dyn Fn(&World) -> bool| {
            let look = || {
                if has_written.load(Ordering::SeqCst) {
                    drop(world.take_host());
                    has_written.store(false, Ordering::SeqCst);
                    kills.fetch_add(1, Ordering::SeqCst);
                    world.start_host();
                }
                is_done(&world)
            };
            eventually(look, true);
        };
        despite_kills(&|world| container(world, "a")["args"][4] == playbook);
        despite_kills(&|world| {
            if world.pods_of("a").iter().any(|pod| pod["status"]["phase"] == "Pending") {
                world.end_pod("a", 0, "");
            }
            world.field("Job", "a", "/spec/ttlSecondsAfterFinished") == 600
        });
        world.await_job_status("a", "Succeeded");
    }
    assert_eq!(world.jobs_made(), 2);
    assert!(kills.into_inner() >= 8);
}

#[test]
fn a_run_that_is_asked_for_and_cannot_start_does_not_read_as_the_last_success() {
    if lacks_controller_manager() {
        return;
    }
    let world = running(json!({}));
    finish(&world, 0);
    world.configure_ansible(json!({"runner": {"pod": {"hostname": "Not A Name"}}}));
    world.patch(EE, "a", json!({"metadata": {"annotations": {"trimtab.dev/rerun": "1"}}}));
    assert_mentions(
        &text(&world.await_job_reason("a", "Error")["message"]),
        &["spec.hostname: Invalid value: a lowercase RFC 1123 label"],
    );
}
