//! Conversion, with the example in `guests/database`.

use super::*;

const DATABASES: &str = "databases.example.trimtab.dev";
const LOSSY: (&str, &str, &str) = ("webhooks.py", "if field in spec:", "if False:");
const WITHOUT: (&str, &str, &str) = ("app.py", "convert=webhooks.convert,", "");

/// A CRD whose conversion has gone would keep a control plane from being cleared.
fn world() -> World {
    let listen = format!("--webhook-listen={}", lasting_address());
    let world = World::serving_all(ControlPlane::start(), "ClusterReconciler", &[&listen]);
    link_into(&world.cache_dir(), interpreters());
    world
}

fn install(world: &World, script: &str, more: &[&str]) -> (i32, String) {
    outcome(world.install(script).args(["--cluster", "--yes", "--name=main"]).args(more))
}

fn size_at(world: &World, version: &str, name: &str) -> Value {
    world.send_database("GET", version, name, Value::Null).1["spec"][if version == "v1" { "size" } else { "storage" }]
        .take()
}

#[test]
fn a_kind_is_converted_from_its_first_moment_and_its_converter_cannot_be_taken_away() {
    let mut world = world();
    let (code, said) = install(&world, &world.database_with(&[]), &[]);
    assert_eq!(code, 0, "{said}");
    accepted(world.send_database("PATCH", "v1", "orders", json!({"size": "2Gi"})));
    assert_eq!([size_at(&world, "v1", "orders"), size_at(&world, "v2", "orders")], ["2Gi", "2Gi"]);
    assert_mentions(&refusal(world.send_database("PATCH", "v1", "orders", json!({"size": "1Gi"}))), &["cannot shrink"]);
    eventually(|| world.field("PersistentVolumeClaim", "orders-data", "/spec/resources/requests/storage"), "2Gi");

    // A version that the active module has never heard of, as when printed manifests add one.
    let versions = world.field(CRD, DATABASES, "/spec/versions");
    let third = merged(versions[0].clone(), json!({"name": "v1beta1"}));
    world.patch(CRD, DATABASES, json!({"spec": {"versions": [versions[0], versions[1], third]}}));
    eventually(
        || refusal(world.send_database("GET", "v1beta1", "orders", Value::Null)).contains("lacks example"),
        true,
    );
    let removal = json!([{"op": "remove", "path": "/spec/versions/2"}]);
    let path = world.path(CRD, &format!("{DATABASES}?fieldManager=trimtab-install"));
    accepted(world.send("PATCH", &path, "application/json-patch+json", &removal));

    let lossy = world.database_with(&[LOSSY]);
    let shown = exits(2, &mut world.command(&["diff", &lossy, "--cluster", "--name=main"]));
    assert_mentions(&shown, &["LossyConversion", "spec.storage does not come back"]);
    install(&world, &lossy, &[]);
    assert_mentions(&world.await_reason("RolloutHeld"), &["its convert loses data"]);
    install(&world, &world.database_with(&[WITHOUT]), &["--allow-unconverted", "--rollout=strategy=Immediate"]);
    assert_mentions(&world.await_reason("ConversionNeeded"), &["v1 and v2"]);

    world.restart_on_an_empty_disk();
    link_into(&world.cache_dir(), interpreters());
    eventually(|| size_at(&world, "v1", "orders"), "2Gi");
    let delete = || refusal(world.send("DELETE", &world.path("ClusterReconciler", "main"), JSON, &Value::Null));
    assert_mentions(&delete(), &["needs its conversion between v1 and v2", "delete the CRD"]);

    // With no host up, the deletion is accepted, and then waits.
    world.stop_host();
    world.delete("ClusterReconciler", "main");
    world.start_host();
    eventually(|| size_at(&world, "v1", "orders"), "2Gi");
    eventually(|| text(&world.condition_of("main", "Ready")["message"]).contains("it is being deleted, and"), true);
    world.delete(CRD, DATABASES);
    eventually(|| [world.exists(CRD, DATABASES), world.exists("ClusterReconciler", "main")], [false; 2]);
}

