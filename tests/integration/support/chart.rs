use std::{path::Path, process::Command};

use super::*;

/// `helm VERB RELEASE CHART` with these values, and no cluster to find.
pub fn helm(home: &Path, verb: &str, release: &str, values: &Value) -> Command {
    let (mut command, file) = (Command::new("helm"), home.join("values.json"));
    std::fs::write(&file, values.to_string()).unwrap();
    command.env("KUBECONFIG", "/nonexistent").env("HOME", home);
    command.args(verb.split(' ')).arg(release).arg(repository().join("deploy/chart")).arg("--values").arg(file);
    command
}

impl World {
    /// The same, for this world's cluster.
    pub fn helm(&self, verb: &str, release: &str, values: &Value) -> Command {
        let mut command = helm(self.folder.path(), verb, release, values);
        command.env("KUBECONFIG", self.cluster.state.join("kubeconfig"));
        command
    }
}

/// What a command has printed, by kind and name.
pub fn manifests(output: Output) -> Vec<Value> {
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&succeeded(output)).unwrap();
    objects.retain(Value::is_object);
    objects.sort_by_key(|object| (text(&object["kind"]), text(&object["metadata"]["name"])));
    objects
}

pub fn host_container(objects: &[Value]) -> Value {
    objects.iter().find(|it| it["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"]["containers"][0].clone()
}
