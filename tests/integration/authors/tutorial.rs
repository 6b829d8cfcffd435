//! The commands of `docs/tutorial.md`, as they are written there.

use super::*;

#[test]
fn the_tutorial_works_as_written() {
    let home = tempfile::tempdir().unwrap();
    let world = World::new(&[]);
    link_into(&world.cache_dir(), interpreters());
    let page = std::fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let blocks = Vec::from_iter(page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()));
    let path = format!("{}:{}", program_path("").display(), std::env::var("PATH").unwrap());
    let shell = |folder: &Path, block: &str, kubeconfig: &Path| {
        let block = block.replace("team-a", &world.namespace).replace("trimtab dev", "exec >&2 trimtab dev");
        let mut command = Command::new("bash");
        as_author(&mut command)
            .args(["-euc", &block])
            .current_dir(folder)
            .env("PATH", &path)
            .env("KUBECONFIG", kubeconfig);
        command
    };
    let (project, own) = (home.path().join("greeter"), world.cluster.state.join("kubeconfig"));
    let [start, change, accept, develop, look, change_again, publish] = blocks[..] else { panic!("{blocks:?}") };
    assert_mentions(&exits(0, &mut shell(home.path(), start, &own)), &["1 passed"]);
    let shown = exits(1, &mut shell(&project, change, &own));
    assert_mentions(&page, &Vec::from_iter(shown.lines().filter(|line| line.contains("reader!"))));
    exits(0, &mut shell(&project, accept, &own));

    let mut dev = Daemon::spawn(&mut shell(&project, develop, &own));
    dev.await_said("export KUBECONFIG=");
    let local = PathBuf::from(dev.log().split("KUBECONFIG=").nth(1).unwrap().lines().next().unwrap());
    let message = || outcome(&mut shell(&project, look, &local)).1;
    eventually(message, "Good day, world!");
    assert!(!world.exists("Reconciler", "greeter"), "it has used the cluster of KUBECONFIG");

    // A script that does not load leaves the last one running.
    edit(&project.join("app.py"), "    cx.ensure(", "    print('at work') cx.ensure(");
    dev.await_said("SyntaxError");
    edit(&project.join("app.py"), ") cx.ensure(", "); cx.ensure(");
    exits(0, &mut shell(&project, change_again, &local));
    within(PATIENCE, message, "Welcome, world!");
    dev.await_said("default/hello: at work");
    rustix::process::kill_process(rustix::process::Pid::from_child(&dev.child), rustix::process::Signal::TERM).unwrap();
    assert!(dev.child.wait().unwrap().success() && !local.exists());

    exits(0, &mut shell(&project, publish, &own));
    eventually(|| world.field("ConfigMap", "hello", "/data/message"), "Welcome, world!");

    edit(&project.join("app.py"), "Welcome", "Greetings");
    let _dev = Daemon::spawn(&mut shell(&project, "trimtab dev --context local -n team-a --yes", &own));
    within(PATIENCE, || world.field("ConfigMap", "hello", "/data/message"), "Greetings, world!");
}
