//! What `trimtab dev` grants and serves on its throwaway cluster.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// The guest has no object, so nothing connects to any of these.
#[test]
fn dev_shows_what_it_grants_and_asks_before_an_address_that_is_not_public() {
    let (project, _) = Project::new("python --compiled", "asker");
    let [tool, config, answers] =
        [".venv/bin/componentize-py", "config.json", "answers"].map(|it| project.folder.join(it));
    std::fs::create_dir_all(tool.parent().unwrap()).unwrap();
    std::fs::write(&tool, format!("#!/bin/sh\nfor output; do :; done\ncp '{}' \"$output\"", guest_path("puppet")))
        .unwrap();
    std::fs::set_permissions(&tool, PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::remove_file(project.folder.join("example.yaml")).unwrap();
    let mut asking = declaring(&[rule(&["secrets"], &["list"])]);
    asking["description"]["controllers"][0]["egress"] =
        json!(["10.0.0.1:80", "127.0.0.1:80", "203.0.113.9:80", "localhost:80"]);
    std::fs::write(&config, asking.to_string()).unwrap();
    std::fs::write(&answers, "y\nn\n").unwrap();

    let mut command = project.command(&["dev", "--config=config.json"]);
    let mut dev = Daemon::spawn(command.stdin(std::fs::File::open(answers).unwrap()));
    let local = Api::connect(Path::new(&dev.await_said("export KUBECONFIG=")));
    dev.await_said("Waiting for a save. ");
    let said = dev.log();
    assert_mentions(&said, &["secrets (*)  list", "from this machine to 203.0.113.9:80", "may not reach 127.0.0.1:80"]);
    assert_eq!(said.matches("Go ahead?").count(), 3, "{said}");
    let granted = local.field("Namespace", "default", "/metadata/annotations/trimtab.dev~1egress");
    assert_eq!(granted, "10.0.0.1:80,203.0.113.9:80");
    rustix::process::kill_process(rustix::process::Pid::from_child(&dev.child), rustix::process::Signal::TERM).unwrap();
    assert!(dev.child.wait().unwrap().success());
}

#[test]
fn dev_serves_admission_and_conversion_with_no_flag() {
    interpreters();
    let (project, _) = Project::new("python", "database");
    project.shell(&format!("cp '{}'/guests/database/*.{{py,yaml}} .", repository().display()));
    let mut dev = Daemon::spawn(&mut project.command(&["dev"]));
    let local = Api::connect(Path::new(&dev.await_said("export KUBECONFIG=")));
    let path = local.path("Database", "orders").replace("/v2/", "/v1/");
    let spec = || local.send("GET", &path, JSON, &Value::Null).1["spec"].take();
    within(PATIENCE, || (spec()["size"].take(), spec()["backupSchedule"].is_string()), (json!("2Gi"), true));
    rustix::process::kill_process(rustix::process::Pid::from_child(&dev.child), rustix::process::Signal::TERM).unwrap();
    assert!(dev.child.wait().unwrap().success());
}
