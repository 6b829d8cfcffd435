//! Values and rights that must not get where they do not belong.

use crate::support::*;

#[test]
fn no_value_gets_out_through_the_api_servers_words() {
    let world = World::with_puppet(json!({}));
    let values = ["stored-password", "plain password", "password-in-env", "password-as-name!", "password-as-list"];
    world.apply(object("Secret", "database", json!({"stringData": {"stored": values[0]}})));
    let with_variable = |image| {
        let container = json!({"name": "main", "image": image, "env": [{"name": "PASSWORD", "value": values[2]}]});
        json!({"containers": [container], "restartPolicy": "Never"})
    };
    let migration = |image| {
        ensure(merged(job("child", ""), json!({"spec": {"suspend": true, "template": {"spec": with_variable(image)}}})))
    };
    let pod = |more| ensure(object("Pod", "child", json!({"spec": merged(with_variable("one"), more)})));
    world.apply(object("ServiceAccount", "default", json!({})));
    let other_variable = json!({"containers": [{"name": "main", "image": "one"}]});
    let cases = [
        (
            None,
            merged(step("patch", "Secret", "database"), json!({"object": {"data": {"sent": values[1]}}})),
            "base64 data at input byte 5 of data.sent",
        ),
        (Some(migration("one")), migration("two"), "spec.template: Invalid value: field is immutable"),
        (Some(pod(json!({}))), pod(other_variable), "spec: Forbidden: pod updates may not change"),
        (
            None,
            ensure(object("ConfigMap", "a", json!({"metadata": {"labels": {"a": values[3]}}}))),
            "metadata.labels: Invalid value",
        ),
        (None, ensure(object("Secret", "a", json!({"type": [values[4]]}))), ".type: expected string"),
    ];
    let mut seen = Vec::new();
    for (n, (before, step, reason)) in cases.into_iter().enumerate() {
        let name = format!("p{n}");
        before.into_iter().for_each(|step| drop(world.play(&name, &[step])));
        world.play(&name, &[step]);
        let events = || {
            Vec::from_iter(
                world
                    .list("Event")
                    .iter()
                    .filter(|it| it["involvedObject"]["name"] == name)
                    .map(|it| text(&it["message"])),
            )
        };
        eventually(|| events().iter().any(|it| it.contains(reason)).then_some(()).ok_or_else(events), Ok(()));
        assert!(events().iter().all(|it| it.len() < 700), "{:?}", events());
        seen.extend(events());
    }
    eventually(|| world.field("Reconciler", "main", "/status/failing/count"), 5);
    let config = world.file("config.json", declaring(&[rule(&["*"], &["*"])]).to_string());
    let diff = exits(2, &mut world.command(&["diff", &guest_path("puppet"), "--name=main", "--config", &config]));
    seen.extend(diff.lines().filter(|line| line.starts_with("It fails on")).map(String::from));
    seen.extend([
        world.field("Reconciler", "main", "/status").to_string(),
        world.log(),
        exits(0, &mut world.command(&["logs", "main"])),
    ]);
    for (text, value) in seen.iter().flat_map(|text| values.map(|value| (text, value))) {
        assert!(!text.contains(value) && !text.contains(&base64(value)), "{value} is in: {text}");
    }
    let recording = std::fs::read_to_string(world.record("puppet/p0", &[])).unwrap();
    assert!(recording.contains("illegal base64") && !recording.contains(&base64(values[0])), "{recording}");
}

#[test]
fn a_host_whose_impersonation_does_not_arrive_runs_nothing() {
    let (world, proxy) = World::behind_a_proxy(|_| Fault::DropImpersonation);
    world.set_up_puppet(json!({}));
    world.set_puppet("parent", json!({}));
    assert_mentions(&world.await_reason("ImpersonationIgnored"), &["/guest", "proxy", "Impersonate-User"]);
    assert!(world.requests().iter().all(|it| !["configmaps", "puppets"].contains(&it.resource.as_str())));
    proxy.set_rule(|_| Fault::None);
    world.play("parent", &[]);
}
