//! The Job of an `OpenStackAnsibleEE`, and what its status says of it.

use super::*;

#[test]
fn every_field_of_the_spec_reaches_the_job() {
    let world = World::with_ansible(json!({"runner": {"pod": {"nodeSelector": {"a": "b"}}}}));
    world.apply(config_map("settings", ""));
    let twice = merged(secret_at("twice", "/twice"), json!({"propagation": ["All", "Compute"]}));
    let never = merged(secret_at("never", "/never"), json!({"propagation": ["Glance"]}));
    let spec = json!({
        "playbook": "site.yaml", "image": "runner", "name": "main", "envConfigMapName": "settings", "uid": 5,
        "env": [{"name": "RUNNER_CMDLINE", "value": "lost"}, {"name": "A", "value": "1"}],
        "restartPolicy": "OnFailure", "backoffLimit": 2, "inventory": "all:", "cmdLine": "-v",
        "extraVars": {"b": [1, "no"], "a": "text"}, "extraMounts": [twice, never], "serviceAccountName": "main",
        "initContainers": [{"name": "first", "image": "init", "resources": {"limits": {"cpu": 1}}}],
        "dnsConfig": {"nameservers": ["192.0.2.1"]},
    });
    let labels = json!({"app": "mine", "team": "x"});
    world.apply(object(EE, "a", json!({"metadata": {"labels": labels, "annotations": {"own": "1"}}, "spec": spec})));
    let status = world.await_job_status("a", "Running");

    let job = world.get("Job", "a");
    let (template, pod) = (&job["spec"]["template"], &job["spec"]["template"]["spec"]);
    for metadata in [&job["metadata"], &template["metadata"]] {
        let labels =
            ["app", "team", "job-name", "openstackansibleee_cr", "osaee"].map(|it| text(&metadata["labels"][it]));
        assert_eq!(labels, ["mine", "x", "a", "a", "true"]);
        assert_eq!(metadata["annotations"]["k8s.v1.cni.cncf.io/networks"], "[]");
        assert!(metadata["annotations"]["own"].is_null());
    }
    assert_eq!(job["metadata"]["ownerReferences"][0]["uid"], world.uid(EE, "a"));
    assert_eq!(job["metadata"]["annotations"]["hash"], status["hash"]["input"]);
    assert_eq!(job["spec"]["backoffLimit"], 2);
    assert_eq!(
        ["restartPolicy", "dnsPolicy", "serviceAccountName"].map(|it| text(&pod[it])),
        ["OnFailure", "None", "main"]
    );
    assert_eq!((&pod["dnsConfig"], &pod["nodeSelector"]), (&spec["dnsConfig"], &json!({"a": "b"})));
    assert_eq!(pod["initContainers"][0]["resources"]["limits"]["cpu"], "1");
    assert_eq!(pod["volumes"].as_array().unwrap().len(), 1);
    let expected = json!({
        "name": "main", "image": "runner", "imagePullPolicy": "Always", "resources": {},
        "args": ["ansible-runner", "run", "/runner", "-p", "site.yaml", "-i", "a"],
        "envFrom": [{"configMapRef": {"name": "settings"}}],
        "env": [
            {"name": "A", "value": "1"},
            {"name": "RUNNER_INVENTORY", "value": "\nall:\n\n"},
            {"name": "RUNNER_PLAYBOOK", "value": "\nsite.yaml\n\n"},
            {"name": "RUNNER_CMDLINE", "value": "\n-v\n\n"},
            {"name": "RUNNER_EXTRA_VARS", "value": "\na: text\nb: [1, \"no\"]\n\n\n"},
        ],
        "volumeMounts": [{"name": "twice", "mountPath": "/twice"}],
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
    });
    assert_eq!(container(&world, "a"), expected);
    assert!(world.field(EE, "a", "/metadata/finalizers").is_null());
}

#[test]
fn own_args_are_kept_as_given_and_a_long_name_is_shortened() {
    let world = running(json!({"args": ["run", "-v", "-v", "--ident", "x"]}));
    assert_eq!(container(&world, "a")["args"], json!(["run", "-v", "-v", "--ident", "x"]));
    assert!(container(&world, "a")["env"].is_null());
    let long = "long.".repeat(30) + "name";
    world.apply(object(EE, &long, json!({})));
    world.await_job_status(&long, "Running");
    assert_eq!(world.jobs_made(), 2);
}

