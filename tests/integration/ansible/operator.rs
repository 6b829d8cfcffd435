//! The same playbook for each object of another kind.

use super::*;

fn await_condition(world: &World, name: &str) -> Value {
    let look = || condition(&world.get("Puppet", "a")["status"], name);
    eventually(|| look()["status"].clone(), "True");
    look()
}

fn variables(world: &World, job: &str) -> Value {
    eventually(|| world.exists("Job", job), true);
    let all = container(world, job)["env"].take();
    serde_saphyr::from_str(&text(&all.as_array().unwrap().last().unwrap()["value"])).unwrap()
}

#[test]
fn the_spec_becomes_variables_and_only_its_change_runs_again() {
    if lacks_controller_manager() {
        return;
    }
    let world = World::with_ansible(operator_config(json!({"run": {"vars": {"fixed": "config"}}})));
    let spec = json!({"maxHTTPSize": 1, "fixed": "object", "podLabels": {"example.org/myName": "x", "innerKey": true}});
    world.set_puppet("a", spec.clone());
    let mut vars = variables(&world, "a-puppet");
    assert_eq!(vars["_test_trimtab_dev_puppet"].take()["spec"], spec);
    let expected = json!({
        "max_http_size": 1, "fixed": "config", "pod_labels": {"example.org/myName": "x", "inner_key": true},
        "ansible_operator_meta": {"name": "a", "namespace": world.namespace},
        "_test_trimtab_dev_puppet": null, "_test_trimtab_dev_puppet_spec": spec,
    });
    assert_eq!(vars, expected);
    await_condition(&world, "Running");
    world.end_pod("a-puppet", 0, r#"{"ok":2,"changed":1}"#);
    assert_eq!(await_condition(&world, "Successful")["message"], "ok=2 changed=1");

    world.patch("Puppet", "a", json!({"metadata": {"labels": {"new": "label"}}}));
    world.rerun("a");
    assert_eq!((world.jobs_made(), world.finalizers("a")), (1, 0));
    world.set_puppet("a", json!({"other": 1}));
    eventually(|| world.jobs_made(), 2);
}

#[test]
fn a_spec_cannot_set_ansibles_own_variables_or_one_twice() {
    let world = World::with_ansible(operator_config(json!({"onDelete": {"playbook": "clean.yaml"}})));
    let cases =
        [(json!({"ansibleConnection": "x"}), "ansible_connection"), (json!({"aB": 1, "a_b": 2}), "both become a_b")];
    for (spec, mention) in cases {
        world.set_puppet("a", spec);
        eventually(|| text(&await_condition(&world, "Failure")["message"]).contains(mention), true);
    }
    world.delete("Puppet", "a");
    eventually(|| world.exists("Puppet", "a"), false);
    assert_eq!(world.jobs_made(), 0);
}

#[test]
fn a_period_runs_it_again_unless_the_object_turns_that_off() {
    if lacks_controller_manager() {
        return;
    }
    let world = World::with_ansible(operator_config(json!({"period": "10s"})));
    let never = json!({"annotations": {"ansible.sdk.operatorframework.io/reconcile-period": "0s"}});
    world.apply(object("Puppet", "once", json!({"metadata": never})));
    world.set_puppet("a", json!({}));
    world.end_pod("once-puppet", 0, "");
    eventually(|| world.field("Job", "once-puppet", "/spec/suspend"), true);
    world.end_pod("a-puppet", 0, "");
    await_another_job(&world, "a-puppet", &world.uid("Job", "a-puppet"));
    world.rerun("once");
    assert_eq!(world.jobs_made(), 3);
}

#[test]
fn deletion_waits_for_the_running_job_and_then_for_its_own_playbook_to_succeed() {
    if lacks_controller_manager() {
        return;
    }
    let on_delete = json!({"playbook": "clean.yaml", "backoffLimit": 0, "retryAfter": "10s"});
    let world = World::with_ansible(operator_config(json!({"onDelete": on_delete})));
    world.set_puppet("a", json!({}));
    world.set_pod("a-puppet", "Running", json!({"running": {}}));
    world.delete("Puppet", "a");
    world.rerun("a");
    assert_eq!(world.jobs_made(), 1);

    world.end_pod("a-puppet", 0, "");
    world.end_pod("a-puppet-delete", 2, r#"{"firstFailure":{"message":"still in use"}}"#);
    let failed = world.uid("Job", "a-puppet-delete");
    assert_mentions(&text(&await_condition(&world, "Failure")["message"]), &["still in use"]);
    await_another_job(&world, "a-puppet-delete", &failed);
    world.end_pod("a-puppet-delete", 0, "");
    eventually(|| world.exists("Puppet", "a") || world.exists("Job", "a-puppet"), false);
    assert_eq!(world.field("Job", "a-puppet-delete", "/spec/ttlSecondsAfterFinished"), 600);

    // A namesake has a deletion of its own, which even a foreground one does not cut short.
    let earlier = world.uid("Job", "a-puppet-delete");
    world.set_puppet("a", json!({}));
    world.end_pod("a-puppet", 0, "");
    world.delete_with("Puppet", "a", "Foreground");
    await_another_job(&world, "a-puppet-delete", &earlier);
    world.end_pod("a-puppet-delete", 0, "");
    eventually(|| world.exists("Puppet", "a"), false);
    assert_eq!(world.jobs_made(), 5);
}

#[test]
fn an_object_that_is_deselected_gets_no_deletion_playbook_and_keeps_its_job() {
    let world = World::with_ansible(operator_config(json!({"onDelete": {"playbook": "clean.yaml"}})));
    world.patch("Reconciler", "main", json!({"spec": {"for": {"labelSelector": {"matchLabels": {"ours": "yes"}}}}}));
    world.await_ready();
    let label = |value: &str| world.apply(object("Puppet", "a", json!({"metadata": {"labels": {"ours": value}}})));
    label("yes");
    await_condition(&world, "Running");
    let job = world.uid("Job", "a-puppet");
    label("no");
    eventually(|| world.finalizers("a"), 0);
    label("yes");
    world.rerun("a");
    assert_eq!((world.jobs_made(), world.uid("Job", "a-puppet")), (1, job));
}

#[test]
fn a_built_in_kind_at_cluster_scope_runs_in_the_namespace_that_is_named() {
    let world = World::alone("ClusterReconciler", &[]);
    let of_namespaces = json!({"for": {"apiVersion": "v1", "kind": "Namespace"}, "jobNamespace": world.namespace});
    let config = world.file("config.json", operator_config(of_namespaces).to_string());
    let printed = succeeded(
        world
            .install(&guest_path("ansible"))
            .args(["--name=main", "--cluster", "--print", "--config", &config])
            .output()
            .unwrap(),
    );
    for mut object in serde_saphyr::from_multiple::<Value>(&printed).unwrap() {
        if object["kind"] == "ClusterReconciler" {
            object["spec"]["for"]["labelSelector"] = json!({"matchLabels": {"ours": "yes"}});
        }
        world.apply(object);
    }
    world.apply(object("Namespace", "new", json!({"metadata": {"labels": {"ours": "yes"}}})));
    assert_eq!(variables(&world, "new-namespace")["ansible_operator_meta"]["name"], "new");
    world.nudge("Namespace", "new");
    assert_eq!(world.field("Namespace", "new", "/status"), json!({"phase": "Active"}));
    assert!(world.field("ClusterReconciler", "main", "/status/failing").is_null());
    assert_eq!(world.jobs_made(), 1);
}

#[test]
fn a_deleted_namespace_waits_only_for_a_playbook_that_runs_elsewhere() {
    if lacks_controller_manager() {
        return;
    }
    let world = World::alone("ClusterReconciler", &[]);
    for (name, elsewhere) in [("here", json!({})), ("away", json!({"jobNamespace": world.namespace}))] {
        let config = operator_config(merged(json!({"onDelete": {"playbook": "clean.yaml"}}), elsewhere));
        world.install_as_main("ansible", &["--cluster", "--config", &world.file("config.json", config.to_string())]);
        let tenant = world.new_namespace(name);
        tenant.apply(object("Puppet", "a", json!({})));
        eventually(|| condition(&tenant.get("Puppet", "a")["status"], "Running")["status"].clone(), "True");
        world.delete("Namespace", name);
        for part in ["away-a-puppet-", "away-a-puppet-delete-"].into_iter().filter(|_| name == "away") {
            let job =
                || world.list("Job").iter().map(|job| text(&job["metadata"]["name"])).find(|it| it.starts_with(part));
            eventually(|| job().is_some() && tenant.exists("Puppet", "a"), true);
            world.end_pod(&job().unwrap(), 0, "");
        }
        eventually(|| world.exists("Namespace", name), false);
    }
}
