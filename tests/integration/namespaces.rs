//! A namespace's own administrator, and the janitor.

use crate::support::*;

#[test]
fn the_janitor_can_remove_trimtabs_finalizer_and_nothing_else() {
    let world = World::without_host(ControlPlane::shared(), "Reconciler", &[]);
    let (ours, theirs) = ("finalizer.trimtab.dev/x", "example.org/y");
    for object in [config_map("x", "v"), object("Puppet", "x", json!({"spec": {"k": "v"}})), deployment("x")] {
        let kind = text(&object["kind"]);
        world.apply(merged(object, json!({"metadata": {"finalizers": [ours, theirs], "labels": {"a": "b"}}})));
        let send = |change: Value| world.send_as(JANITOR, "PATCH", &world.path(&kind, "x?dryRun=All"), MERGE, &change);
        let release = json!({"metadata": {"finalizers": [theirs]}});
        let content =
            if kind == "ConfigMap" { json!({"data": {"k": "changed"}}) } else { json!({"spec": {"replicas": 5}}) };
        let forbidden = [
            json!({"metadata": {"finalizers": [ours]}}),
            json!({"metadata": {"finalizers": null}}),
            json!({"metadata": {"finalizers": ["example.org/z"]}}),
            merged(release.clone(), json!({"metadata": {"labels": null}})),
            merged(release.clone(), json!({"metadata": {"annotations": {"a": "b"}}})),
            merged(release.clone(), content),
        ];
        for change in forbidden {
            eventually(|| text(&send(change.clone()).1["message"]).contains("the janitor may only"), true);
        }
        eventually(|| send(release.clone()).0, 200);
    }
    let (_, refusal) =
        world.send_as(JANITOR, "PATCH", &world.path("Deployment", "x/scale"), MERGE, &json!({"spec": {"replicas": 1}}));
    assert_mentions(&text(&refusal["message"]), &["trimtab-janitor", "denied"]);
}

#[test]
fn a_namespaces_admin_can_install_and_run_a_module_once_its_crds_are_there() {
    if lacks_controller_manager() {
        return;
    }
    let world = World::alone("Reconciler", &[]);
    succeeded(world.kubectl(&["create", "serviceaccount", "owner"]));
    succeeded(world.kubectl(&[
        "create",
        "rolebinding",
        "owner",
        "--clusterrole=admin",
        &format!("--serviceaccount={}:owner", world.namespace),
    ]));
    let kubeconfig = world.file("owner.kubeconfig", std::fs::read(world.cluster.state.join("kubeconfig")).unwrap());
    let token = format!("--token={}", succeeded(world.kubectl(&["create", "token", "owner"])).trim());
    let own = format!("--kubeconfig={kubeconfig}");
    succeeded(world.kubectl(&["config", "set-credentials", "local", &token, &own]));
    let may =
        |verb, resource: &[&str]| world.kubectl(&[&["auth", "can-i", verb, &own], resource].concat()).status.success();
    let install = |more: &[&str]| {
        world.install(&guest_path("website")).args(["--yes", "--name", "main", &own]).args(more).output().unwrap()
    };

    eventually(|| may("create", &["reconcilers"]), true);
    assert_mentions(&failed(install(&[])), &["--crds only"]);
    succeeded(world.install(&guest_path("website")).args(["--crds", "only", "--yes"]).output().unwrap());
    eventually(
        || {
            may("patch", &["websites", "--subresource=status"])
                && may("watch", &["websites"])
                && may("create", &["websites"])
        },
        true,
    );

    succeeded(install(&[]));
    let site = world.file("site.json", object("Website", "site", json!({"spec": {"html": "hello"}})).to_string());
    succeeded(world.kubectl(&["create", "-f", &site, &own]));
    eventually(|| world.field("ConfigMap", "site", "/data/index.html"), "hello");
    failed(install(&["--cluster"]));
    assert!(!may("create", &["clusterreconcilers"]) && !may("patch", &["reconcilers", "--subresource=status"]));
}