#[test]
fn a_job_that_the_server_refuses_is_told_of() {
    let world = World::with_ansible(json!({}));
    world.set_play("a", json!({"name": "Not A Name"}));
    assert_mentions(
        &text(&world.await_job_reason("a", "Error")["message"]),
        &["Job error occurred", "containers[0].name: Invalid value: a lowercase RFC 1123 label"],
    );
}

#[test]
fn a_play_waits_for_its_network_and_is_ready_after_it_has_come() {
    if lacks_controller_manager() {
        return;
    }
    let world = World::with_ansible(json!({}));
    world.set_play("a", json!({"networkAttachments": ["a-rather-long-network"]}));
    world.await_job_reason("a", "Init");
    let status = world.await_job_status("a", "Pending");
    assert_eq!(status["conditions"][0]["message"], "NetworkAttachment resources missing: a-rather-long-network");
    assert_eq!(world.jobs_made(), 0);

    let (group, plural) = ("k8s.cni.cncf.io", "network-attachment-definitions");
    let metadata = json!({"name": format!("{plural}.{group}")});
    let own = json!({"metadata": metadata, "spec": {"group": group, "names": {"plural": plural}}});
    world.apply(merged(crd("NetworkAttachmentDefinition"), own));
    let kind = json!({"apiVersion": format!("{group}/v1"), "kind": "NetworkAttachmentDefinition"});
    let network = merged(kind, json!({"metadata": {"name": "a-rather-long-network"}}));
    let path = format!("/apis/{group}/v1/namespaces/{}/{plural}", world.namespace);
    eventually(|| world.send("POST", &path, JSON, &network).0, 201);

    let status = finish(&world, 0);
    assert_eq!(
        Vec::from_iter(status["conditions"].as_array().unwrap().iter().map(|it| text(&it["status"]))),
        ["True"; 3]
    );
    let namespace = &world.namespace;
    let networks =
        format!(r#"[{{"name":"a-rather-long-network","namespace":"{namespace}","interface":"a-rather-long-n"}}]"#);
    assert_eq!(world.get("Job", "a")["metadata"]["annotations"]["k8s.v1.cni.cncf.io/networks"], networks);
}

#[test]
fn results_are_in_a_condition_where_the_crd_has_no_field_for_them() {
    if lacks_controller_manager() {
        return;
    }
    let world = World::serving(ControlPlane::in_turn());
    let file = std::fs::read_to_string(repository().join("guests/ansible/src/openstack/crd.yaml")).unwrap();
    let mut crd: Value = serde_saphyr::from_str(&file).unwrap();
    let status = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/status").unwrap();
    status["properties"].as_object_mut().unwrap().remove("ansibleResult").unwrap();
    status.as_object_mut().unwrap().remove("default").unwrap();
    world.add_crd(&crd);
    world.configure_ansible(json!({}));
    // The second is what OpenStack's own image writes.
    let cases = [
        ("a", r#"{"ok":1,"firstFailure":{"task":"t","host":"h","message":"m"}}"#, r#"ok=1; task "t" failed on h: m"#),
        ("b", r#"{"totalHosts":3,"failedHosts":1,"unreachableHosts":2}"#, "failed=1 unreachable=2"),
    ];
    for (name, output, message) in cases {
        world.set_play(name, json!({"backoffLimit": 0}));
        world.end_pod(name, 2, output);
        world.await_job_reason(name, "BackoffLimitExceeded");
        assert_eq!(condition(&world.get(EE, name)["status"], "TasksSucceeded")["message"], message);
    }
}

#[test]
fn a_pod_that_cannot_be_made_says_why() {
    if lacks_controller_manager() {
        return;
    }
    let world = running(json!({"serviceAccountName": "absent"}));
    assert_mentions(&text(&world.await_job_reason("a", "FailedCreate")["message"]), &["\"absent\" not found"]);
    world.set_play("a", json!({}));
    finish(&world, 0);
}
