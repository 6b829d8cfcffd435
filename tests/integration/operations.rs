//! Seeing what runs, and taking it away.

use crate::support::*;

fn run(world: &World, arguments: &[&str]) -> std::process::Output {
    trimtab().env("KUBECONFIG", world.cluster.state.join("kubeconfig")).args(arguments).output().unwrap()
}

#[test]
fn status_shows_revisions_and_why_things_fail() {
    let world = World::with_puppet(json!({}));
    world.set_puppet("unlucky", json!({"verdict": "terminal"}));
    world.set_module(b"garbage");
    world.await_reason("InvalidModule");
    eventually(|| world.field("Reconciler", "main", "/status/failing/count"), 1);

    let table = succeeded(run(&world, &["status", "-n", &world.namespace]));
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(
        row,
        [
            &format!("{}/main", world.namespace),
            "Puppet",
            "False",
            "True",
            &text(&world.active("revision")),
            "puppet",
            "1"
        ]
    );
    assert_mentions(&table, &["InvalidModule: this is not WebAssembly", "/unlucky: Scripted: as told"]);

    let all: Vec<Value> = serde_json::from_str(&succeeded(run(&world, &["status", "-A", "-o", "json"]))).unwrap();
    let ours = all.iter().find(|it| it["namespace"] == world.namespace).unwrap();
    assert_eq!(ours["status"], world.field("Reconciler", "main", "/status"));
    assert_mentions(&failed(run(&world, &["status", "other", "-n", &world.namespace])), &["no Reconciler other"]);
}

#[test]
fn uninstall_removes_what_install_made_and_strands_no_finalizer() {
    let world = World::new(&["--janitor", "not-installed"]);
    world.install_as_main("tour", &["--controller", "tour", "--config", &world.file("config.yaml", "greeting: hello")]);
    world.set_puppet("parent", json!({}));
    eventually(|| world.exists("ConfigMap", "parent-greeting"), true);
    let made =
        || ["Reconciler", "ConfigMap", "RoleBinding", "Role", "ServiceAccount"].map(|kind| world.exists(kind, "main"));

    assert_mentions(
        &failed(run(&world, &["uninstall", "main", "-n", &world.namespace])),
        &["[y/N]", "nothing was removed"],
    );
    assert_eq!(made(), [true; 5]);

    // Someone has made this one their own.
    world.patch("ConfigMap", "main", json!({"metadata": {"annotations": null}}));
    succeeded(run(&world, &["uninstall", "main", "-n", &world.namespace, "--yes"]));
    assert_eq!(made(), [false, true, false, false, false]);
    assert!(world.exists("Puppet", "parent") && world.exists("ConfigMap", "parent-greeting"));
    assert_eq!(world.finalizers("parent"), 0);
    assert_mentions(
        &failed(run(&world, &["uninstall", "main", "-n", &world.namespace, "--yes"])),
        &["nothing is installed"],
    );
}

#[test]
fn uninstall_keeps_the_rights_while_no_host_has_released_the_objects() {
    let mut world = World::new(&[]);
    world.install_as_main("tour", &["--controller", "tour", "--config", &world.file("config.yaml", "greeting: hello")]);
    world.set_puppet("parent", json!({}));
    eventually(|| world.finalizers("parent"), 1);
    world.stop_host();
    let uninstall = |world: &World, timeout| {
        run(world, &["uninstall", "main", "-n", &world.namespace, "--yes", "--timeout", timeout])
    };
    assert_mentions(&failed(uninstall(&world, "1s")), &["host is running", "run this again"]);
    assert!(world.exists("Role", "main"));

    world.start_host();
    succeeded(uninstall(&world, "90s"));
    assert_eq!((world.finalizers("parent"), world.exists("Role", "main")), (0, false));
}