#[test]
fn a_version_that_renames_a_field_is_added_under_writes_and_nothing_is_lost() {
    let world = world();
    let crd = std::fs::read_to_string(repository().join("guests/database/crd.yaml")).unwrap();
    let only_v1 = [
        ("crd.yaml", &crd[crd.find("    - name: v2").unwrap()..], ""),
        ("crd.yaml", "storage: false", "storage: true"),
        ("app.py", "trimtab.dev/v2", "trimtab.dev/v1"),
        ("children.py", r#"["storage"]"#, r#"["size"]"#),
        ("webhooks.py", "\"storage\"", "\"size\""),
        WITHOUT,
    ];
    assert_eq!(install(&world, &world.database_with(&only_v1), &[]).0, 0);
    world.await_ready();
    accepted(world.send_database("PATCH", "v1", "orders", json!({"size": "2Gi"})));
    eventually(|| world.exists("CronJob", "orders-backup"), true);
    let password = world.field("Secret", "orders-password", "/data");

    let (script, api) = (world.database_with(&[]), &*world);
    let written = std::thread::scope(|scope| {
        let upgrade = scope.spawn(|| install(&world, &script, &[]));
        let write = |n: usize| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            accepted(world.send_database("PATCH", "v1", "busy", json!({"size": format!("{n}Gi")})));
            assert_eq!(size_at(&world, "v1", "busy"), format!("{n}Gi"));
            n
        };
        let written = (1..).take_while(|_| !upgrade.is_finished()).map(write).last().unwrap();
        assert_mentions(&upgrade.join().unwrap().1, &["now serves all its versions"]);
        written
    });
    world.await_ready();
    assert_eq!([size_at(&world, "v2", "orders"), size_at(&world, "v2", "busy")], ["2Gi", &format!("{written}Gi")]);
    assert_eq!(api.field("Secret", "orders-password", "/data"), password);
    assert_eq!(api.field(CRD, DATABASES, "/status/storedVersions"), json!(["v1", "v2"]));
    assert_mentions(
        &exits(1, &mut world.command(&["rollback", "main", "--cluster", "--timeout=5s"])),
        &["has no convert"],
    );
}

#[test]
fn printed_manifests_let_nothing_be_written_before_the_host_converts() {
    let mut world = world();
    world.kill_host();
    let script = world.database_with(&[]);
    let printed = succeeded(world.install(&script).args(["--cluster", "--name=main", "--print"]).output().unwrap());
    let apply = |world: &World| world.kubectl(&["apply", "--server-side", "-f", &world.file("all.yaml", &printed)]);
    succeeded(apply(&world));
    let write = |world: &World, name| refusal(world.send_database("PATCH", "v1", name, json!({"size": "2Gi"})));
    eventually(|| write(&world, "early").contains("has no conversion yet"), true);
    world.start_host();
    world.await_ready();
    eventually(|| write(&world, "orders"), "");
    succeeded(apply(&world));
    assert_eq!(size_at(&world, "v2", "orders"), "2Gi");
    assert_eq!(world.field(CRD, DATABASES, "/spec/conversion/strategy"), "Webhook");
}

#[test]
fn admission_goes_on_while_the_modules_own_version_is_not_served() {
    let mut world = world();
    assert_eq!(install(&world, &world.database_with(&[]), &[]).0, 0);
    let unserve = json!([{"op": "replace", "path": "/spec/versions/1/served", "value": false}]);
    accepted(world.send("PATCH", &world.path(CRD, DATABASES), "application/json-patch+json", &unserve));
    world.stop_host();
    world.start_host();
    let rules = || configurations(&world, VALIDATING)[0]["webhooks"][0]["rules"][0]["apiVersions"].take();
    eventually(rules, json!(["v1"]));
    let mut names = (0..).map(|n| format!("db{n}"));
    eventually(
        || world.send_database("PATCH", "v1", &names.next().unwrap(), json!({})).1["spec"]["size"].take(),
        "1Gi",
    );
}

#[test]
fn a_rollback_to_a_convert_that_would_now_lose_a_field_is_refused() {
    let world = world();
    let forgetful =
        ("webhooks.py", "    if field in spec:", "    spec.pop('deletionProtection', None)\n    if field in spec:");
    for edits in [&[forgetful][..], &[]] {
        assert_eq!(install(&world, &world.database_with(edits), &["--rollout=onUndecided=Proceed"]).0, 0);
        world.await_ready();
    }
    accepted(world.send_database("PATCH", "v2", "orders", json!({"deletionProtection": false})));
    let said = exits(1, &mut world.command(&["rollback", "main", "--cluster"]));
    assert_mentions(&said, &["spec.deletionProtection does not come back", "Immediate"]);
}

#[test]
fn a_list_that_cannot_be_converted_names_the_object_to_mend() {
    let world = world();
    let picky =
        ("webhooks.py", "    if field in spec:", "    assert spec.get('image') != 'odd'\n    if field in spec:");
    assert_eq!(install(&world, &world.database_with(&[picky]), &[]).0, 0);
    for (name, image) in [("a", "even"), ("b", "odd"), ("c", "even")] {
        accepted(world.send_database("PATCH", "v2", name, json!({"image": image})));
    }
    let path = world.path("Database", "?limit=500").replace("/v2/", "/v1/");
    let culprit = format!("{}/b: ", world.namespace);
    eventually(|| refusal(world.send("GET", &path, JSON, &Value::Null)).contains(&culprit), true);
}
