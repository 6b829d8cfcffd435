//! Invariant: visible failures. Each of these names its cause and remedy, loses nothing, and mends without a restart.

use crate::support::*;

fn replace_all(bytes: &[u8], from: &str, to: &str) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for at in 0..bytes.len() - from.len() {
        if bytes[at..].starts_with(from.as_bytes()) {
            bytes[at..at + to.len()].copy_from_slice(to.as_bytes());
        }
    }
    bytes
}

#[test]
fn each_sort_of_bad_module_is_named_while_the_good_one_goes_on() {
    let world = World::with_puppet(json!({}));
    let good = guest("puppet");
    let other_world = r#"(component (core module $m (func (export "f"))) (core instance $i (instantiate $m))
        (func (export "greet") (canon lift (core func $i "f"))))"#;
    let [later_export, later_import] =
        ["/guest@0.", "/cluster@0."].map(|it| replace_all(&good, &format!("{it}1.0"), &format!("{it}2.0")));
    [&later_export, &later_import].into_iter().for_each(|module| world.precompile(module));
    let cases = [
        (Vec::new(), "InvalidModule", "is empty"),
        (good[..good.len() / 2].to_vec(), "InvalidModule", "may be truncated"),
        (gzip(&good)[..1000].to_vec(), "InvalidModule", "gzip is truncated"),
        (b"<html>404</html>".to_vec(), "InvalidModule", "not WebAssembly"),
        (wat::parse_str("(module)").unwrap(), "InvalidModule", "wasm32-wasip2"),
        (wat::parse_str(other_world).unwrap(), "IncompatibleModule", "it exports greet"),
        (later_export, "IncompatibleModule", "guest@0.2.0"),
        (later_import, "IncompatibleModule", "cluster@0.2.0"),
        (guest("website"), "KindMismatch", "example.trimtab.dev/v1 Website"),
    ];
    for (module, reason, cause) in cases {
        world.set_module(&module);
        eventually(|| text(&world.condition_of("main", "Stalled")["message"]).contains(cause), true);
        assert_mentions(&world.await_reason(reason), &["; "]);
        assert!(world.holds("Serving"));
        assert_eq!(world.play("parent", &[ensure(config_map("child", cause))]), json!([{"k": cause}]));
    }
    world.set_module(&good);
    world.await_ready();
    assert!(!world.holds("Stalled"));
}

#[test]
fn whatever_is_missing_is_named_in_turn_until_all_is_there() {
    let world = World::new(&[]);
    world.set_puppet("parent", json!({}));
    world.set_reconciler("main", json!({}));
    assert_mentions(&world.await_reason("ServiceAccountNotFound"), &["/guest does not exist", "create it"]);

    world.apply(object("ServiceAccount", "guest", json!({})));
    assert_mentions(&world.await_reason("Forbidden"), &["configmaps", "grant that right to ServiceAccount"]);

    world.grant(&least_rules()[1..]);
    assert_mentions(&world.await_reason("ModuleNotFound"), &["/module does not exist", "create it"]);

    world.apply(object("ConfigMap", "module", json!({"binaryData": {"other.wasm": ""}})));
    eventually(|| world.await_reason("ModuleNotFound").contains("has no key"), true);
    assert_mentions(&world.await_reason("ModuleNotFound"), &["module.wasm", "other.wasm"]);

    world.set_module(&guest("puppet"));
    assert_mentions(&world.await_reason("Forbidden"), &["cannot list resource \"puppets\"", "grant that right"]);
    assert!(!world.holds("Serving"));

    world.grant(&least_rules());
    world.await_ready();
    eventually(|| world.results("parent"), json!([]));
}

#[test]
fn nothing_runs_while_the_service_account_is_gone_though_its_binding_stays() {
    let world = World::with_puppet(json!({}));
    world.delete("ServiceAccount", "guest");
    world.await_reason("ServiceAccountNotFound");
    assert!(!world.holds("Serving"));
    world.set_puppet("parent", json!({}));
    eventually(|| world.requests().iter().filter(|it| it.verb == "watch" && it.resource == "puppets").count() % 2, 0);
    assert_eq!(world.runs("parent"), 0);

    world.apply(object("ServiceAccount", "guest", json!({})));
    eventually(|| world.results("parent"), json!([]));
}

