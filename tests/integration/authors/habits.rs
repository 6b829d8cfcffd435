//! What a user of kubectl expects of a command.

use super::*;

#[test]
fn it_merges_a_list_of_kubeconfigs_takes_flags_before_the_command_and_works_as_a_plugin() {
    let world = World::new(&[]);
    let context =
        json!({"name": "mine", "context": {"cluster": "local", "user": "local", "namespace": world.namespace}});
    let own = world.file(
        "own",
        json!({"apiVersion": "v1", "kind": "Config", "current-context": "mine", "contexts": [context]}).to_string(),
    );
    let list = format!("/nonexistent:{own}::{}", world.cluster.state.join("kubeconfig").display());
    let run = |code: i32, arguments: &[&str]| exits(code, trimtab().env("KUBECONFIG", &list).args(arguments));
    succeeded(
        trimtab()
            .env("KUBECONFIG", &list)
            .args(["install", &guest_path("website"), "--yes", "--name=main"])
            .output_in_turn(),
    );
    world.await_ready();
    assert_mentions(&run(0, &["status", "-o", "yaml"]), &["name: main\n"]);
    assert_mentions(&run(1, &["--context", "local", "status", "main"]), &["no Reconciler main"]);
    run(0, &["--context=local", "-n", &world.namespace, "status", "main"]);
    assert_mentions(&run(1, &["status", "--context=absent"]), &["absent", "get-contexts"]);

    std::os::unix::fs::symlink(program_path("trimtab"), world.folder.path().join("kubectl-trimtab")).unwrap();
    let path = format!("{}:{}", world.folder.path().display(), std::env::var("PATH").unwrap());
    let plugin = |arguments: &[&str]| {
        exits(0, Command::new("kubectl").env("PATH", &path).env("KUBECONFIG", &list).arg("trimtab").args(arguments))
    };
    assert_mentions(&plugin(&["status", "--help"]), &["Usage: kubectl trimtab status"]);
    assert_mentions(&plugin(&["uninstall", "main", "--yes"]), &["Reconciler main"]);
}