#[test]
fn a_missing_right_is_named_on_the_object() {
    let world = World::with_puppet(json!({}));
    let mut rules = vec![
        rule(&["puppets"], &["list", "watch"]),
        rule(&["puppets/finalizers"], &["update"]),
        least_rules().remove(1),
    ];
    world.grant(&rules);
    world.set_puppet("parent", json!({"steps": [ensure(service("child"))]}));
    let needs = [
        ("list", "services"),
        ("watch", "services"),
        ("patch", "services"),
        ("create", "services"),
        ("patch", "puppets/status"),
    ];
    for (verb, resource) in needs {
        let named = |message: &String| {
            message.contains(&format!("cannot {verb} resource \"{resource}\"")) && message.contains("grant that right")
        };
        // A refused status write is reported in place of the guest's own failure, which gets its Event too.
        eventually(|| world.events("parent", "Forbidden").iter().any(named), true);
        rules.push(rule(&[resource], &[verb]));
        world.grant(&rules);
    }
    eventually(|| world.results("parent"), json!([{}]));
}

#[test]
fn output_that_is_not_json_or_that_the_server_rejects_is_named_on_the_object() {
    let world = World::with_puppet(json!({}));
    let cases = [
        (json!({"status": "{oops"}), "InvalidOutput", "its status is not the JSON object"),
        (json!({"status": "[]"}), "InvalidOutput", "its status is not the JSON object"),
        (json!({"status": {"count": -1}}), "InvalidOutput", "status.count"),
        (json!({"status": {"count": "many"}}), "InvalidOutput", "status.count"),
        (json!({"options": "{oops"}), "InvalidOutput", "invalid options"),
        (json!({"steps": [ensure(json!("{oops"))]}), "InvalidOutput", "is not JSON"),
        (json!({"steps": [ensure(json!([1]))]}), "InvalidOutput", "lacks an apiVersion"),
        (json!({"steps": [ensure(config_map("", ""))]}), "InvalidOutput", "has no metadata.name"),
        (
            json!({"steps": [ensure(object("ConfigMap", "x", json!({"metadata": {"labels": 1}})))]}),
            "InvalidOutput",
            "metadata.labels",
        ),
        (json!({"steps": [ensure(config_map("UPPER", ""))]}), "Invalid", "metadata.name"),
        (json!({"steps": [ensure(object("ConfigMap", "x", json!({"misspelt": 1})))]}), "Rejected", ".misspelt"),
    ];
    for (n, (spec, reason, cause)) in cases.into_iter().enumerate() {
        let (name, child) = (format!("case-{n}"), [ensure(config_map("$name", "kept"))]);
        world.play(&name, &child);
        let uid = world.uid("ConfigMap", &name);
        world.set_puppet(&name, spec);
        assert_mentions(&world.await_event(&name, reason), &[cause, "fix the module"]);
        world.play(&name, &child);
        assert_eq!(world.uid("ConfigMap", &name), uid);
    }
}

#[test]
fn a_bad_config_description_or_selector_is_named_on_the_reconciler() {
    let world = World::with_puppet(json!({}));
    let cases = [
        (json!({"config": {"refuse": "no such colour"}}), "InvalidConfig", "no such colour"),
        (json!({"config": {"description": "{oops"}}), "InvalidOutput", "its description"),
        (json!({"config": {"bulk": "x".repeat(200 << 10)}}), "InvalidConfig", "192Ki"),
        (json!({"controller": "other"}), "ControllerNotFound", "only: puppet"),
        (json!({"for": {"labelSelector": {"matchLabels": {"a b": "c"}}}}), "InvalidSpec", "spec.for.labelSelector"),
    ];
    for (spec, reason, cause) in cases {
        world.set_reconciler("main", spec);
        assert_mentions(&world.await_reason(reason), &[cause]);
        assert!(world.holds("Serving") && world.holds("Stalled"));
    }
    world.set_reconciler("main", json!({}));
    world.await_ready();
}

#[test]
fn the_host_refuses_a_kubeconfig_that_would_override_its_impersonation() {
    let world = World::without_host(ControlPlane::shared(), "Reconciler", &[]);
    let admin = std::fs::read_to_string(world.cluster.state.join("kubeconfig")).unwrap();
    let kubeconfig = world.file("kubeconfig", admin.replace("user: {token", "user: {as: admin, token"));
    assert_mentions(&failed(trimtab().args(["run", "--kubeconfig", &kubeconfig]).output().unwrap()), &["remove `as`"]);
}
